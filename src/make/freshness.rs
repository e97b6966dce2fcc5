//! Decides from the snapshot whether targets are up to date. If they all are, no manifest is parsed,
//! no record read and no driver loaded.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use graphrun_cache::{Digest, Store};
use graphrun_graph::{Facts, Memo, Memos, Note, Policy, Snapshot, Subject};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::request::MakeRequest;
use super::summary::{RunSummary, TargetSummary};
use crate::input::name_to_text;
use crate::input::paths::owner;
use crate::recipe::Files;

/// The start of the name of a note whose facts are the files that a front end read.
pub const LOAD_NOTE: &str = "targets of ";

/// The rule that says whether a target is up to date.
#[derive(Clone, Copy)]
pub struct Freshness {
    /// A digest of everything that all the manifest's targets depend on.
    pub setting: Digest,
    policy: Policy,
}

impl Freshness {
    /// Looks at what these targets read and published. Returns true if a file has new metadata but
    /// the same content, which makes the snapshot worth saving.
    pub fn check<'a>(self, facts: &mut Facts, memos: impl Iterator<Item = &'a Memo>) -> bool {
        let candidates = memos.filter(|memo| memo.setting == Some(self.setting));
        facts.check(candidates.flat_map(|memo| memo.inputs.iter().chain(&memo.outputs)).copied())
    }

    /// Whether a target is up to date, once its files are checked. `latest` finds the memos of the
    /// targets that it needs.
    pub fn accepts<'a>(
        self,
        memo: &Memo,
        facts: &Facts,
        latest: impl Fn(&str) -> Option<&'a Memo>,
    ) -> bool {
        let is_needed = |(target, _)| memo.needs.iter().any(|(need, _)| *need == target);
        memo.setting == Some(self.setting)
            && !self.policy.remeasure
            && !self.policy.retry_failed
            && facts.hold(&memo.inputs)
            && facts.hold(&memo.outputs)
            && memo.needs.iter().all(|(name, then)| latest(name).is_some_and(|now| now.product == *then))
            // An input may have become a link to an equal file of a target that was not needed before.
            && facts.reread_files(&memo.inputs).iter().filter_map(|path| owner(path)).all(is_needed)
    }
}

/// One loading of a manifest: the file, and the options that it is loaded with.
pub struct ManifestLoad<'a> {
    pub origin: String,
    pub request: &'a MakeRequest,
    /// A digest of what the targets depend on apart from files, such as the options and the store.
    environment: Digest,
}

/// What the snapshot remembers about the last loading of a manifest.
#[derive(Serialize, Deserialize)]
struct LoadRecord {
    environment: Digest,
    setting: Digest,
    targets: usize,
}

impl<'a> ManifestLoad<'a> {
    pub fn new(origin: &Path, request: &'a MakeRequest, store: &Store) -> Self {
        // A CPU device has as many compute units as the process may use.
        let cores = std::thread::available_parallelism().ok();
        let program = std::env::current_exe().ok().map(PathBuf::into_os_string);
        let once = (request.thorough || request.executor.is_remote()).then(SystemTime::now);
        let choices = serde_json::to_string(&request.choices).ok();
        let environment = Digest::of_value(&(choices, store.id(), cores, program, once));
        Self { origin: name_to_text(origin), request, environment }
    }

    /// Returns the rule for the targets that a front end has made of `files`, and the note from
    /// which the next run can have the same rule without the front end.
    pub fn loaded(&self, files: &Files, targets: usize) -> Result<(Freshness, Note)> {
        files.observe(Subject::Stat(std::env::current_exe()?))?;
        let (facts, environment) = (files.seen(), self.environment);
        let mut findings: Vec<_> =
            facts.iter().map(|&id| Digest::of_value(&files.facts().get(id))).collect();
        findings.sort();
        let setting = Digest::of_value(&(environment, &self.origin, findings));
        let answer = serde_json::to_string(&LoadRecord { environment, setting, targets })?;
        let note = Note { name: format!("{LOAD_NOTE}{}", self.origin), facts, answer };
        Ok((Freshness { setting, policy: self.request.policy }, note))
    }

    /// If the manifest is unchanged and all wanted targets are up to date, returns the run's summary,
    /// and whether the snapshot is worth saving.
    pub fn nothing_to_do(&self, snapshot: &mut Snapshot) -> Option<(RunSummary, bool)> {
        let note = snapshot.note(&format!("{LOAD_NOTE}{}", self.origin))?.clone();
        let record: LoadRecord = serde_json::from_str(&note.answer).ok()?;
        let Snapshot { facts, memos, .. } = snapshot;
        let mut restamped = facts.check(note.facts.iter().copied());
        if record.environment != self.environment || !facts.hold(&note.facts) {
            return None;
        }
        let ours = memos.values().filter(|memo| memo.origin == self.origin);
        let wanted = match self.request.goals.targets.as_slice() {
            [] => Some(Vec::from_iter(ours)).filter(|all| all.len() == record.targets)?,
            names => with_needs(names, memos)?,
        };
        let freshness = Freshness { setting: record.setting, policy: self.request.policy };
        restamped |= freshness.check(facts, wanted.iter().copied());
        let summary = |memo| {
            let is_fresh = freshness.accepts(memo, facts, |name| memos.get(name));
            is_fresh.then(|| TargetSummary::up_to_date(memo, self.request.histories))
        };
        let targets = wanted.into_iter().map(summary).collect::<Option<_>>()?;
        Some((RunSummary { targets }, restamped))
    }
}

/// Returns the memos of the named targets and of all that they need, with needs first.
fn with_needs<'a>(names: &[String], memos: &'a Memos) -> Option<Vec<&'a Memo>> {
    let (mut found, mut open) = (IndexMap::new(), Vec::from_iter(names));
    while let Some(name) = open.pop() {
        let memo = memos.get(name)?;
        if found.insert(name, memo).is_none() {
            open.extend(memo.needs.iter().map(|(name, _)| name));
        }
    }
    Some(found.into_values().rev().collect())
}
