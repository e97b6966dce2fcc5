//! graphrun's content-addressed store.

mod digest;

pub use digest::Digest;
