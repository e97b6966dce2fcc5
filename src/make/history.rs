//! Adds each run that changes a target's answer to the history, with the files that it was made from.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::Result;
use graphrun_cache::{Digest, Series, Store};
use graphrun_graph::{Content, FactId, Facts, Note, Snapshot, Subject};

use crate::input::paths::{inside_results, tidy};
use crate::input::secrets::{is_secret, without_url_credentials};
use crate::input::{name_to_text, options};
use crate::recipe::RunContext;
use crate::results::Results;
use crate::results::history::{FORMAT, PastFile, PastRun};

const PROJECT_NOTE: &str = "project";
/// A larger file is data and no source, so the history has only its digest.
const MOST_FILE_BYTES: u64 = 4 << 20;

/// The runs of a target of the project in the current folder.
pub fn history_of(target: &str, snapshot: &Snapshot, store: &Store) -> Result<Series> {
    Ok(series(&project_name(snapshot)?, target, store))
}

/// A project is known by the folder in which it was first made, so its history follows it when it moves.
fn project_name(snapshot: &Snapshot) -> Result<Vec<u8>> {
    match snapshot.note(PROJECT_NOTE) {
        Some(note) => Ok(note.answer.clone()),
        None => Ok(Digest::of(std::env::current_dir()?.as_os_str().as_encoded_bytes())
            .as_bytes()
            .into()),
    }
}

fn series(project: &[u8], target: &str, store: &Store) -> Series {
    store.history().series(Digest::of_value(&(project, target)))
}

pub struct Recorder {
    project: Vec<u8>,
    commit: LazyLock<Option<String>>,
}

impl Recorder {
    pub fn new(snapshot: &mut Snapshot) -> Result<Self> {
        let project = project_name(snapshot)?;
        snapshot.set_note(Note {
            name: PROJECT_NOTE.into(),
            facts: Vec::new(),
            answer: project.clone(),
        });
        Ok(Self { project, commit: LazyLock::new(current_commit) })
    }

    /// Records a target's `results.json`, unless that is the last run's. `read` is all that it came from.
    pub fn record(
        &self,
        run: &RunContext,
        results: &[u8],
        facts: &Facts,
        read: &[FactId],
    ) -> Result<()> {
        let Results { target, device, best, .. } = serde_json::from_slice(results)?;
        let (mut series, results) =
            (series(&self.project, &target, run.store), Digest::of(results));
        let last = PastRun::newest_first(&series).next();
        if last.as_ref().is_some_and(|last| last.results == results) {
            return Ok(());
        }
        series.add(|keep| {
            let mut files = BTreeMap::new();
            for id in read {
                let (Subject::File(path), Some(Content { digest, executable })) = facts.get(*id)
                else {
                    continue;
                };
                let name = name_to_text(tidy(&path));
                if path.is_absolute()
                    || files.contains_key(&name)
                    || inside_results(&path).is_some()
                {
                    continue;
                }
                let bytes = source(&path, digest, facts).map(|bytes| {
                    match run.manifests.contains_key(&name) {
                        true => without_url_credentials(&bytes).unwrap_or(bytes),
                        false => bytes,
                    }
                });
                let copy = bytes.map(|bytes| keep(&bytes)).transpose()?;
                files.insert(name, PastFile { digest, executable, copy });
            }
            let mut now = PastRun {
                format: FORMAT,
                id: String::new(),
                time: format!("{:.0}", jiff::Timestamp::now()),
                commit: self.commit.clone(),
                manifest: run.origin.into(),
                options: options(&run.choices.without_recording()),
                device,
                results,
                files,
                changed: Vec::new(),
                winners: best,
            };
            now.changed = last.map(|last| now.changes_since(&last)).unwrap_or_default();
            Ok(serde_json::to_vec(&now)?)
        })
    }
}

/// A file as the run has seen it, unless it is large or secret, or has changed since.
fn source(path: &Path, digest: Digest, facts: &Facts) -> Option<Vec<u8>> {
    let from_disk = || {
        let is_small = path.metadata().ok()?.len() <= MOST_FILE_BYTES;
        is_small.then(|| fs::read(path).ok())?.filter(|bytes| Digest::of(bytes) == digest)
    };
    facts.bytes_read(digest).or_else(from_disk).filter(|_| !is_secret(path))
}

fn current_commit() -> Option<String> {
    let output = Command::new("git")
        .args(["rev-parse", "--verify", "HEAD"])
        .stdin(Stdio::null())
        .output()
        .ok()?;
    output.status.success().then(|| String::from_utf8_lossy(output.stdout.trim_ascii()).into())
}
