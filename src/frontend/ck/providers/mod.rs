//! Finds the compilers, libraries and tools that a program depends on.

pub mod builtin;
mod declared;
mod machine;
mod package;
mod provider;
mod resolve;

pub use declared::DeclaredProvider;
pub use provider::Provider;
pub use resolve::{Resolved, is_present, resolve};
