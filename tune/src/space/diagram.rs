//! A decision diagram: a level for each parameter, and a path for each valid choice of values.

/// The state after the last parameter.
pub(super) const ACCEPT: u32 = 0;
/// The state from which no valid point can be reached. No edge leads to it.
pub(super) const REJECT: u32 = 1;

#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    /// The position of the chosen value.
    pub choice: u32,
    pub target: u32,
    /// The number of paths through the earlier edges of the same state.
    pub before: u64,
}

#[derive(Clone, Copy, Debug)]
struct State {
    first_edge: u32,
    edge_count: u32,
    /// The number of paths from this state to the end. It saturates at `u64::MAX`.
    count: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Diagram {
    states: Vec<State>,
    edges: Vec<Edge>,
    pub root: u32,
}

impl Diagram {
    pub fn new() -> Self {
        let terminal = |count| State { first_edge: 0, edge_count: 0, count };
        Self { states: vec![terminal(1), terminal(0)], edges: Vec::new(), root: ACCEPT }
    }

    /// The diagram whose paths are `rows`, which are sorted and distinct.
    pub fn of_rows(rows: &[Vec<u32>]) -> Self {
        let mut diagram = Self::new();
        diagram.root = if rows.is_empty() { REJECT } else { diagram.add_rows(rows, 0) };
        diagram
    }

    fn add_rows(&mut self, rows: &[Vec<u32>], level: usize) -> u32 {
        if level == rows[0].len() {
            return ACCEPT;
        }
        let branches: Vec<_> = rows
            .chunk_by(|a, b| a[level] == b[level])
            .map(|alike| (alike[0][level], self.add_rows(alike, level + 1)))
            .collect();
        self.add(&branches)
    }

    /// Adds a state, given its choices in ascending order and where each leads.
    pub fn add(&mut self, branches: &[(u32, u32)]) -> u32 {
        if branches.is_empty() {
            return REJECT;
        }
        let first_edge = self.edges.len() as u32;
        let mut count: u64 = 0;
        for &(choice, target) in branches {
            self.edges.push(Edge { choice, target, before: count });
            count = count.saturating_add(self.count(target));
        }
        self.states.push(State { first_edge, edge_count: branches.len() as u32, count });
        self.states.len() as u32 - 1
    }

    pub fn count(&self, state: u32) -> u64 {
        self.states[state as usize].count
    }

    fn edges(&self, state: u32) -> &[Edge] {
        let state = self.states[state as usize];
        &self.edges[state.first_edge as usize..][..state.edge_count as usize]
    }

    /// The first edge of the path that has this number among the paths from `state`.
    pub fn edge_holding(&self, state: u32, path: u64) -> Edge {
        let edges = self.edges(state);
        edges[edges.partition_point(|edge| edge.before <= path) - 1]
    }

    pub fn edge_for(&self, state: u32, choice: u32) -> Option<Edge> {
        let edges = self.edges(state);
        edges.binary_search_by_key(&choice, |edge| edge.choice).ok().map(|found| edges[found])
    }
}
