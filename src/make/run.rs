//! One run of `make`, from loading the snapshot to saving it.

use std::path::Path;

use anyhow::Result;
use graphrun_cache::Store;
use graphrun_graph::{Engine, Snapshot};

use super::freshness::{FreshnessReview, ManifestLoad};
use super::ledger;
use super::project::{self, Project};
use super::removed::{deleted_origins, withdraw_removed};
use super::request::MakeRequest;
use super::scheduler::TargetScheduler;
use super::state_folder::{lock_project, snapshot_path};
use super::stored_sweeps;
use super::summary::RunSummary;
use super::watch::Watcher;
use crate::input::choices::Choices;
use crate::recipe::devices::Devices;
use crate::recipe::files::Files;
use crate::recipe::progress::Progress;
use crate::recipe::target::Target;

/// Brings the requested targets up to date. An error means that no target could be attempted; the
/// failures of single targets are in the summary.
pub fn make(request: &MakeRequest, progress: &Progress) -> Result<RunSummary> {
    make_watching(request, progress, None)
}

/// Works like [`make`], but reuses the watcher's workers and tells it which files were used.
pub fn make_watching(
    request: &MakeRequest,
    progress: &Progress,
    watch: Option<&mut Watcher>,
) -> Result<RunSummary> {
    make_with(project::lower, request, progress, watch)
}

/// Turns a file into targets.
type FrontEnd = fn(&Files, &Path, &Choices) -> Result<Vec<Target>>;

pub(super) fn make_with(
    front_end: FrontEnd,
    request: &MakeRequest,
    progress: &Progress,
    mut watch: Option<&mut Watcher>,
) -> Result<RunSummary> {
    let origin = request.goals.origin()?;
    let store = Store::from_env(request.offline)?;
    let _lock = (!request.policy.dry_run).then(|| lock_project(progress)).transpose()?;
    let path = snapshot_path();
    let mut snapshot = Snapshot::load(&path);
    ledger::recover(&mut snapshot, request.policy.dry_run);
    let manifest = ManifestLoad::new(&origin, request, &store);

    // Telling which targets no longer exist takes the whole manifest.
    let may_review = deleted_origins(&snapshot).is_empty();
    let review = may_review.then(|| manifest.review(&mut snapshot, request)).flatten();
    let (summary, changed) = match review {
        Some(review) if review.suspects.is_empty() => (Ok(review.summary), review.restamped),
        review => {
            let run = Run { front_end, request, manifest: &manifest, store: &store, progress };
            let summary = bring_up_to_date(run, review, &mut snapshot, watch.as_deref_mut());
            store.finish();
            (summary, true)
        }
    };
    watch.into_iter().for_each(|watch| watch.observe(&snapshot.facts));
    let summary = summary?;
    store.take_warnings().into_iter().for_each(|warning| progress.warn(warning));
    if changed && !request.policy.dry_run {
        match snapshot.save(&path) {
            Ok(()) => ledger::clear(),
            Err(error) => progress.warn(format!("{error:#}; the next run will take longer")),
        }
    }
    // Freeing a large project's memos one by one would take longer than checking them did.
    std::thread::spawn(move || drop(snapshot));
    Ok(summary)
}

#[derive(Clone, Copy)]
struct Run<'a> {
    front_end: FrontEnd,
    request: &'a MakeRequest,
    manifest: &'a ManifestLoad,
    store: &'a Store,
    progress: &'a Progress,
}

fn bring_up_to_date(
    run: Run,
    review: Option<FreshnessReview>,
    snapshot: &mut Snapshot,
    watch: Option<&mut Watcher>,
) -> Result<RunSummary> {
    let Run { front_end, request, manifest, store, progress } = run;
    let MakeRequest { choices, policy, jobs, .. } = request;
    let files = Files::new(&snapshot.facts);
    let project =
        front_end(&files, Path::new(&manifest.origin), choices).and_then(|mut targets| {
            targets.retain(|target| {
                review.as_ref().is_none_or(|review| review.suspects.contains(&target.name))
            });
            Project::link(targets)
        });
    let (setting, note) =
        manifest.loaded(&files, project.as_ref().map_or(0, |project| project.targets.len()))?;
    // The manifest may have been saved since the review, or a link may lead to another target now.
    if review.as_ref().is_some_and(|review| review.setting != setting || project.is_err()) {
        return bring_up_to_date(run, None, snapshot, watch);
    }
    let (project, manifests, whole) = (project?, files.inputs(), review.is_none());
    let wanted = project.wanted(if whole { &request.goals.targets } else { &[] })?;
    if whole {
        snapshot.set_note(note);
    }

    let devices = Devices::new(&request.executor, choices.device.clone(), snapshot)?
        .resuming(watch.as_ref().map(|watch| watch.pools.clone()).unwrap_or_default());
    let measures = wanted.iter().any(|&index| project.targets[index].recipe.measures());
    let run = request.run_context(store, progress, &devices, &manifest.origin, manifests, measures);
    let engine = Engine::new(store, progress, *policy, *jobs)?;
    let mut summary = TargetScheduler {
        request,
        project: &project,
        run: &run,
        engine: &engine,
        setting,
        is_watching: watch.is_some(),
    }
    .make_all(&wanted, snapshot);
    if !policy.dry_run {
        if whole {
            withdraw_removed(&project, &manifest.origin, snapshot, progress);
        }
        stored_sweeps::track(&mut summary, request, store, snapshot);
    }
    devices.notes().for_each(|note| snapshot.set_note(note));
    devices.take_warnings().into_iter().for_each(|warning| progress.warn(warning));
    watch.into_iter().for_each(|watch| watch.pools = devices.standby());
    std::thread::spawn(move || drop(project));
    Ok(match review {
        Some(review) => review.summary.updated(summary),
        None => summary,
    })
}
