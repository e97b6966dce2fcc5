//! Reads a kernel's source, follows its includes, and preprocesses it.
//!
//! graphrun resolves the includes itself, and hands the driver copies of the headers under
//! generated names. That way neither the driver's search path nor its cache can disagree with what
//! was hashed.
//!
//! The driver still compiles the original text. graphrun's own preprocessor, in `walk`, only answers
//! questions about a variant: which headers it reaches, which kernels it has, how its types are
//! declared, and whether it is the same code as another.

pub(crate) mod bundled;
pub(crate) mod code_key;
mod condition;
pub(crate) mod declarations;
pub(crate) mod disk;
mod expanded;
pub(crate) mod files;
mod gather;
pub(crate) mod header_search;
pub(crate) mod kernels;
mod known;
mod lex;
mod lexed;
mod macros;
mod mentions;
mod parameter_names;
pub(crate) mod prototype;
pub(crate) mod python;
mod raw_string;
mod redefinition;
pub(crate) mod stage;
mod standalone;
#[cfg(test)]
mod tests;
mod usage;
mod walk;
