//! The kinds of target, and the nodes that the recipe of each kind demands.

pub mod fetch;
pub mod judge;
pub mod kernel;
pub mod program;
pub mod script;
mod shell_words;
pub mod step;
