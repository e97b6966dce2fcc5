//! Runs a command in a fresh folder that holds only what was put there.

mod process_group;

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context as _, Result};
use graphrun_graph::Content;
use walkdir::WalkDir;

use crate::input::file_names::name_to_text;
use crate::recipe::context::Context;

/// The environment variables that a command inherits. They are not part of any key.
const INHERITED: [&str; 2] = ["PATH", "HOME"];
/// Only this much of the end of a command's output is kept.
const MOST_LOG: u64 = 64 << 10;

pub struct Sandbox<'a> {
    cx: &'a Context<'a>,
    root: tempfile::TempDir,
}

pub struct CommandOutput {
    pub status: ExitStatus,
    /// The command's standard output and standard error, interleaved.
    pub log: String,
    pub seconds: f64,
    pub timed_out: bool,
}

impl<'a> Sandbox<'a> {
    pub fn new(cx: &'a Context) -> Result<Self> {
        let sandbox = Self { cx, root: cx.store().scratch()? };
        fs::create_dir(sandbox.folder())?;
        fs::create_dir(sandbox.temporary())?;
        Ok(sandbox)
    }

    /// Returns the folder in which commands start.
    pub fn folder(&self) -> PathBuf {
        self.root.path().join("work")
    }

    fn temporary(&self) -> PathBuf {
        self.root.path().join("tmp")
    }

    /// Copies a file to the relative path `at`.
    pub fn stage(&self, path: &Path, content: Content, at: &Path) -> Result<()> {
        self.cx.files.stage(path, content, &self.folder().join(at))
    }

    /// Copies a file from the store to the relative path `at`.
    pub fn restore(&self, content: Content, at: &str) -> Result<()> {
        let path = self.folder().join(at);
        path.parent().map(fs::create_dir_all).transpose()?;
        let is_there = self.cx.store().copy_blob(content.digest, &path)?;
        anyhow::ensure!(is_there, "{at} has vanished from the store; run again");
        let mode = if content.executable { 0o755 } else { 0o644 };
        Ok(fs::set_permissions(path, fs::Permissions::from_mode(mode))?)
    }

    /// Prepares a command that starts in the sandbox, with only the documented environment
    /// variables.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder()).stdin(Stdio::null()).env_clear();
        command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.env("LANG", "C.UTF-8").env("TZ", "UTC").env("TMPDIR", self.temporary());
        command
    }

    /// Runs a command to its end, or until `limit` seconds have passed.
    pub fn run(&self, command: &mut Command, limit: Option<f64>) -> Result<CommandOutput> {
        // The log is a file rather than a pipe, which a child left in the background would hold
        // open.
        let mut log = tempfile::tempfile_in(self.root.path())?;
        command.stdout(log.try_clone()?).stderr(log.try_clone()?);
        let process_group::Ending { status, seconds, timed_out } =
            process_group::run(command, limit)
                .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let mut bytes = Vec::new();
        let length = log.stream_position()?;
        if !status.success() {
            // On a full disk the command cannot even log its error, so a test write finds the
            // cause.
            let store = self.cx.store().folder().display();
            let failure = || format!("the command ended with {status}, and {store} has no room");
            log.write_all(&[0; 64 << 10]).with_context(failure)?;
        }
        log.seek(SeekFrom::Start(length.saturating_sub(MOST_LOG)))?;
        log.take(length.min(MOST_LOG)).read_to_end(&mut bytes)?;
        Ok(CommandOutput {
            status,
            log: String::from_utf8_lossy(&bytes).trim_end().into(),
            seconds,
            timed_out,
        })
    }

    /// Puts the file at a relative path, or all files under that path, into the store. Returns
    /// `None` if nothing is there.
    pub fn collect(&self, path: &str) -> Result<Option<BTreeMap<String, Content>>> {
        let folder = self.folder();
        if !folder.join(path).exists() {
            return Ok(None);
        }
        let mut files = BTreeMap::new();
        for entry in WalkDir::new(folder.join(path)).follow_links(true) {
            let entry = entry?;
            if entry.file_type().is_file() {
                let executable = fs::metadata(entry.path())?.permissions().mode() & 0o100 != 0;
                let content =
                    Content { digest: self.cx.store().put_file(entry.path())?, executable };
                files.insert(name_to_text(entry.path().strip_prefix(&folder)?), content);
            }
        }
        Ok(Some(files))
    }
}
