//! Finds the compilers, libraries and tools that a program depends on.

pub mod builtin;
pub mod declared;
pub mod machine;
mod package;
pub mod provider;
pub mod resolve;
