//! Picks the front end for a file.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use graphrun_graph::Facts;

use super::request::MakeRequest;
use super::target_graph::TargetGraph;
use crate::frontend::{ck, manifest, python, t1, tensile};
use crate::input::{Choices, Definition, Document, options, refusal};
use crate::recipe::{Files, Target};

/// A file's targets. Either each has a definition, or none has.
type Loaded = (Vec<Target>, Vec<Definition>);
/// Takes some targets' definitions, and the names of all targets.
type Restore = fn(&Files, &[&[u8]], &[&str], &Choices) -> Result<Vec<Target>>;

#[derive(Clone, Copy)]
pub struct FrontEnd {
    pub load: fn(&Files, &Path, &Choices) -> Result<Loaded>,
    pub restore: Restore,
}

impl FrontEnd {
    pub const ANY_FORMAT: Self = Self { load: lower, restore: manifest::restore };
}

/// All the targets of one file.
pub struct Project {
    pub targets: Vec<Target>,
    pub graph: TargetGraph,
}

impl Project {
    pub fn load(files: &Files, origin: &Path, choices: &Choices) -> Result<Self> {
        let (targets, _) = lower(files, origin, choices)?;
        Ok(Self { graph: TargetGraph::link(&targets)?, targets })
    }
}

/// Refuses files that define a target of the same name, since each would replace the other's results.
pub fn refuse_clashes(requests: &[MakeRequest]) -> Result<()> {
    let (facts, mut origins) = (Facts::default(), HashMap::new());
    let files = Files::new(&facts);
    for MakeRequest { goals, choices, .. } in requests.iter().filter(|_| requests.len() > 1) {
        let origin = goals.origin()?;
        let (mut targets, _) = lower(&files, &origin, choices)?;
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
    let others = [python::recognises, ck::recognises, t1::recognises, tensile::recognises];
    !others.iter().any(|recognises| recognises(document))
}

/// The targets that a file describes, whatever its format.
fn lower(files: &Files, path: &Path, choices: &Choices) -> Result<Loaded> {
    let whole = |targets| (targets, Vec::new());
    let document = files.document(path)?;
    if choices.reference.is_some() && !t1::recognises(&document) {
        return Err(refusal(
            "--reference is for T1 files; in a manifest, give the target the key `reference`",
        ));
    }
    if python::recognises(&document) {
        return python::lower(&document).map(whole);
    }
    if ck::recognises(&document) {
        return ck::lower(files, &document, choices).map(whole);
    }
    if let Some(option) = options(&choices.ck).first() {
        return Err(refusal(format!(
            "{option} is for CK programs, and {} is none",
            path.display()
        )));
    }
    if t1::recognises(&document) {
        return t1::lower(&document, choices).map(whole);
    }
    if tensile::recognises(&document) {
        return tensile::lower(&document, choices).map(whole);
    }
    manifest::lower(files, &document, choices)
}
