//! Attempts the targets that may be out of date, each after the targets that it needs.

use std::collections::HashMap;
use std::sync::OnceLock;

use graphrun_graph::Memo;

use super::attempt::{Attempt, TargetMaker};
use super::project::Project;
use super::summary::{TargetStatus, TargetSummary};
use super::watch::until_saved;

struct Scheduler<'a> {
    project: &'a Project,
    maker: &'a TargetMaker<'a>,
    /// This run's attempts, by position in the project.
    attempts: Vec<OnceLock<Box<Attempt>>>,
}

/// Returns what became of each wanted target. If `is_watching`, saving a file that a target has read
/// ends the run.
pub fn make_all(
    project: &Project,
    wanted: &[usize],
    maker: &TargetMaker,
    is_watching: bool,
) -> Vec<Attempt> {
    let attempts = project.targets.iter().map(|_| OnceLock::new()).collect();
    let mut scheduler = Scheduler { project, maker, attempts };
    let (schedule, request) = (&project.schedule, maker.request);
    let with_dependants = |targets: Vec<usize>| {
        let mut all = schedule.dependants(targets);
        all.retain(|index| wanted.binary_search(index).is_ok());
        all
    };
    let stale = wanted.iter().copied().filter(|&index| scheduler.fresh_memo(index).is_none());
    let affected = with_dependants(stale.collect());
    let run = || {
        schedule.run(&affected, request.jobs, |index| {
            scheduler.attempts[index].get_or_init(|| scheduler.attempt(index).into());
            request.keep_going || !scheduler.has_failed(index)
        })
    };
    match is_watching {
        true => until_saved(&maker.snapshot.facts, || maker.engine.interrupt(), run),
        false => run(),
    }
    // A run that stops at a failure does not reach the targets that the failure blocks.
    let failed = affected.iter().copied().filter(|&index| scheduler.has_failed(index));
    for index in with_dependants(failed.collect()) {
        let block = || maker.give_up(&project.targets[index], TargetStatus::Blocked, None).into();
        scheduler.attempts[index].get_or_init(block);
    }

    let outcome = |&index: &usize| {
        let name = &project.targets[index].name;
        let summary = match scheduler.attempts[index].take() {
            Some(attempt) => return *attempt,
            None if affected.binary_search(&index).is_ok() => {
                TargetSummary::new(name, TargetStatus::NotStarted)
            }
            None => TargetSummary::up_to_date(&maker.snapshot.memos[name], request.histories),
        };
        Attempt { summary, memo: None }
    };
    wanted.iter().map(outcome).collect()
}

impl Scheduler<'_> {
    fn has_failed(&self, index: usize) -> bool {
        let status = self.attempts[index].get().map(|attempt| &attempt.summary.status);
        matches!(status, Some(TargetStatus::Failed { .. }))
    }

    fn attempt_of(&self, name: &str) -> Option<&Attempt> {
        self.attempts[self.project.position(name)?].get().map(Box::as_ref)
    }

    fn latest_memo(&self, name: &str) -> Option<&Memo> {
        let new = self.attempt_of(name).and_then(|attempt| attempt.memo.as_ref());
        new.or_else(|| self.maker.snapshot.memos.get(name))
    }

    /// Returns the target's memo if the target is up to date, given what is known so far about the
    /// targets that it needs.
    fn fresh_memo(&self, index: usize) -> Option<&Memo> {
        let TargetMaker { snapshot, freshness, .. } = self.maker;
        let memo = snapshot.memos.get(&self.project.targets[index].name)?;
        freshness.accepts(memo, &snapshot.facts, |name| self.latest_memo(name)).then_some(memo)
    }

    fn attempt(&self, index: usize) -> Attempt {
        use TargetStatus::{Blocked, OutOfDate, Waiting};
        let (target, mut needed) = (&self.project.targets[index], HashMap::new());
        for (name, _) in &target.needs {
            let Some(memo) = self.latest_memo(name).filter(|memo| memo.setting.is_some()) else {
                let status = self.attempt_of(name).map(|attempt| &attempt.summary.status);
                let is_waiting = matches!(status, Some(OutOfDate | Waiting));
                let status = if is_waiting { Waiting } else { Blocked };
                return self.maker.give_up(target, status, None);
            };
            needed.insert(name, memo);
        }
        // The targets that it needs may have come out as they were.
        let Some(memo) = self.fresh_memo(index) else {
            return self.maker.make(target, &Vec::from_iter(needed.into_values()));
        };
        Attempt {
            summary: TargetSummary::up_to_date(memo, self.maker.request.histories),
            memo: None,
        }
    }
}
