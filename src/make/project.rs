//! Picks the front end for a file, and links the targets that it gives.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use graphrun_graph::Schedule;

use crate::frontend::manifest;
use crate::input::choices::Choices;
use crate::input::error::{refusal, suggestion};
use crate::input::paths::{self, RESULTS};
use crate::recipe::files::Files;
use crate::recipe::target::Target;

/// What the words after a command mean.
#[derive(Clone, Debug, Default)]
pub struct Goals {
    /// A file of another format; without one, the manifest in the current folder.
    pub file: Option<PathBuf>,
    /// Names of targets; without any, all.
    pub targets: Vec<String>,
    /// The paths that were asked for inside the targets' folders.
    pub inside: Vec<PathBuf>,
}

impl Goals {
    /// Each word is `results/NAME`, a path below that, a file, or a bare `NAME`.
    pub fn parse(words: &[String]) -> Result<Self> {
        let mut goals = Self::default();
        for word in words {
            let path = graphrun_kernels::tidy_path(Path::new(word));
            // The project's own place must stay out of its results.
            let here = path.is_absolute().then(std::env::current_dir).transpose()?;
            let path = here.and_then(|here| below(&here, &path)).unwrap_or(path);
            match paths::owner(&path) {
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

    /// Once the targets are made: refuses a path that was asked for and that none has published.
    pub fn check_published(&self) -> Result<()> {
        let Some(path) = self.inside.iter().find(|path| !path.exists()) else { return Ok(()) };
        let entries = path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten();
        let mut names: Vec<_> =
            entries.flatten().map(|entry| entry.file_name().display().to_string()).collect();
        names.sort();
        names.truncate(12);
        let beside = if names.is_empty() {
            String::new()
        } else {
            format!("; its folder has: {}", names.join(", "))
        };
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

/// The rest of a path that leads through a folder, even by way of a link, as a shell's `$PWD` may.
fn below(folder: &Path, path: &Path) -> Option<PathBuf> {
    let is_folder = |start: &&Path| start.canonicalize().is_ok_and(|real| real == folder);
    Some(path.strip_prefix(path.ancestors().find(is_folder)?).ok()?.into())
}

fn is_document(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        ["toml", "json", "yaml", "yml"].iter().any(|known| extension == *known)
    })
}

pub struct Project {
    pub targets: Vec<Target>,
    pub schedule: Schedule,
    positions: HashMap<String, usize>,
}

impl Project {
    pub fn load(files: &Files, origin: &Path, choices: &Choices) -> Result<Self> {
        Self::link(lower(files, origin, choices, None)?)
    }

    /// Only these targets, which must include all that they need.
    pub fn load_part(
        files: &Files,
        origin: &Path,
        choices: &Choices,
        only: &HashSet<String>,
    ) -> Result<Self> {
        let mut targets = lower(files, origin, choices, Some(only))?;
        targets.retain(|target| only.contains(&target.name));
        Self::link(targets)
    }

    fn link(targets: Vec<Target>) -> Result<Self> {
        let positions: HashMap<_, _> = targets
            .iter()
            .enumerate()
            .map(|(index, target)| (target.name.clone(), index))
            .collect();
        let mut edges = Vec::new();
        for (index, target) in targets.iter().enumerate() {
            for (name, place) in &target.needs {
                edges.push((
                    index,
                    *positions
                        .get(name)
                        .ok_or_else(|| place.error(no_such_target(name, &targets)))?,
                ));
            }
        }
        let schedule = Schedule::new(targets.len(), edges).map_err(|cycle| {
            let names: Vec<_> = cycle
                .iter()
                .chain(&cycle[..1])
                .map(|&index| targets[index].name.as_str())
                .collect();
            let message =
                format!("these targets need each other in a cycle: {}", names.join(" -> "));
            let closing = targets[cycle[0]].needs.iter().find(|(name, _)| name == names[1]);
            closing.map_or_else(|| refusal(&message), |(_, place)| place.error(&message))
        })?;
        Ok(Self { targets, schedule, positions })
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// The named targets, or all, with those that they need.
    pub fn wanted(&self, names: &[String]) -> Result<Vec<usize>> {
        if names.is_empty() {
            return Ok((0..self.targets.len()).collect());
        }
        let position = |name: &String| {
            self.position(name).ok_or_else(|| refusal(no_such_target(name, &self.targets)))
        };
        Ok(self.schedule.closure(names.iter().map(position).collect::<Result<Vec<_>>>()?))
    }
}

fn no_such_target(name: &str, targets: &[Target]) -> String {
    match suggestion(name, targets.iter().map(|target| target.name.as_str())) {
        hint if hint.is_empty() => {
            format!("there is no target `{name}`; `graphrun list` shows the targets")
        }
        hint => format!("there is no target `{name}`{hint}"),
    }
}

/// The targets that a file describes, whatever its format.
fn lower(
    files: &Files,
    path: &Path,
    choices: &Choices,
    only: Option<&HashSet<String>>,
) -> Result<Vec<Target>> {
    let document = files.document(path)?;
    if crate::frontend::ck::recognises(&document) {
        return crate::frontend::ck::lower(files, &document, choices);
    }
    if let Some(option) = choices.ck.first_given() {
        return Err(refusal(format!(
            "{option} is for CK programs, and {} is none",
            path.display()
        )));
    }
    if crate::frontend::tensile::is_config(path) {
        return crate::frontend::tensile::lower(&document, choices);
    }
    if crate::frontend::t1::recognises(&document) {
        return crate::frontend::t1::lower(&document, choices);
    }
    manifest::lower(&document, choices, only)
}
