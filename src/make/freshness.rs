//! Decides from the snapshot alone whether targets are up to date: no manifest is parsed, no record
//! read and no driver loaded.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use foldhash::{HashMap, HashMapExt};
use graphrun_cache::{Digest, Store};
use graphrun_graph::{FactId, Facts, Memo, Note, Policy, Schedule, Snapshot, Subject};
use serde::{Deserialize, Serialize};

use super::request::MakeRequest;
use super::summary::{RunSummary, TargetStatus, TargetSummary};
use crate::input::paths::owner;
use crate::recipe::files::Files;

const NOTE_PREFIX: &str = "targets of ";

/// Identifies one loading of a manifest: the file, and the options that it is loaded with.
pub struct ManifestLoad {
    pub origin: String,
    /// A digest of what the targets depend on apart from files, such as the options and the store.
    environment: Digest,
}

/// What the snapshot says about the wanted targets. There is a review only if the last run made
/// them all from the manifest as it is now.
pub struct FreshnessReview {
    /// The summary that the run would have if every target were up to date.
    pub summary: RunSummary,
    /// The targets that may be out of date, with all the targets that they need.
    pub suspects: HashSet<String>,
    pub setting: Digest,
    /// Whether a file has new metadata but the same content, which makes the snapshot worth saving.
    pub restamped: bool,
}

/// What the snapshot remembers about the last loading of a manifest.
#[derive(Serialize, Deserialize)]
struct LoadRecord {
    environment: Digest,
    setting: Digest,
    targets: usize,
}

impl ManifestLoad {
    pub fn new(origin: &Path, request: &MakeRequest, store: &Store) -> Self {
        // A CPU device has as many compute units as the process may use.
        let cores = std::thread::available_parallelism().ok();
        let (program, once) = (
            std::env::current_exe().ok().map(PathBuf::into_os_string),
            (request.thorough || request.executor.is_remote()).then(SystemTime::now),
        );
        let choices = serde_json::to_string(&request.choices).ok();
        let environment = Digest::of_value(&(choices, store.id(), cores, program, once));
        Self { origin: origin.to_string_lossy().into_owned(), environment }
    }

    fn note_name(&self) -> String {
        note_on_targets(&self.origin)
    }

    /// Records that the front end has read `files`. Returns the *setting*, a digest of everything
    /// that all the manifest's targets depend on, and a note that keeps it in the snapshot.
    pub fn loaded(&self, files: &Files, targets: usize) -> Result<(Digest, Note)> {
        files.observe(Subject::Stat(std::env::current_exe()?))?;
        let facts = files.seen();
        let mut findings: Vec<_> =
            facts.iter().map(|&id| Digest::of_value(&files.facts().get(id))).collect();
        findings.sort();
        let setting = Digest::of_value(&(self.environment, &self.origin, findings));
        let answer =
            serde_json::to_string(&LoadRecord { environment: self.environment, setting, targets })?;
        Ok((setting, Note { name: self.note_name(), facts, answer }))
    }

    /// Checks the wanted targets against the snapshot. Returns `None` if the whole manifest must be
    /// loaded to tell which are out of date.
    pub fn review(
        &self,
        snapshot: &mut Snapshot,
        request: &MakeRequest,
    ) -> Option<FreshnessReview> {
        let note = snapshot.note(&self.note_name())?.clone();
        let LoadRecord { environment, setting, targets } =
            serde_json::from_str(&note.answer).ok()?;
        let Snapshot { facts, memos, .. } = snapshot;
        let mut restamped = facts.check(note.facts.iter().copied());
        if environment != self.environment || !facts.hold(&note.facts) {
            return None;
        }
        let ours = || memos.iter().filter(|memo| memo.origin == self.origin);
        let by_name = LazyCell::new(|| {
            let mut by_name = HashMap::with_capacity(memos.len());
            by_name.extend(ours().map(|memo| (memo.name.as_str(), memo)));
            by_name
        });
        let wanted: Vec<_> = match request.goals.targets.as_slice() {
            [] => Some(ours().collect()).filter(|all: &Vec<_>| all.len() == targets)?,
            names => with_needs(names, &by_name)?,
        };
        let summary =
            |memo: &&Memo| TargetSummary::of_memo(memo, TargetStatus::UpToDate, request.histories);
        // Checking the files takes longest, so the index and the summary are built meanwhile.
        let (by_name, summary) = std::thread::scope(|scope| {
            scope.spawn(|| restamped |= facts.check(wanted.iter().flat_map(|memo| facts_of(memo))));
            (&*by_name, RunSummary { targets: wanted.iter().map(summary).collect() })
        });
        let product = |name: &str| by_name.get(name).map(|memo| memo.product);
        let is_valid = |memo: &Memo| {
            is_intact(memo, setting, request.policy, facts) && needs_are_unchanged(memo, product)
        };
        let changed: Vec<_> = (0..wanted.len()).filter(|&index| !is_valid(wanted[index])).collect();
        // The memo of a target that failed does not say what it needs.
        if changed.iter().any(|&index| wanted[index].setting != Some(setting)) {
            return None;
        }
        let suspects =
            if changed.is_empty() { HashSet::new() } else { affected_targets(&wanted, changed)? };
        Some(FreshnessReview { summary, suspects, setting, restamped })
    }
}

/// Returns the names of the targets at these positions, of the targets that depend on them, and of
/// everything that either kind needs.
fn affected_targets(memos: &[&Memo], positions: Vec<usize>) -> Option<HashSet<String>> {
    let position: HashMap<&str, usize> =
        memos.iter().zip(0..).map(|(memo, index)| (memo.name.as_str(), index)).collect();
    let needs = memos
        .iter()
        .zip(0..)
        .flat_map(|(memo, index)| memo.needs.iter().map(move |(name, _)| (index, name)));
    let edges: Option<Vec<_>> =
        needs.map(|(index, name)| Some((index, *position.get(name.as_str())?))).collect();
    let schedule = Schedule::new(memos.len(), edges?).ok()?;
    Some(
        schedule
            .closure(schedule.dependants(positions))
            .into_iter()
            .map(|index| memos[index].name.clone())
            .collect(),
    )
}

/// Returns the memos of the named targets and of all that they need, with needs first.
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

/// Whether a target succeeded in this setting, and the files that it read and published are
/// unchanged.
pub fn is_intact(memo: &Memo, setting: Digest, policy: Policy, facts: &Facts) -> bool {
    let is_needed = |(target, _)| memo.needs.iter().any(|(need, _)| *need == target);
    memo.setting == Some(setting)
        && !policy.remeasure
        && !policy.retry_failed
        && facts.hold(&memo.inputs)
        && facts.hold(&memo.outputs)
        // An input may have become a link to an equal file of a target that was not needed before.
        && facts.reread_files(&memo.inputs).iter().filter_map(|path| owner(path)).all(is_needed)
}

pub fn needs_are_unchanged(memo: &Memo, product: impl Fn(&str) -> Option<Digest>) -> bool {
    memo.needs.iter().all(|(name, then)| product(name) == Some(*then))
}

/// The name of the note whose facts are the files that a front end read.
pub fn note_on_targets(origin: &str) -> String {
    format!("{NOTE_PREFIX}{origin}")
}

/// Returns the file that a note on targets is about, or `None` for any other note.
pub fn origin_of_note(note: &Note) -> Option<&str> {
    note.name.strip_prefix(NOTE_PREFIX)
}
