//! Program targets, which build, run and validate a whole program as its CK manifest says.
//!
//! Each module imports only from those that are listed after it.

mod recipe;

mod pipeline;

mod stage;

mod ck_program;

mod providers;

pub mod ck;

mod layout;
mod table;

pub use ck_program::{CkProgram, Invocation, THRESHOLD, threshold};
pub use providers::declared::DeclaredProvider;
pub use table::CkTable;
