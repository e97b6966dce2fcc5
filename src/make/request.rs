//! What one run of `make` is asked to do.

use std::sync::Arc;

use graphrun_cache::Store;
use graphrun_graph::Policy;

use super::goals::Goals;
use crate::input::{Choices, on_disk};
use crate::recipe::{Devices, Executor, Progress, Rivals, RunContext};
use crate::results::DeviceInfo;
use crate::results::provenance::Provenance;

#[derive(Clone, Default)]
pub struct MakeRequest {
    pub goals: Goals,
    pub choices: Choices,
    pub executor: Executor,
    pub policy: Policy,
    pub jobs: usize,
    pub keep_going: bool,
    pub offline: bool,
    /// Whether the summary should carry each target's nodes.
    pub histories: bool,
    /// Whether to look up every node, even for a target that the snapshot shows to be up to date.
    pub thorough: bool,
    /// Whether to execute the nodes but write nothing in the project. The summary then has the results.
    pub publishes_nothing: bool,
    pub no_history: bool,
    /// The compute capability that a read-only session compiles for, without a card.
    pub architecture: Option<u32>,
    pub rivals: Option<Arc<Rivals>>,
}

impl MakeRequest {
    /// A dry run, as yet of no target, that finds in the store what was made in this way on this device.
    pub fn to_find_again(
        Provenance { manifest, choices, .. }: &Provenance,
        device: &DeviceInfo,
    ) -> Self {
        // A program's machine is no device that can be chosen.
        let device = (!device.platform.is_empty()).then(|| device.name.clone());
        Self {
            goals: Goals { file: Some(on_disk(manifest)), ..Goals::default() },
            choices: Choices { device, ..choices.clone() },
            policy: Policy { dry_run: true, ..Policy::default() },
            jobs: std::thread::available_parallelism().map_or(1, usize::from),
            keep_going: true,
            ..Self::default()
        }
    }

    /// Whether the run leaves the project's folder as it is.
    pub fn is_read_only(&self) -> bool {
        self.policy.dry_run || self.publishes_nothing
    }

    /// Moves the workers to `executor`, and allows enough jobs to keep all of them busy.
    pub fn on(self, executor: Executor) -> Self {
        Self { jobs: self.jobs.max(executor.workers()), executor, ..self }
    }

    /// Builds the context that the recipes of this run share.
    pub fn run_context<'a>(
        &'a self,
        store: &'a Store,
        progress: &'a Progress,
        devices: &'a Devices,
        origin: &'a str,
    ) -> RunContext<'a> {
        let Self { ref choices, policy, jobs, offline, .. } = *self;
        RunContext {
            store,
            progress,
            choices,
            policy,
            devices,
            packs: Default::default(),
            residents: Default::default(),
            probes: Default::default(),
            jobs,
            origin,
            manifests: Default::default(),
            measures: true,
            offline,
            winners: None,
            rivals: self.rivals.as_deref(),
        }
    }
}
