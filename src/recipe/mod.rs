//! The `Recipe` trait, and everything that a recipe may use while it makes its target.

mod context;
mod devices;
mod executor;
mod files;
mod progress;
mod provenance;
mod rivals;
mod side_record;
mod target;
mod temporary;
mod terminal;
mod trace;

pub use context::{Context, RunContext};
pub use devices::{Devices, Pools, depend_on_machine, driver_variables, keyed_driver_variables};
pub use executor::Executor;
pub use files::{Anchors, Comparison, Files, LIBRARY_TABLE, Listing, Look, Probe, Prober};
pub use progress::Progress;
pub use rivals::Rivals;
pub use side_record::{Recordable, SideRecord};
pub use target::{
    Artifact, CkCommand, Plan, Prerequisite, Product, Recipe, SweepSize, Target, need,
};
pub use temporary::with_temporary_store;
pub use terminal::tell;
pub use trace::Trace;
