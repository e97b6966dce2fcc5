//! The only way in which front ends and recipes look at files and the environment.
//!
//! Every access is recorded, even to a file that is absent, so that the next run can tell whether
//! anything has changed.
//!
//! Names are returned as the text of [`name_to_text`](crate::input::name_to_text), and
//! paths may be built from that text.

mod bundle;
mod executables;
mod folders;
mod patterns;
mod probes;
mod published;
mod read;
mod record;

pub use probes::{Anchors, Comparison, LIBRARY_TABLE, Look, Probe, ProbeCache, Prober};
pub use record::{Files, Listing};
