//! A context for a command such as `plan`, which may need an action but must store nothing.

use anyhow::{Context as _, Result};
use graphrun_cache::Store;
use graphrun_graph::{Engine, Facts, History, Policy, Snapshot};

use super::context::{Context, RunContext};
use super::devices::Devices;
use super::executor::Executor;
use super::files::Files;
use super::progress::Progress;

/// Does `work` for the target `name`, over an empty store that is deleted afterwards.
pub fn with_temporary_store(
    name: &str,
    facts: &Facts,
    work: impl FnOnce(&Context) -> Result<()>,
) -> Result<()> {
    let folder = tempfile::tempdir().context("cannot make a temporary store; set TMPDIR")?;
    let (store, progress) = (&Store::open(folder.path())?, &Progress::new(true, None));
    let run = &RunContext {
        store,
        progress,
        choices: &Default::default(),
        policy: Policy::default(),
        devices: &Devices::new(&Executor::default(), None, &Snapshot::default())?,
        packs: Default::default(),
        residents: Default::default(),
        probes: Default::default(),
        jobs: 1,
        origin: "",
        manifests: Default::default(),
        measures: false,
        offline: true,
        winners: None,
        rivals: None,
    };
    let engine = Engine::new(store, progress, run.policy, run.jobs)?;
    let (files, scope) = (Files::new(facts), engine.scope(name, History::default()));
    work(&Context::new(name, run, files, scope))
}
