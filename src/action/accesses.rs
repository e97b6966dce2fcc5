//! Turns the paths that the tracer reports into the questions that a command has asked.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use graphrun_cache::Digest;
use graphrun_graph::Subject;
use indexmap::IndexSet;

use super::sandbox::Sandbox;
use super::tracer::Access;
use crate::input::name_to_text;
use crate::input::paths::MOST_LINKS;
use crate::recipe::Look;

/// A file that a command only asks the times of counts by its content up to this size, and by its
/// size beyond. Python never opens a source whose times match its compiled copy.
const MOST_STATTED_BYTES: u64 = 16 << 20;

/// What the traced runs of one action have done.
#[derive(Clone, Default)]
pub struct Accesses {
    /// What was done with each path of the tree.
    pub inside: BTreeMap<String, HashSet<Access>>,
    /// The questions about other paths, each with a glance at what the command found.
    pub outside: BTreeMap<(PathBuf, Look), Option<Digest>>,
    /// The names of the programs that were started.
    pub programs: BTreeSet<String>,
    /// Whether the latest run has first read or first written each path of the tree.
    pub first_uses: HashMap<String, Access>,
    /// What was done with each path from `HOME`, in order.
    pub at_home: IndexSet<(PathBuf, Access)>,
    /// The paths outside that may have been written, with their earlier states.
    written: HashMap<PathBuf, Option<Digest>>,
    temporary: HashSet<PathBuf>,
    noted: HashSet<(Access, PathBuf)>,
}

impl Accesses {
    /// Notes what a command is about to do with an absolute path.
    pub fn note(&mut self, sandbox: &Sandbox, access: Access, path: &Path) {
        self.follow(sandbox, access, path, 0);
        if access == Access::Execute {
            self.programs.extend(path.file_name().map(name_to_text));
            // The kernel opens a program's interpreter without a system call.
            let interpreters = std::iter::successors(interpreter(path), |path| interpreter(path));
            interpreters.take(5).for_each(|path| self.follow(sandbox, Access::Read, &path, 0));
        }
    }

    /// Walks along a path while it is in the sandbox, whose links may lead anywhere.
    fn follow(&mut self, sandbox: &Sandbox, access: Access, path: &Path, links: usize) {
        let Sandbox { top, plain_top, work, home, .. } = sandbox;
        let Ok(rest) = path.strip_prefix(top).or_else(|_| path.strip_prefix(plain_top)) else {
            // A command learns nothing from the folders that lead to its own.
            if !top.starts_with(path) && !path.starts_with(sandbox.neighbourhood()) {
                self.note_outside(access, path);
            }
            return;
        };
        let (mut at, mut parts) = (top.clone(), rest.components());
        while let Some(part) = parts.next() {
            match part {
                Component::ParentDir => drop(at.pop()),
                name => at.push(name),
            }
            if let Ok(rest) = at.strip_prefix(&home.private) {
                let access = if parts.as_path() == "" { access } else { Access::Test };
                // If the path cannot be prepared, the command's own call fails and says so.
                let _ = home.prepare(&at, access);
                self.at_home.insert((rest.into(), access));
            }
            let target = fs::read_link(&at).ok().filter(|_| links < MOST_LINKS);
            if target.is_some() || !at.starts_with(top) {
                self.note_inside(work, Access::Test, &at);
                home.original(&at).inspect(|link| self.note_outside(Access::Test, link));
                if let Some(target) = target {
                    at.pop();
                    at.push(target);
                }
                let onward = PathBuf::from_iter(at.components().chain(parts));
                return self.follow(sandbox, access, &onward, links + 1);
            }
        }
        if access == Access::Temporary && !at.exists() {
            self.temporary.insert(at);
        } else if let Some(original) = home.original(&at) {
            match access {
                _ if self.is_temporary(&at) => {}
                Access::Write | Access::Temporary => self.ask_for_room(&original),
                Access::Move => self.note_outside(Access::Read, &original),
                _ => self.note_outside(access, &original),
            }
        } else {
            self.note_inside(work, access, &at);
        }
    }

    fn is_temporary(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| self.temporary.contains(folder))
    }

    fn note_inside(&mut self, work: &Path, access: Access, path: &Path) {
        if let Ok(name) = path.strip_prefix(work)
            && !self.is_temporary(path)
        {
            self.inside.entry(name_to_text(name)).or_default().insert(access);
            if matches!(access, Access::Read | Access::Write) {
                self.first_uses.entry(name_to_text(name)).or_insert(access);
            }
        }
    }

    fn note_outside(&mut self, access: Access, path: &Path) {
        let is_own = |path: &Path| self.written.get(path).is_some_and(|old| *old != state(path));
        if !self.noted.insert((access, path.into()))
            || is_left_out(path)
            || path.ancestors().any(is_own)
        {
            return;
        }
        let entry = fs::symlink_metadata(path).ok();
        let is_link = entry.as_ref().is_some_and(|entry| entry.is_symlink());
        let found = if is_link { fs::metadata(path).ok() } else { entry };
        let size = found.as_ref().filter(|found| found.is_file()).map(|file| file.len());
        let is_folder = found.is_some_and(|found| found.is_dir());
        let look = match (access, size) {
            (Access::Write | Access::Temporary | Access::Move, _) => {
                if !is_folder {
                    self.written.entry(path.into()).or_insert_with(|| state(path));
                }
                return self.ask_for_room(path);
            }
            (Access::List, _) => Look::Names,
            (Access::Read | Access::Execute, Some(_)) => Look::Content,
            (Access::Stat, Some(..=MOST_STATTED_BYTES)) => Look::Content,
            _ => Look::Entry,
        };
        self.ask(path, look);
        match access {
            Access::Test | Access::Stat if is_link => self.ask(path, Look::Link),
            // The kernel reports later paths from such a folder or program with their links resolved.
            Access::Read if is_folder => self.ask_for_links(path),
            Access::Enter | Access::Execute => self.ask_for_links(path),
            _ => {}
        }
    }

    /// A write may fail because its folder is missing, or because of what is already at its path.
    fn ask_for_room(&mut self, path: &Path) {
        let missing = path.parent().filter(|folder| !folder.exists());
        let obstacle = missing.or(Some(path).filter(|path| path.exists()));
        obstacle.into_iter().for_each(|path| self.ask(path, Look::Entry));
    }

    fn ask(&mut self, path: &Path, look: Look) {
        self.outside.entry((path.into(), look)).or_insert_with(|| look.glance(path));
    }

    /// Asks where each link on the way to an existing path leads.
    fn ask_for_links(&mut self, path: &Path) {
        for link in path.ancestors() {
            if let Ok(target) = fs::read_link(link)
                && link.exists()
            {
                self.ask(link, Look::Link);
                self.ask_for_links(&link.with_file_name(target));
            }
        }
    }

    /// The questions about paths outside, without those about what the command itself has changed,
    /// such as a cache that it fills. Each comes with whether another process has changed its answer.
    pub fn outside_inputs(&self) -> impl Iterator<Item = (&Path, Look, bool)> {
        let changed = self.written.iter().filter(|(path, before)| **before != state(path));
        let changed: HashSet<&Path> = changed.map(|(path, _)| &**path).collect();
        let touched = self.written.keys().flat_map(|path| path.ancestors().take(2));
        let touched: HashSet<&Path> = touched.collect();
        let read = self
            .outside
            .keys()
            .filter(|(path, look)| *look == Look::Content && !changed.contains(&**path));
        let sources: HashSet<&Path> = read.filter_map(|(path, _)| path.parent()).collect();
        let is_asked = move |((path, look), _): &(&(PathBuf, Look), _)| {
            let is_read = || self.outside.contains_key(&(path.into(), Look::Content));
            let is_implied = *look == Look::Entry && is_read();
            // A folder that the command lists and fills, but reads nothing from, holds its logs.
            let is_filled = || changed.iter().any(|file| file.parent() == Some(path));
            let is_log = *look == Look::Names && !sources.contains(&**path) && is_filled();
            !is_implied && !is_log && !path.ancestors().any(|folder| changed.contains(folder))
        };
        self.outside.iter().filter(is_asked).map(move |((path, look), glance)| {
            (&**path, *look, !touched.contains(&**path) && look.glance(path) != *glance)
        })
    }
}

/// What a write may change. A small file that is written again with the same content stays an input.
fn state(path: &Path) -> Option<Digest> {
    let found = fs::metadata(path).ok()?;
    let is_small = found.is_file() && found.len() <= MOST_STATTED_BYTES;
    Some(if is_small { Subject::File } else { Subject::Stat }(path.into()).glance()?.digest)
}

/// Whether a path describes the running system, or a compiled copy of a Python source.
fn is_left_out(path: &Path) -> bool {
    let is_system = ["/proc", "/sys", "/dev"].iter().any(|folder| path.starts_with(folder));
    (is_system && !path.starts_with("/dev/shm")) || path.iter().any(|name| name == "__pycache__")
}

/// The program that runs a script, or the dynamic loader of an ELF file.
fn interpreter(program: &Path) -> Option<PathBuf> {
    const PT_INTERP: u64 = 3;
    let file = fs::File::open(Some(program).filter(|path| path.is_file())?).ok()?;
    let read = |offset, length: usize| {
        let mut bytes = vec![0; length];
        file.read_at(&mut bytes, offset).ok().map(|_| bytes)
    };
    let number = |bytes: &[u8]| bytes.iter().rfold(0, |high, &low| high << 8 | u64::from(low));
    let start = read(0, 256)?;
    let line = match &start[..] {
        [b'#', b'!', line @ ..] => line.trim_ascii_start().to_vec(),
        [0x7f, b'E', b'L', b'F', 2, 1, ..] => {
            let segments = read(number(&start[32..40]), 56 * number(&start[56..58]) as usize)?;
            let segment = segments.chunks(56).find(|segment| number(&segment[..4]) == PT_INTERP)?;
            read(number(&segment[8..16]), 1024)?
        }
        _ => return None,
    };
    let path = line.split(|&byte| byte == 0 || byte.is_ascii_whitespace()).next()?;
    Some(PathBuf::from(OsStr::from_bytes(path))).filter(|path| path.is_absolute())
}
