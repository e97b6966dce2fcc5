//! The one kind of node that a CK program is made of: shell text, run over a tree.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Instant;

use anyhow::{Result, anyhow};
use graphrun_cache::{Digest, Record};
use graphrun_graph::{Key, Kind, Node, Outcome};
use graphrun_kernels::{Device, TimingLock};
use serde::{Deserialize, Serialize};

use super::environment::Environment;
use super::site::Site;
use super::tree::{Changes, Tree};
use super::usage::{Insight, Usage};
use super::watch::Watch;
use crate::input::error::refusal;
use crate::recipe::context::Context;
use crate::recipe::sandbox::CommandOutput;
use crate::results::text::indented;

/// The private files through which a hook is called.
pub const REQUEST: &str = "request";
pub const ANSWER: &str = "answer";
/// The status with which the bridge says that Python lacks the `ck` package.
const NO_CK: i32 = 86;
/// How many different sets of used files are remembered for one command.
const MOST_USAGES: usize = 4;
const MOST_LINES: usize = 40;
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

pub struct Stage<'a> {
    pub kind: Kind,
    pub name: String,
    pub tree: &'a Tree,
    /// Where it starts.
    pub folder: &'a str,
    pub environment: &'a Environment,
    pub lines: String,
    /// Lines that run afterwards, untimed, to list what was used.
    pub survey: String,
    pub insight: Insight,
    /// What a hook is to be asked.
    pub request: Option<String>,
    /// The device that it runs on.
    pub device: Option<&'a Device>,
    /// Whether any exit status will do, short of a crash.
    pub lenient: bool,
    /// The files that its output goes to, which are shown if it fails.
    pub logs: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Done {
    pub changes: Changes,
    pub log: String,
    pub status: i32,
    pub seconds: f64,
    /// What the hook answered.
    pub answer: String,
}

impl Outcome for Done {
    fn blobs(&self) -> Vec<Digest> {
        self.changes.written.values().map(|content| content.digest).collect()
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
            survey: String::new(),
            insight: Insight::Watched,
            request: None,
            device: None,
            lenient: false,
            logs: Vec::new(),
        }
    }

    /// All that is known before it runs.
    fn partial_key(&self) -> Key {
        let key =
            Key::new(self.kind, "ck 1").text("command", &self.lines).text("folder", self.folder);
        let mut key = self.environment.describe(key).text("any status", self.lenient);
        for (label, value) in self.device.iter().flat_map(|device| device.identity()) {
            key = key.text(label, value);
        }
        if let Some(request) = &self.request {
            key = key.content("the hook's argument", Digest::of(request));
        }
        if self.insight == Insight::Watched {
            let names: Vec<_> = self.tree.files.keys().chain(&self.tree.folders).collect();
            key = key.content("the set of files", Digest::of_value(&(names, &self.tree.shortcuts)));
            for home in self.tree.links.keys() {
                let all: Vec<_> = self.tree.under(home).map(|(_, item)| item.content).collect();
                key = key.content(home, Digest::of_value(&all));
            }
        }
        key
    }

    /// Its outcome, and its node's digest. `after` are the nodes that it follows.
    pub fn demand(&self, cx: &Context, after: &[Digest]) -> Result<(Digest, Done)> {
        let (partial, store) = (self.partial_key(), cx.store());
        let node = |usage: &Usage| {
            let key = usage.complete(partial.clone(), &cx.files, self.tree);
            Node::new(&self.name, key).after(after.iter().copied())
        };
        // Another run that is finding out what this command uses is waited for.
        let memory = Digest::of_value(&("usages", partial.digest()));
        let _claim = (!cx.run.policy.dry_run).then(|| store.claim(memory)).transpose()?;
        let recalled =
            store.record(memory).and_then(|record| serde_json::from_slice(&record.payload).ok());
        let mut usages: Vec<Usage> = recalled.unwrap_or_default();
        let known = usages.iter().map(node).find(|node| store.record(node.digest()).is_some());
        // An outcome is stored only under the files that it really used, so a wrong guess finds none.
        let guess = known.unwrap_or_else(|| node(usages.first().unwrap_or(&Usage::default())));
        let mut digest = guess.digest();
        let done = cx.scope.discover(&guess, || {
            let (usage, done) = self.execute(cx)?;
            let found = node(&usage);
            digest = found.digest();
            usages.retain(|earlier| *earlier != usage);
            usages.insert(0, usage);
            usages.truncate(MOST_USAGES);
            let payload = serde_json::to_vec(&usages)?;
            store
                .put_record(memory, &Record { kind: "usage".into(), payload, blobs: Vec::new() })?;
            Ok((found, done))
        })?;
        Ok((digest, done))
    }

    fn execute(&self, cx: &Context) -> Result<(Usage, Done)> {
        let no_bash = || refusal("CK's commands are written for bash, and there is none on PATH");
        let (bash, _) = cx.files.program("bash")?.ok_or_else(no_bash)?;
        let site = Site::new(cx)?;
        let altered = self.tree.write(cx, &site.root)?;
        let script =
            |name, lines| site.put(name, &format!("{}{lines}\n", self.environment.exports()));
        let main = script("command", &self.lines)?;
        site.put(REQUEST, self.request.as_deref().unwrap_or_default())?;

        let copied: Vec<_> = self.tree.copied().map(|(path, _)| path).collect();
        let watched: Vec<_> =
            copied.iter().map(|path| site.real.join(path)).chain([main.clone()]).collect();
        let watch = Watch::start(&watched);
        let locks = match (self.kind, self.device) {
            (Kind::Run, device) => TimingLock::whole_machine(device)?,
            _ => Vec::from_iter(cx.busy()?),
        };
        let start = Instant::now();
        let CommandOutput { status, log } = site.run(&bash, &main, self.folder)?;
        let seconds = start.elapsed().as_secs_f64();
        drop(locks);
        let mut opened = watch.opened();
        // The script was certainly opened. If that went unseen, the file system reports nothing.
        if opened.pop() != Some(true) {
            opened.fill(true);
        }
        let mut opened: BTreeSet<_> = copied
            .into_iter()
            .zip(opened)
            .filter(|(_, opened)| *opened)
            .map(|(path, _)| path.clone())
            .collect();

        self.judge(&site, status, &log)?;
        if !self.survey.is_empty() {
            site.run(&bash, &script("survey", &self.survey)?, self.folder)?;
        }
        let (changes, answer) = (site.changes(self.tree, &mut opened)?, site.get(ANSWER));
        if let Some((_, error)) = altered.into_iter().find(|(path, _)| opened.contains(path)) {
            return Err(error);
        }
        let usage = Usage::find(&site, self.tree, self.folder, &opened, self.insight)?;
        Ok((
            usage,
            Done { changes, log, status: status.code().unwrap_or_default(), seconds, answer },
        ))
    }

    fn judge(&self, site: &Site, status: ExitStatus, log: &str) -> Result<()> {
        // The shell reports a child's signal as 128 more.
        let signal = status.signal().or(status.code().map(|code| code - 128));
        let crash = CRASHES.iter().find(|(number, _)| Some(*number) == signal);
        let ending = match (crash, status.code()) {
            (Some((_, name)), _) => format!("crashed with {name}"),
            (None, Some(0)) => return Ok(()),
            // The shell's own statuses say that the program never started.
            (None, Some(code)) if self.lenient && !matches!(code, 126 | 127) => return Ok(()),
            (None, Some(NO_CK)) if self.request.is_some() => return Err(refusal(log)),
            _ => format!("ended with {status}"),
        };
        let mut message = match self.request {
            Some(_) => format!("{} failed", self.name),
            None => format!("{} {ending}:\n{}", self.name, indented("  $ ", &self.lines)),
        };
        let shown = |text: &str| format!("\n{}", indented("  ", &excerpt(text, MOST_LINES)));
        message.extend((!log.is_empty()).then(|| shown(log)));
        for name in &self.logs {
            let bytes = std::fs::read(Path::new(&site.root).join(self.folder).join(name))
                .unwrap_or_default();
            if !bytes.is_empty() {
                message += &format!(
                    "\n{name}:{}",
                    shown(&site.portable(&String::from_utf8_lossy(&bytes)))
                );
            }
        }
        Err(anyhow!(message))
    }
}

/// The first and last lines of a text, `most` in all.
pub fn excerpt(text: &str, most: usize) -> String {
    const WIDEST: usize = 400;
    let mut lines: Vec<_> =
        text.trim_end().lines().map(|line| &line[..line.floor_char_boundary(WIDEST)]).collect();
    if lines.len() > most {
        lines.splice(most / 2..lines.len() - most / 2, ["..."]);
    }
    lines.join("\n")
}
