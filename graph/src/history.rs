//! What became of each node of a target: the material of counts, explanations and drawings.

use std::collections::HashMap;
use std::ops::{AddAssign, Index};

use graphrun_cache::Digest;
use petgraph::graph::DiGraph;
use serde::{Deserialize, Serialize};

use crate::Kind;

/// How a node was answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It was executed.
    Ran,
    /// Its outcome came from the store.
    Cached,
    /// A dry run found that it would be executed.
    WouldRun,
    /// It belongs to an earlier run, because this one failed before reaching it.
    NotReached,
}

/// One node of one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Visit {
    /// What the node is, in words that stay the same across edits.
    pub name: String,
    /// Its kind.
    pub kind: Kind,
    /// The digest of its key.
    pub key: Digest,
    /// The keys of the nodes that it follows.
    pub after: Vec<Digest>,
    /// How it was answered.
    pub state: State,
    /// Whether its outcome is a failure.
    pub failed: bool,
    /// Why it was not in the store.
    pub reasons: Vec<String>,
}

/// A target's nodes, in the order in which they finished.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// Each node once.
    pub visits: Vec<Visit>,
}

impl History {
    /// The compact form that a snapshot holds without decoding it.
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a history is plain data")
    }

    /// The history that [`History::encode`] wrote, or an empty one.
    pub fn decode(bytes: &[u8]) -> Self {
        postcard::from_bytes(bytes).unwrap_or_default()
    }

    /// The counts. A remembered failure counts as one only if it made the target fail.
    pub fn tally(&self, target_failed: bool) -> Tally {
        let mut tally = Tally::default();
        for visit in &self.visits {
            let count = &mut tally.0[visit.kind as usize];
            match visit.state {
                State::Ran => count.ran += 1,
                State::Cached => count.cached += 1,
                State::WouldRun => count.would_run += 1,
                State::NotReached => continue,
            }
            count.failed += u32::from(visit.failed && (visit.state == State::Ran || target_failed));
        }
        tally
    }

    /// The nodes as a graph, with an edge from each node to those that follow it.
    pub fn graph(&self) -> DiGraph<&Visit, ()> {
        let mut graph = DiGraph::new();
        let reached = || self.visits.iter().filter(|visit| visit.state != State::NotReached);
        let index: HashMap<_, _> = reached().map(|v| (v.key, graph.add_node(v))).collect();
        for visit in reached() {
            for earlier in visit.after.iter().filter_map(|key| index.get(key)) {
                graph.add_edge(*earlier, index[&visit.key], ());
            }
        }
        graph
    }
}

/// How many nodes of one kind met each fate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    /// Executed, whether or not they succeeded.
    pub ran: u32,
    /// Answered without executing.
    pub cached: u32,
    /// Failed; these are among the other two.
    pub failed: u32,
    /// Found out of date by a dry run.
    pub would_run: u32,
}

impl AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        self.ran += other.ran;
        self.cached += other.cached;
        self.failed += other.failed;
        self.would_run += other.would_run;
    }
}

/// A [`Count`] for each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally([Count; 5]);

impl Tally {
    /// The tally of a run that found this many nodes of each kind up to date.
    pub fn cached(nodes: [u32; 5]) -> Self {
        Self(nodes.map(|cached| Count { cached, ..Count::default() }))
    }

    /// How many nodes of each kind were answered.
    pub fn nodes(&self) -> [u32; 5] {
        self.0.map(|count| count.ran + count.cached)
    }

    /// All kinds together.
    pub fn total(&self) -> Count {
        let mut total = Count::default();
        self.0.iter().for_each(|count| total += *count);
        total
    }
}

impl Index<Kind> for Tally {
    type Output = Count;

    fn index(&self, kind: Kind) -> &Count {
        &self.0[kind as usize]
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, other)| *count += other);
    }
}
