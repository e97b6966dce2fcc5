//! Writes a file that an option names, such as `--trace FILE` or `-o FILE`.
//!
//! A slip such as `make --trace sgemm.yaml` must not destroy the user's work. So an existing file is
//! replaced only if it is of the kind that is being written, and no target uses it.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use graphrun_graph::Subject;

use crate::input::encoding;
use crate::inspect::verify::BUNDLE_INDEX;
use crate::make::last_snapshot;
use crate::ship::HEADER_TITLE;

#[derive(Clone, Copy)]
pub enum OutputKind {
    Trace,
    Junit,
    Report,
    Pack,
    Bundle,
    Header,
    Dispatcher,
}

impl OutputKind {
    fn name(self) -> &'static str {
        match self {
            Self::Trace => "a trace",
            Self::Junit => "a JUnit report",
            Self::Report => "a graphrun report",
            Self::Pack => "a pack",
            Self::Bundle => "a bundle",
            Self::Header | Self::Dispatcher => "a file that `graphrun ship` wrote",
        }
    }

    /// Whether a file begins as files of this kind do.
    fn matches(self, file: File) -> bool {
        const HEAD_BYTES: u64 = 1024;
        let reader: Box<dyn Read> = match self {
            Self::Bundle => Box::new(GzDecoder::new(file)),
            _ => Box::new(file),
        };
        let mut head = Vec::new();
        // A file that was cut short is judged by as much as could be read.
        let _ = reader.take(HEAD_BYTES).read_to_end(&mut head);
        let head = encoding::decode(&head);
        match self {
            Self::Trace => head.starts_with("{\"traceEvents\":"),
            Self::Junit => head.starts_with('<') && head.contains("<testsuite"),
            Self::Report => head.starts_with('<') && head.contains("<title>graphrun report<"),
            Self::Pack => head
                .lines()
                .next()
                .and_then(|title| title.strip_prefix("graphrun pack "))
                .is_some_and(|format| format.parse::<u32>().is_ok()),
            Self::Bundle => head.contains(BUNDLE_INDEX),
            Self::Header => head.starts_with(HEADER_TITLE),
            Self::Dispatcher => head.starts_with("{\"format\":") && head.contains("\"devices\":"),
        }
    }
}

/// A path that has been found safe to write to.
pub struct OutputFile<'a> {
    path: &'a Path,
    kind: OutputKind,
    /// The files that the command line names as inputs.
    inputs: &'a [PathBuf],
}

impl<'a> OutputFile<'a> {
    /// Call this before the command's work, so that a wrong name costs no time.
    pub fn new(path: &'a Path, kind: OutputKind, inputs: &'a [PathBuf]) -> Result<Self> {
        let output = Self { path, kind, inputs };
        output.check().map(|()| output)
    }

    fn check(&self) -> Result<()> {
        let shown = self.path.display();
        ensure!(!self.path.is_dir(), "{shown} is a folder; name a file to write");
        if !self.path.is_file() {
            return Ok(());
        }
        let file = File::open(self.path).with_context(|| format!("cannot read {shown}"))?;
        if file.metadata()?.len() > 0 && !self.kind.matches(file) {
            bail!(
                "{shown} exists and is not {}, so it was not replaced; name another file, or delete it first",
                self.kind.name()
            );
        }
        let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let ours = identity(self.path);
        let is_same = |path: &Path| identity(path) == ours;
        ensure!(
            !self.inputs.iter().any(|input| is_same(input)) && !is_used_by_a_target(is_same),
            "{shown} is a file that a target uses, so it was not replaced; name another file"
        );
        Ok(())
    }

    /// Writes the content beside its place and then renames it, so that a failure leaves the
    /// earlier file whole.
    pub fn write(&self, content: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        // The command's own work may have created the file since the first check.
        self.check()?;
        let fill = |file: &File| {
            let mut writer = BufWriter::new(file);
            content(&mut writer)?;
            anyhow::Ok(writer.flush()?)
        };
        let replace = || {
            // Renaming would replace a device or a pipe.
            if self.path.exists() && !self.path.is_file() {
                return fill(&File::create(self.path)?);
            }
            let path = self.path.canonicalize().or_else(|_| std::path::absolute(self.path))?;
            let folder = path.parent().unwrap_or(&path);
            fs::create_dir_all(folder)?;
            let mode = Permissions::from_mode(0o666);
            let temporary = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
            fill(temporary.as_file())?;
            Ok(temporary.persist(&path).map(drop)?)
        };
        let is_closed_pipe = |error: &io::Error| error.kind() == ErrorKind::BrokenPipe;
        match replace() {
            Err(error) if error.downcast_ref().is_some_and(is_closed_pipe) => Ok(()),
            result => result.with_context(|| format!("cannot write {}", self.path.display())),
        }
    }
}

/// Whether `is_same` accepts a file that some target read or published when it was last made.
fn is_used_by_a_target(is_same: impl Fn(&Path) -> bool) -> bool {
    let snapshot = last_snapshot();
    let mut facts = BTreeSet::from_iter(snapshot.notes().flat_map(|note| note.facts.clone()));
    snapshot.memos.iter().for_each(|memo| facts.extend(memo.facts()));
    facts.into_iter().any(|id| match snapshot.facts.get(id) {
        (Subject::File(path), Some(_)) => is_same(&path),
        _ => false,
    })
}
