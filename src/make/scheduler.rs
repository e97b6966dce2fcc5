//! Attempts the targets that may be out of date, each after the targets that it needs.

use std::collections::HashMap;
use std::sync::OnceLock;

use graphrun_graph::{FactId, Memo};
use indexmap::IndexSet;

use super::attempt::{Attempt, TargetMaker};
use super::freshness::{Freshness, has_same_needs, names_todays_manifests};
use super::outline::Targets;
use super::summary::{TargetStatus, TargetSummary};
use super::watch::until_saved;
use crate::recipe::Target;

struct Scheduler<'a> {
    targets: &'a Targets,
    freshness: &'a Freshness,
    maker: &'a TargetMaker<'a>,
    /// This run's attempts, by position in the outline.
    attempts: HashMap<usize, OnceLock<Attempt>>,
}

/// Returns what became of each affected target, in their order. If `is_watching`, saving a file that
/// a target has read ends the run.
pub fn make_all(
    targets: &Targets,
    freshness: &Freshness,
    maker: &TargetMaker,
    is_watching: bool,
) -> Vec<Attempt> {
    let (affected, schedule, request) =
        (&freshness.affected, &maker.outline.graph.schedule, maker.request);
    let attempts = affected.iter().map(|&index| (index, OnceLock::new())).collect();
    let mut scheduler = Scheduler { targets, freshness, maker, attempts };
    let run = || {
        schedule.run(affected, request.jobs, |index| {
            scheduler.attempts[&index].get_or_init(|| scheduler.attempt(index));
            request.keep_going || !scheduler.has_failed(index)
        })
    };
    match is_watching {
        true => until_saved(&maker.snapshot.facts, || maker.engine.interrupt(), run),
        false => run(),
    }
    // A run that stops at a failure does not reach the targets that the failure blocks.
    for index in
        schedule.dependants(affected.iter().copied().filter(|&index| scheduler.has_failed(index)))
    {
        let block = || maker.give_up(&targets[&index], TargetStatus::Blocked, None);
        scheduler.attempts.get(&index).map(|attempt| attempt.get_or_init(block));
    }
    let outcome = |index| {
        let not_started = || Attempt {
            summary: TargetSummary::new(&targets[index].name, TargetStatus::NotStarted),
            memo: None,
        };
        scheduler.attempts.remove(index).and_then(OnceLock::into_inner).unwrap_or_else(not_started)
    };
    affected.iter().map(outcome).collect()
}

impl Scheduler<'_> {
    fn has_failed(&self, index: usize) -> bool {
        let status = self.attempts[&index].get().map(|attempt| &attempt.summary.status);
        matches!(status, Some(TargetStatus::Failed { .. }))
    }

    fn attempt_of(&self, name: &str) -> Option<&Attempt> {
        self.attempts.get(&self.maker.outline.graph.position(name)?)?.get()
    }

    fn latest_memo(&self, name: &str) -> Option<Memo<'_>> {
        let new = self.attempt_of(name).and_then(|attempt| Some(attempt.memo.as_ref()?.decode()));
        new.or_else(|| self.maker.snapshot.memos.get(name))
    }

    /// All that was read by the targets that this one needs, directly or not.
    fn read_upstream(&self, target: &Target) -> Vec<FactId> {
        let mut names = IndexSet::<_>::from_iter(target.needs.iter().map(|(name, _)| name.clone()));
        let (mut read, mut next) = (Vec::new(), 0);
        while let Some(name) = names.get_index(next) {
            if let Some(memo) = self.latest_memo(name) {
                read.extend(memo.inputs.iter());
                names.extend(memo.needs.iter().map(|(name, _)| name));
            }
            next += 1;
        }
        read
    }

    fn attempt(&self, index: usize) -> Attempt {
        use TargetStatus::{Blocked, OutOfDate, Waiting};
        let (target, maker, mut needed) = (&self.targets[&index], self.maker, HashMap::new());
        for (name, _) in &target.needs {
            let Some(memo) = self.latest_memo(name).filter(|memo| memo.setting.is_some()) else {
                let status = self.attempt_of(name).map(|attempt| &attempt.summary.status);
                let is_waiting = matches!(status, Some(OutOfDate | Waiting));
                return maker.give_up(target, if is_waiting { Waiting } else { Blocked }, None);
            };
            needed.insert(name, memo);
        }
        // The targets that it needs may have come out as they were.
        let is_done = |memo: &Memo| {
            self.freshness.is_intact[index]
                && has_same_needs(memo, |name| Some(self.latest_memo(name)?.product))
        };
        let kept = maker.snapshot.memos.get(&target.name).filter(is_done).and_then(|memo| {
            match names_todays_manifests(&memo, maker.outline) {
                true => Some(Attempt {
                    summary: TargetSummary::up_to_date(&memo, maker.request.histories),
                    memo: None,
                }),
                false => maker.renew_provenance(memo).ok(),
            }
        });
        kept.unwrap_or_else(|| {
            maker.make(
                target,
                maker.outline.settings[index],
                &Vec::from_iter(needed.into_values()),
                &|| self.read_upstream(target),
            )
        })
    }
}
