//! Adds each run that changes a target's answer to the history, with the files that it was made from.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::Result;
use graphrun_cache::{Digest, Series, Store};
use graphrun_graph::{Content, FactId, Facts, Subject};
use serde::{Deserialize, Serialize};

use crate::input::paths::{STATE, inside_results, tidy};
use crate::input::secrets::{is_secret, without_url_credentials};
use crate::input::{encoding, name_to_text, on_disk, options};
use crate::recipe::RunContext;
use crate::results::Results;
use crate::results::history::{FORMAT, PastFile, PastRun};

/// A larger file is data and no source, so the history has only its digest.
const MOST_FILE_BYTES: u64 = 4 << 20;

/// The runs of a target of the project in the current folder.
pub fn history_of(target: &str, store: &Store) -> Result<Series> {
    Ok(series(Identity::find()?.name, target, store))
}

/// A project is named after the folder in which it was first made.
#[derive(PartialEq, Serialize, Deserialize)]
struct Identity {
    name: Digest,
    /// Where it was last made.
    folder: String,
}

impl Identity {
    fn path(project: &Path) -> PathBuf {
        project.join(STATE).join("project.json")
    }

    fn read(project: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(Self::path(project)).ok()?).ok()
    }

    /// A project that has moved keeps its name. A copy, whose original is still there, gets its own.
    fn find() -> Result<Self> {
        let folder = name_to_text(std::env::current_dir()?);
        let is_own = |known: &Self| {
            known.folder == folder || Self::read(&on_disk(&known.folder)).as_ref() != Some(known)
        };
        let name = Self::read(Path::new(""))
            .filter(is_own)
            .map_or(Digest::of(&folder), |known| known.name);
        Ok(Self { name, folder })
    }
}

fn series(project: Digest, target: &str, store: &Store) -> Series {
    store.history().series(Digest::of_value(&(project, target)))
}

pub struct Recorder {
    project: Digest,
    commit: LazyLock<Option<String>>,
}

impl Recorder {
    pub fn new() -> Result<Self> {
        let (identity, here) = (Identity::find()?, Path::new(""));
        if Identity::read(here).as_ref() != Some(&identity) {
            let pending = Identity::path(here).with_extension("new");
            // Without this file, the history is still found as long as the project stays where it is.
            let _ = fs::write(&pending, serde_json::to_vec(&identity)?)
                .and_then(|()| fs::rename(pending, Identity::path(here)));
        }
        Ok(Self { project: identity.name, commit: LazyLock::new(current_commit) })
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
        let (mut series, results) = (series(self.project, &target, run.store), Digest::of(results));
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
                let usual = if executable { 0o755 } else { 0o644 };
                let (mode, is_secret) =
                    (path.metadata().map_or(usual, |file| file.mode() & 0o777), is_secret(&path));
                let bytes = source(&path, digest, facts).filter(|_| !is_secret).map(|bytes| {
                    match run.manifests.contains_key(&name) {
                        true => without_url_credentials(&bytes).unwrap_or(bytes),
                        false => bytes,
                    }
                });
                let copy = bytes.map(|bytes| keep(&bytes)).transpose()?;
                files.insert(name, PastFile { digest, mode, copy, is_secret });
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

/// A file as the run has seen it, unless it is large, or has changed since.
fn source(path: &Path, digest: Digest, facts: &Facts) -> Option<Vec<u8>> {
    let from_disk = || {
        let is_small = path.metadata().ok()?.len() <= MOST_FILE_BYTES;
        is_small.then(|| fs::read(path).ok())?.filter(|bytes| Digest::of(bytes) == digest)
    };
    facts.bytes_read(digest).or_else(from_disk)
}

fn current_commit() -> Option<String> {
    let output = Command::new("git")
        .args(["rev-parse", "--verify", "HEAD"])
        .stdin(Stdio::null())
        .output()
        .ok()?;
    output.status.success().then(|| encoding::decode(output.stdout.trim_ascii()))
}
