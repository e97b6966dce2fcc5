//! Turns the words after a command into targets and the file that defines them.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::frontend::manifest;
use crate::input::paths::{self, RESULTS};
use crate::input::refusal;
use crate::results::listed;

/// The targets that a command line asks for.
#[derive(Clone, Debug, Default)]
pub struct Goals {
    /// A Tensile, CK or T1 file. If there is none, the manifest in the current folder is meant.
    pub file: Option<PathBuf>,
    /// The names of the targets, or patterns for them. An empty list means all targets.
    pub targets: Vec<String>,
    /// The paths that were asked for inside the targets' folders.
    pub inside: Vec<PathBuf>,
}

impl Goals {
    /// Each word is `results/NAME`, a path below that, a file, or a bare `NAME`.
    pub fn parse(words: &[String]) -> Result<Self> {
        let mut goals = Self::default();
        for word in words {
            let path = paths::tidy(Path::new(word));
            // The path is made relative, because results must not record where the project lies.
            let here = path.is_absolute().then(std::env::current_dir).transpose()?;
            let path = here.and_then(|here| below(&here, &path)).unwrap_or(path);
            // A bare name means a target, even if a link into `results/` has that name.
            match paths::owner(&path).filter(|_| word.contains('/')) {
                Some((target, rest)) => {
                    goals.targets.push(target);
                    goals.inside.extend((rest != Path::new("")).then_some(path));
                }
                None if path == Path::new(RESULTS) => {}
                None if path.is_file() || word.contains('/') || is_document(&path) => {
                    // A folder stands for the CK entry that it is.
                    let path = if path.is_dir() { path.join(".cm/meta.json") } else { path };
                    if goals.file.replace(path).is_some() {
                        return Err(refusal("give one file at a time"));
                    }
                }
                None => goals.targets.push(word.clone()),
            }
        }
        Ok(goals)
    }

    /// Fails if a path that was asked for does not exist. Call this after the targets are made.
    pub fn check_published(&self) -> Result<()> {
        let has_match = |path: &Path| glob::glob(path.to_str()?).ok()?.next();
        let is_missing = |path: &&PathBuf| !path.exists() && has_match(path).is_none();
        let Some(path) = self.inside.iter().find(is_missing) else { return Ok(()) };
        let entries = path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten();
        let mut names: Vec<_> =
            entries.flatten().map(|entry| entry.file_name().display().to_string()).collect();
        names.sort();
        names.truncate(12);
        let beside = listed("; its folder has: ", &names, "");
        Err(refusal(format!(
            "the target is up to date, but publishes no {}{beside}",
            path.display()
        )))
    }

    /// The file that defines the targets.
    pub fn origin(&self) -> Result<PathBuf> {
        let absent = || {
            refusal(
                "there is no graphrun.toml here; `graphrun init` writes one, and `-C DIR` looks in another folder",
            )
        };
        self.file.clone().or_else(manifest::find).ok_or_else(absent)
    }
}

/// Returns the part of `path` below `folder`. The path may reach the folder through a symbolic
/// link, as a shell's `$PWD` may.
fn below(folder: &Path, path: &Path) -> Option<PathBuf> {
    let is_folder = |start: &&Path| start.canonicalize().is_ok_and(|real| real == folder);
    Some(path.strip_prefix(path.ancestors().find(is_folder)?).ok()?.into())
}

fn is_document(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        ["toml", "json", "yaml", "yml"].iter().any(|known| extension == *known)
    })
}
