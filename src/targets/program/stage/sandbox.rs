//! The sandbox in which a stage runs, and the changes that its command made there.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result};
use graphrun_graph::Content;
use walkdir::WalkDir;

use super::shell::is_plain;
use super::tree::{Changes, Tree};
use crate::recipe::context::Context;
use crate::recipe::files::Listing;
use crate::recipe::sandbox::{CommandOutput, Sandbox};
use crate::targets::program::layout::{PRIVATE, ROOT};

/// Outputs up to this size are searched for the sandbox's path, so that it can be replaced by
/// [`ROOT`].
const MOST_RELOCATED: u64 = 16 << 20;

/// The variables that place a driver's cache, each with its folder in the private one.
const DRIVER_CACHES: [(&str, &str); 2] = [("POCL_CACHE_DIR", "pocl"), ("CUDA_CACHE_PATH", "cuda")];

pub struct StageSandbox<'a> {
    cx: &'a Context<'a>,
    sandbox: Sandbox<'a>,
    /// A path to the sandbox's folder that needs no quoting in the shell.
    pub root: String,
    /// The same folder with symbolic links resolved. A program may print either path.
    pub real: PathBuf,
    _alias: Option<tempfile::NamedTempFile<()>>,
}

impl<'a> StageSandbox<'a> {
    pub fn new(cx: &'a Context<'a>) -> Result<Self> {
        let sandbox = Sandbox::new(cx)?;
        let real = sandbox.folder().canonicalize()?;
        let plain = |path: &Path| path.to_str().is_some_and(is_plain);
        // Manifests and their scripts leave paths unquoted. If the store's path has a space in it,
        // they get a symbolic link with a plain name.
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

    /// Writes a file in the private folder, replacing [`ROOT`] by the sandbox's path.
    pub fn write_private(&self, name: &str, text: &str) -> Result<PathBuf> {
        fs::write(self.private(name), text.replace(ROOT, &self.root))?;
        Ok(self.private(name))
    }

    /// Reads a file in the private folder. The text is empty if no command wrote the file.
    pub fn read_private(&self, name: &str) -> String {
        self.portable(&String::from_utf8_lossy(&fs::read(self.private(name)).unwrap_or_default()))
    }

    /// Replaces the sandbox's path in a text by [`ROOT`].
    pub fn portable(&self, text: &str) -> String {
        text.replace(&*self.real.to_string_lossy(), ROOT).replace(&self.root, ROOT)
    }

    /// Runs a script with the same driver variables that graphrun's workers get.
    pub fn run(
        &self,
        bash: &Path,
        script: &Path,
        folder: &str,
        limit: Option<f64>,
    ) -> Result<CommandOutput> {
        let folder = Path::new(&self.root).join(folder);
        fs::create_dir_all(&folder)?;
        let mut command: Command = self.sandbox.command(bash);
        command
            .arg(script)
            .current_dir(&folder)
            .env("PWD", &folder)
            .envs(crate::recipe::devices::driver_variables());
        // The user's own caches could hide which headers a kernel includes.
        command.envs(DRIVER_CACHES.map(|(variable, name)| (variable, self.private(name))));
        // Otherwise Python would write `__pycache__` into a provider's folder.
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        let output = self.sandbox.run(&mut command, limit)?;
        Ok(CommandOutput { log: self.portable(&output.log), ..output })
    }

    /// Puts the tree back as it was before a run. Only the private folder keeps its content. Returns
    /// what [`Tree::write`] does.
    pub fn reset(&self, tree: &Tree) -> Result<Vec<(String, anyhow::Error)>> {
        for entry in fs::read_dir(&self.real)? {
            let entry = entry?;
            match entry.file_type()?.is_dir() {
                true if entry.file_name() == PRIVATE => {}
                true => fs::remove_dir_all(entry.path())?,
                false => fs::remove_file(entry.path())?,
            }
        }
        tree.write(self.cx, &self.root)
    }

    /// Stores the programs that drivers have compiled.
    pub fn driver_caches(&self) -> Result<Listing> {
        let each =
            DRIVER_CACHES.map(|(_, name)| self.sandbox.collect(&format!("{PRIVATE}/{name}")));
        Ok(each.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().flatten().collect())
    }

    pub fn restore(&self, files: &Listing) -> Result<()> {
        files.iter().try_for_each(|(path, content)| self.sandbox.restore(*content, path))
    }

    /// Stores the files that the command created or changed. Among the tree's files, only those in
    /// `touched` are examined. A new link to a file is stored as a copy, so the link's target is
    /// added to `touched`.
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
            } else if entry.path_is_symlink() && !tree.provider_folders.contains_key(&path) {
                let target = self.portable(&fs::read_link(entry.path())?.to_string_lossy());
                changes.symlinks.insert(path, target);
            }
        }
        let is_gone = |path: &&String| self.real.join(path).symlink_metadata().is_err();
        changes.removed =
            touched.iter().chain(tree.symlinks.keys()).filter(is_gone).cloned().collect();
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
