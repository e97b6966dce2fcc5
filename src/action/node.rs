//! Takes an action's outcome from the store if one of its traces still holds, and else runs it.
//!
//! The store keeps a list of traces under the action's declared key. Each trace says which files to
//! look at, and today's content of those files completes the key of an outcome. A wrong trace can
//! therefore only miss, and going back to an earlier version of a file finds that version's outcome.

use anyhow::Result;
use graphrun_cache::{Digest, Record};
use graphrun_graph::{Key, Named, Node, Outcome, Subject, recall};
use serde::{Deserialize, Serialize};

use super::definition::Action;
use super::runs::Runs;
use super::trace::Trace;
use super::tracer::{self, Gap};
use crate::recipe::{Comparison, Context};

/// The label of the trace in a key.
const TRACE: &str = "what it reads";
/// The store remembers this many shapes of trace for one declared key.
const MOST_TRACES: usize = 32;

#[derive(Serialize, Deserialize)]
struct Execution<T> {
    trace: Trace,
    outcome: T,
}

impl<T: Outcome> Outcome for Execution<T> {
    fn blobs(&self) -> Vec<Digest> {
        self.outcome.blobs().into_iter().chain([self.trace.outside]).collect()
    }

    fn failed(&self) -> bool {
        self.outcome.failed()
    }
}

/// An execution of any kind of action, of which only the trace is read.
#[derive(Serialize, Deserialize)]
struct AnyExecution {
    trace: Trace,
}

impl Outcome for AnyExecution {}

impl Action {
    /// Returns the digest of the action's node and its outcome. If the store has none that holds,
    /// `compute` runs the command and makes one. An error is never stored.
    pub fn demand<T: Outcome>(
        &self,
        cx: &Context,
        compute: impl FnOnce(&mut Runs) -> Result<T> + Send,
    ) -> Result<(Digest, T)> {
        let declared = self.declared_key(&cx.files)?;
        // The claim makes this run wait for any other that is executing the same command.
        let (digest, execution) = cx.scope.as_job(|| {
            let claim = || cx.store().claim(list_key(&declared, false));
            let _claim = (!cx.run.policy.dry_run).then(claim).transpose()?;
            self.find_or_execute(cx, &declared, compute)
        })?;
        if let Some(gap) = execution.trace.gap {
            cx.note_untraced(gap.reason());
            // The next run may be allowed to trace.
            cx.files.observe(Subject::Now)?;
        }
        Ok((digest, execution.outcome))
    }

    fn find_or_execute<T: Outcome>(
        &self,
        cx: &Context,
        declared: &Key,
        compute: impl FnOnce(&mut Runs) -> Result<T> + Send,
    ) -> Result<(Digest, Execution<T>)> {
        let store = cx.store();
        let node = |trace: Option<&Trace>, answers| {
            let mut key = declared.clone().content(TRACE, answers);
            if let Some(limit) = self.limit.filter(|_| trace.is_some_and(|trace| trace.timed_out)) {
                key = key.text("time limit", limit);
            }
            if trace.is_some_and(|trace| trace.gap.is_some()) {
                key = key.local("a gap in the trace");
            }
            Node::new(&self.name, key).after(self.after.iter().copied())
        };
        let [whole, partial] = [false, true].map(|has_gap| list_key(declared, has_gap));
        let lists = [whole, partial].into_iter().map(|key| decode(store.record(key)));
        let mut lists = Vec::from_iter(lists);
        let stored = |trace: &Trace| {
            let Comparison { digest, facts, .. } = trace.compare(cx, self).ok()?;
            let node = node(Some(trace), digest);
            store.record(node.digest())?;
            let is_outdated = trace.gap == Some(Gap::Refused) && tracer::is_available();
            (!is_outdated).then_some((node, facts))
        };
        let mut found = lists.iter().flatten().find_map(stored);
        if found.is_none() {
            // Another machine may have run the command on other files.
            for trace in decode(store.shared_record(whole)) {
                found = found.or_else(|| stored(&trace));
                add(&mut lists[0], trace);
            }
            found.as_ref().map(|_| save(cx, whole, &lists[0])).transpose()?;
        }
        let guess = match found {
            Some((node, facts)) => {
                cx.files.depend_on(&facts);
                node
            }
            None => self.with_reasons(cx, node(None, Digest::of("unknown"))),
        };
        let mut digest = guess.digest();
        let Named(execution) = cx.scope.discover(&guess, || {
            let mut runs = Runs::new(cx, self)?;
            let outcome = compute(&mut runs);
            let (trace, answers) = runs.finish()?;
            let (outcome, found) = (outcome?, node(Some(&trace), answers));
            let has_gap = trace.gap.is_some();
            let list = &mut lists[usize::from(has_gap)];
            add(list, trace.clone());
            save(cx, list_key(declared, has_gap), list)?;
            digest = found.digest();
            Ok((found, Named(Execution { trace, outcome })))
        })?;
        Ok((digest, execution))
    }

    /// Has the node name the files that have changed since the target's last run.
    fn with_reasons(&self, cx: &Context, node: Node) -> Node {
        let earlier = cx.scope.earlier_key(&node).and_then(|key| recall(cx.store(), key));
        let compare = |Named(AnyExecution { trace, .. })| trace.compare(cx, self).ok();
        node.detailing(TRACE, earlier.and_then(compare).map_or(Vec::new(), |today| today.changes))
    }
}

/// The key of a list of traces. Those with a gap have their own, which is not shared.
fn list_key(declared: &Key, has_gap: bool) -> Digest {
    Digest::of_value(&("traces 1", declared.digest(), has_gap))
}

fn decode(record: Option<Record>) -> Vec<Trace> {
    record.and_then(|record| serde_json::from_slice(&record.payload).ok()).unwrap_or_default()
}

fn add(list: &mut Vec<Trace>, trace: Trace) {
    list.retain(|earlier| earlier.shape != trace.shape);
    list.insert(0, trace);
    list.truncate(MOST_TRACES);
}

fn save(cx: &Context, key: Digest, list: &[Trace]) -> Result<()> {
    let blobs = list.iter().map(|trace| trace.outside).collect();
    let record = Record { kind: "traces".into(), payload: serde_json::to_vec(list)?, blobs };
    let has_gap = list.iter().any(|trace| trace.gap.is_some());
    cx.store().put_record(key, &if has_gap { record.local() } else { record })
}
