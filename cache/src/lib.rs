//! graphrun's content-addressed store.
//!
//! A [`Store`] holds *blobs*, named by the [`Digest`] of their content, and [`Record`]s, named by
//! the key of the work that they are the result of. Both are plain files that are checked whenever
//! they are read, so damage costs the work that was damaged and nothing else. Any number of
//! threads and processes may use one store at once.

mod digest;
mod format;
mod gc;
#[cfg(feature = "s3")]
#[doc(hidden)]
pub mod http;
mod index;
mod journal;
mod lock;
mod record;
mod run;
mod shared;
mod shelf;
mod store;
mod survey;
mod warnings;

pub use digest::Digest;
pub use gc::Collected;
pub use lock::Claim;
pub use record::Record;
pub use store::Store;
pub use survey::{Damage, KindStats, Stats, Verified};
