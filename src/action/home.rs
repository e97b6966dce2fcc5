//! A private `HOME` for one run. The command can read the user's files there, such as the packages
//! of `pip install --user`, but whatever it writes is gone afterwards.
//!
//! The private folder holds a symbolic link for each entry of the real one. Before a traced command
//! writes, the links on the way are replaced by folders of links, and the file by a copy.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

/// The folders in which programs keep their results for later. A command finds them empty.
const CACHES: [&str; 5] = [".cache", ".ccache", ".cupy", ".nv", ".triton"];
/// The folders under `.cache` that hold downloads, such as models and packages, and stay readable.
const DOWNLOADS: [&str; 7] =
    ["fontconfig", "huggingface", "matplotlib", "pip", "pypoetry", "torch", "uv"];

pub struct Home {
    pub private: PathBuf,
    pub real: Option<PathBuf>,
}

impl Home {
    /// The user's own file that a path in the private folder shows.
    pub fn original(&self, path: &Path) -> Option<PathBuf> {
        let rest = path.strip_prefix(&self.private).ok()?;
        let mut names = rest.iter().map(|name| name.to_str().unwrap_or_default());
        let is_shown = match (names.next(), names.next()) {
            (Some(".cache"), Some(name)) => DOWNLOADS.contains(&name),
            (Some(name), _) => !CACHES.contains(&name),
            (None, _) => true,
        };
        Some(
            self.real
                .as_ref()
                .filter(|_| is_shown)?
                .components()
                .chain(rest.components())
                .collect(),
        )
    }

    /// Creates the private folder. Most commands never look there, so this waits until one does.
    pub fn create(&self) -> io::Result<()> {
        if !self.private.exists() {
            self.mirror(&self.private)?;
            self.mirror(&self.private.join(".cache"))?;
        }
        Ok(())
    }

    /// If the path is a link to the user's own file or folder, replaces it by something that a
    /// command may change. Returns whether it was such a link.
    pub fn detach(&self, path: &Path) -> io::Result<bool> {
        let is_linked = |original: &PathBuf| fs::read_link(path).is_ok_and(|to| to == *original);
        let Some(original) = self.original(path).filter(is_linked) else { return Ok(false) };
        if original.is_dir() {
            fs::remove_file(path)?;
            self.mirror(path)?;
        } else if original.is_file() {
            fs::remove_file(path)?;
            fs::copy(original, path)?;
        }
        Ok(true)
    }

    fn mirror(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir(folder)?;
        let Some((real, rest)) = self.real.as_ref().zip(folder.strip_prefix(&self.private).ok())
        else {
            return Ok(());
        };
        for entry in fs::read_dir(real.join(rest)).into_iter().flatten().flatten() {
            let link = folder.join(entry.file_name());
            self.original(&link).map(|original| symlink(original, &link)).transpose()?;
        }
        Ok(())
    }
}
