//! Runs one shell command as a node, whose key holds the files that the command really used.

mod driver_cache;
pub mod environment;
pub mod failure;
pub mod node;
pub mod opened;
pub mod repeat;
pub mod sandbox;
pub mod shell;
pub mod tree;
pub mod used_files;
