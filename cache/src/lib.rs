//! graphrun's content-addressed store.
//!
//! A [`Store`] holds *blobs*, named by the [`Digest`] of their content, and [`Record`]s, named by
//! the key of the work that they are the result of. Both are plain files that are checked whenever
//! they are read, so damage costs the work that was damaged and nothing else. Any number of
//! threads and processes may use one store at once.

mod digest;
mod environment;
mod files;
mod foreign_files;
mod format;
mod gc;
mod history;
#[cfg(feature = "s3")]
pub mod http;
mod index;
mod journal;
mod layout;
mod lock;
mod record;
mod run_folder;
mod scan;
mod shared;
mod store;
mod warnings;

pub use digest::Digest;
pub use gc::Collected;
pub use history::{HistorySize, RunHistory, Series};
pub use lock::Claim;
pub use record::Record;
pub use run_folder::Scratch;
pub use scan::{Damage, KindStats, Stats, Verified};
pub use store::Store;
