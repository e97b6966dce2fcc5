//! Kernels by name: which file defines each, and where its built program is kept.

pub(crate) mod application;
mod device_key;
mod driver_macros;
pub(crate) mod first_release;
pub(crate) mod index;
pub(crate) mod options;
pub(crate) mod pack;
pub(crate) mod shipped;
pub(crate) mod stored;
pub(crate) mod types;
pub(crate) mod winner;
