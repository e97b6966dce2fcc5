//! Reads a kernel's source and follows its includes.
//!
//! graphrun resolves the includes itself, and hands the driver copies of the headers under
//! generated names. That way neither the driver's search path nor its cache can disagree with what
//! was hashed.

pub(crate) mod bundled;
pub(crate) mod disk;
pub(crate) mod files;
mod gather;
pub(crate) mod scan;
pub(crate) mod stage;
#[cfg(test)]
mod tests;
