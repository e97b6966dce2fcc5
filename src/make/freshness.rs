//! Decides from the snapshot alone whether targets are up to date: no manifest is parsed, no record
//! read and no driver loaded.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use graphrun_cache::{Digest, Store};
use graphrun_graph::{FactId, Facts, Memo, Note, Policy, Snapshot, Subject};
use serde::{Deserialize, Serialize};

use super::{Report, Request, Standing, TargetReport};
use crate::files::Files;

/// The reading of one manifest under one command line.
pub struct Loading {
    pub origin: String,
    /// What matters besides files.
    circumstances: Digest,
}

/// What a loading is remembered by.
#[derive(Serialize, Deserialize)]
struct Loaded {
    circumstances: Digest,
    setting: Digest,
    targets: usize,
}

impl Loading {
    pub fn new(origin: &Path, request: &Request, store: &Store) -> Self {
        // A CPU device has as many compute units as the process may use.
        let cores = std::thread::available_parallelism().ok();
        let circumstances =
            Digest::of_value(&(&request.choices, store.id(), cores, std::env::current_exe().ok()));
        Self { origin: origin.to_string_lossy().into_owned(), circumstances }
    }

    fn note_name(&self) -> String {
        note_on_targets(&self.origin)
    }

    /// After the front end has read `files`: the setting that all its targets share, and a note of it.
    pub fn loaded(&self, files: &Files, targets: usize) -> Result<(Digest, Note)> {
        files.watch(Subject::Stat(std::env::current_exe()?))?;
        let facts = files.seen();
        let mut findings: Vec<_> =
            facts.iter().map(|&id| Digest::of_value(&files.facts().get(id))).collect();
        findings.sort();
        let setting = Digest::of_value(&(self.circumstances, &self.origin, findings));
        let answer =
            serde_json::to_string(&Loaded { circumstances: self.circumstances, setting, targets })?;
        Ok((setting, Note { name: self.note_name(), facts, answer }))
    }

    /// The report, if every wanted target is up to date, and whether the snapshot has improved.
    pub fn nothing_to_do(
        &self,
        snapshot: &mut Snapshot,
        request: &Request,
    ) -> Option<(Report, bool)> {
        let note = snapshot.note(&self.note_name())?.clone();
        let Loaded { circumstances, setting, targets } = serde_json::from_str(&note.answer).ok()?;
        let Snapshot { facts, memos, .. } = snapshot;
        let mut restamped = facts.check(note.facts.iter().copied());
        if circumstances != self.circumstances || !facts.hold(&note.facts) {
            return None;
        }
        let own = || memos.iter().filter(|memo| memo.origin == self.origin);
        let by_name: HashMap<&str, &Memo> = own().map(|memo| (memo.name.as_str(), memo)).collect();
        let wanted = match request.goals.targets.as_slice() {
            [] => (by_name.len() == targets).then(|| own().collect())?,
            names => with_needs(names, &by_name)?,
        };
        restamped |= facts.check(wanted.iter().flat_map(|memo| facts_of(memo)));
        let product = |name: &str| by_name.get(name).map(|memo| memo.product);
        if !wanted.iter().all(|memo| {
            is_intact(memo, setting, request.policy, facts) && needs_are_unchanged(memo, product)
        }) {
            return None;
        }
        let targets = wanted
            .iter()
            .map(|memo| TargetReport::of_memo(memo, Standing::UpToDate, request.histories));
        Some((Report { targets: targets.collect() }, restamped))
    }
}

/// The name of the note whose facts are the files that a front end read.
pub fn note_on_targets(origin: &str) -> String {
    format!("targets of {origin}")
}

/// The memos of these targets and of all that they need, each after its needs.
fn with_needs<'a>(names: &[String], by_name: &HashMap<&str, &'a Memo>) -> Option<Vec<&'a Memo>> {
    let mut found = indexmap::IndexMap::new();
    let mut open: Vec<&str> = names.iter().map(String::as_str).collect();
    while let Some(name) = open.pop() {
        let memo = *by_name.get(name)?;
        if found.insert(&memo.name, memo).is_none() {
            open.extend(memo.needs.iter().map(|(name, _)| name.as_str()));
        }
    }
    Some(found.into_values().rev().collect())
}

pub fn facts_of(memo: &Memo) -> impl Iterator<Item = FactId> {
    memo.inputs.iter().chain(&memo.outputs).copied()
}

/// Whether a target succeeded in this setting, and all that it read and published is as it was.
pub fn is_intact(memo: &Memo, setting: Digest, policy: Policy, facts: &Facts) -> bool {
    memo.setting == Some(setting)
        && !policy.remeasure
        && !policy.retry_failed
        && facts.hold(&memo.inputs)
        && facts.hold(&memo.outputs)
}

pub fn needs_are_unchanged(memo: &Memo, product: impl Fn(&str) -> Option<Digest>) -> bool {
    memo.needs.iter().all(|(name, then)| product(name) == Some(*then))
}
