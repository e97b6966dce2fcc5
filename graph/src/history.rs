//! What happened to each node of a target. Counts, explanations and drawings of the graph are made
//! from this.

use std::collections::HashMap;
use std::ops::{AddAssign, Index};

use graphrun_cache::Digest;
use petgraph::graph::DiGraph;
use serde::{Deserialize, Serialize};

use crate::Kind;

/// How a node got its outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// The node was executed.
    Ran,
    /// The outcome came from the store.
    Cached,
    /// A dry run found that the node would be executed.
    WouldRun,
    /// The node is from an earlier run, and this run failed before reaching it.
    NotReached,
}

/// One node of one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Visit {
    /// What the node is, in words that stay the same across edits.
    pub name: String,
    /// The node's kind.
    pub kind: Kind,
    /// The digest of the node's key.
    pub key: Digest,
    /// The keys of the nodes that this one follows.
    pub after: Vec<Digest>,
    /// How the node got its outcome.
    pub state: State,
    /// Whether the outcome is a failure.
    pub failed: bool,
    /// Why the node had to run.
    pub reasons: Vec<String>,
}

impl Visit {
    /// Whether this is a node that runs, and not a remembered value.
    pub fn is_work(&self) -> bool {
        self.kind != Kind::Memory
    }
}

/// A target's nodes, in the order in which they finished.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// One visit for each node.
    pub visits: Vec<Visit>,
}

impl History {
    /// Encodes the history, so that a snapshot can be loaded without decoding every history in it.
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a history is plain data")
    }

    /// Decodes what [`History::encode`] wrote. Any other bytes give an empty history.
    pub fn decode(bytes: &[u8]) -> Self {
        postcard::from_bytes(bytes).unwrap_or_default()
    }

    /// Counts the nodes. A failure that came from the store counts as failed only if the target
    /// failed.
    pub fn tally(&self, target_failed: bool) -> Tally {
        let mut tally = Tally::default();
        for visit in self.visits.iter().filter(|visit| visit.is_work()) {
            let count = &mut tally.0[visit.kind.position()];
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
        let is_drawn = |visit: &&Visit| visit.is_work() && visit.state != State::NotReached;
        let reached = || self.visits.iter().filter(is_drawn);
        let index: HashMap<_, _> = reached().map(|v| (v.key, graph.add_node(v))).collect();
        for visit in reached() {
            for earlier in visit.after.iter().filter_map(|key| index.get(key)) {
                graph.add_edge(*earlier, index[&visit.key], ());
            }
        }
        graph
    }
}

/// How many nodes of one kind ran, were cached, failed or would run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    /// The nodes that were executed, whether or not they succeeded.
    pub ran: u32,
    /// The nodes whose outcome came from the store.
    pub cached: u32,
    /// The nodes that failed. They are also counted in `ran` or `cached`.
    pub failed: u32,
    /// The nodes that a dry run found out of date.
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
pub struct Tally([Count; Kind::ALL.len()]);

impl Tally {
    /// The tally of a run that found this many nodes of each kind up to date.
    pub fn cached(nodes: [u32; Kind::ALL.len()]) -> Self {
        Self(nodes.map(|cached| Count { cached, ..Count::default() }))
    }

    /// How many nodes of each kind ran or were cached.
    pub fn nodes(&self) -> [u32; Kind::ALL.len()] {
        self.0.map(|count| count.ran + count.cached)
    }

    /// The sum over all kinds.
    pub fn total(&self) -> Count {
        let mut total = Count::default();
        self.0.iter().for_each(|count| total += *count);
        total
    }
}

impl Index<Kind> for Tally {
    type Output = Count;

    fn index(&self, kind: Kind) -> &Count {
        &self.0[kind.position()]
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, other)| *count += other);
    }
}
