//! One run of `make`, from loading the snapshot to saving it.

use anyhow::Result;
use graphrun_cache::Store;
use graphrun_graph::{Engine, Snapshot};

use super::attempt::TargetMaker;
use super::freshness::Freshness;
use super::history::Recorder;
use super::outline::{Loader, Outline, Targets};
use super::project::FrontEnd;
use super::removed::{deleted_origins, withdraw_removed};
use super::request::MakeRequest;
use super::state_folder::{load_snapshot, lock_project};
use super::summary::{RunSummary, TargetSummary};
use super::watch::Watcher;
use super::{scheduler, stored_sweeps};
use crate::recipe::{Devices, Progress, RunContext};

/// Brings the requested targets up to date. An error means that no target could be attempted; the
/// failures of single targets are in the summary. A watcher lends its workers, and learns which files
/// were used.
pub fn make(
    request: &MakeRequest,
    progress: &Progress,
    watch: Option<&mut Watcher>,
) -> Result<RunSummary> {
    make_with(FrontEnd::ANY_FORMAT, request, progress, watch)
}

pub(super) fn make_with(
    front_end: FrontEnd,
    request: &MakeRequest,
    progress: &Progress,
    mut watch: Option<&mut Watcher>,
) -> Result<RunSummary> {
    let (origin, is_read_only) = (request.goals.origin()?, request.is_read_only());
    let store = Store::from_env(request.offline)?;
    let _lock = (!is_read_only).then(|| lock_project(progress)).transpose()?;
    let (mut snapshot, loader) =
        (load_snapshot(is_read_only), Loader::new(front_end, &origin, request, &store));
    let summary = Run { loader, store: &store, progress }
        .bring_up_to_date(&mut snapshot, watch.as_deref_mut());
    watch.into_iter().for_each(|watch| watch.observe(&snapshot.facts));
    let summary = summary?;
    store.take_warnings().into_iter().for_each(|warning| progress.warn(warning));
    if !is_read_only && let Err(error) = snapshot.save() {
        progress.warn(format!("{error:#}; the next run will take longer"));
    }
    Ok(summary)
}

struct Run<'a> {
    loader: Loader<'a>,
    store: &'a Store,
    progress: &'a Progress,
}

/// What a run has to do. `targets` has at least the affected ones.
struct Work {
    outline: Outline,
    freshness: Freshness,
    targets: Targets,
}

impl Run<'_> {
    fn bring_up_to_date(
        &self,
        snapshot: &mut Snapshot,
        watch: Option<&mut Watcher>,
    ) -> Result<RunSummary> {
        let (work, request) = (self.find_work(snapshot)?, self.loader.request);
        let Freshness { wanted, affected, .. } = &work.freshness;
        let mut attempted =
            if affected.is_empty() { Vec::new() } else { self.attempt(&work, snapshot, watch)? }
                .into_iter();
        let summary = |index: &usize| match affected.binary_search(index) {
            Ok(_) => attempted.next(),
            Err(_) => Some(TargetSummary::up_to_date(
                &snapshot.memos.get(&work.outline.graph.names[*index])?,
                request.histories,
            )),
        };
        let mut targets = Vec::with_capacity(wanted.len());
        targets.extend(wanted.iter().filter_map(summary));
        std::thread::spawn(move || drop(work));
        Ok(RunSummary { targets })
    }

    fn find_work(&self, snapshot: &mut Snapshot) -> Result<Work> {
        let Loader { request, origin, .. } = &self.loader;
        if let Some(outline) =
            self.loader.recall(snapshot).filter(|_| deleted_origins(snapshot).is_empty())
        {
            let freshness = Freshness::decide(&outline, request, snapshot)?;
            if let Some(targets) = self.loader.restore(&outline, &freshness.affected, snapshot) {
                return Ok(Work { outline, freshness, targets });
            }
        }
        let (outline, targets) = self.loader.parse(snapshot)?;
        let freshness = Freshness::decide(&outline, request, snapshot)?;
        if !request.is_read_only() {
            withdraw_removed(&outline.graph, origin, snapshot, self.progress);
        }
        Ok(Work { outline, freshness, targets })
    }

    /// Returns the summaries of the affected targets, and puts their new memos in the snapshot.
    fn attempt(
        &self,
        work @ Work { outline, freshness, targets }: &Work,
        snapshot: &mut Snapshot,
        mut watch: Option<&mut Watcher>,
    ) -> Result<Vec<TargetSummary>> {
        let Self { loader: Loader { request, ref origin, .. }, store, progress } = *self;
        let devices = Devices::new(&request.executor, request.choices.device.clone(), snapshot)?
            .resuming(watch.as_ref().map(|watch| watch.pools.clone()).unwrap_or_default());
        let measures = freshness.affected.iter().any(|index| targets[index].recipe.measures());
        let run = RunContext {
            manifests: outline.manifests.clone(),
            measures,
            ..request.run_context(store, progress, &devices, origin)
        };
        let engine = Engine::new(store, progress, request.policy, request.jobs)?;
        let keeps_history = measures && !request.no_history && !request.is_read_only();
        let recorder = keeps_history.then(Recorder::new).transpose()?;
        let maker = TargetMaker {
            request,
            run: &run,
            engine: &engine,
            snapshot,
            outline,
            recorder: recorder.as_ref(),
        };
        let mut attempts = scheduler::make_all(targets, freshness, &maker, watch.is_some());

        let mut made = Vec::new();
        for attempt in &mut attempts {
            if let Some(memo) = attempt.memo.take() {
                snapshot.memos.insert(memo);
                made.push(&mut attempt.summary);
            }
        }
        if !request.is_read_only() {
            stored_sweeps::track(made, request, store, snapshot);
        }
        devices.notes().for_each(|note| snapshot.set_note(note));
        devices.take_warnings().into_iter().for_each(|warning| progress.warn(warning));
        watch.iter_mut().for_each(|watch| watch.pools = devices.standby());
        if devices.are_outdated() {
            progress
                .note("the device has changed since the last run; starting again with the new one");
            return self.attempt(work, snapshot, watch);
        }
        store.finish();
        Ok(attempts.into_iter().map(|attempt| attempt.summary).collect())
    }
}
