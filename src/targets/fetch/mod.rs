//! A fetch: a file, an archive or a commit from elsewhere, pinned so that it is fetched once.

mod archive;
mod checksum;
mod download;
mod git;
mod location;
mod recipes;
mod table;
mod tree;
mod web;

pub use archive::{names_in_archive, refuse_a_swarm, unpack_tar_in};
pub use table::FetchTable;
