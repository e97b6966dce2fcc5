//! The one way to run a command. Steps, references, judges, programs and every stage of a CK program
//! are actions.
//!
//! An [`Action`] declares a command and a [`Tree`] of files. Its first run is traced, and its outcome
//! is reused only while everything that the command read, started, listed or failed to find is as it
//! was then.

mod accesses;
mod compiler_caches;
mod definition;
mod from_scratch;
mod home;
mod kept;
mod leftovers;
mod node;
mod outputs;
mod process_group;
mod resident;
mod runs;
mod sandbox;
mod trace;
mod tracer;
mod tree;

pub use definition::{Action, command_line, inherited};
pub use resident::REQUEST;
pub use runs::{Ending, Runs};
pub use sandbox::is_plain_character;
pub use tree::{Changes, Origin, ROOT, Tree};
