//! One run of `make`: finds the targets that are out of date, runs their recipes, and publishes
//! their files under `results/`.

mod attempt;
mod freshness;
mod goals;
mod history;
mod outline;
mod ownership;
mod project;
mod publish;
mod removed;
mod request;
mod run;
mod sanitize;
mod saved;
mod scheduler;
mod session;
mod staging;
mod state_folder;
mod stored_sweeps;
mod summary;
mod target_graph;
#[cfg(test)]
mod tests;
mod watch;

pub use goals::Goals;
pub use history::history_of;
pub use outline::OUTLINE_NOTE;
pub use project::{Project, is_manifest, refuse_clashes};
pub use request::MakeRequest;
pub use run::make;
pub use sanitize::sanitize;
pub use session::ReadOnlySession;
pub use state_folder::last_snapshot;
pub use summary::{RunSummary, StoredSweep, TargetStatus, TargetSummary};
pub use target_graph::TargetGraph;
pub use watch::Watcher;
