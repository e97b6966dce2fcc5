//! The commands that read finished results: the HTML report, `compare`, `restore`, `verify` and `replay`.

pub mod html;
pub mod junit;
mod published;
pub mod regression;
pub mod replay;
pub mod restore;
pub mod trackers;
pub mod verify;

pub use published::published_targets;
