//! Remembers how to bring back each target's sweep, after a smaller run or a failure has taken its
//! place under `results/`. The trials stay in the store, so the same command restores it at once.

use std::collections::{BTreeMap, HashSet};

use graphrun_cache::{Digest, Store};
use graphrun_graph::{Kind, Note, Snapshot};
use serde::{Deserialize, Serialize};

use super::request::MakeRequest;
use super::summary::{StoredSweep, TargetStatus, TargetSummary};
use crate::input::paths::{owner, results_of};
use crate::input::{Choices, describe, on_disk, options, shell_line};
use crate::recipe::Executor;
use crate::results::Results;
use crate::results::provenance::Provenance;

const NOTE: &str = "sweeps";

/// A sweep that a target has published.
#[derive(Serialize, Deserialize)]
struct SweepRecord {
    store: Digest,
    command: String,
    variants: usize,
    /// The winner's parameters, if there is only one problem.
    winner: Option<String>,
    inputs: BTreeMap<String, Digest>,
}

impl SweepRecord {
    /// Describes what a target has just published. Returns `None` if that has no trials.
    fn of_published(target: &str, request: &MakeRequest, store: Digest) -> Option<Self> {
        let folder = results_of(target);
        let Results { trials, best, .. } = Results::of_target(&folder).ok()??;
        let variants: HashSet<_> = trials.iter().map(|trial| describe(&trial.params)).collect();
        Some(Self {
            store,
            command: command(target, request)?,
            variants: variants.len(),
            winner: (best.len() == 1).then(|| describe(&best[0].winner.params)),
            inputs: Provenance::read(&folder).ok()?.inputs,
        })
    }

    fn describe(&self) -> StoredSweep {
        // Files under `results/` come back by themselves, once their own sources do.
        let has_changed = |(path, digest): &(&String, &Digest)| {
            owner(path.as_ref()).is_none() && Digest::of_file(&on_disk(path)).ok() != Some(**digest)
        };
        StoredSweep {
            command: self.command.clone(),
            variants: self.variants,
            winner: self.winner.clone(),
            changed: self.inputs.iter().filter(has_changed).map(|(path, _)| path.clone()).collect(),
        }
    }
}

/// Records the sweeps that this run published, and adds to the summary those that it displaced.
pub fn track(
    attempted: Vec<&mut TargetSummary>,
    request: &MakeRequest,
    store: &Store,
    snapshot: &mut Snapshot,
) {
    let note = snapshot.note(NOTE).and_then(|note| serde_json::from_slice(&note.answer).ok());
    let mut records: BTreeMap<String, SweepRecord> = note.unwrap_or_default();
    let store = store.id();
    records.retain(|name, record| record.store == store && snapshot.memos.get(name).is_some());
    // Without options, a smaller sweep is what the manifest now asks for.
    let has_options = !options(&Choices { device: None, ..request.choices.clone() }).is_empty();
    for target in attempted {
        let earlier = records.get(&target.name);
        let runs = target.tally[Kind::Run];
        let is_displaced = match target.status {
            TargetStatus::Failed { .. } | TargetStatus::Blocked => true,
            TargetStatus::UpToDate if earlier.is_some() => false,
            TargetStatus::Made | TargetStatus::UpToDate if runs.ran + runs.cached > 0 => {
                let Some(now) = SweepRecord::of_published(&target.name, request, store) else {
                    continue;
                };
                let is_smaller = |earlier: &SweepRecord| {
                    now.variants < earlier.variants && now.command != earlier.command
                };
                if !(has_options && earlier.is_some_and(is_smaller)) {
                    records.remove(&target.name);
                    records.extend((now.variants > 1).then(|| (target.name.clone(), now)));
                    continue;
                }
                true
            }
            _ => false,
        };
        target.stored_sweep =
            earlier.filter(|_| is_displaced).map(|record| record.describe().into());
    }
    let answer = serde_json::to_vec(&records).unwrap_or_default();
    snapshot.set_note(Note { name: NOTE.into(), facts: Vec::new(), answer });
}

/// Builds the command line that makes one target as this request does.
fn command(target: &str, request: &MakeRequest) -> Option<String> {
    let goal = request.goals.file.clone().unwrap_or_else(|| results_of(target));
    let mut words = request.choices.without_recording().make_command(goal.to_str()?);
    if let Executor::Remote { prefix, .. } = &request.executor {
        words.extend(["--executor".into(), shell_line(prefix)?]);
    }
    shell_line(&words)
}
