//! The outline of a manifest: what a run must know about every target. The snapshot keeps it with
//! each target's definition, so only an edit to the manifest makes a run parse that.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use graphrun_cache::{Digest, Store};
use graphrun_graph::{FactId, Note, Schedule, Snapshot, Subject};
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use super::project::FrontEnd;
use super::request::MakeRequest;
use super::target_graph::TargetGraph;
use crate::input::name_to_text;
use crate::recipe::{Files, Target};

/// The start of the name of a note whose facts are the files that a front end read.
pub const OUTLINE_NOTE: &str = "targets of ";
pub(super) const DEFINITIONS_NOTE: &str = "definitions in ";

/// Some targets, by their positions in the outline.
pub type Targets = HashMap<usize, Target>;

pub struct Outline {
    pub graph: TargetGraph,
    /// For each target, a digest of all that it depends on apart from its inputs and its needs.
    pub settings: Vec<Digest>,
    /// The files that the front end has read, and one digest of them all.
    pub manifests: BTreeMap<String, Digest>,
    pub manifests_digest: Digest,
    pub facts: Vec<FactId>,
}

#[derive(Serialize, Deserialize)]
struct StoredOutline<'a> {
    environment: Digest,
    #[serde(borrow)]
    names: Vec<&'a str>,
    edges: Vec<(usize, usize)>,
    settings: Vec<Digest>,
    manifests: BTreeMap<String, Digest>,
}

/// Loads one file with one request's options.
pub struct Loader<'a> {
    pub origin: String,
    pub request: &'a MakeRequest,
    front_end: FrontEnd,
    /// A digest of what the targets depend on apart from files, such as the options and the store.
    environment: Digest,
}

impl<'a> Loader<'a> {
    pub fn new(
        front_end: FrontEnd,
        origin: &Path,
        request: &'a MakeRequest,
        store: &Store,
    ) -> Self {
        // A CPU device has as many compute units as the process may use.
        let cores = std::thread::available_parallelism().ok();
        let program = std::env::current_exe().ok();
        let version = program.clone().and_then(|program| Subject::Stat(program).glance());
        let once = (request.thorough || request.executor.is_remote()).then(SystemTime::now);
        let (choices, program) =
            (serde_json::to_string(&request.choices).ok(), program.map(PathBuf::into_os_string));
        let environment = Digest::of_value(&(choices, store.id(), cores, program, version, once));
        Self { origin: name_to_text(origin), request, front_end, environment }
    }

    /// The outline of the last run, if nothing that it follows from has changed.
    pub fn recall(&self, snapshot: &Snapshot) -> Option<Outline> {
        let Note { facts, answer, .. } =
            snapshot.note(&format!("{OUTLINE_NOTE}{}", self.origin))?;
        snapshot.facts.check(facts.iter().copied());
        snapshot.facts.hold(facts.iter().copied()).then_some(())?;
        let stored = postcard::from_bytes::<StoredOutline>(answer)
            .ok()
            .filter(|stored| stored.environment == self.environment)?;
        let schedule = Schedule::new(stored.names.len(), stored.edges).ok()?;
        let graph =
            TargetGraph { names: stored.names.into_iter().map(Box::from).collect(), schedule };
        let StoredOutline { settings, manifests, .. } = stored;
        Some(Outline {
            graph,
            settings,
            manifests_digest: Digest::of_value(&manifests),
            manifests,
            facts: facts.clone(),
        })
    }

    /// Some targets of a recalled outline, from their definitions. Returns `None` if the file must be
    /// parsed for them.
    pub fn restore(
        &self,
        outline: &Outline,
        positions: &[usize],
        snapshot: &Snapshot,
    ) -> Option<Targets> {
        if positions.is_empty() {
            return Some(Targets::new());
        }
        let note = snapshot
            .note(&format!("{DEFINITIONS_NOTE}{}", self.origin))
            .filter(|note| note.facts == outline.facts)?;
        let all: Vec<&Bytes> = postcard::from_bytes(&note.answer).ok()?;
        let definitions = positions
            .iter()
            .map(|&at| Some(&***all.get(at)?).filter(|bytes| !bytes.is_empty()))
            .collect::<Option<Vec<_>>>()?;
        let TargetGraph { names, schedule } = &outline.graph;
        let (files, all_names) =
            (Files::new(&snapshot.facts), Vec::from_iter(names.iter().map(AsRef::as_ref)));
        let targets =
            (self.front_end.restore)(&files, &definitions, &all_names, &self.request.choices)
                .ok()?;
        // A link on a path may lead to another target's results by now.
        let place = |target: Target| {
            let position = outline.graph.position(&target.name)?;
            let needs = BTreeSet::from_iter(
                target.needs.iter().map(|(name, _)| outline.graph.position(name)),
            );
            (needs == schedule.needs(position).map(Some).collect()).then_some((position, target))
        };
        targets.into_iter().map(place).collect()
    }

    /// Runs the front end, and notes the outline and the definitions for later runs.
    pub fn parse(&self, snapshot: &mut Snapshot) -> Result<(Outline, Targets)> {
        let Self { origin, request, environment, .. } = self;
        let files = Files::new(&snapshot.facts);
        let (targets, definitions) =
            (self.front_end.load)(&files, Path::new(origin), &request.choices)?;
        let (graph, facts, manifests) =
            (TargetGraph::link(&targets)?, files.seen(), files.inputs());
        // A target without a definition of its own depends on all that was read.
        let findings =
            BTreeSet::from_iter(facts.iter().map(|&id| Digest::of_value(&snapshot.facts.get(id))));
        let (whole, shared) = (
            Digest::of_value(&findings),
            Digest::of_value(&(environment, origin, Vec::from_iter(manifests.keys()))),
        );
        let setting = |(at, target): (usize, &Target)| {
            let meaning = definitions.get(at).map_or(whole, |definition| definition.meaning);
            Digest::of_value(&(
                shared,
                meaning,
                Vec::from_iter(target.needs.iter().map(|(name, _)| name)),
            ))
        };
        let stored = StoredOutline {
            environment: *environment,
            names: graph.names.iter().map(AsRef::as_ref).collect(),
            edges: (0..targets.len())
                .flat_map(|at| graph.schedule.needs(at).map(move |need| (at, need)))
                .collect(),
            settings: targets.iter().enumerate().map(setting).collect(),
            manifests,
        };
        let definitions = Vec::from_iter(definitions.iter().map(|definition| {
            Bytes::new(if may_hold_credentials(&definition.bytes) {
                &[]
            } else {
                &definition.bytes
            })
        }));
        for (name, answer) in [
            (OUTLINE_NOTE, postcard::to_stdvec(&stored)?),
            (DEFINITIONS_NOTE, postcard::to_stdvec(&definitions)?),
        ] {
            snapshot.set_note(Note {
                name: format!("{name}{origin}"),
                facts: facts.clone(),
                answer,
            });
        }
        let StoredOutline { settings, manifests, .. } = stored;
        let outline = Outline {
            graph,
            settings,
            manifests_digest: Digest::of_value(&manifests),
            manifests,
            facts,
        };
        Ok((outline, targets.into_iter().enumerate().collect()))
    }
}

/// The log keeps no definition with an address in it, so such a target needs its manifest parsed.
fn may_hold_credentials(definition: &[u8]) -> bool {
    let has_password = |at: usize| {
        definition[..at]
            .iter()
            .rev()
            .take_while(|byte| byte.is_ascii_graphic())
            .any(|byte| *byte == b':')
    };
    definition.windows(3).any(|part| part == b"://")
        || memchr::memchr_iter(b'@', definition).any(has_password)
}
