//! Runs an action's command, each time in a new sandbox.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;

use anyhow::{Context as _, Result};
use graphrun_cache::Digest;
use graphrun_graph::Kind;

use super::accesses::Accesses;
use super::compiler_caches::CompilerCaches;
use super::definition::Action;
use super::outputs::{store_changes, store_files};
use super::process_group::with_group;
use super::sandbox::Sandbox;
use super::trace::Trace;
use super::tracer::{self, Access, Gap, KILLS, Traced};
use super::tree::{Changes, ROOT};
use crate::input::{encoding, on_disk, refusal};
use crate::recipe::{Context, Listing, driver_variables};

/// Only this much of the end of a command's output is kept.
const MOST_LOG: u64 = 64 << 10;

/// How shells, `make` and Python say that a child was killed. Without a tracer, nothing else tells.
const KILL_REPORTS: [&str; 6] =
    ["Killed", "Terminated", "SIGKILL", "SIGTERM", "Error 137", "Error 143"];

/// How one run ended.
pub struct Ending {
    pub status: ExitStatus,
    /// The command's standard output and standard error, interleaved.
    pub log: String,
    pub seconds: f64,
    pub timed_out: bool,
}

impl Ending {
    /// The signal that ended the command. A shell reports its child's as 128 plus the number.
    pub fn signal(&self) -> Option<i32> {
        self.status.signal().or(self.status.code().map(|code| code - 128).filter(|n| *n > 0))
    }
}

/// The runs of one action. The methods that take files take those of the latest run.
pub struct Runs<'a> {
    pub(super) cx: &'a Context<'a>,
    declared: &'a Action,
    /// What the next run executes. Only what the declared action's key covers may be added to it.
    pub action: Action,
    pub(super) accesses: Accesses,
    pub(super) sandbox: Option<Sandbox>,
    caches: Option<CompilerCaches>,
    /// The files of the tree that had changed by the time that they were copied.
    altered: Vec<(String, anyhow::Error)>,
    gap: Option<Gap>,
    pub(super) timed_out: bool,
}

impl<'a> Runs<'a> {
    pub fn new(cx: &'a Context<'a>, action: &'a Action) -> Result<Self> {
        let has_caches = action.uses_drivers && action.key.kind() == Kind::Run;
        Ok(Self {
            cx,
            declared: action,
            action: action.clone(),
            accesses: Accesses::default(),
            sandbox: None,
            caches: has_caches.then(|| CompilerCaches::restore(cx, action)).transpose()?,
            altered: Vec::new(),
            gap: None,
            timed_out: false,
        })
    }

    pub(super) fn run_confirmed(&mut self, mut is_traced: bool) -> Result<Ending> {
        let is_timed = self.action.key.kind() == Kind::Run;
        let _busy = if is_timed { None } else { self.cx.busy()? };
        let (mut ending, was_killed) = self.run_once(is_traced)?;
        // Neither a kill from outside nor the tracer itself may get a command blamed.
        let is_harmed = is_traced && self.gap.is_some_and(Gap::is_harmful);
        if !ending.status.success() && !ending.timed_out && (was_killed || is_harmed) {
            is_traced &= !is_harmed;
            ending = self.run_once(is_traced)?.0;
        }
        self.timed_out |= ending.timed_out;
        Ok(ending)
    }

    fn run_once(&mut self, wants_trace: bool) -> Result<(Ending, bool)> {
        // A build's next sandbox has the same path.
        self.sandbox = None;
        let is_build = self.action.key.kind() == Kind::Build;
        let name = is_build.then(|| self.declared.declared_key(&self.cx.files)).transpose()?;
        let sandbox = Sandbox::new(self.cx, name.map(|key| key.digest()))?;
        self.write_tree(&sandbox)?;
        let mut command = self.command(&sandbox)?;
        // The log is a file, since a child left in the background would hold a pipe open.
        let log = tempfile::tempfile_in(&sandbox.top)?;
        let is_traced = wants_trace && tracer::is_available();
        if wants_trace {
            self.accesses.first_uses.clear();
            self.accesses.note(&sandbox, Access::Execute, Path::new(command.get_program()));
            self.gap = self.gap.or((!is_traced).then_some(Gap::Refused));
        }
        if !is_traced {
            sandbox.home.prepare_all(&self.accesses.at_home)?;
            command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        }
        let ran = with_group(self.action.limit, |group| {
            let (start, accesses) = (Instant::now(), &mut self.accesses);
            let listen = &mut |access, path: &Path| accesses.note(&sandbox, access, path);
            let traced = match is_traced {
                true => tracer::run(&command, &log, group, listen)?,
                false => {
                    let status = command.process_group(group).status()?;
                    Traced { status, was_killed: false, gap: None }
                }
            };
            io::Result::Ok((traced, start.elapsed().as_secs_f64()))
        });
        let ((Traced { status, was_killed, gap }, seconds), timed_out) =
            ran.with_context(|| format!("cannot run {}", self.action.words[0]))?;
        self.gap = self.gap.or(gap);
        if wants_trace && self.gap.is_some() {
            self.assume_all_is_read(&sandbox)?;
        }
        let log = sandbox.portable(&self.read_log(log, status)?);
        let ending = Ending { status, log, seconds, timed_out: timed_out && !status.success() };
        let was_killed = was_killed
            || ending.signal().is_some_and(|signal| KILLS.contains(&signal))
            || (!is_traced && KILL_REPORTS.iter().any(|words| ending.log.contains(words)));
        self.sandbox = Some(sandbox);
        Ok((ending, was_killed))
    }

    pub(super) fn write_tree(&mut self, sandbox: &Sandbox) -> Result<()> {
        self.altered.extend(self.action.tree.write(self.cx, &sandbox.plain("work"))?);
        Ok(())
    }

    /// The command, with only the documented environment variables.
    pub(super) fn command(&self, sandbox: &Sandbox) -> Result<Command> {
        let Action { words, env, search_path, folder, uses_drivers, .. } = &self.action;
        let root = sandbox.plain("work");
        let real = |text: &String| on_disk(text.replace(ROOT, &root));
        let folder = PathBuf::from_iter(Path::new(&root).join(on_disk(folder)).components());
        fs::create_dir_all(&folder)?;
        let missing = || refusal(format!("there is no program `{}` on PATH", words[0]));
        let mut command = Command::new(match words[0].contains('/') {
            true => PathBuf::from_iter(folder.join(real(&words[0])).components()),
            false => self.cx.files.find_program(search_path, &words[0])?.ok_or_else(missing)?,
        });
        command.args(words[1..].iter().map(real)).current_dir(&folder).env_clear();
        command.envs(self.action.inherited.iter().map(|(name, value)| (name, on_disk(value))));
        if *uses_drivers {
            command.envs(driver_variables());
        }
        command.envs(self.caches.iter().flat_map(CompilerCaches::variables));
        // Only the tracer can tell which of the user's files to copy.
        let real_home =
            sandbox.home.real.clone().filter(|_| self.gap.is_some() || !tracer::is_available());
        command.env("HOME", real_home.unwrap_or_else(|| sandbox.plain("home").into()));
        command.env("TMPDIR", sandbox.plain("tmp"));
        command.env("PATH", on_disk(search_path)).env("PWD", folder);
        // Python trusts a compiled copy whose source has the same size and the same second.
        command.env("LANG", "C.UTF-8").env("TZ", "UTC").env("PYTHONDONTWRITEBYTECODE", "1");
        command.envs(env.iter().map(|(name, value)| (name, real(value))));
        Ok(command)
    }

    /// Without a whole trace, all that the action declares counts: its tree and what that links to.
    fn assume_all_is_read(&mut self, sandbox: &Sandbox) -> Result<()> {
        self.accesses.note(sandbox, Access::Move, &sandbox.work);
        for folder in self.action.tree.links.values().filter(|target| !target.starts_with(ROOT)) {
            let folder = Path::new(folder);
            let entries = walkdir::WalkDir::new(on_disk(folder)).into_iter().flatten();
            for entry in entries.filter(|_| folder.is_absolute()) {
                note_use(&mut self.accesses, sandbox, entry.path());
            }
        }
        Ok(())
    }

    fn read_log(&self, mut log: File, status: ExitStatus) -> Result<String> {
        let (mut bytes, length) = (Vec::new(), log.stream_position()?);
        if !status.success() {
            // On a full disk the command cannot even log its error, so a test write finds the cause.
            let store = self.cx.store().folder().display();
            let failure = || format!("the command ended with {status}, and {store} has no room");
            log.write_all(&[0; 64 << 10]).with_context(failure)?;
        }
        log.seek(SeekFrom::Start(length.saturating_sub(MOST_LOG)))?;
        log.take(length.min(MOST_LOG)).read_to_end(&mut bytes)?;
        Ok(encoding::decode(&bytes).trim_end().into())
    }

    /// Where a path of the tree is on disk.
    pub fn path(&self, path: &str) -> Result<PathBuf> {
        let sandbox = self.sandbox.as_ref().context("the command has not run")?;
        Ok(sandbox.work.join(on_disk(self.action.tree.locate(path))))
    }

    /// Reads a text file, with [`ROOT`] for the sandbox's path. A missing file gives an empty text.
    pub fn text(&self, path: &str) -> Result<String> {
        let bytes = fs::read(self.path(path)?).unwrap_or_default();
        let text = encoding::decode(&bytes);
        Ok(self.sandbox.iter().map(|sandbox| sandbox.portable(&text)).collect())
    }

    /// Stores the file at a path, or all files under it. Returns `None` if nothing is there.
    pub fn collect(&mut self, path: &str) -> Result<Option<Listing>> {
        let exists = self.path(path)?.exists();
        let Some(sandbox) = self.sandbox.as_ref().filter(|_| exists) else { return Ok(None) };
        let used = &mut |path: &Path| note_use(&mut self.accesses, sandbox, path);
        store_files(self.cx, &sandbox.work.join(&self.action.tree.start), path, used).map(Some)
    }

    /// Stores all that the command has created or changed.
    pub fn changes(&mut self) -> Result<Changes> {
        let sandbox = self.sandbox.as_ref().context("the command has not run")?;
        let may_differ = |path: &str| self.altered.iter().all(|(altered, _)| altered != path);
        let used = &mut |path: &Path| note_use(&mut self.accesses, sandbox, path);
        store_changes(self.cx, sandbox, &self.action.tree, may_differ, used)
    }

    /// Returns the trace of the runs, and the digest of its answers.
    pub(super) fn finish(self) -> Result<(Trace, Digest)> {
        let Self { cx, declared, accesses, caches, altered, gap, timed_out, .. } = self;
        let counts_all = gap.is_some() || declared.counts_unread_files;
        let is_used = |path: &str| {
            let was_moved = |folder: &Path| {
                let done = folder.to_str().and_then(|folder| accesses.inside.get(folder));
                done.is_some_and(|done| done.contains(&Access::Move))
            };
            accesses.inside.contains_key(path) || Path::new(path).ancestors().any(was_moved)
        };
        if let Some((_, error)) = altered.into_iter().find(|(path, _)| counts_all || is_used(path))
        {
            return Err(error);
        }
        let inherited = caches.as_ref().and_then(|caches| caches.inherited.as_ref());
        let (trace, answers) = Trace::record(cx, declared, &accesses, inherited, (gap, timed_out))?;
        caches.map(|caches| caches.keep(cx, &trace)).transpose()?;
        Ok((trace, answers))
    }
}

fn note_use(accesses: &mut Accesses, sandbox: &Sandbox, path: &Path) {
    accesses.note(sandbox, if path.is_dir() { Access::List } else { Access::Read }, path);
}
