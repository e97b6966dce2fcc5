//! What a recipe may use while it makes its target.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::OnceLock;

use anyhow::Result;
use graphrun_cache::{Digest, Store};
use graphrun_graph::{Node, Outcome, Policy, Scope};
use graphrun_kernels::worker::Pool;
use graphrun_kernels::{Language, Packs, TimingLock};
use parking_lot::Mutex;

use crate::input::{Choices, refusal};
use crate::recipe::devices::Devices;
use crate::recipe::files::{Files, ProbeCache};
use crate::recipe::progress::Progress;
use crate::recipe::rivals::Rivals;

/// What all targets of a run share.
pub struct RunContext<'a> {
    pub store: &'a Store,
    pub progress: &'a Progress,
    pub choices: &'a Choices,
    pub policy: Policy,
    pub devices: &'a Devices,
    /// The packs of `--pack`, which the first kernel target of each language opens.
    pub packs: [OnceLock<Packs>; Language::ALL.len()],
    pub probes: ProbeCache,
    /// The idle processes that wait for further actions, each under a digest of its command.
    pub residents: Mutex<Vec<(Digest, Box<dyn Any + Send>)>>,
    /// How many nodes may execute at once.
    pub jobs: usize,
    /// The manifest or other file that defines the targets.
    pub origin: &'a str,
    /// The files that the front end read, with their digests.
    pub manifests: BTreeMap<String, Digest>,
    /// Whether any target of the run takes timings.
    pub measures: bool,
    /// Whether the network is forbidden.
    pub offline: bool,
    /// Under `verify`, the recorded winners, which are rerun in place of a search.
    pub winners: Option<&'a [crate::results::provenance::RecordedWinner]>,
    /// The earlier winners that this run's are timed against.
    pub rivals: Option<&'a Rivals>,
}

/// What the recipe of one target may use.
pub struct Context<'a> {
    /// The target's name.
    pub name: &'a str,
    pub run: &'a RunContext<'a>,
    pub files: Files<'a>,
    pub scope: Scope<'a>,
    /// Where a kernel target that fails leaves the trials that it had run.
    pub failed_sweep: OnceLock<crate::results::Results>,
    /// Why one of the target's commands was not traced, if that is so.
    pub untraced: OnceLock<&'static str>,
}

impl<'a> Context<'a> {
    pub fn new(name: &'a str, run: &'a RunContext<'a>, files: Files<'a>, scope: Scope<'a>) -> Self {
        Self { name, run, files, scope, failed_sweep: OnceLock::new(), untraced: OnceLock::new() }
    }

    pub fn store(&self) -> &Store {
        self.run.store
    }

    /// Returns the node's outcome from the store, or else computes and stores it.
    pub fn demand<T: Outcome>(
        &self,
        node: &Node,
        compute: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        self.scope.demand(node, compute)
    }

    /// Returns the chosen device's workers. The target then depends on the device and its driver.
    pub fn pool(&self, language: Language) -> Result<&Pool> {
        self.run.devices.pool(language, &self.files, self.run.progress)
    }

    /// Refuses remote workers, for something that can only run on this machine.
    pub fn require_local(&self, what: &str) -> Result<()> {
        let cause = || refusal(format!("{what} runs on this machine, so drop --executor"));
        if self.run.devices.are_remote() { Err(cause()) } else { Ok(()) }
    }

    /// Returns a lock to hold during heavy work on the host, which keeps timings from running
    /// meanwhile. Never hold two: a timing that queues between them would wait for ever.
    pub fn busy(&self) -> Result<Option<TimingLock>> {
        self.run.measures.then(TimingLock::shared_host).transpose()
    }

    /// Does a part of a node's work, and shows it under this name in the trace.
    pub fn phase<T>(&self, name: &str, work: impl FnOnce() -> T) -> T {
        let (start, result) = (std::time::Instant::now(), work());
        self.run.progress.trace.as_ref().inspect(|trace| trace.add_phase(name, start));
        result
    }

    /// Labels the target as untraced. Each reason is shown once in a run.
    pub fn note_untraced(&self, reason: &'static str) {
        self.untraced.get_or_init(|| reason);
        self.run.progress.warn(format!(
            "{reason}, so some commands are untraced: only their inputs and their programs are \
             watched for changes, and their results stay out of the shared cache"
        ));
    }

    pub fn warn(&self, message: impl Display) {
        self.run.progress.warn(format!("{}: {message}", self.name));
    }
}
