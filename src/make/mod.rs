//! Brings targets up to date.

mod aside;
mod freshness;
pub mod junit;
mod ledger;
pub mod project;
mod publish;
mod report;
mod sanitize;
mod staging;
mod targets;
mod watch;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context as _, Result};
use graphrun_cache::{Digest, Store};
use graphrun_graph::{Engine, Policy, Snapshot};

pub use aside::Aside;
pub use freshness::note_on_targets;
pub use report::{Report, Standing, TargetReport};
pub use sanitize::sanitize;
pub use watch::Watch;

use crate::input::choices::Choices;
use crate::input::paths::STATE;
use crate::make::project::{Goals, Project};
use crate::recipe::context::RunContext;
use crate::recipe::devices::Devices;
use crate::recipe::executor::Executor;
use crate::recipe::files::Files;
use crate::recipe::progress::Progress;
use freshness::{Loading, Review};
use targets::Maker;

#[derive(Clone)]
pub struct Request {
    pub goals: Goals,
    pub choices: Choices,
    pub executor: Executor,
    pub policy: Policy,
    pub jobs: usize,
    pub keep_going: bool,
    pub offline: bool,
    /// Whether the report should carry each target's nodes.
    pub histories: bool,
    /// Whether every node must be looked up, even where the snapshot vouches for its target.
    pub thorough: bool,
}

impl Request {
    /// With its workers there, and enough jobs to keep them busy.
    pub fn on(self, executor: &Executor) -> Result<Self> {
        executor.launcher()?;
        Ok(Self { executor: executor.clone(), jobs: self.jobs.max(executor.workers()), ..self })
    }

    fn run<'a>(
        &'a self,
        store: &'a Store,
        progress: &'a Progress,
        devices: &'a Devices,
        origin: &'a str,
        manifests: BTreeMap<String, Digest>,
        measures: bool,
    ) -> RunContext<'a> {
        let Self { ref choices, policy, jobs, offline, .. } = *self;
        RunContext {
            store,
            progress,
            choices,
            policy,
            devices,
            packs: OnceLock::new(),
            jobs,
            origin,
            manifests,
            measures,
            offline,
            winners: None,
        }
    }
}

/// An error means that nothing could be attempted. The failures of targets are in the report.
pub fn make(request: &Request, progress: &Progress) -> Result<Report> {
    make_watching(request, progress, None)
}

/// The same, as one of a series of runs.
pub fn make_watching(
    request: &Request,
    progress: &Progress,
    mut watch: Option<&mut Watch>,
) -> Result<Report> {
    let origin = request.goals.origin()?;
    let store = Store::from_env(request.offline)?;
    let _lock = (!request.policy.dry_run).then(|| lock_project(progress)).transpose()?;
    let path = snapshot_path();
    let mut snapshot = Snapshot::load(&path);
    ledger::recover(&mut snapshot, request.policy.dry_run);
    let loading = Loading::new(&origin, request, &store);

    let (report, changed) = match loading.review(&mut snapshot, request) {
        Some(review) if review.suspects.is_empty() => (Ok(review.report), review.restamped),
        review => {
            let watch = watch.as_deref_mut();
            let report =
                bring_up_to_date(request, &loading, review, &store, &mut snapshot, progress, watch);
            store.finish();
            (report, true)
        }
    };
    watch.into_iter().for_each(|watch| watch.observe(&snapshot.facts));
    let report = report?;
    store.take_warnings().into_iter().for_each(|warning| progress.warn(warning));
    if changed && !request.policy.dry_run {
        match snapshot.save(&path) {
            Ok(()) => ledger::clear(),
            Err(error) => progress.warn(format!("{error:#}; the next run will take longer")),
        }
    }
    // Freeing a large project's memos one by one would take longer than checking them did.
    std::thread::spawn(move || drop(snapshot));
    Ok(report)
}

fn snapshot_path() -> std::path::PathBuf {
    Path::new(STATE).join("snapshot")
}

/// What the project remembers of its runs, for a command that only reads.
pub fn last_snapshot() -> Snapshot {
    let mut snapshot = Snapshot::load(&snapshot_path());
    ledger::recover(&mut snapshot, true);
    snapshot
}

fn bring_up_to_date(
    request: &Request,
    loading: &Loading,
    review: Option<Review>,
    store: &Store,
    snapshot: &mut Snapshot,
    progress: &Progress,
    watch: Option<&mut Watch>,
) -> Result<Report> {
    let Request { choices, policy, jobs, .. } = request;
    let files = Files::new(&snapshot.facts);
    let origin = Path::new(&loading.origin);
    let project = match &review {
        Some(review) => Project::load_part(&files, origin, choices, &review.suspects),
        None => Project::load(&files, origin, choices),
    };
    let (setting, note) =
        loading.loaded(&files, project.as_ref().map_or(0, |project| project.targets.len()))?;
    // The manifest may have been saved since the review.
    if review.as_ref().is_some_and(|review| review.setting != setting) {
        return bring_up_to_date(request, loading, None, store, snapshot, progress, watch);
    }
    let (project, manifests, whole) = (project?, files.inputs(), review.is_none());
    let wanted = project.wanted(if whole { &request.goals.targets } else { &[] })?;
    if whole {
        snapshot.set_note(note);
    }

    let devices = Devices::new(&request.executor, choices.device.clone(), snapshot)?
        .resuming(watch.as_ref().and_then(|watch| watch.pool.clone()));
    let measures = wanted.iter().any(|&index| project.targets[index].recipe.measures());
    let run = request.run(store, progress, &devices, &loading.origin, manifests, measures);
    let engine = Engine::new(store, progress, *policy, *jobs)?;
    let report = Maker { request, project: &project, run: &run, engine: &engine, setting }
        .make_all(&wanted, snapshot);
    if whole && request.goals.targets.is_empty() && !policy.dry_run {
        targets::withdraw_removed(&project, &loading.origin, snapshot);
    }
    devices.note().into_iter().for_each(|note| snapshot.set_note(note));
    devices.take_warnings().into_iter().for_each(|warning| progress.warn(warning));
    watch.into_iter().for_each(|watch| watch.pool = devices.standby());
    std::thread::spawn(move || drop(project));
    Ok(match review {
        Some(review) => review.report.updated(report),
        None => report,
    })
}

/// Two runs in one project take turns, since both would publish the same files.
fn lock_project(progress: &Progress) -> Result<File> {
    let folder = Path::new(STATE);
    let lock = || {
        if !folder.join(".gitignore").exists() {
            fs::create_dir_all(folder)?;
            fs::write(folder.join(".gitignore"), "*\n")?;
        }
        let file = File::create(folder.join("lock"))?;
        if file.try_lock().is_err() {
            progress.note("waiting for another graphrun in this project");
            file.lock()?;
        }
        Ok::<_, std::io::Error>(file)
    };
    lock().with_context(|| {
        format!("cannot write to {STATE}/; graphrun needs a folder that it may write results to")
    })
}
