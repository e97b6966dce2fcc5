//! The `Recipe` trait, and everything that a recipe may use while it makes its target.

pub mod context;
pub mod devices;
pub mod executor;
pub mod files;
pub mod progress;
mod provenance;
pub mod side_record;
pub mod target;
pub mod temporary;
pub mod terminal;
pub mod trace;
