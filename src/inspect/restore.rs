//! Writes the files of a run from the history into a folder.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use graphrun_cache::{Digest, Series};
use graphrun_kernels::tidy_path;
use serde::Serialize;

use crate::input::on_disk;
use crate::results::history::{PastFile, PastRun};

#[derive(Serialize)]
pub struct Restored {
    /// The folder of the manifest. It lies deeper than the one asked for if some files were above it.
    pub project: PathBuf,
    pub files: Vec<String>,
    /// The files that are absent or lack their credentials, since neither the history nor the project has them.
    pub incomplete: Vec<String>,
}

/// Writes nothing if any of the files is there already with other content.
pub fn restore(run: &PastRun, series: &Series, to: &Path) -> Result<Restored> {
    let levels = |name: &String| {
        tidy_path(name.as_ref())
            .components()
            .take_while(|part| *part == Component::ParentDir)
            .count()
    };
    let (here, above) = (std::env::current_dir()?, run.files.keys().map(levels).max().unwrap_or(0));
    let own_folders =
        Vec::from_iter(here.iter().skip(1).skip(here.iter().count().saturating_sub(above + 1)));
    ensure!(
        own_folders.len() == above,
        "the run has files from further up than this project's folder allows"
    );
    let project = own_folders.iter().fold(to.to_owned(), |path, folder| path.join(folder));

    let (mut restored, mut missing) =
        (Restored { project, files: Vec::new(), incomplete: Vec::new() }, Vec::new());
    for (name, file) in &run.files {
        let bytes = content(name, file, series);
        let digest = bytes.as_ref().map(Digest::of);
        restored.incomplete.extend((digest != Some(file.digest)).then(|| name.clone()));
        let (Some(bytes), path) = (bytes, tidy_path(&restored.project.join(on_disk(name)))) else {
            continue;
        };
        restored.files.push(name.clone());
        match path.symlink_metadata() {
            Ok(_) => ensure!(
                Digest::of_file(&path).ok() == digest,
                "{} exists with other content, and nothing was written; name a new folder",
                path.display()
            ),
            Err(_) => missing.push((path, bytes, file.mode)),
        }
    }
    for (path, bytes, mode) in missing {
        let write = || {
            path.parent().map(fs::create_dir_all).transpose()?;
            File::options().write(true).create_new(true).mode(mode).open(&path)?.write_all(&bytes)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(restored)
}

/// The history's copy if it is exact, or else the project's file if that has not changed. A secret is
/// never copied, since the folder may be handed on.
fn content(
    name: &str,
    &PastFile { digest, copy, is_secret, .. }: &PastFile,
    series: &Series,
) -> Option<Vec<u8>> {
    let unchanged = || fs::read(on_disk(name)).ok().filter(|bytes| Digest::of(bytes) == digest);
    series
        .file(digest)
        .or_else(|| unchanged().filter(|_| !is_secret))
        .or_else(|| series.file(copy?))
}
