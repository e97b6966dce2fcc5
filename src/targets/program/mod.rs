//! Whole programs. `declared` is the `[program.NAME]` target, and CK programs share the other modules
//! with it.

pub mod declared;
pub mod host;
pub mod timed;
