//! Finds the files that a T1 file names.

use std::path::{Path, PathBuf};

use anyhow::Result;
use graphrun_kernels::tidy_path;

use crate::input::paths;
use crate::recipe::Files;

/// Looks for a file where Kernel Tuner does: in the current folder, in the T1 file's `folder`, and
/// in the folder above that.
pub fn locate(files: &Files, folder: &Path, name: &str) -> Result<Option<PathBuf>> {
    for folder in [Path::new(""), folder, &tidy_path(&folder.join(".."))] {
        let path = paths::tidy(&folder.join(name));
        if files.content(&path)?.is_some() {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

pub fn not_found(name: &str) -> String {
    format!("{name} is not in the current folder, beside this file, or in the folder above that")
}
