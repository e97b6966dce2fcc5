//! One run of `make`, from loading the snapshot to saving it.

use std::path::Path;

use anyhow::Result;
use graphrun_cache::Store;
use graphrun_graph::{Engine, Snapshot};

use super::attempt::TargetMaker;
use super::freshness::ManifestLoad;
use super::project::{self, FrontEnd, Project};
use super::removed::{deleted_origins, withdraw_removed};
use super::request::MakeRequest;
use super::state_folder::{lock_project, snapshot_path};
use super::summary::RunSummary;
use super::watch::Watcher;
use super::{ledger, scheduler, stored_sweeps};
use crate::recipe::{Devices, Files, Progress, RunContext};

/// Brings the requested targets up to date. An error means that no target could be attempted; the
/// failures of single targets are in the summary. A watcher lends its workers, and learns which files
/// were used.
pub fn make(
    request: &MakeRequest,
    progress: &Progress,
    watch: Option<&mut Watcher>,
) -> Result<RunSummary> {
    make_with(project::lower, request, progress, watch)
}

pub(super) fn make_with(
    front_end: FrontEnd,
    request: &MakeRequest,
    progress: &Progress,
    mut watch: Option<&mut Watcher>,
) -> Result<RunSummary> {
    let (origin, dry_run) = (request.goals.origin()?, request.policy.dry_run);
    let store = Store::from_env(request.offline)?;
    let _lock = (!dry_run).then(|| lock_project(progress)).transpose()?;
    let mut snapshot = Snapshot::load(&snapshot_path());
    ledger::recover(&mut snapshot, dry_run);
    let manifest = ManifestLoad::new(&origin, request, &store);

    let outcome = match manifest.nothing_to_do(&mut snapshot) {
        Some(outcome) if deleted_origins(&snapshot).is_empty() => Ok(outcome),
        _ => {
            let watch = watch.as_deref_mut();
            let summary =
                bring_up_to_date(front_end, &manifest, &store, &mut snapshot, progress, watch);
            store.finish();
            summary.map(|summary| (summary, true))
        }
    };
    watch.into_iter().for_each(|watch| watch.observe(&snapshot.facts));
    let (summary, has_changed) = outcome?;
    store.take_warnings().into_iter().for_each(|warning| progress.warn(warning));
    if has_changed && !dry_run {
        match snapshot.save(&snapshot_path()) {
            Ok(()) => ledger::clear(),
            Err(error) => progress.warn(format!("{error:#}; the next run will take longer")),
        }
    }
    // Freeing a large project's memos one by one would take longer than checking them did.
    std::thread::spawn(move || drop(snapshot));
    Ok(summary)
}

fn bring_up_to_date(
    front_end: FrontEnd,
    manifest: &ManifestLoad,
    store: &Store,
    snapshot: &mut Snapshot,
    progress: &Progress,
    watch: Option<&mut Watcher>,
) -> Result<RunSummary> {
    let ManifestLoad { request, ref origin, .. } = *manifest;
    let files = Files::new(&snapshot.facts);
    let project = Project::link(front_end(&files, Path::new(origin), &request.choices)?)?;
    let wanted = project.wanted(&request.goals.targets)?;
    let targets = || wanted.iter().map(|&index| &project.targets[index]);
    let ((freshness, note), manifests) =
        (manifest.loaded(&files, project.targets.len())?, files.inputs());
    snapshot.set_note(note);
    let memos = targets().filter_map(|target| snapshot.memos.get(&target.name));
    freshness.check(&mut snapshot.facts, memos);

    let devices = Devices::new(&request.executor, request.choices.device.clone(), snapshot)?
        .resuming(watch.as_ref().map(|watch| watch.pools.clone()).unwrap_or_default());
    let measures = targets().any(|target| target.recipe.measures());
    let run = RunContext {
        manifests,
        measures,
        ..request.run_context(store, progress, &devices, origin)
    };
    let engine = Engine::new(store, progress, request.policy, request.jobs)?;
    let maker = TargetMaker { request, run: &run, engine: &engine, snapshot, freshness };
    let mut attempts = scheduler::make_all(&project, &wanted, &maker, watch.is_some());

    let mut attempted = Vec::new();
    for attempt in &mut attempts {
        if let Some(memo) = attempt.memo.take() {
            snapshot.memos.insert(memo.name.clone(), memo);
            attempted.push(&mut attempt.summary);
        }
    }
    if !request.policy.dry_run {
        withdraw_removed(&project, origin, snapshot, progress);
        stored_sweeps::track(attempted, request, store, snapshot);
    }
    devices.notes().for_each(|note| snapshot.set_note(note));
    devices.take_warnings().into_iter().for_each(|warning| progress.warn(warning));
    watch.into_iter().for_each(|watch| watch.pools = devices.standby());
    std::thread::spawn(move || drop(project));
    Ok(RunSummary { targets: attempts.into_iter().map(|attempt| attempt.summary).collect() })
}
