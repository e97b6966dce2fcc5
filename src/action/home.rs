//! A private `HOME` for one run. The command can read the user's files there, but whatever it
//! writes is gone afterwards.
//!
//! The private folder starts empty, and gets a copy of each entry just before a traced command looks
//! for it. Links would be cheaper, but `find` skips them, and `rm -r` reaches through them.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use parking_lot::Mutex;

use super::tracer::Access;
use crate::input::paths;

/// The folders in which programs keep their results for later. A command finds them empty.
const CACHES: [&str; 5] = [".cache", ".ccache", ".cupy", ".nv", ".triton"];
/// The folders of installed software and of downloads. They are too large to copy, so they are linked.
const INSTALLED: [&str; 11] = [
    ".cache/fontconfig",
    ".cache/huggingface",
    ".cache/matplotlib",
    ".cache/pip",
    ".cache/pypoetry",
    ".cache/torch",
    ".cache/uv",
    ".cargo",
    ".local/lib",
    ".pyenv",
    ".rustup",
];
/// A folder with one of these entries is a Python environment, and is linked too.
const ENVIRONMENTS: [&str; 2] = ["conda-meta", "pyvenv.cfg"];
/// A larger file is linked, and not copied, if an untraced run is unlikely to read it.
const MOST_SPARE_BYTES: u64 = 16 << 20;

pub struct Home {
    pub private: PathBuf,
    pub real: Option<PathBuf>,
    /// The paths that were looked for. A file is marked while it has its size but not its content.
    shown: Mutex<HashMap<PathBuf, bool>>,
}

impl Home {
    pub fn new(private: PathBuf, real: Option<PathBuf>) -> Self {
        Self { private, real, shown: Mutex::default() }
    }

    /// The user's own file that a path in the private folder stands for.
    pub fn original(&self, path: &Path) -> Option<PathBuf> {
        let rest = path.strip_prefix(&self.private).ok()?;
        let is_in = |folders: &[&str]| folders.iter().any(|folder| rest.starts_with(folder));
        let real = self.real.as_ref().filter(|_| is_in(&INSTALLED) || !is_in(&CACHES))?;
        Some(real.components().chain(rest.components()).collect())
    }

    /// Copies what a command needs in order to use a path in this way. Its folder must be prepared.
    pub fn prepare(&self, path: &Path, access: Access) -> io::Result<()> {
        let (original, is_new) = (self.original(path), !self.shown.lock().contains_key(path));
        if is_new {
            self.shown.lock().insert(path.into(), false);
            match &original {
                _ if path == self.private => fs::create_dir_all(path.join(".cache"))?,
                Some(original) => self.show(original, path)?,
                None => {}
            }
        }
        let Some(original) = original.filter(|_| !path.is_symlink()) else { return Ok(()) };
        // A folder is filled when it is opened, since `tar` objects to one that changes after that.
        if matches!(access, Access::Read | Access::Move) && path.is_dir() {
            let inner = if access == Access::Read { Access::Test } else { access };
            for entry in fs::read_dir(original)?.flatten() {
                // An entry that cannot be read is left out.
                let _ = self.prepare(&path.join(entry.file_name()), inner);
            }
        } else if !matches!(access, Access::Test | Access::Stat)
            && self.shown.lock().insert(path.into(), false) == Some(true)
        {
            fs::copy(&original, path).inspect_err(|_| drop(fs::remove_file(path)))?;
            File::open(path)?.set_modified(fs::metadata(original)?.modified()?)?;
        }
        Ok(())
    }

    /// Prepares for an untraced run, given what a traced one did with each path from `HOME`.
    pub fn prepare_all(&self, accesses: &IndexSet<(PathBuf, Access)>) -> io::Result<()> {
        self.prepare(&self.private, Access::Test)?;
        for (path, access) in accesses {
            let _ = self.prepare(&self.private.join(path), *access);
        }
        // This run may read other files than the traced one did, and must not find them empty.
        let unfilled = self.shown.lock().clone().into_iter().filter(|(_, is_empty)| *is_empty);
        for (path, original) in
            unfilled.filter_map(|(at, _)| Some((at.clone(), self.original(&at)?)))
        {
            let _ = match path.metadata()?.len() {
                ..=MOST_SPARE_BYTES => self.prepare(&path, Access::Read),
                _ => fs::remove_file(&path).and_then(|()| symlink(original, &path)),
            };
        }
        Ok(())
    }

    /// Creates an entry that looks like the original, but has nothing in it yet.
    fn show(&self, original: &Path, path: &Path) -> io::Result<()> {
        let link = fs::read_link(original).map(|to| paths::tidy(&original.with_file_name(to))).ok();
        let inner_link = link.as_ref().zip(self.real.as_ref());
        if let Some(rest) = inner_link.and_then(|(to, real)| to.strip_prefix(real).ok()) {
            return symlink(self.private.join(rest), path);
        }
        // A link out of `HOME` is shown as what it leads to, but a program needs its real place.
        let entry = fs::metadata(original)?;
        let is_linked_program = link.is_some() && entry.is_file() && paths::is_executable(&entry);
        if original.ends_with("runs") && self.private.starts_with(original) {
            // The store is under `HOME`, and this folder of it holds the private one.
            Ok(())
        } else if is_linked_program
            || INSTALLED.iter().any(|folder| *path == self.private.join(folder))
            || ENVIRONMENTS.iter().any(|mark| original.join(mark).exists())
        {
            symlink(original, path)
        } else if entry.is_dir() {
            fs::create_dir(path)
        } else if entry.is_file() {
            let mode = entry.permissions().mode() | 0o200;
            let file = File::options().write(true).create_new(true).mode(mode).open(path)?;
            self.shown.lock().insert(path.into(), true);
            file.set_len(entry.len())?;
            file.set_modified(entry.modified()?)
        } else {
            symlink(original, path)
        }
    }
}
