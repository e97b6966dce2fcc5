//! Picks the front end for a file, and links the targets that it gives.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use graphrun_graph::Schedule;

use crate::frontend::{ck, manifest, python, t1, tensile};
use crate::input::{Choices, options, refusal, suggestion};
use crate::recipe::{Files, Target};

/// Turns a file into targets.
pub type FrontEnd = fn(&Files, &Path, &Choices) -> Result<Vec<Target>>;

/// The targets of one file, with the order in which they need each other.
pub struct Project {
    pub targets: Vec<Target>,
    pub schedule: Schedule,
    positions: HashMap<String, usize>,
}

impl Project {
    pub fn load(files: &Files, origin: &Path, choices: &Choices) -> Result<Self> {
        Self::link(lower(files, origin, choices)?)
    }

    /// Orders the targets.
    pub(super) fn link(targets: Vec<Target>) -> Result<Self> {
        let positions =
            HashMap::from_iter(targets.iter().map(|target| target.name.clone()).zip(0..));
        let mut edges = Vec::new();
        for (index, target) in targets.iter().enumerate() {
            for (name, place) in &target.needs {
                let unknown = || place.error(no_such_target(name, &targets));
                edges.push((index, *positions.get(name).ok_or_else(unknown)?));
            }
        }
        let schedule = Schedule::new(targets.len(), edges).map_err(|cycle| {
            let name = |&index: &usize| targets[index].name.as_str();
            let names = Vec::from_iter(cycle.iter().chain(&cycle[..1]).map(name));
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
pub(super) fn lower(files: &Files, path: &Path, choices: &Choices) -> Result<Vec<Target>> {
    let document = files.document(path)?;
    if choices.reference.is_some() && !t1::recognises(&document) {
        return Err(refusal(
            "--reference is for T1 files; in a manifest, give the target the key `reference`",
        ));
    }
    if python::recognises(&document) {
        return python::lower(&document);
    }
    if ck::recognises(&document) {
        return ck::lower(files, &document, choices);
    }
    if let Some(option) = options(&choices.ck).first() {
        return Err(refusal(format!(
            "{option} is for CK programs, and {} is none",
            path.display()
        )));
    }
    if tensile::is_config(path) {
        return tensile::lower(&document, choices);
    }
    if t1::recognises(&document) {
        return t1::lower(&document, choices);
    }
    manifest::lower(&document, choices)
}
