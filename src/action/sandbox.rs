//! The temporary folders of one run of a command: its tree, its `TMPDIR` and its `HOME`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use graphrun_cache::{Digest, Scratch};

use super::home::Home;
use super::tree::ROOT;
use crate::input::name_to_text;
use crate::recipe::Context;

pub struct Sandbox {
    /// The folder that holds all the others, with symbolic links resolved.
    pub top: PathBuf,
    /// The same folder, by a path that needs no quoting in a shell or a makefile.
    pub plain_top: String,
    /// The folder that holds the tree.
    pub work: PathBuf,
    pub home: Home,
    _alias: Option<tempfile::NamedTempFile<()>>,
    _scratch: Scratch,
}

/// Whether a character needs no quoting in a shell.
pub fn is_plain_character(character: char) -> bool {
    character.is_alphanumeric() || "/._-+=@".contains(character)
}

impl Sandbox {
    /// Creates a sandbox. Those with the same `name` get the same path, since a compiler writes its
    /// folder's path into a binary's debugging information.
    pub fn new(cx: &Context, name: Option<Digest>) -> Result<Self> {
        let scratch = cx.store().named_scratch(name)?;
        let top = scratch.path().canonicalize()?;
        let is_plain = |path: &Path| name_to_text(path).chars().all(is_plain_character);
        // Scripts seldom quote paths, so a store whose path has a space is reached through a link.
        let alias = (!is_plain(&top)).then(|| {
            let folder = Some(std::env::temp_dir()).filter(|at| at.is_absolute() && is_plain(at));
            let mut name = tempfile::Builder::new();
            name.prefix("graphrun-")
                .make_in(folder.unwrap_or("/tmp".into()), |at| symlink(&top, at))
        });
        let alias = alias.transpose().context("cannot make a link in the temporary folder")?;
        let plain_top = name_to_text(alias.as_ref().map_or(&*top, |alias| alias.path()));
        let work = top.join("work");
        fs::create_dir(&work)?;
        fs::create_dir(top.join("tmp"))?;
        let home = Home::new(top.join("home"), cx.files.home()?);
        Ok(Self { top, plain_top, work, home, _alias: alias, _scratch: scratch })
    }

    /// The store's folder that holds the sandboxes and the compilers' caches of all runs.
    pub fn neighbourhood(&self) -> &Path {
        self.top.ancestors().find(|folder| folder.ends_with("runs")).unwrap_or(&self.top)
    }

    /// The path by which a command knows one of the sandbox's folders.
    pub fn plain(&self, folder: &str) -> String {
        format!("{}/{folder}", self.plain_top)
    }

    /// Replaces the path of the tree's folder in a text by [`ROOT`].
    pub fn portable(&self, text: &str) -> String {
        text.replace(&name_to_text(&self.work), ROOT).replace(&self.plain("work"), ROOT)
    }
}
