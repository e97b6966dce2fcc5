//! Shows a run as it goes: one live line on a terminal, and a plain line for each node elsewhere.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::File;
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use graphrun_graph::{Node, Observer, State, Visit};
use graphrun_kernels::worker::report_waits;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::recipe::terminal::tell;
use crate::recipe::trace::Trace;

pub struct Progress {
    /// Whether `--quiet` was given, which hides the nodes but not warnings or errors.
    quiet: bool,
    bars: MultiProgress,
    pub trace: Option<Trace>,
    state: Mutex<LiveLine>,
    /// The file of `--events`.
    events: Option<Mutex<File>>,
    start: Instant,
}

#[derive(Default)]
struct LiveLine {
    /// The line is created when the first node starts, so that a run with nothing to do draws
    /// nothing.
    line: Option<ProgressBar>,
    running: Vec<(std::thread::ThreadId, String, Instant)>,
    ran: usize,
    cached: usize,
    warned: HashSet<String>,
}

impl Progress {
    pub fn new(quiet: bool, trace: Option<Trace>) -> Self {
        let bars = MultiProgress::new();
        let shared = bars.clone();
        report_waits(move |notice| shared.suspend(|| tell(notice)));
        Self { quiet, bars, trace, state: Mutex::default(), events: None, start: Instant::now() }
    }

    #[must_use]
    pub fn with_events(self, file: Option<File>) -> Self {
        Self { events: file.map(Mutex::new), ..self }
    }

    /// Writes a line to the stream of events, if there is one. A reader that has left ends nothing.
    pub fn event(&self, event: impl FnOnce() -> Value) {
        if let Some(file) = &self.events {
            let (mut event, mut file) = (event(), file.lock());
            event["at_ms"] = json!(self.start.elapsed().as_secs_f64() * 1e3);
            let _ = file.write_all(format!("{event}\n").as_bytes());
        }
    }

    /// Prints above the live line.
    pub fn note(&self, text: impl Display) {
        self.bars.suspend(|| tell(text));
    }

    /// Prints a warning, unless this run has printed it already.
    pub fn warn(&self, text: String) {
        if self.state.lock().warned.insert(text.clone()) {
            self.event(|| json!({ "event": "warning", "text": text }));
            self.note(format!("warning: {text}"));
        }
    }

    /// Shows a bar beside the live line.
    pub fn add(&self, bar: ProgressBar) -> ProgressBar {
        if self.quiet { ProgressBar::hidden() } else { self.bars.add(bar) }
    }

    /// Removes the live line.
    pub fn finish(&self) {
        self.state.lock().line.take().inspect(|line| line.finish_and_clear());
    }

    fn is_live(&self) -> bool {
        !self.quiet && std::io::stderr().is_terminal() && !self.bars.is_hidden()
    }
}

impl LiveLine {
    fn redraw(&self) {
        if let Some(line) = &self.line {
            let now = self.running.first().map_or("", |(_, what, _)| what);
            line.set_message(format!(
                "{} ran, {} cached, {} running  {now}",
                self.ran,
                self.cached,
                self.running.len()
            ));
        }
    }
}

impl Observer for Progress {
    fn started(&self, target: &str, node: &Node) {
        self.event(|| json!({ "event": "started", "target": target, "kind": node.kind(), "name": node.name() }));
        let mut live = self.state.lock();
        live.running.push((
            std::thread::current().id(),
            format!("{target}: {} {}", node.kind(), node.name()),
            Instant::now(),
        ));
        if live.line.is_none() && self.is_live() {
            let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}")
                .expect("the template is valid");
            let line = self.bars.add(ProgressBar::new_spinner().with_style(style));
            line.enable_steady_tick(Duration::from_millis(200));
            live.line = Some(line);
        }
        live.redraw();
    }

    fn finished(&self, target: &str, visit: &Visit) {
        let Visit { kind, name, state, failed, .. } = visit;
        self.event(|| json!({ "event": "finished", "target": target, "kind": kind, "name": name, "state": state, "failed": failed }));
        let mut live = self.state.lock();
        // The node is found by its thread, since its key may have changed while it ran.
        let here = std::thread::current().id();
        let position = live.running.iter().rposition(|(thread, ..)| *thread == here);
        if let Some(withdrawn) = position.filter(|_| visit.state == State::NotReached) {
            live.running.remove(withdrawn);
            return;
        }
        let Some(position) = position.filter(|_| visit.state == State::Ran) else {
            live.cached += 1;
            return;
        };
        let (_, what, start) = live.running.remove(position);
        live.ran += 1;
        live.redraw();
        self.trace.as_ref().inspect(|trace| trace.add(&what, visit, start));
        if !self.quiet && live.line.is_none() {
            let failed = if visit.failed { ", failed" } else { "" };
            tell(format!("{} ({:.2} s{failed})", what.trim_end(), start.elapsed().as_secs_f64()));
        }
    }
}
