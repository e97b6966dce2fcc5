//! Writes a source's headers to a folder, where a compiler can find them.

use std::path::Path;
use std::{fs, io};

use super::files::tidy_path;
use crate::model::source::Source;

/// Headers lie this deep in a staging folder, which leaves room for names that start with `..`.
pub(crate) const NESTING: &str = "1/2/3/4";

/// Where a worker writes headers for the compiler, relative to its private folder.
pub(crate) const STAGING_FOLDER: &str = "headers";

impl Source {
    /// Empties a folder and writes the headers into it. The compiler must search its subfolder
    /// [`NESTING`].
    pub(crate) fn stage(&self, folder: &Path) -> io::Result<()> {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        for (name, text) in &self.staged {
            let inside = Path::new(NESTING).join(name);
            let stays = |path: &Path| path.is_relative() && !tidy_path(path).starts_with("..");
            if inside.ancestors().all(stays) {
                let path = folder.join(inside);
                fs::create_dir_all(path.parent().unwrap_or(folder))?;
                // A name with a detour, such as `a/../b.h`, must not take the place of `b.h`.
                if !path.exists() || tidy_path(Path::new(name)) == Path::new(name) {
                    fs::write(path, text)?;
                }
            }
        }
        Ok(())
    }
}
