//! A stage is a shell script that runs over a tree of files. Every step of a program's build and
//! run is one.

use std::collections::BTreeSet;

use anyhow::Result;
use graphrun_cache::{Digest, Record};
use graphrun_graph::{Key, Kind, Node, Outcome};
use graphrun_kernels::{Device, TimingLock};
use serde::{Deserialize, Serialize};

use super::driver_cache::DriverCache;
use super::environment::Environment;
use super::failure::{CommandFailure, bad_ending, shown_output};
use super::opened::OpenTracker;
use super::repeat::{self, Repeat, RunTimes};
use super::sandbox::StageSandbox;
use super::tree::{Changes, Tree};
use super::used_files::{Tracking, UsedFiles};
use crate::input::error::refusal;
use crate::recipe::context::Context;
use crate::recipe::records::none_at_the_end;
use crate::recipe::sandbox::CommandOutput;
use crate::results::text::indented;
use crate::sweep::count_in_key;
use crate::targets::program::host;

/// The files in the private folder that hold a hook's argument and its result.
pub const REQUEST: &str = "request";
pub const ANSWER: &str = "answer";
/// The exit status by which `bridge.py` reports that Python lacks the `ck` package.
const NO_CK: i32 = 86;
/// The store remembers this many different sets of used files for one command.
const MOST_FILE_SETS: usize = 4;

pub struct Stage<'a> {
    pub kind: Kind,
    pub name: String,
    pub tree: &'a Tree,
    /// The folder of the tree in which the script starts.
    pub folder: &'a str,
    pub environment: &'a Environment,
    pub lines: String,
    /// An untimed script that runs afterwards, to list the shared libraries that the program loads.
    pub list_libraries: String,
    pub tracking: Tracking,
    /// The JSON request, if the stage calls a hook.
    pub request: Option<String>,
    /// The device that the program runs on.
    pub device: Option<&'a Device>,
    /// How the program is timed, if this stage runs it.
    pub repeat: Option<Repeat>,
    /// Whether every exit status counts as success, except a crash.
    pub any_status: bool,
    /// Whether a run that fails is stored too, as a tuned variant's is.
    pub keeps_failure: bool,
    /// The files to which the script's output is redirected. They are shown if it fails.
    pub logs: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StageOutcome {
    pub changes: Changes,
    pub log: String,
    pub status: i32,
    pub seconds: f64,
    /// The hook's result as JSON, if the stage called a hook.
    pub answer: String,
    /// A run's samples. A record of release 0.1.0 ends before this field.
    #[serde(deserialize_with = "none_at_the_end")]
    pub times: Option<RunTimes>,
    #[serde(deserialize_with = "none_at_the_end")]
    failure: Option<CommandFailure>,
}

impl Outcome for StageOutcome {
    fn blobs(&self) -> Vec<Digest> {
        self.changes.written.values().map(|content| content.digest).collect()
    }

    fn failed(&self) -> bool {
        self.failure.is_some()
    }
}

impl<'a> Stage<'a> {
    pub fn new(
        kind: Kind,
        name: String,
        tree: &'a Tree,
        folder: &'a str,
        environment: &'a Environment,
        lines: String,
    ) -> Self {
        Self {
            kind,
            name,
            tree,
            folder,
            environment,
            lines,
            list_libraries: String::new(),
            tracking: Tracking::Watched,
            request: None,
            device: None,
            repeat: None,
            any_status: false,
            keeps_failure: false,
            logs: Vec::new(),
        }
    }

    /// The part of the key that is known before the script runs. The files that it uses are added
    /// afterwards.
    fn partial_key(&self, cx: &Context) -> Result<Key> {
        let key =
            Key::new(self.kind, "ck 1").text("command", &self.lines).text("folder", self.folder);
        let mut key = self.environment.describe(key).text("any status", self.any_status);
        for (label, value) in self.device.iter().flat_map(|device| device.identity()) {
            key = key.text(label, value);
        }
        if let Some(Repeat { samples, timer_file, .. }) = &self.repeat {
            key = host::add_to(key, &cx.files)?.text("repeats", count_in_key(*samples));
            key = key.text("timer file", timer_file.as_deref().unwrap_or_default());
        }
        if let Some(request) = &self.request {
            key = key.content("the hook's argument", Digest::of(request));
        }
        if self.tracking == Tracking::Watched {
            let names: Vec<_> = self.tree.files.keys().chain(&self.tree.folders).collect();
            key = key.content("the set of files", Digest::of_value(&(names, &self.tree.symlinks)));
            for home in self.tree.provider_folders.keys() {
                let all: Vec<_> = self.tree.under(home).map(|(_, item)| item.content).collect();
                key = key.content(home, Digest::of_value(&all));
            }
        }
        Ok(key)
    }

    /// Runs the stage unless the store has its outcome, and returns the node's digest with that
    /// outcome. `after` lists the nodes that precede it in the graph.
    pub fn demand(&self, cx: &Context, after: &[Digest]) -> Result<(Digest, StageOutcome)> {
        let (partial, store) = (self.partial_key(cx)?, cx.store());
        // Only a failure depends on the time limit, so a new limit repeats no run that succeeded.
        let node = |used: &UsedFiles, has_failed: bool| {
            let mut key = used.complete(partial.clone(), &cx.files, self.tree);
            if let Some(Repeat { timeout, .. }) = self.repeat.as_ref().filter(|_| has_failed) {
                key = key.text("timeout", timeout);
            }
            Node::new(&self.name, key).after(after.iter().copied())
        };
        // The claim makes this run wait for any other that is executing the same command.
        let recent_key = Digest::of_value(&("usages", partial.digest()));
        let _claim = (!cx.run.policy.dry_run).then(|| store.claim(recent_key)).transpose()?;
        let stored = store
            .record(recent_key)
            .and_then(|record| serde_json::from_slice(&record.payload).ok());
        let mut recent: Vec<UsedFiles> = stored.unwrap_or_default();
        let endings = &[false, true][..1 + usize::from(self.keeps_failure)];
        let mut stored =
            endings.iter().flat_map(|&end| recent.iter().map(move |used| node(used, end)));
        let known = stored.find(|node| store.record(node.digest()).is_some());
        // An outcome is stored only under the files that the command really used, so a wrong guess
        // at those files can only miss.
        let guess =
            known.unwrap_or_else(|| node(recent.first().unwrap_or(&UsedFiles::default()), false));
        let mut digest = guess.digest();
        let mut done = cx.scope.discover(&guess, || {
            let (used, done) = self.execute(cx)?;
            let found = node(&used, done.failed());
            digest = found.digest();
            recent.retain(|earlier| *earlier != used);
            recent.insert(0, used);
            recent.truncate(MOST_FILE_SETS);
            let payload = serde_json::to_vec(&recent)?;
            store.put_record(
                recent_key,
                &Record { kind: "usage".into(), payload, blobs: Vec::new() },
            )?;
            Ok((found, done))
        })?;
        done.failure.take().map_or(Ok((digest, done)), |failure| Err(failure.into()))
    }

    fn execute(&self, cx: &Context) -> Result<(UsedFiles, StageOutcome)> {
        let no_bash = || refusal("CK's commands are written for bash, and there is none on PATH");
        let (bash, _) = cx.files.program("bash")?.ok_or_else(no_bash)?;
        let sandbox = StageSandbox::new(cx)?;
        let mut altered = self.tree.write(cx, &sandbox.root)?;
        let cache = self.device.map(|device| DriverCache::new(cx, self.tree, self.folder, device));
        let behind_cache = cache.as_ref().map(|cache| cache.restore(&sandbox)).transpose()?;
        let script = |name, lines: &str| {
            sandbox.write_private(name, &format!("{}{lines}\n", self.environment.exports()))
        };
        let start_clock = if self.repeat.is_some() { repeat::start_clock() } else { String::new() };
        let main = script("command", &(start_clock + &self.lines))?;
        sandbox.write_private(REQUEST, self.request.as_deref().unwrap_or_default())?;

        let copied: Vec<_> = self.tree.copied().map(|(path, _)| path).collect();
        let watched: Vec<_> =
            copied.iter().map(|path| sandbox.real.join(path)).chain([main.clone()]).collect();
        let tracker = OpenTracker::start(&watched);
        let locks = match (self.kind, self.device) {
            (Kind::Run, device) => TimingLock::whole_machine(device)?,
            _ => Vec::from_iter(cx.busy()?),
        };
        let run = || {
            let limit = self.repeat.as_ref().map(|own| own.timeout);
            let mut output = sandbox.run(&bash, &main, self.folder, limit)?;
            self.check_status(&sandbox, &output)?;
            output.seconds = repeat::read_clock(&sandbox, output.seconds)?;
            Ok(output)
        };
        let first = run();
        let mut opened = tracker.opened();
        let run_again = || {
            altered.extend(sandbox.reset(self.tree)?);
            run()
        };
        let ran = first.and_then(|mut last: CommandOutput| {
            let time = |own: &Repeat| own.time(&sandbox, &mut last, cache.is_some(), run_again);
            let times = self.repeat.as_ref().map(time).transpose()?;
            let (status, seconds) = (last.status.code().unwrap_or_default(), last.seconds);
            Ok(StageOutcome { log: last.log, status, seconds, times, ..StageOutcome::default() })
        });
        drop(locks);
        let mut outcome = match ran {
            Err(error) if self.keeps_failure => {
                StageOutcome { failure: Some(error.downcast()?), ..StageOutcome::default() }
            }
            ran => ran?,
        };
        // The last watched file is the script, which bash must have opened. If that went unseen,
        // this file system reports no events, and every file counts as used.
        if opened.pop() != Some(true) {
            opened.fill(true);
        }
        let mut opened: BTreeSet<_> = copied
            .into_iter()
            .zip(opened)
            .filter(|(_, opened)| *opened)
            .map(|(path, _)| path.clone())
            .collect();

        if !self.list_libraries.is_empty() {
            sandbox.run(
                &bash,
                &script("list_libraries", &self.list_libraries)?,
                self.folder,
                None,
            )?;
        }
        outcome.changes = sandbox.changes(self.tree, &mut opened)?;
        outcome.answer = sandbox.read_private(ANSWER);
        if let Some((_, error)) = altered.into_iter().find(|(path, _)| opened.contains(path)) {
            return Err(error);
        }
        let mut used = UsedFiles::find(&sandbox, self.tree, self.folder, &opened, self.tracking)?;
        used.extend(behind_cache.unwrap_or_default());
        cache.map(|cache| cache.keep(&sandbox, &used)).transpose()?;
        Ok((used, outcome))
    }

    fn check_status(&self, sandbox: &StageSandbox, output: &CommandOutput) -> Result<()> {
        let Some(ending) = bad_ending(output, self.any_status) else { return Ok(()) };
        let headline = match (&self.request, output.status.code()) {
            (Some(_), Some(NO_CK)) => return Err(refusal(&output.log)),
            (Some(_), _) => format!("{} failed", self.name),
            (None, _) => format!("{} {ending}:\n{}", self.name, indented("  $ ", &self.lines)),
        };
        let message = headline + &shown_output(sandbox, &output.log, self.folder, &self.logs);
        Err(CommandFailure { message, timed_out: output.timed_out }.into())
    }
}
