//! What a recipe has at hand while it makes its target.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::OnceLock;

use anyhow::Result;
use graphrun_cache::{Digest, Store};
use graphrun_graph::{Node, Outcome, Policy, Scope};
use graphrun_kernels::worker::Pool;
use graphrun_kernels::{Packs, TimingLock};

use crate::input::choices::Choices;
use crate::recipe::devices::Devices;
use crate::recipe::files::Files;
use crate::recipe::progress::Progress;

/// What all targets of a run share.
pub struct RunContext<'a> {
    pub store: &'a Store,
    pub progress: &'a Progress,
    pub choices: &'a Choices,
    pub policy: Policy,
    pub devices: &'a Devices,
    /// Opened by the first kernel target.
    pub packs: OnceLock<Packs>,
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
    /// In a verification, the recorded winners, which stand in for the search.
    pub winners: Option<&'a [crate::results::provenance::WinnerProgram]>,
}

pub struct Context<'a> {
    /// The target's name.
    pub name: &'a str,
    pub run: &'a RunContext<'a>,
    pub files: Files<'a>,
    pub scope: Scope<'a>,
}

impl Context<'_> {
    pub fn store(&self) -> &Store {
        self.run.store
    }

    /// The node's outcome, from the store if it is there.
    pub fn demand<T: Outcome>(
        &self,
        node: &Node,
        compute: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        self.scope.demand(node, compute)
    }

    /// The chosen device's workers. The target then depends on the device and its driver.
    pub fn pool(&self) -> Result<&Pool> {
        self.run.devices.pool(&self.files, self.run.progress)
    }

    /// The same, for a program that will itself open the device on this machine.
    pub fn local_pool(&self) -> Result<&Pool> {
        if self.run.devices.are_remote() {
            return Err(crate::input::error::refusal(
                "a host program runs on this machine, so drop --executor, or add --with",
            ));
        }
        self.pool()
    }

    /// To be held during heavy work on the host. Never hold two: a timing may queue between them.
    pub fn busy(&self) -> Result<Option<TimingLock>> {
        self.run.measures.then(TimingLock::shared_host).transpose()
    }

    /// Does a part of a node's work, under this name in the trace.
    pub fn phase<T>(&self, name: &str, work: impl FnOnce() -> T) -> T {
        let (start, result) = (std::time::Instant::now(), work());
        self.run.progress.trace.as_ref().inspect(|trace| trace.add_phase(name, start));
        result
    }

    pub fn warn(&self, message: impl Display) {
        self.run.progress.warn(format!("{}: {message}", self.name));
    }
}
