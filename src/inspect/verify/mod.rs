//! Checks published results against their provenance, and against a rerun that uses no cache.

pub mod bundle;
mod index;
mod rerun;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use graphrun_cache::Digest;
use graphrun_graph::Content;
use serde::Serialize;
use walkdir::WalkDir;

use crate::input::error::{Exit, refusal};
use crate::input::paths::{self, RESULTS, results_of};
use crate::recipe::files::Listing;
use crate::recipe::progress::Progress;
use crate::results::provenance::{self, Provenance};
use crate::results::text::counted;
use index::Index;
use rerun::Rerun;

pub struct Request {
    /// Without any, all that have results.
    pub targets: Vec<String>,
    pub device: Option<String>,
    pub jobs: usize,
    pub offline: bool,
}

#[derive(Default, Serialize)]
pub struct Verification {
    ok: bool,
    targets: Vec<Checked>,
    differences: Vec<Difference>,
    #[serde(skip)]
    exit: Exit,
}

#[derive(Serialize)]
struct Checked {
    name: String,
    status: Status,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Reproduced,
    NotRerun,
    Differs,
    Failed,
}

#[derive(Serialize)]
struct Difference {
    file: String,
    /// `None` for what only a bundle's index shows.
    target: Option<String>,
    cause: String,
}

/// What is found out about one target.
#[derive(Default)]
struct Findings {
    /// Each file, with the first thing found wrong with it.
    differences: BTreeMap<String, String>,
    notes: Vec<String>,
}

impl Findings {
    fn differs(&mut self, file: impl AsRef<Path>, cause: impl Into<String>) {
        self.differences.entry(file.as_ref().display().to_string()).or_insert(cause.into());
    }
}

/// Works on the project in the current folder, and writes nothing there.
pub fn verify(request: &Request, progress: &Progress) -> Result<Verification> {
    let mut verification = Verification::default();
    let bundled = is_bundle();
    if bundled {
        Index::check_format()?;
    }
    let mut rerun = Rerun::new(request, bundled, progress)?;
    let names = match &request.targets[..] {
        [] => published_targets()?,
        names => names.to_vec(),
    };
    if let Some(name) = names.iter().find(|name| !results_of(name).is_dir()) {
        return Err(refusal(format!("there is no results/{name} to verify; make it first")));
    }
    for name in names {
        let mut findings = Findings::default();
        let outcome = own_provenance(&name).and_then(|provenance| {
            findings.differences.extend(
                provenance.iter().flat_map(|provenance| altered_files(provenance, bundled)),
            );
            rerun.target(&name, provenance.as_ref(), &mut findings)
        });
        let Findings { differences, mut notes } = findings;
        let (status, exit) = match outcome {
            Err(error) => {
                notes.push(format!("{error:#}"));
                (Status::Failed, Exit::of(&error))
            }
            Ok(_) if !differences.is_empty() => (Status::Differs, Exit::Failed),
            Ok(status) => (status, Exit::Done),
        };
        verification.exit = verification.exit.max(exit);
        let difference = |(file, cause)| Difference { file, target: Some(name.clone()), cause };
        verification.differences.extend(differences.into_iter().map(difference));
        verification.targets.push(Checked { name, status, notes });
    }
    if bundled {
        verification.add_from_index(Index::altered_files());
    }
    // A rerun that an altered file has derailed is that file's doing, not the environment's.
    if !verification.differences.is_empty() {
        verification.exit = Exit::Failed;
    } else if verification.targets.iter().all(|target| target.status == Status::NotRerun)
        && !bundled
    {
        return Err(refusal(
            "there is nothing under results/ that can be rerun; run `graphrun make` first",
        ));
    }
    verification.ok = verification.exit == Exit::Done;
    Ok(verification)
}

/// Whether the current folder is an unpacked bundle.
pub fn is_bundle() -> bool {
    Path::new(index::FILE).exists()
}

/// The names of the folders under `results/`.
pub fn published_targets() -> Result<Vec<String>> {
    let entries = match fs::read_dir(RESULTS) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.context("cannot read results/")?,
    };
    let folders = entries.flatten().filter(|entry| entry.path().is_dir());
    let mut names =
        Vec::from_iter(folders.filter_map(|entry| entry.file_name().into_string().ok()));
    names.retain(|name| paths::check_target_name(name).is_ok());
    names.sort();
    Ok(names)
}

/// Steps and fetches have none, though they may publish any file under that name.
pub fn own_provenance(target: &str) -> Result<Option<Provenance>> {
    let folder = results_of(target);
    let is_ours =
        |text: String| text.contains("\"graphrun\":") && text.contains("\"measurements\":");
    match fs::read_to_string(folder.join(provenance::FILE)).is_ok_and(is_ours) {
        true => {
            Ok(Some(Provenance::read(&folder)?).filter(|provenance| provenance.target == target))
        }
        false => Ok(None),
    }
}

/// Each file that is not as its provenance says, with the cause.
pub fn altered_files(provenance: &Provenance, bundled: bool) -> Vec<(String, String)> {
    let folder = results_of(&provenance.target);
    let inputs = provenance
        .inputs
        .iter()
        .map(|(path, digest)| (PathBuf::from(path), Some(*digest), "input"));
    let outputs = provenance
        .outputs
        .iter()
        .map(|(name, digest)| (folder.join(name), Some(*digest), "output"));
    let measurements =
        provenance.measurements.iter().map(|name| (folder.join(name), None, "output"));
    let altered = |(path, digest, role): (PathBuf, Option<Digest>, &str)| {
        let path = if bundled { paths::in_bundle(&path) } else { path };
        let cause = match digest {
            Some(digest) => alteration(&path, digest, "its provenance")?,
            None if path.is_file() => return None,
            None => "is missing".into(),
        };
        Some((path.display().to_string(), format!("this {role} {cause}")))
    };
    inputs.chain(outputs).chain(measurements).filter_map(altered).collect()
}

/// The end of a sentence on a file that does not have the digest that `record` gives it.
fn alteration(path: &Path, digest: Digest, record: &str) -> Option<String> {
    match Digest::of_file(path) {
        Ok(found) => (found != digest).then(|| format!("differs from {record}")),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Some("is missing".into()),
        Err(error) => Some(format!("cannot be read: {error}")),
    }
}

/// The files that are in a target's folder now.
fn files_of(target: &str) -> Result<Listing> {
    let folder = results_of(target);
    let mut listing = Listing::new();
    for entry in
        folder.is_dir().then(|| WalkDir::new(&folder).follow_links(true)).into_iter().flatten()
    {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type().is_file() {
            let digest =
                Digest::of_file(path).with_context(|| format!("cannot read {}", path.display()))?;
            let executable = fs::metadata(path)?.permissions().mode() & 0o100 != 0;
            listing.insert(
                path.strip_prefix(&folder)?.display().to_string(),
                Content { digest, executable },
            );
        }
    }
    Ok(listing)
}

impl Verification {
    fn add_from_index(&mut self, altered: Vec<(String, String)>) {
        for (file, cause) in altered {
            let owner = paths::owner(Path::new(&file)).map(|(target, _)| target);
            let checked =
                self.targets.iter_mut().find(|target| Some(&target.name) == owner.as_ref());
            if let Some(checked) = checked.filter(|checked| checked.status != Status::Failed) {
                checked.status = Status::Differs;
            }
            if !self.differences.iter().any(|difference| difference.file == file) {
                self.differences.push(Difference { file, target: None, cause });
            }
        }
    }

    pub fn exit(&self) -> Exit {
        self.exit
    }

    pub fn text(&self) -> String {
        let mut lines = Vec::new();
        let of = |target: Option<&String>| {
            let own =
                self.differences.iter().filter(|difference| difference.target.as_ref() == target);
            Vec::from_iter(own.map(|Difference { file, cause, .. }| format!("  {file}: {cause}")))
        };
        for Checked { name, status, notes } in &self.targets {
            let words = match status {
                Status::Reproduced => "is reproduced",
                Status::NotRerun => "was not rerun",
                Status::Differs => "differs",
                Status::Failed => "could not be rerun",
            };
            lines.push(format!("results/{name} {words}"));
            lines.extend(of(Some(name)));
            lines.extend(notes.iter().map(|note| crate::results::text::indented("  ", note)));
        }
        let of_bundle = of(None);
        lines.extend((!of_bundle.is_empty()).then(|| "the bundle has been altered".into()));
        lines.extend(of_bundle);
        let files = std::collections::HashSet::<_>::from_iter(
            self.differences.iter().map(|difference| &difference.file),
        );
        let reproduced = self.targets.iter().filter(|target| target.status == Status::Reproduced);
        lines.push(format!(
            "{} of {} reproduced; {}",
            reproduced.count(),
            counted(self.targets.len(), "target"),
            match files.len() {
                0 => "no file differs".into(),
                1 => "1 file differs".into(),
                count => format!("{count} files differ"),
            }
        ));
        lines.join("\n")
    }
}
