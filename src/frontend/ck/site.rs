//! A tree written out in a sandbox, and what a command did there.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result};
use graphrun_graph::Content;
use walkdir::WalkDir;

use super::ROOT;
use super::template::is_plain;
use super::tree::{Changes, Tree};
use crate::recipe::context::Context;
use crate::recipe::sandbox::{CommandOutput, Sandbox};

/// The sandbox's folder for what is graphrun's own.
pub const PRIVATE: &str = ".graphrun";
/// A larger output is not searched for the sandbox's path.
const MOST_RELOCATED: u64 = 16 << 20;

pub struct Site<'a> {
    cx: &'a Context<'a>,
    sandbox: Sandbox<'a>,
    /// The sandbox's folder, by a path that needs no quoting.
    pub root: String,
    /// The same without links, as a program may find out.
    pub real: PathBuf,
    _alias: Option<tempfile::NamedTempFile<()>>,
}

impl<'a> Site<'a> {
    pub fn new(cx: &'a Context<'a>) -> Result<Self> {
        let sandbox = Sandbox::new(cx)?;
        let real = sandbox.folder().canonicalize()?;
        let plain = |path: &Path| path.to_str().is_some_and(is_plain);
        // Manifests and their scripts leave paths unquoted, so a space in the store's would break them.
        let alias = (!plain(&real)).then(|| {
            let folder =
                Some(std::env::temp_dir()).filter(|path| path.is_absolute() && plain(path));
            let mut name = tempfile::Builder::new();
            name.prefix("graphrun-")
                .make_in(folder.unwrap_or("/tmp".into()), |at| symlink(&real, at))
        });
        let alias = alias.transpose().context("cannot make a link in the temporary folder")?;
        let root =
            alias.as_ref().map_or(&*real, |alias| alias.path()).to_string_lossy().into_owned();
        fs::create_dir(real.join(PRIVATE))?;
        Ok(Self { cx, sandbox, root, real, _alias: alias })
    }

    pub fn private(&self, name: &str) -> PathBuf {
        Path::new(&self.root).join(PRIVATE).join(name)
    }

    /// Writes a private file, with the sandbox's path for [`ROOT`].
    pub fn put(&self, name: &str, text: &str) -> Result<PathBuf> {
        fs::write(self.private(name), text.replace(ROOT, &self.root))?;
        Ok(self.private(name))
    }

    /// A private file that a command may have written.
    pub fn get(&self, name: &str) -> String {
        self.portable(&String::from_utf8_lossy(&fs::read(self.private(name)).unwrap_or_default()))
    }

    /// Text with [`ROOT`] for the sandbox's path.
    pub fn portable(&self, text: &str) -> String {
        text.replace(&*self.real.to_string_lossy(), ROOT).replace(&self.root, ROOT)
    }

    /// Runs a script, which may use the drivers that graphrun's workers would.
    pub fn run(&self, bash: &Path, script: &Path, folder: &str) -> Result<CommandOutput> {
        let folder = Path::new(&self.root).join(folder);
        fs::create_dir_all(&folder)?;
        let mut command: Command = self.sandbox.command(bash);
        command
            .arg(script)
            .current_dir(&folder)
            .env("PWD", &folder)
            .envs(crate::recipe::devices::driver_variables());
        // A driver's own cache could hide that a kernel's header was read, or has changed.
        command
            .env("POCL_CACHE_DIR", self.private("pocl"))
            .env("CUDA_CACHE_PATH", self.private("cuda"));
        // Python would leave its caches in a provider's folder.
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        let CommandOutput { status, log } = self.sandbox.run(&mut command)?;
        Ok(CommandOutput { status, log: self.portable(&log) })
    }

    /// Stores what is new or altered. Of the tree's files, only the `touched` ones can be. A new link
    /// to a file is stored as a copy, so that file counts as touched too.
    pub fn changes(&self, tree: &Tree, touched: &mut BTreeSet<String>) -> Result<Changes> {
        let (mut changes, mut followed) = (Changes::default(), Vec::new());
        let is_ours = |entry: &walkdir::DirEntry| {
            entry.depth() == 1 && entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        for entry in WalkDir::new(&self.real)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| !is_ours(entry))
        {
            let entry = entry?;
            let path = entry.path().strip_prefix(&self.real)?.to_string_lossy().into_owned();
            let before = tree.files.get(&path).map(|item| item.content);
            if entry.file_type().is_dir() {
                changes
                    .folders
                    .extend(fs::read_dir(entry.path())?.next().is_none().then_some(path));
            } else if entry.path().is_file() && (before.is_none() || touched.contains(&path)) {
                if entry.path_is_symlink() {
                    let target = entry.path().canonicalize()?;
                    let target =
                        target.strip_prefix(&self.real).unwrap_or(&target).to_string_lossy();
                    followed.extend(
                        (target.starts_with('/') || tree.files.contains_key(&*target))
                            .then(|| target.into_owned()),
                    );
                }
                self.keep(entry.path(), path, before, &mut changes)?;
            } else if entry.path_is_symlink() && !tree.links.contains_key(&path) {
                let target = self.portable(&fs::read_link(entry.path())?.to_string_lossy());
                changes.shortcuts.insert(path, target);
            }
        }
        let is_gone = |path: &&String| self.real.join(path).symlink_metadata().is_err();
        changes.removed =
            touched.iter().chain(tree.shortcuts.keys()).filter(is_gone).cloned().collect();
        touched.extend(followed);
        Ok(changes)
    }

    fn keep(
        &self,
        file: &Path,
        path: String,
        before: Option<Content>,
        changes: &mut Changes,
    ) -> Result<()> {
        let metadata = fs::metadata(file)?;
        let executable = metadata.permissions().mode() & 0o100 != 0;
        let text =
            (metadata.len() <= MOST_RELOCATED).then(|| fs::read_to_string(file).ok()).flatten();
        let relocated =
            text.and_then(|text| Some(self.portable(&text)).filter(|portable| *portable != text));
        let digest = match &relocated {
            Some(text) => graphrun_cache::Digest::of(text),
            None => graphrun_cache::Digest::of_file(file)?,
        };
        if before == Some(Content { digest, executable }) {
            return Ok(());
        }
        let digest = match &relocated {
            Some(text) => self.cx.store().put_blob(text.as_bytes())?,
            None => self.cx.store().put_file(file)?,
        };
        changes.relocated.extend(relocated.map(|_| path.clone()));
        changes.written.insert(path, Content { digest, executable });
        Ok(())
    }
}
