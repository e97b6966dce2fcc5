//! A check that the user's own script makes, of a kernel's or a program's output.

use std::sync::Arc;

use super::script::Script;

/// A script that decides whether an output is right.
#[derive(Clone)]
pub struct Judge {
    pub buffer: String,
    pub script: Arc<Script>,
}
