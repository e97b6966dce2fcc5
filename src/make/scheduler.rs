//! Runs the recipes of the targets that may be out of date, each after the targets that it needs.

use std::collections::HashMap;
use std::sync::OnceLock;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Engine, FactId, Facts, History, Memo, Pending, Snapshot};

use super::freshness::{facts_of, is_intact, needs_are_unchanged};
use super::ownership::EarlierFiles;
use super::project::Project;
use super::publish;
use super::request::MakeRequest;
use super::summary::{RunSummary, TargetStatus, TargetSummary};
use super::watch::until_saved;
use crate::input::error::Exit;
use crate::recipe::context::{Context, RunContext};
use crate::recipe::files::{Files, Listing};
use crate::recipe::target::{Product, Target};
use crate::results::{Results, failed_sweep};

pub struct TargetScheduler<'a> {
    pub request: &'a MakeRequest,
    pub project: &'a Project,
    pub run: &'a RunContext<'a>,
    pub engine: &'a Engine<'a>,
    pub setting: Digest,
    /// Whether saving a file that a target has read ends the run.
    pub is_watching: bool,
}

/// The outcome of an attempt to make a target.
struct Attempt {
    summary: TargetSummary,
    /// The target's new memo, or `None` if the earlier memo is still valid.
    memo: Option<Memo>,
}

/// Each target's earlier memo and its attempt in this run, by position in the project.
struct Attempts<'a> {
    facts: &'a Facts,
    earlier: Vec<Option<&'a Memo>>,
    current: Vec<OnceLock<Box<Attempt>>>,
}

impl Attempts<'_> {
    fn status(&self, index: usize) -> Option<&TargetStatus> {
        self.current[index].get().map(|attempt| &attempt.summary.status)
    }

    fn latest(&self, index: usize) -> Option<&Memo> {
        self.current[index].get().and_then(|attempt| attempt.memo.as_ref()).or(self.earlier[index])
    }
}

impl TargetScheduler<'_> {
    pub fn make_all(&self, wanted: &[usize], snapshot: &mut Snapshot) -> RunSummary {
        let Self { request, project, .. } = self;
        let Snapshot { facts, memos, .. } = snapshot;
        let mut slots = vec![None; project.targets.len()];
        for (slot, memo) in memos.iter().enumerate() {
            project.position(&memo.name).inspect(|&index| slots[index] = Some(slot));
        }
        let earlier: Vec<_> = slots.iter().map(|slot| slot.map(|slot| &memos[slot])).collect();
        let candidates = wanted
            .iter()
            .filter_map(|&index| earlier[index])
            .filter(|memo| memo.setting == Some(self.setting));
        facts.check(candidates.flat_map(facts_of));
        let attempts =
            Attempts { facts, current: earlier.iter().map(|_| OnceLock::new()).collect(), earlier };

        let suspects =
            wanted.iter().copied().filter(|&index| self.valid_memo(&attempts, index).is_none());
        let mut affected = project.schedule.dependants(suspects);
        affected.retain(|index| wanted.binary_search(index).is_ok());
        let run = || {
            project.schedule.run(&affected, request.jobs, |index| {
                let attempt = attempts.current[index]
                    .get_or_init(|| Box::new(self.attempt(&attempts, index)));
                request.keep_going || !matches!(attempt.summary.status, TargetStatus::Failed { .. })
            })
        };
        match self.is_watching {
            true => until_saved(attempts.facts, || self.engine.interrupt(), run),
            false => run(),
        }
        let failed = affected
            .iter()
            .copied()
            .filter(|&index| matches!(attempts.status(index), Some(TargetStatus::Failed { .. })));
        for index in project
            .schedule
            .dependants(failed)
            .into_iter()
            .filter(|index| affected.binary_search(index).is_ok())
        {
            attempts.current[index].get_or_init(|| {
                Box::new(self.end_without_product(&attempts, index, TargetStatus::Blocked, None))
            });
        }

        let Attempts { mut current, earlier, .. } = attempts;
        let mut new_memos = Vec::new();
        let summaries = wanted.iter().map(|&index| match (current[index].take(), earlier[index]) {
            (Some(attempt), _) => {
                new_memos.extend(attempt.memo.map(|memo| (slots[index], memo)));
                attempt.summary
            }
            (None, Some(memo)) if affected.binary_search(&index).is_err() => {
                TargetSummary::of_memo(memo, TargetStatus::UpToDate, request.histories)
            }
            (None, _) => TargetSummary::new(&project.targets[index].name, TargetStatus::NotStarted),
        });
        let summary = RunSummary { targets: summaries.collect() };
        for (slot, memo) in new_memos {
            match slot {
                Some(slot) => memos[slot] = memo,
                None => memos.push(memo),
            }
        }
        summary
    }

    /// Returns the target's earlier memo if it is still valid, given what is known so far about the
    /// targets that it needs.
    fn valid_memo<'b>(&self, attempts: &Attempts<'b>, index: usize) -> Option<&'b Memo> {
        let product = |name: &str| Some(attempts.latest(self.project.position(name)?)?.product);
        attempts.earlier[index].filter(|memo| {
            is_intact(memo, self.setting, self.request.policy, attempts.facts)
                && needs_are_unchanged(memo, product)
        })
    }

    fn attempt(&self, attempts: &Attempts, index: usize) -> Attempt {
        let Target { name, needs, recipe } = &self.project.targets[index];
        self.discard_failed_sweep(attempts, index);
        let mut needed = HashMap::new();
        for position in needs.iter().filter_map(|(name, _)| self.project.position(name)) {
            match (attempts.status(position), attempts.latest(position)) {
                (Some(TargetStatus::OutOfDate | TargetStatus::Waiting), _) => {
                    return self.end_without_product(attempts, index, TargetStatus::Waiting, None);
                }
                (
                    None
                    | Some(TargetStatus::UpToDate | TargetStatus::Made | TargetStatus::WouldPublish),
                    Some(memo),
                ) => needed.insert(&memo.name, memo),
                _ => return self.end_without_product(attempts, index, TargetStatus::Blocked, None),
            };
        }
        if let Some(memo) = self.valid_memo(attempts, index) {
            return Attempt {
                summary: TargetSummary::of_memo(
                    memo,
                    TargetStatus::UpToDate,
                    self.request.histories,
                ),
                memo: None,
            };
        }

        let listings = needed
            .values()
            .map(|memo| (memo.name.clone(), publish::listing(memo, attempts.facts)))
            .collect();
        let history =
            attempts.earlier[index].map(|memo| History::decode(&memo.history)).unwrap_or_default();
        let files = Files::with_needs(attempts.facts, listings, self.run.store);
        let cx = Context {
            name,
            run: self.run,
            files,
            scope: self.engine.scope(name, history),
            failed_sweep: OnceLock::new(),
            untraced: OnceLock::new(),
        };
        let result = recipe
            .make(&cx)
            .and_then(|product| Ok((self.publish(attempts, index, &product)?, product.summary)));
        let history = cx.scope.into_history(result.is_ok());
        let ((listing, outputs, changed), mut summary) = match result {
            Ok(published) => published,
            Err(error) if error.is::<Pending>() => {
                return self.end_without_product(
                    attempts,
                    index,
                    TargetStatus::OutOfDate,
                    Some(history),
                );
            }
            Err(error) => {
                let message = format!("{error:#}");
                self.run.progress.note(format!("error: {name}: {message}"));
                let status = TargetStatus::Failed { message, exit: Exit::of(&error) };
                let mut attempt = self.end_without_product(attempts, index, status, Some(history));
                if let Some(results) = cx.failed_sweep.into_inner() {
                    self.save_failed_sweep(&results);
                    attempt.summary.failed_trials = results.trials;
                }
                return attempt;
            }
        };
        if let Some(reason) = cx.untraced.get() {
            summary =
                format!("{summary}\nresults/{name} is untraced: {reason}").trim_start().into();
        }
        let tally = history.tally(false);
        let memo = Memo {
            name: name.clone(),
            origin: self.run.origin.into(),
            setting: Some(self.setting),
            needs: needed.values().map(|memo| (memo.name.clone(), memo.product)).collect(),
            inputs: cx.files.seen(),
            outputs,
            product: Digest::of_value(&listing),
            nodes: tally.nodes(),
            summary,
            history: history.encode(),
        };
        let status = match (changed || tally.total().ran > 0, self.request.policy.dry_run) {
            (false, _) => TargetStatus::UpToDate,
            (true, false) => TargetStatus::Made,
            (true, true) => TargetStatus::WouldPublish,
        };
        Attempt {
            summary: TargetSummary {
                tally,
                ..TargetSummary::of_memo(&memo, status, self.request.histories)
            },
            memo: Some(memo),
        }
    }

    /// Removes the trials that a target's last attempt left, if that attempt did not succeed.
    fn discard_failed_sweep(&self, attempts: &Attempts, index: usize) {
        let succeeded = attempts.earlier[index].is_some_and(|memo| memo.setting.is_some());
        if !succeeded && !self.request.policy.dry_run {
            failed_sweep::discard(&self.project.targets[index].name);
        }
    }

    fn save_failed_sweep(&self, results: &Results) {
        if self.request.policy.dry_run {
            return;
        }
        let (name, progress) = (&results.target, self.run.progress);
        match failed_sweep::save(results) {
            Ok(()) => progress.note(format!(
                "{name}: every trial and its whole log is in {}",
                failed_sweep::path(name).display()
            )),
            Err(error) => progress.warn(format!("{error:#}")),
        }
    }

    /// Publishes a product. Returns its files, the facts that say they are in place, and whether
    /// any file had to change.
    fn publish(
        &self,
        attempts: &Attempts,
        index: usize,
        product: &Product,
    ) -> Result<(Listing, Vec<FactId>, bool)> {
        let name = &self.project.targets[index].name;
        let earlier = attempts.earlier[index].map(|memo| publish::listing(memo, attempts.facts));
        let earlier = EarlierFiles::find(self.run.origin, name, earlier);
        let changes = publish::PendingChanges::new(name, product, earlier, attempts.facts)?;
        match self.request.policy.dry_run {
            true => changes.store_only(self.run.store)?,
            false => changes.apply(self.run)?,
        }
        let facts = changes.facts(attempts.facts);
        let changed = changes.any();
        Ok((changes.listing, facts, changed))
    }

    /// Ends an attempt without a product, and withdraws what the target published before.
    fn end_without_product(
        &self,
        attempts: &Attempts,
        index: usize,
        status: TargetStatus,
        history: Option<History>,
    ) -> Attempt {
        let (Target { name, needs, recipe }, earlier) =
            (&self.project.targets[index], attempts.earlier[index]);
        self.discard_failed_sweep(attempts, index);
        if !self.request.policy.dry_run {
            let published = earlier.map(|memo| publish::listing(memo, attempts.facts));
            let mut files = EarlierFiles::find(self.run.origin, name, published);
            if earlier.is_none() {
                files.expect(recipe.declared_outputs());
            }
            files.withdraw_all(self.run.progress);
        }
        let tally = history
            .as_ref()
            .map(|history| history.tally(status != TargetStatus::OutOfDate))
            .unwrap_or_default();
        let memo = Memo {
            history: history
                .as_ref()
                .map(History::encode)
                .or_else(|| Some(earlier?.history.clone()))
                .unwrap_or_default(),
            needs: needs.iter().map(|(name, _)| (name.clone(), Digest::of(""))).collect(),
            summary: match &status {
                TargetStatus::Failed { message, .. } => message.clone(),
                other => format!("it {}", other.in_words()),
            },
            ..Memo::unfinished(name, self.run.origin)
        };
        let summary = TargetSummary {
            tally,
            history: history.filter(|_| self.request.histories),
            ..TargetSummary::new(name, status)
        };
        Attempt { summary, memo: Some(memo) }
    }
}
