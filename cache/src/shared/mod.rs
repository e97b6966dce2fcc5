//! The shared cache: a second store that a team shares. Every file from it is checked before use,
//! and a problem with it only ever causes a warning.

mod cache;
mod folder;
#[cfg(feature = "s3")]
mod s3;
mod storage;

pub(crate) use cache::SharedCache;
