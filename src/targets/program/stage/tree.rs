//! The tree of files that a command sees. It is laid out as a small CK repository, and is written
//! afresh for each stage.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use graphrun_cache::Digest;
use graphrun_graph::Content;
use serde::{Deserialize, Serialize};

use super::shell::is_plain_character;
use crate::input::paths::RESULTS;
use crate::recipe::context::Context;
use crate::recipe::files::{Files, Listing};
use crate::targets::program::ck::repository::Entry;
use crate::targets::program::layout::ROOT;
use crate::targets::program::providers::provider::Provider;

const LOST: &str = "its content has just gone from the store; run again";

#[derive(Clone)]
pub struct TreeFile {
    pub content: Content,
    pub origin: Origin,
}

#[derive(Clone)]
pub enum Origin {
    File(PathBuf),
    /// A file in a provider's folder. Such a folder may be large, so it is linked and not copied.
    Linked(PathBuf),
    Bytes(Arc<[u8]>),
    /// An earlier stage's output. `relocated` marks a text in which [`ROOT`] stands for the
    /// sandbox's path.
    Stored {
        relocated: bool,
    },
}

/// What a command did to the tree.
#[derive(Default, Serialize, Deserialize)]
pub struct Changes {
    pub written: Listing,
    /// The written files in which the sandbox's path was replaced by [`ROOT`].
    pub relocated: BTreeSet<String>,
    pub removed: Vec<String>,
    pub folders: Vec<String>,
    /// The new symbolic links that do not lead to a file, with their targets.
    pub symlinks: BTreeMap<String, String>,
}

/// The files and folders of a sandbox, by their paths from its root.
#[derive(Clone, Default)]
pub struct Tree {
    pub files: BTreeMap<String, TreeFile>,
    /// The folders that must exist even if they are empty.
    pub folders: BTreeSet<String>,
    /// The providers' real folders, which appear in the sandbox as symbolic links.
    pub provider_folders: BTreeMap<String, PathBuf>,
    /// The symbolic links that commands have made, with their targets.
    pub symlinks: BTreeMap<String, String>,
    /// The CK entries in the tree, by their folders.
    pub entries: BTreeMap<String, Entry>,
}

/// Whether a name belongs to a backup or a cache that an editor, Python or macOS left behind.
fn is_temporary(name: &str) -> bool {
    name.ends_with('~')
        || name.starts_with('#')
        || name.starts_with(".#")
        || (name.starts_with('.') && name.contains(".sw"))
        || matches!(name, "__pycache__" | ".DS_Store")
}

/// Lists the files under a folder, relative to it. `wanted` chooses among the folder's direct
/// children.
fn files_in(cx: &Context, folder: &Path, wanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    // `results/` and the store are skipped if they lie in this folder, since they change with every
    // run.
    let own = [Path::new(".").canonicalize()?.join(RESULTS), cx.store().folder().canonicalize()?];
    let holds_own = |item: PathBuf| own.iter().any(|own| own.starts_with(&item));
    let (files, mut found) = (&cx.files, Vec::new());
    for name in files.names_in(folder)?.unwrap_or_default() {
        if wanted(&name) && !folder.join(&name).canonicalize().is_ok_and(holds_own) {
            match files.files_under(&folder.join(&name))? {
                Some(inside) => {
                    found.extend(inside.iter().map(|path| format!("{name}/{}", path.display())))
                }
                None => found.push(name),
            }
        }
    }
    found.retain(|path| !path.split('/').any(is_temporary));
    Ok(found)
}

impl Tree {
    pub fn add_bytes(&mut self, at: String, bytes: Vec<u8>, executable: bool) {
        let content = Content { digest: Digest::of(&bytes), executable };
        self.files.insert(at, TreeFile { content, origin: Origin::Bytes(bytes.into()) });
    }

    pub fn add_text(&mut self, at: String, text: String) {
        self.add_bytes(at, text.into(), false);
    }

    /// Adds a user's file to the tree, if the file exists.
    pub fn add_file(&mut self, files: &Files, at: String, path: &Path) -> Result<()> {
        // Scripts and manifests are read as text, which drops CRLF and a byte-order mark. bash and
        // CK's JSON reader fail on those.
        let is_script =
            at.ends_with(".sh") && !at.starts_with("dataset/") && !at.starts_with("given/");
        if is_script || at.ends_with("/.cm/meta.json") {
            files
                .text(path)?
                .into_iter()
                .for_each(|text| self.add_bytes(at.clone(), text.into(), is_script));
        } else if let Some(content) = files.content(path)? {
            self.files.insert(at, TreeFile { content, origin: Origin::File(path.into()) });
        }
        Ok(())
    }

    /// Adds an entry's files, and returns its folder in the tree. The folder gets a name that needs
    /// no quoting, since CK's scripts seldom quote paths.
    pub fn add_entry(&mut self, cx: &Context, entry: &Entry) -> Result<String> {
        let plain = |name: &str| name.replace(|c| !is_plain_character(c), "_");
        let home = format!("{}/{}", plain(&entry.module), plain(&entry.name));
        if self.entries.insert(home.clone(), entry.clone()).is_none() {
            self.folders.insert(home.clone());
            // `tmp` holds what CK itself has built.
            for name in files_in(cx, &entry.folder, |name| name != "tmp")? {
                self.add_file(&cx.files, format!("{home}/{name}"), &entry.folder.join(name))?;
            }
        }
        Ok(home)
    }

    pub fn add_provider(&mut self, cx: &Context, provider: &Provider) -> Result<()> {
        let home = provider.home();
        for (name, text) in provider.embedded {
            self.add_text(format!("{home}/{name}"), (*text).into());
        }
        let Some(folder) = &provider.folder else { return Ok(()) };
        self.provider_folders.insert(home.clone(), std::path::absolute(cx.files.locate(folder))?);
        for name in files_in(cx, folder, |_| true)? {
            let path = folder.join(&name);
            let item = cx
                .files
                .content(&path)?
                .map(|content| TreeFile { content, origin: Origin::Linked(path) });
            self.files.extend(item.map(|item| (format!("{home}/{name}"), item)));
        }
        Ok(())
    }

    pub fn apply(&mut self, changes: &Changes) {
        for path in &changes.removed {
            self.files.remove(path);
            self.symlinks.remove(path);
        }
        for (path, &content) in &changes.written {
            let origin = Origin::Stored { relocated: changes.relocated.contains(path) };
            self.files.insert(path.clone(), TreeFile { content, origin });
        }
        self.folders.extend(changes.folders.iter().cloned());
        self.symlinks.extend(changes.symlinks.clone());
    }

    /// The files under a folder of the tree, with their paths relative to that folder.
    pub fn under(&self, folder: &str) -> impl Iterator<Item = (&str, &TreeFile)> {
        let start = format!("{folder}/");
        let following = self.files.range(start.clone()..);
        following.map_while(move |(path, item)| Some((path.strip_prefix(&start)?, item)))
    }

    pub fn read(&self, cx: &Context, path: &str) -> Result<Option<Vec<u8>>> {
        let Some(TreeFile { content, origin }) = self.files.get(path) else { return Ok(None) };
        match origin {
            Origin::File(real) | Origin::Linked(real) => cx.files.read(real),
            Origin::Bytes(bytes) => Ok(Some(bytes.to_vec())),
            Origin::Stored { .. } => {
                cx.store().blob(content.digest).with_context(|| format!("{path}: {LOST}")).map(Some)
            }
        }
    }

    /// The files that [`Self::write`] makes copies of.
    pub fn copied(&self) -> impl Iterator<Item = (&String, &TreeFile)> {
        self.files.iter().filter(|(_, item)| !matches!(item.origin, Origin::Linked(_)))
    }

    /// Writes the tree under `root`. Returns the files that have changed since they were hashed,
    /// such as a growing log, each with an error to raise if the command then opens it.
    pub fn write(&self, cx: &Context, root: &str) -> Result<Vec<(String, anyhow::Error)>> {
        let mut altered = Vec::new();
        let parents = self
            .copied()
            .map(|(path, _)| path)
            .chain(self.provider_folders.keys())
            .chain(self.symlinks.keys());
        let parents = parents.filter_map(|path| Some(path.rsplit_once('/')?.0));
        for folder in
            parents.chain(self.folders.iter().map(String::as_str)).collect::<BTreeSet<_>>()
        {
            fs::create_dir_all(Path::new(root).join(folder))?;
        }
        for (path, TreeFile { content, origin }) in self.copied() {
            let to = Path::new(root).join(path);
            match origin {
                Origin::File(real) | Origin::Linked(real) => {
                    altered.extend(
                        cx.files
                            .stage(real, *content, &to)
                            .err()
                            .map(|error| (path.clone(), error)),
                    );
                    continue;
                }
                Origin::Bytes(bytes) => fs::write(&to, bytes)?,
                Origin::Stored { relocated } => {
                    ensure!(cx.store().copy_blob(content.digest, &to)?, "{path}: {LOST}");
                    if *relocated {
                        fs::write(&to, fs::read_to_string(&to)?.replace(ROOT, root))?;
                    }
                }
            }
            fs::set_permissions(
                &to,
                fs::Permissions::from_mode(if content.executable { 0o755 } else { 0o644 }),
            )?;
        }
        for (at, folder) in &self.provider_folders {
            symlink(folder, Path::new(root).join(at))?;
        }
        for (at, target) in &self.symlinks {
            symlink(target.replace(ROOT, root), Path::new(root).join(at))?;
        }
        Ok(altered)
    }
}
