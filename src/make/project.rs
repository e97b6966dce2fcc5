//! Picks the front end for a file, and links the targets that it gives.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use graphrun_graph::{Facts, Schedule};

use super::request::MakeRequest;
use crate::frontend::{ck, manifest, python, t1, tensile};
use crate::input::{Choices, Document, options, pattern, refusal, suggestion};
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

    /// The targets that these names and patterns stand for, or all if there are none.
    pub fn named(&self, names: &[String]) -> Result<Vec<usize>> {
        if names.is_empty() {
            return Ok((0..self.targets.len()).collect());
        }
        let (all, mut named) = (self.targets.iter().map(|target| &*target.name), Vec::new());
        for name in names {
            let found = match self.position(name) {
                Some(position) => vec![position],
                None => pattern::matching(name, all.clone())
                    .iter()
                    .map(|it| self.positions[*it])
                    .collect(),
            };
            if found.is_empty() {
                return Err(refusal(no_such_target(name, &self.targets)));
            }
            named.extend(found);
        }
        Ok(named)
    }

    /// The named targets, or all, with those that they need.
    pub fn wanted(&self, names: &[String]) -> Result<Vec<usize>> {
        let named = self.named(names)?;
        Ok(if names.is_empty() { named } else { self.schedule.closure(named) })
    }
}

fn no_such_target(name: &str, targets: &[Target]) -> String {
    if pattern::is_pattern(name) {
        return format!("no target matches `{name}`; `graphrun list` shows the targets");
    }
    match suggestion(name, targets.iter().map(|target| target.name.as_str())) {
        hint if hint.is_empty() => {
            format!("there is no target `{name}`; `graphrun list` shows the targets")
        }
        hint => format!("there is no target `{name}`{hint}"),
    }
}

/// Refuses files that define a target of the same name, since each would replace the other's results.
pub fn refuse_clashes(requests: &[MakeRequest]) -> Result<()> {
    let (facts, mut origins) = (Facts::default(), HashMap::new());
    let files = Files::new(&facts);
    for MakeRequest { goals, choices, .. } in requests.iter().filter(|_| requests.len() > 1) {
        let origin = goals.origin()?;
        let mut targets = lower(&files, &origin, choices)?;
        // The targets before a CK program are the manifest's, which all programs share.
        if ck::recognises(&*files.document(&origin)?) {
            targets.drain(..targets.len() - 1);
        }
        for Target { name, .. } in targets {
            let first = origins.entry(name.clone()).or_insert(origin.clone());
            if *first != origin {
                return Err(refusal(format!(
                    "{} and {} would both publish results/{name}; rename one of the two, or make them in separate folders",
                    first.display(),
                    origin.display()
                )));
            }
        }
    }
    Ok(())
}

/// Whether a file is one of graphrun's own manifests.
pub fn is_manifest(document: &Document) -> bool {
    let others = [python::recognises, ck::recognises, t1::recognises];
    !tensile::is_config(&document.path) && !others.iter().any(|recognises| recognises(document))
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
    manifest::lower(files, &document, choices)
}
