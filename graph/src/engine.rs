//! The engine takes a node's outcome from the store, or runs the node once and stores the outcome.
//!
//! A target's recipe is ordinary code that demands nodes and looks at their outcomes. That is how
//! a graph grows: a search demands its next trials once it has seen the last ones.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use graphrun_cache::{Digest, Record, Store};
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::{History, Key, Kind, Outcome, State, Visit};

/// A piece of work whose outcome can be stored.
#[derive(Clone, Debug)]
pub struct Node {
    name: String,
    key: Key,
    digest: Digest,
    after: Vec<Digest>,
    /// The label of an ingredient that stands for many things, and which of those have changed.
    details: Option<(&'static str, Vec<String>)>,
}

impl Node {
    /// Creates a node. Choose a `name` that edits do not change, since a rerun is explained by
    /// comparing it with the last node of the same name and kind.
    pub fn new(name: impl Into<String>, key: Key) -> Self {
        Self { name: name.into(), digest: key.digest(), key, after: Vec::new(), details: None }
    }

    /// Records, for drawings of the graph, the keys of the nodes that this one follows.
    #[must_use]
    pub fn after(mut self, keys: impl IntoIterator<Item = Digest>) -> Self {
        self.after.extend(keys);
        self
    }

    /// Explains a change of the ingredient with this label by these `changes`.
    #[must_use]
    pub fn detailing(self, label: &'static str, changes: Vec<String>) -> Self {
        Self { details: Some((label, changes)), ..self }
    }

    fn changes_since(&self, earlier: &Key) -> Vec<String> {
        let plain = self.key.changes_since(earlier);
        let Some((label, details)) = &self.details else { return plain };
        let others = plain.iter().filter(|change| !change.starts_with(label));
        let detailed = Vec::from_iter(others.chain(details).cloned());
        if detailed.is_empty() { plain } else { detailed }
    }

    /// What the node is, in words.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The node's kind.
    pub fn kind(&self) -> Kind {
        self.key.kind()
    }

    /// The digest of the node's key.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}

/// The outcome that is stored under a node's digest.
pub fn recall<T: Outcome>(store: &Store, node: Digest) -> Option<T> {
    let (_, outcome) = postcard::from_bytes::<(Key, T)>(&store.record(node)?.payload).ok()?;
    Some(outcome)
}

/// Stores a node's outcome, in place of any earlier one.
pub fn remember<T: Outcome>(store: &Store, node: &Node, outcome: &T) -> Result<()> {
    let payload = postcard::to_stdvec(&(&node.key, outcome))?;
    let record = Record { kind: node.kind().name().into(), payload, blobs: outcome.blobs() };
    store.put_record(node.digest, &if node.key.is_local() { record.local() } else { record })
}

/// The error with which a node gives way to another that does its work. It has neither run nor failed.
#[derive(Debug)]
pub struct Withdrawn;

impl std::fmt::Display for Withdrawn {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("the node was withdrawn")
    }
}

impl std::error::Error for Withdrawn {}

/// Receives the progress of nodes. It may be called from any thread.
pub trait Observer: Send + Sync {
    /// A node begins to execute on this thread.
    fn started(&self, target: &str, node: &Node);
    /// A node has its outcome. If the node ran, this is called on the thread that executed it.
    fn finished(&self, target: &str, visit: &Visit);
}

/// Which stored outcomes a run accepts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    /// Execute nothing: a node that is out of date gives [`Pending`].
    pub dry_run: bool,
    /// Execute every run node again.
    pub remeasure: bool,
    /// Execute again the nodes whose stored outcome is a failure.
    pub retry_failed: bool,
}

/// The error with which a dry run stops at a node that would be executed.
#[derive(Debug)]
pub struct Pending;

impl fmt::Display for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("out of date")
    }
}

impl std::error::Error for Pending {}

/// Runs nodes over a store, a bounded number at a time.
pub struct Engine<'a> {
    store: &'a Store,
    observer: &'a dyn Observer,
    policy: Policy,
    threads: rayon::ThreadPool,
    /// The nodes that this run has executed. The policy does not make them run a second time.
    executed: Mutex<HashSet<Digest>>,
    is_interrupted: AtomicBool,
}

impl<'a> Engine<'a> {
    /// An engine that executes at most `jobs` nodes at once.
    pub fn new(
        store: &'a Store,
        observer: &'a dyn Observer,
        policy: Policy,
        jobs: usize,
    ) -> Result<Self> {
        let threads = rayon::ThreadPoolBuilder::new().num_threads(jobs).build()?;
        Ok(Self {
            store,
            observer,
            policy,
            threads,
            executed: Mutex::default(),
            is_interrupted: false.into(),
        })
    }

    /// Starts no further node. Each that would have been executed gives [`Pending`].
    pub fn interrupt(&self) {
        self.is_interrupted.store(true, Ordering::Relaxed);
    }

    /// The scope in which one target demands its nodes. `earlier` is its last history.
    pub fn scope(&'a self, target: &'a str, earlier: History) -> Scope<'a> {
        let earlier = earlier.visits.into_iter().map(|v| ((v.kind, v.name.clone()), v)).collect();
        Scope { engine: self, target, earlier, visited: Mutex::default() }
    }
}

/// One target's access to the engine.
pub struct Scope<'a> {
    engine: &'a Engine<'a>,
    target: &'a str,
    earlier: HashMap<(Kind, String), Visit>,
    visited: Mutex<Visited>,
}

#[derive(Default)]
struct Visited {
    visits: Vec<Visit>,
    positions: HashMap<Digest, usize>,
}

enum Lookup<T> {
    Hit(T),
    Miss,
    Refused(&'static str),
}

impl Scope<'_> {
    /// The node's stored outcome, or else that of `compute`, which is then stored. An error is
    /// never stored. Runs that share a store wait for each other instead of repeating the work.
    pub fn demand<T: Outcome>(
        &self,
        node: &Node,
        compute: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        self.discover(node, || Ok((node.clone(), compute()?)))
    }

    /// Like [`Scope::demand`], for work that finds out what it depends on only while it runs, as a
    /// compiler finds its headers. `node` is the best guess, and `compute` returns the node to
    /// store the outcome under.
    pub fn discover<T: Outcome>(
        &self,
        node: &Node,
        compute: impl FnOnce() -> Result<(Node, T)> + Send,
    ) -> Result<T> {
        let reasons = match self.look_up(node) {
            Lookup::Hit(outcome) => return Ok(self.hit(node, outcome)),
            Lookup::Miss => self.explain(node),
            Lookup::Refused(reason) => vec![reason.into()],
        };
        if self.engine.policy.dry_run || self.engine.is_interrupted.load(Ordering::Relaxed) {
            self.visit(node, State::WouldRun, false, reasons);
            return Err(Pending.into());
        }
        self.engine.threads.install(|| {
            let _claim = self.engine.store.claim(node.digest)?;
            match self.look_up(node) {
                Lookup::Hit(outcome) => Ok(self.hit(node, outcome)),
                _ => self.execute(node, reasons, compute),
            }
        })
    }

    /// Executes a node whose stored outcome has proved unusable.
    pub fn redo<T: Outcome>(
        &self,
        node: &Node,
        reason: &str,
        compute: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        let compute = || Ok((node.clone(), compute()?));
        self.engine.threads.install(|| self.execute(node, vec![reason.into()], compute))
    }

    /// Stores an outcome without executing the node: an equivalent but better outcome, or one that
    /// came from elsewhere.
    pub fn keep<T: Outcome>(&self, node: &Node, outcome: &T) -> Result<()> {
        remember(self.engine.store, node, outcome)
    }

    /// The value that is remembered under `node`. The history notes that the target relies on it,
    /// or else why it is missing.
    pub fn consult<T: Outcome>(&self, node: &Node) -> Option<T> {
        let value = recall(self.engine.store, node.digest);
        let (state, reasons) = match value {
            Some(_) => (State::Cached, Vec::new()),
            None if self.engine.policy.dry_run => (State::WouldRun, self.explain(node)),
            None => (State::Ran, self.explain(node)),
        };
        self.visit(node, state, false, reasons);
        value
    }

    /// Whether this run has executed the node with this key.
    pub fn has_executed(&self, key: Digest) -> bool {
        self.engine.executed.lock().contains(&key)
    }

    /// Whether the target has had any node before.
    pub fn has_history(&self) -> bool {
        !self.earlier.is_empty()
    }

    /// The key that this node had in the target's last run.
    pub fn earlier_key(&self, node: &Node) -> Option<Digest> {
        Some(self.earlier.get(&(node.kind(), node.name.clone()))?.key)
    }

    /// Notes in the history what has changed for a node that did not have to run for it.
    pub fn note_harmless_change(&self, node: &Node) {
        let (reasons, mut visited) = (self.explain(node), self.visited.lock());
        let Visited { visits, positions } = &mut *visited;
        let visit = positions.get(&node.digest).map(|&position| &mut visits[position]);
        visit.into_iter().for_each(|visit| visit.reasons.clone_from(&reasons));
    }

    /// Does `work` as one of the engine's jobs. Work that holds a claim while it demands a node must
    /// run this way, or it could wait for a thread while all threads wait for its claim.
    pub fn as_job<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.engine.threads.install(work)
    }

    /// Applies `work` to every item, at most `width` at once, starting them in order. All of them
    /// are attempted in a dry run; otherwise no more are started after an error.
    ///
    /// Do not call this inside a node's computation. A thread that waits here may take up other
    /// work, and would deadlock if that work demanded the node that it is computing.
    pub fn map<I: Sync, T: Send>(
        &self,
        items: &[I],
        width: usize,
        work: impl Fn(&I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let slots = Vec::from_iter(items.iter().map(|_| Mutex::new(None)));
        self.for_each_position(items.len(), width, &|position| {
            let result = work(&items[position]);
            slots[position].lock().insert(result).is_ok()
        });
        slots.into_iter().filter_map(Mutex::into_inner).collect()
    }

    /// The threads behind [`Self::map`]. `work` returns whether it has succeeded. This part is not
    /// generic, so that it is compiled only once.
    fn for_each_position(&self, count: usize, width: usize, work: &(dyn Fn(usize) -> bool + Sync)) {
        let queue = Mutex::new(0..count);
        let next = || queue.lock().next();
        let lane = |_| {
            while let Some(position) = next() {
                if !work(position) && !self.engine.policy.dry_run {
                    *queue.lock() = 0..0;
                }
            }
        };
        let threads = &self.engine.threads;
        let lanes = width.max(1).min(count).min(threads.current_num_threads());
        threads.install(|| (0..lanes).into_par_iter().with_max_len(1).for_each(lane));
    }

    /// The nodes that the target demanded. If the target did not finish, the nodes of its earlier
    /// history that it did not reach are kept too.
    pub fn into_history(mut self, finished: bool) -> History {
        let mut visits = self.visited.into_inner().visits;
        if !finished {
            for visit in &visits {
                self.earlier.remove(&(visit.kind, visit.name.clone()));
            }
            visits.extend(
                self.earlier.into_values().map(|v| Visit { state: State::NotReached, ..v }),
            );
        }
        History { visits }
    }

    fn look_up<T: Outcome>(&self, node: &Node) -> Lookup<T> {
        let Engine { store, policy, executed, .. } = self.engine;
        let fresh = || executed.lock().contains(&node.digest);
        if policy.remeasure && node.kind() == Kind::Run && !fresh() {
            return Lookup::Refused("--remeasure");
        }
        match recall::<T>(store, node.digest) {
            Some(outcome) if policy.retry_failed && outcome.failed() && !fresh() => {
                Lookup::Refused("--retry-failed")
            }
            Some(outcome) => Lookup::Hit(outcome),
            None => Lookup::Miss,
        }
    }

    fn hit<T: Outcome>(&self, node: &Node, outcome: T) -> T {
        self.visit(node, State::Cached, outcome.failed(), Vec::new());
        outcome
    }

    fn execute<T: Outcome>(
        &self,
        node: &Node,
        reasons: Vec<String>,
        compute: impl FnOnce() -> Result<(Node, T)>,
    ) -> Result<T> {
        self.engine.observer.started(self.target, node);
        let mut found = None;
        let result = compute()
            .and_then(|(node, outcome)| self.keep(found.insert(node), &outcome).map(|()| outcome));
        let node = found.as_ref().unwrap_or(node);
        self.engine.executed.lock().insert(node.digest);
        match &result {
            Err(error) if error.is::<Withdrawn>() => {
                self.visit(node, State::NotReached, false, reasons)
            }
            _ => self.visit(node, State::Ran, result.as_ref().map_or(true, T::failed), reasons),
        }
        result
    }

    fn explain(&self, node: &Node) -> Vec<String> {
        let reason = match self.earlier.get(&(node.kind(), node.name.clone())) {
            None => "new",
            Some(visit) if visit.key == node.digest && visit.failed => "it failed last time",
            Some(visit) if visit.key == node.digest => "its outcome is not in the store",
            Some(visit) => {
                let record = self.engine.store.record(visit.key);
                match record.and_then(|record| postcard::from_bytes::<Key>(&record.payload).ok()) {
                    Some(earlier) => return node.changes_since(&earlier),
                    None => "its inputs changed",
                }
            }
        };
        vec![reason.into()]
    }

    fn visit(&self, node: &Node, state: State, failed: bool, reasons: Vec<String>) {
        let Node { name, digest: key, after, .. } = node;
        let (name, after) = (name.clone(), after.clone());
        let visit = Visit { name, kind: node.kind(), key: *key, after, state, failed, reasons };
        let mut visited = self.visited.lock();
        let Visited { visits, positions } = &mut *visited;
        let position = *positions.entry(*key).or_insert(visits.len());
        if position < visits.len() && state != State::Ran {
            return;
        }
        if visit.is_work() {
            self.engine.observer.finished(self.target, &visit);
        }
        match visits.get_mut(position) {
            Some(first) => *first = visit,
            None => visits.push(visit),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU32;

    use serde::{Deserialize, Serialize};

    use super::*;

    struct Silent;

    impl Observer for Silent {
        fn started(&self, _: &str, _: &Node) {}
        fn finished(&self, _: &str, _: &Visit) {}
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Number(i32);

    impl Outcome for Number {
        fn failed(&self) -> bool {
            self.0 < 0
        }
    }

    fn node(input: &str) -> Node {
        Node::new("n", Key::new(Kind::Run, "test 1").text("input", input))
    }

    /// Does one run that demands one node.
    fn run(
        store: &Store,
        policy: Policy,
        earlier: History,
        input: &str,
        value: Result<i32>,
    ) -> (Option<i32>, History) {
        let engine = Engine::new(store, &Silent, policy, 2).unwrap();
        let scope = engine.scope("t", earlier);
        let outcome = scope.demand(&node(input), || value.map(Number));
        (outcome.ok().map(|number| number.0), scope.into_history(true))
    }

    #[test]
    fn outcomes_are_remembered_and_errors_are_not() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let once = |policy, value| run(&store, policy, History::default(), "a", value).0;
        let plain = Policy::default();
        assert_eq!(once(plain, Err(anyhow::anyhow!("disk full"))), None);
        assert_eq!(once(plain, Ok(-1)), Some(-1));
        assert_eq!(once(plain, Ok(2)), Some(-1));
        assert_eq!(once(Policy { retry_failed: true, ..plain }, Ok(3)), Some(3));
        assert_eq!(once(Policy { retry_failed: true, ..plain }, Ok(4)), Some(3));
        assert_eq!(once(Policy { remeasure: true, ..plain }, Ok(5)), Some(5));
    }

    #[test]
    fn a_dry_run_explains_without_executing() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let (_, first) = run(&store, Policy::default(), History::default(), "a", Ok(1));
        let dry = Policy { dry_run: true, ..Policy::default() };
        let (outcome, second) = run(&store, dry, first, "b", Ok(2));
        assert_eq!(outcome, None);
        assert_eq!(second.visits[0].reasons, ["input a -> b"]);
        assert!(store.record(node("b").digest()).is_none());
    }

    #[test]
    fn a_discovery_is_stored_under_what_was_found_and_not_under_the_guess() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let engine = Engine::new(&store, &Silent, Policy::default(), 1).unwrap();
        let scope = engine.scope("t", History::default());
        scope.discover(&node("guess"), || Ok((node("found"), Number(1)))).unwrap();
        assert!(store.record(node("guess").digest()).is_none());
        assert_eq!(scope.into_history(true).visits[0].key, node("found").digest());
        assert_eq!(run(&store, Policy::default(), History::default(), "found", Ok(2)).0, Some(1));
    }

    #[test]
    fn a_node_demanded_by_many_threads_runs_once() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let engine = Engine::new(&store, &Silent, Policy::default(), 8).unwrap();
        let scope = engine.scope("t", History::default());
        let runs = AtomicU32::new(0);
        let compute = || Ok(Number(runs.fetch_add(1, Ordering::SeqCst) as i32));
        let outcomes = scope.map(&[(); 32], usize::MAX, |()| scope.demand(&node("a"), compute));
        assert!(outcomes.unwrap().iter().all(|outcome| *outcome == Number(0)));
        let count = scope.into_history(true).tally(false)[Kind::Run];
        assert_eq!((count.ran, count.cached), (1, 0));
    }
}
