//! Program targets, which build, time and validate a whole program. `declared` does so as a
//! `[program.NAME]` table says, and the other modules as a CK manifest says.
//!
//! Each module imports only from those that are listed after it.

pub mod declared;

mod recipe;

mod tuning;

mod pipeline;

mod stage;

mod ck_program;

mod providers;

pub mod ck;

mod host;
mod layout;
mod table;
mod timed;
mod timing;

pub use ck_program::{CkProgram, Invocation, THRESHOLD, threshold};
pub use providers::declared::DeclaredProvider;
pub use table::CkTable;
