//! Translates some lines of bash into an action. Every step of a program's build and run is such a
//! stage.

use anyhow::{Error, Result, anyhow};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Outcome};
use graphrun_kernels::{Fault, Status};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::environment::Environment;
use crate::action::{Action, Changes, Ending, Runs, Tree};
use crate::input::refusal;
use crate::recipe::Context;
use crate::results::{LOG_LINES, indented};
use crate::sweep::{demand_or_fault, fault};
use crate::targets::program::host;
use crate::targets::program::timed::Sampled;

/// The folder of a tree for graphrun's own files. Like every name at the root that starts with a
/// dot, it does not pass on to the next stage.
pub const PRIVATE: &str = ".graphrun";
/// The exit status by which `bridge.py` reports that Python lacks the `ck` package.
const NO_CK: i32 = 86;
/// The signals that mean a crash.
const CRASHES: [(i32, &str); 7] = [
    (4, "SIGILL"),
    (5, "SIGTRAP"),
    (6, "SIGABRT"),
    (7, "SIGBUS"),
    (8, "SIGFPE"),
    (9, "SIGKILL"),
    (11, "SIGSEGV"),
];

#[derive(Clone)]
pub struct Stage {
    pub action: Action,
    lines: String,
    /// What bash runs before the lines. The key describes it in words that explain a change better.
    pub set_up: String,
    pub is_hook: bool,
    /// Whether every exit status counts as success, except a crash.
    pub any_status: bool,
    /// Whether a failure is stored too, as a tuned variant's is.
    pub keeps_failure: bool,
    /// The files to which the output is redirected. They are shown if the stage fails.
    pub logs: IndexSet<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StageOutcome {
    pub changes: Changes,
    pub log: String,
    pub status: i32,
    pub seconds: f64,
    /// The hook's result as JSON, if the stage called a hook.
    pub answer: String,
    /// What the runs gave, if the stage timed the program, and whether it has written its timer file.
    #[serde(default)]
    pub sampled: Sampled,
    pub is_self_timed: bool,
}

impl StageOutcome {
    /// The outcome of the latest run, which had this ending.
    pub fn of(runs: &mut Runs, ending: Ending) -> Result<Self> {
        let mut changes = runs.changes()?;
        changes.written.retain(|path, _| !path.starts_with('.'));
        changes.folders.retain(|path| !path.starts_with('.'));
        let (status, seconds) = (ending.status.code().unwrap_or_default(), ending.seconds);
        Ok(Self { changes, log: ending.log, status, seconds, ..Self::default() })
    }
}

impl Outcome for StageOutcome {
    fn blobs(&self) -> Vec<Digest> {
        [self.changes.blobs(), self.sampled.blobs()].concat()
    }
}

impl Stage {
    /// A stage that starts in a `folder` of the tree.
    pub fn new(
        cx: &Context,
        kind: Kind,
        name: &str,
        (tree, folder): (&Tree, &str),
        environment: &Environment,
        lines: String,
    ) -> Result<Self> {
        let set_up = environment.exports();
        // A trace moves with its project, but a path in a variable does not.
        let names_project = set_up.contains(&cx.files.anchors()?.project);
        let mut key = environment.describe(Key::new(kind, "ck 2"));
        key = key.text("a variable names the project's folder", names_project);
        if kind == Kind::Build {
            key = host::add_processor(key);
        }
        let words = vec!["bash".into(), "-c".into(), lines.clone()];
        let mut action = Action::new(&cx.files, key, words, Default::default(), tree.clone())?;
        (action.name, action.folder, action.uses_drivers) = (name.into(), folder.into(), true);
        action.tree.folders.insert(PRIVATE.into());
        let (is_hook, any_status, keeps_failure, logs) = Default::default();
        Ok(Self { action, lines, set_up, is_hook, any_status, keeps_failure, logs })
    }

    /// Runs the stage unless the store has its outcome, and returns the node's digest with that.
    pub fn demand(&self, cx: &Context) -> Result<(Digest, StageOutcome)> {
        self.demand_with(cx, |runs| {
            let ending = self.run(runs)?;
            StageOutcome::of(runs, ending)
        })
    }

    /// Like [`Self::demand`], but `compute` makes the outcome.
    pub fn demand_with(
        &self,
        cx: &Context,
        compute: impl FnOnce(&mut Runs) -> Result<StageOutcome> + Send,
    ) -> Result<(Digest, StageOutcome)> {
        // A fault that has become plain text is not stored.
        let stored_if_kept = |error: Error| match error.is::<Fault>() && !self.keeps_failure {
            true => anyhow!("{error}"),
            false => error,
        };
        let (node, outcome) =
            demand_or_fault(cx, &self.action, |runs| compute(runs).map_err(stored_if_kept))?;
        Ok((node, outcome?))
    }

    /// Runs the lines once, and judges how they ended.
    pub fn run(&self, runs: &mut Runs) -> Result<Ending> {
        runs.action.words[2] = format!("{}{}", self.set_up, self.lines);
        let ending = runs.run()?;
        let Some(how) = self.bad_ending(&ending) else { return Ok(ending) };
        let Action { name, folder, .. } = &self.action;
        let mut message = match (self.is_hook, ending.status.code()) {
            (true, Some(NO_CK)) => return Err(refusal(&ending.log)),
            (true, _) => format!("{name} failed"),
            (false, _) => format!("{name} {how}:\n{}", indented("  $ ", &self.lines)),
        };
        let shown = |text: &str| format!("\n{}", indented("  ", &excerpt(text, LOG_LINES)));
        message.extend((!ending.log.is_empty()).then(|| shown(&ending.log)));
        for file in &self.logs {
            let text = runs.text(&format!("{folder}/{file}"))?;
            message.extend((!text.is_empty()).then(|| format!("\n{file}:{}", shown(&text))));
        }
        let status = if ending.timed_out { Status::Timeout } else { Status::Crash };
        Err(fault(status, message))
    }

    /// How the command ended, in words, unless that counts as success.
    fn bad_ending(&self, ending: &Ending) -> Option<String> {
        let crash = CRASHES.iter().find(|(number, _)| Some(*number) == ending.signal());
        match (crash, ending.status.code()) {
            _ if ending.timed_out => {
                Some(format!("was stopped after {:.1} s; --timeout allows more", ending.seconds))
            }
            (Some((_, name)), _) => Some(format!("crashed with {name}")),
            (None, Some(0)) => None,
            // The statuses 126 and 127 mean that the shell could not start the program.
            (None, Some(code)) if self.any_status && !matches!(code, 126 | 127) => None,
            _ => Some(format!("ended with {}", ending.status)),
        }
    }
}

/// Shortens a text to its first and last lines, `most` in all.
pub fn excerpt(text: &str, most: usize) -> String {
    const WIDEST: usize = 400;
    let mut lines: Vec<_> =
        text.trim_end().lines().map(|line| &line[..line.floor_char_boundary(WIDEST)]).collect();
    if lines.len() > most {
        lines.splice(most / 2..lines.len() - most / 2, ["..."]);
    }
    lines.join("\n")
}
