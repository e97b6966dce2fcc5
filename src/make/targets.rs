//! Runs the recipes of the targets that the snapshot cannot vouch for, in order of their needs.

use std::collections::HashMap;
use std::sync::OnceLock;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Engine, FactId, Facts, History, Memo, Pending, Snapshot};

use super::freshness::{facts_of, is_intact, needs_are_unchanged};
use super::{Report, Request, Standing, TargetReport, publish};
use crate::input::error::Exit;
use crate::make::project::Project;
use crate::recipe::context::{Context, RunContext};
use crate::recipe::files::{Files, Listing};
use crate::recipe::target::{Product, Target};

pub struct Maker<'a> {
    pub request: &'a Request,
    pub project: &'a Project,
    pub run: &'a RunContext<'a>,
    pub engine: &'a Engine<'a>,
    pub setting: Digest,
}

/// The end of an attempt at a target.
struct Attempt {
    report: TargetReport,
    /// `None` where the earlier one stands.
    memo: Option<Memo>,
}

/// Each target's earlier memo and its attempt in this run, by position in the project.
struct Board<'a> {
    facts: &'a Facts,
    earlier: Vec<Option<&'a Memo>>,
    attempts: Vec<OnceLock<Box<Attempt>>>,
}

impl Board<'_> {
    fn standing(&self, index: usize) -> Option<&Standing> {
        self.attempts[index].get().map(|attempt| &attempt.report.standing)
    }

    fn latest(&self, index: usize) -> Option<&Memo> {
        self.attempts[index].get().and_then(|attempt| attempt.memo.as_ref()).or(self.earlier[index])
    }
}

impl Maker<'_> {
    pub fn make_all(&self, wanted: &[usize], snapshot: &mut Snapshot) -> Report {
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
        let board =
            Board { facts, attempts: earlier.iter().map(|_| OnceLock::new()).collect(), earlier };

        let suspects =
            wanted.iter().copied().filter(|&index| self.standing_memo(&board, index).is_none());
        let mut affected = project.schedule.dependants(suspects);
        affected.retain(|index| wanted.binary_search(index).is_ok());
        project.schedule.run(&affected, request.jobs, |index| {
            let attempt =
                board.attempts[index].get_or_init(|| Box::new(self.attempt(&board, index)));
            request.keep_going || !matches!(attempt.report.standing, Standing::Failed { .. })
        });
        let failed = affected
            .iter()
            .copied()
            .filter(|&index| matches!(board.standing(index), Some(Standing::Failed { .. })));
        for index in project
            .schedule
            .dependants(failed)
            .into_iter()
            .filter(|index| affected.binary_search(index).is_ok())
        {
            board.attempts[index]
                .get_or_init(|| Box::new(self.give_up(&board, index, Standing::Blocked, None)));
        }

        let Board { mut attempts, earlier, .. } = board;
        let mut new_memos = Vec::new();
        let reports = wanted.iter().map(|&index| match (attempts[index].take(), earlier[index]) {
            (Some(attempt), _) => {
                new_memos.extend(attempt.memo.map(|memo| (slots[index], memo)));
                attempt.report
            }
            (None, Some(memo)) if affected.binary_search(&index).is_err() => {
                TargetReport::of_memo(memo, Standing::UpToDate, request.histories)
            }
            (None, _) => TargetReport::new(&project.targets[index].name, Standing::NotStarted),
        });
        let report = Report { targets: reports.collect() };
        for (slot, memo) in new_memos {
            match slot {
                Some(slot) => memos[slot] = memo,
                None => memos.push(memo),
            }
        }
        report
    }

    /// The target's earlier memo, if it still stands given what is known of its needs.
    fn standing_memo<'b>(&self, board: &Board<'b>, index: usize) -> Option<&'b Memo> {
        let product = |name: &str| Some(board.latest(self.project.position(name)?)?.product);
        board.earlier[index].filter(|memo| {
            is_intact(memo, self.setting, self.request.policy, board.facts)
                && needs_are_unchanged(memo, product)
        })
    }

    fn attempt(&self, board: &Board, index: usize) -> Attempt {
        let Target { name, needs, recipe } = &self.project.targets[index];
        let mut needed = HashMap::new();
        for position in needs.iter().filter_map(|(name, _)| self.project.position(name)) {
            match (board.standing(position), board.latest(position)) {
                (Some(Standing::OutOfDate | Standing::Waiting), _) => {
                    return self.give_up(board, index, Standing::Waiting, None);
                }
                (
                    None | Some(Standing::UpToDate | Standing::Made | Standing::WouldPublish),
                    Some(memo),
                ) => needed.insert(&memo.name, memo),
                _ => return self.give_up(board, index, Standing::Blocked, None),
            };
        }
        if let Some(memo) = self.standing_memo(board, index) {
            return Attempt {
                report: TargetReport::of_memo(memo, Standing::UpToDate, self.request.histories),
                memo: None,
            };
        }

        let listings = needed
            .values()
            .map(|memo| (memo.name.clone(), publish::listing(memo, board.facts)))
            .collect();
        let history =
            board.earlier[index].map(|memo| History::decode(&memo.history)).unwrap_or_default();
        let files = Files::with_needs(board.facts, listings, self.run.store);
        let cx = Context { name, run: self.run, files, scope: self.engine.scope(name, history) };
        let result = recipe
            .make(&cx)
            .and_then(|product| Ok((self.publish(board, index, &product)?, product.summary)));
        let history = cx.scope.into_history(result.is_ok());
        let ((listing, outputs, changed), summary) = match result {
            Ok(published) => published,
            Err(error) if error.is::<Pending>() => {
                return self.give_up(board, index, Standing::OutOfDate, Some(history));
            }
            Err(error) => {
                let message = format!("{error:#}");
                self.run.progress.note(format!("error: {name}: {message}"));
                return self.give_up(
                    board,
                    index,
                    Standing::Failed { message, exit: Exit::of(&error) },
                    Some(history),
                );
            }
        };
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
        let standing = match (changed || tally.total().ran > 0, self.request.policy.dry_run) {
            (false, _) => Standing::UpToDate,
            (true, false) => Standing::Made,
            (true, true) => Standing::WouldPublish,
        };
        Attempt {
            report: TargetReport {
                tally,
                ..TargetReport::of_memo(&memo, standing, self.request.histories)
            },
            memo: Some(memo),
        }
    }

    /// Gives the files, the facts that they are in place, and whether any was not.
    fn publish(
        &self,
        board: &Board,
        index: usize,
        product: &Product,
    ) -> Result<(Listing, Vec<FactId>, bool)> {
        let name = &self.project.targets[index].name;
        let earlier = board.earlier[index].map(|memo| publish::listing(memo, board.facts));
        let changes = publish::Changes::new(name, product, earlier, board.facts)?;
        match self.request.policy.dry_run {
            true => changes.store_only(self.run.store)?,
            false => changes.apply(self.run.origin, self.run.store)?,
        }
        let facts = changes.facts(board.facts);
        let changed = changes.any();
        Ok((changes.listing, facts, changed))
    }

    /// Ends an attempt without a product, and withdraws what the target published before.
    fn give_up(
        &self,
        board: &Board,
        index: usize,
        standing: Standing,
        history: Option<History>,
    ) -> Attempt {
        let (Target { name, needs, recipe }, earlier) =
            (&self.project.targets[index], board.earlier[index]);
        if !self.request.policy.dry_run {
            let published = earlier.map(|memo| publish::listing(memo, board.facts));
            for aside in publish::withdraw(name, published, recipe.declared_outputs()) {
                let aside = aside.display();
                self.run.progress.warn(format!(
                    "a file that graphrun did not write could pass for a result, and is now {aside}"
                ));
            }
        }
        let tally = history
            .as_ref()
            .map(|history| history.tally(standing != Standing::OutOfDate))
            .unwrap_or_default();
        let memo = Memo {
            history: history
                .as_ref()
                .map(History::encode)
                .or_else(|| Some(earlier?.history.clone()))
                .unwrap_or_default(),
            needs: needs.iter().map(|(name, _)| (name.clone(), Digest::of(""))).collect(),
            summary: match &standing {
                Standing::Failed { message, .. } => message.clone(),
                other => format!("it {}", other.in_words()),
            },
            ..Memo::unfinished(name, self.run.origin)
        };
        let report = TargetReport {
            tally,
            history: history.filter(|_| self.request.histories),
            ..TargetReport::new(name, standing)
        };
        Attempt { report, memo: Some(memo) }
    }
}

/// Takes away what was published by targets that `origin` no longer defines.
pub fn withdraw_removed(project: &Project, origin: &str, snapshot: &mut Snapshot) {
    let Snapshot { facts, memos, .. } = snapshot;
    for removed in
        memos.extract_if(.., |memo| memo.origin == origin && project.position(&memo.name).is_none())
    {
        publish::remove_unaltered(&removed.name, &publish::listing(&removed, facts));
    }
}
