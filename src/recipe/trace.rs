//! A Chrome trace of a run: one slice for each executed node, on the thread that waited for it.

use std::io::Write;
use std::time::Instant;

use anyhow::Result;
use graphrun_graph::Visit;
use parking_lot::Mutex;
use serde_json::{Value, json};

pub struct Trace {
    start: Instant,
    events: Mutex<Vec<Value>>,
}

impl Trace {
    pub fn start() -> Self {
        Self { start: Instant::now(), events: Mutex::default() }
    }

    /// Adds a node that began at `start` and has just finished on this thread.
    pub fn add(&self, name: &str, visit: &Visit, start: Instant) {
        let details = json!({ "failed": visit.failed, "why": visit.reasons });
        self.slice(name, visit.kind.name(), details, start);
    }

    /// Adds one phase of a node's work. A gap between phases is time spent waiting, as for a worker
    /// to start.
    pub fn add_phase(&self, name: &str, start: Instant) {
        self.slice(name, "phase", json!({}), start);
    }

    fn slice(&self, name: &str, category: &str, details: Value, start: Instant) {
        self.events.lock().push(json!({
            "name": name,
            "cat": category,
            "ph": "X",
            "ts": (start - self.start).as_micros() as u64,
            "dur": start.elapsed().as_micros() as u64,
            "pid": 1,
            "tid": rayon::current_thread_index().map_or(0, |index| index + 1),
            "args": details,
        }));
    }

    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        let whole = json!({ "name": "make", "ph": "X", "ts": 0, "dur": self.start.elapsed().as_micros() as u64, "pid": 1, "tid": 0 });
        let events = [vec![whole], self.events.lock().clone()].concat();
        let text = json!({ "traceEvents": events, "displayTimeUnit": "ms" }).to_string();
        Ok(out.write_all(text.as_bytes())?)
    }
}
