//! Orders targets, so that each starts after all the targets that it needs have finished.

use std::collections::BTreeSet;
use std::panic::{self, AssertUnwindSafe};

use parking_lot::{Condvar, Mutex};
use petgraph::Direction::{self, Incoming, Outgoing};
use petgraph::algo::{astar, toposort};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::Reversed;

/// The dependencies among targets, which are identified by number. A schedule has no cycle.
pub struct Schedule {
    /// An edge leads from a target to one that needs it.
    graph: DiGraph<(), ()>,
}

struct Progress {
    ready: BTreeSet<usize>,
    unmet: Vec<usize>,
    running: usize,
    stopped: bool,
}

impl Schedule {
    /// Orders `count` targets, given pairs of a target and one that it needs. The error is a cycle:
    /// each target in it needs the next, and the last needs the first.
    pub fn new(
        count: usize,
        needs: impl IntoIterator<Item = (usize, usize)>,
    ) -> Result<Self, Vec<usize>> {
        let mut graph = DiGraph::with_capacity(count, count);
        for _ in 0..count {
            graph.add_node(());
        }
        for (target, needed) in needs {
            graph.add_edge(NodeIndex::new(needed), NodeIndex::new(target), ());
        }
        let Err(cycle) = toposort(&graph, None) else { return Ok(Self { graph }) };
        let start = cycle.node_id();
        let closes = |target| graph.contains_edge(start, target);
        let path = astar(Reversed(&graph), start, closes, |_| 1, |_| 0);
        Err(path.map_or(vec![start], |(_, path)| path).iter().map(|node| node.index()).collect())
    }

    /// The targets that one needs directly.
    pub fn needs(&self, target: usize) -> impl Iterator<Item = usize> {
        self.graph.neighbors_directed(NodeIndex::new(target), Incoming).map(NodeIndex::index)
    }

    /// These targets and every target that they need, in ascending order.
    pub fn closure(&self, targets: impl IntoIterator<Item = usize>) -> Vec<usize> {
        self.reachable(targets, Incoming)
    }

    /// These targets and every target that needs them, in ascending order.
    pub fn dependants(&self, targets: impl IntoIterator<Item = usize>) -> Vec<usize> {
        self.reachable(targets, Outgoing)
    }

    fn reachable(&self, from: impl IntoIterator<Item = usize>, direction: Direction) -> Vec<usize> {
        let mut found = vec![false; self.graph.node_count()];
        let mut open: Vec<_> = from.into_iter().map(NodeIndex::new).collect();
        while let Some(target) = open.pop() {
            if !std::mem::replace(&mut found[target.index()], true) {
                open.extend(self.graph.neighbors_directed(target, direction));
            }
        }
        (0..found.len()).filter(|&target| found[target]).collect()
    }

    /// Calls `make` for each of `targets`, on up to `threads` threads. A target's call starts after
    /// the calls for the targets that it needs. No call starts after one has returned `false`.
    pub fn run(&self, targets: &[usize], threads: usize, make: impl Fn(usize) -> bool + Sync) {
        let mut wanted = vec![false; self.graph.node_count()];
        targets.iter().for_each(|&target| wanted[target] = true);
        let neighbours = |target, direction| {
            let all = self.graph.neighbors_directed(NodeIndex::new(target), direction);
            all.map(NodeIndex::index).filter(|&other| wanted[other])
        };
        let mut unmet = vec![0; wanted.len()];
        targets.iter().for_each(|&target| unmet[target] = neighbours(target, Incoming).count());
        let ready = targets.iter().copied().filter(|&target| unmet[target] == 0).collect();
        let progress = Mutex::new(Progress { ready, unmet, running: 0, stopped: false });
        let changed = Condvar::new();

        let take = || {
            let mut progress = progress.lock();
            changed
                .wait_while(&mut progress, |p| p.ready.is_empty() && p.running > 0 && !p.stopped);
            let target = progress.ready.pop_first().filter(|_| !progress.stopped)?;
            progress.running += 1;
            Some(target)
        };
        let finish = |target, go_on: bool| {
            let mut progress = progress.lock();
            progress.running -= 1;
            progress.stopped |= !go_on;
            for dependant in neighbours(target, Outgoing) {
                progress.unmet[dependant] -= 1;
                if progress.unmet[dependant] == 0 {
                    progress.ready.insert(dependant);
                }
            }
            changed.notify_all();
        };
        // These are not rayon's threads. A target mostly waits for its nodes, and a waiting rayon
        // thread would start further targets on its own stack.
        std::thread::scope(|scope| {
            for _ in 0..threads.min(targets.len()) {
                scope.spawn(|| {
                    while let Some(target) = take() {
                        let result = panic::catch_unwind(AssertUnwindSafe(|| make(target)));
                        finish(target, matches!(result, Ok(true)));
                        result.unwrap_or_else(|cause| panic::resume_unwind(cause));
                    }
                });
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIAMOND: [(usize, usize); 4] = [(0, 1), (0, 2), (1, 3), (2, 3)];

    #[test]
    fn a_target_runs_after_all_that_it_needs() {
        let schedule = Schedule::new(5, DIAMOND).unwrap();
        let order = Mutex::new(Vec::new());
        schedule.run(&schedule.closure([0]), 4, |target| {
            order.lock().push(target);
            true
        });
        let order = order.into_inner();
        assert!(order == [3, 1, 2, 0] || order == [3, 2, 1, 0], "{order:?}");
    }

    #[test]
    fn nothing_starts_after_a_stop() {
        let schedule = Schedule::new(4, DIAMOND).unwrap();
        let order = Mutex::new(Vec::new());
        schedule.run(&[0, 1, 2, 3], 1, |target| {
            order.lock().push(target);
            target != 1
        });
        assert_eq!(order.into_inner(), [3, 1]);
    }

    #[test]
    fn a_cycle_is_given_in_order() {
        let mut cycle = Schedule::new(5, [(0, 1), (1, 2), (2, 3), (3, 1), (3, 4)]).err().unwrap();
        let first = cycle.iter().position(|&target| target == 1).unwrap();
        cycle.rotate_left(first);
        assert_eq!(cycle, [1, 2, 3]);
        assert_eq!(Schedule::new(1, [(0, 0)]).err().unwrap(), [0]);
    }
}
