//! graphrun's incremental engine. It knows nothing of OpenCL or of file formats.
//!
//! Work is decided at two levels. A [`Snapshot`] remembers what each target looked at, so that an
//! untouched target costs a few `stat` calls. Any other target demands its nodes from the
//! [`Engine`], which runs only those whose [`Key`] is not in the store. A [`Schedule`] orders the
//! targets.

mod engine;
mod facts;
mod history;
mod key;
mod log;
mod memo;
mod named;
mod outcome;
mod schedule;
mod snapshot;
mod stamp;

pub use engine::{Engine, Node, Observer, Pending, Policy, Scope, Withdrawn, recall, remember};
pub use facts::{Content, FactId, Facts, Subject, read_settings_with};
pub use history::{Count, History, State, Tally, Visit};
pub use key::{Key, Kind};
pub use memo::{EncodedMemo, List, Memo, Memos};
pub use named::Named;
pub use outcome::{Outcome, Plain};
pub use schedule::Schedule;
pub use snapshot::{Announcement, Note, Snapshot};
