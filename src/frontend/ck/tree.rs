//! The files that a command finds: a small CK repository, put together afresh for each node.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use graphrun_cache::Digest;
use graphrun_graph::Content;
use serde::{Deserialize, Serialize};

use super::ROOT;
use super::provider::Provider;
use super::repository::Entry;
use super::template::is_plain_character;
use crate::input::paths::RESULTS;
use crate::recipe::context::Context;
use crate::recipe::files::{Files, Listing};

const LOST: &str = "its content has just gone from the store; run again";

#[derive(Clone)]
pub struct Item {
    pub content: Content,
    pub origin: Origin,
}

#[derive(Clone)]
pub enum Origin {
    File(PathBuf),
    /// In a provider's folder, which may be too large to copy.
    Linked(PathBuf),
    Bytes(Arc<[u8]>),
    /// A node's output. `relocated` says that it is text that mentions [`ROOT`].
    Stored {
        relocated: bool,
    },
}

/// What a command did to the tree.
#[derive(Default, Serialize, Deserialize)]
pub struct Changes {
    pub written: Listing,
    /// Those of them that mention [`ROOT`] in place of the sandbox that they were written in.
    pub relocated: BTreeSet<String>,
    pub removed: Vec<String>,
    pub folders: Vec<String>,
    /// Links to folders.
    pub shortcuts: BTreeMap<String, String>,
}

/// Paths are from the sandbox's root.
#[derive(Clone, Default)]
pub struct Tree {
    pub files: BTreeMap<String, Item>,
    /// Those that must exist even if empty.
    pub folders: BTreeSet<String>,
    /// Providers' folders.
    pub links: BTreeMap<String, PathBuf>,
    /// Links to folders that commands have made.
    pub shortcuts: BTreeMap<String, String>,
    /// The entries in it, by their folders.
    pub entries: BTreeMap<String, Entry>,
}

/// What editors and Python leave lying about.
fn is_litter(name: &str) -> bool {
    name.ends_with('~')
        || name.starts_with('#')
        || name.starts_with(".#")
        || (name.starts_with('.') && name.contains(".sw"))
        || matches!(name, "__pycache__" | ".DS_Store")
}

/// The files in some of a folder's items, relative to the folder.
fn files_in(cx: &Context, folder: &Path, wanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    // graphrun's own folders may be in this one, and change with every run.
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
    found.retain(|path| !path.split('/').any(is_litter));
    Ok(found)
}

impl Tree {
    pub fn add_bytes(&mut self, at: String, bytes: Vec<u8>, executable: bool) {
        let content = Content { digest: Digest::of(&bytes), executable };
        self.files.insert(at, Item { content, origin: Origin::Bytes(bytes.into()) });
    }

    pub fn add_text(&mut self, at: String, text: String) {
        self.add_bytes(at, text.into(), false);
    }

    /// Does nothing if the file does not exist.
    pub fn add_file(&mut self, files: &Files, at: String, path: &Path) -> Result<()> {
        // The shell and CK's reader of JSON stumble over CRLF or a byte-order mark.
        let is_script =
            at.ends_with(".sh") && !at.starts_with("dataset/") && !at.starts_with("given/");
        if is_script || at.ends_with("/.cm/meta.json") {
            files
                .text(path)?
                .into_iter()
                .for_each(|text| self.add_bytes(at.clone(), text.into(), is_script));
        } else if let Some(content) = files.content(path)? {
            self.files.insert(at, Item { content, origin: Origin::File(path.into()) });
        }
        Ok(())
    }

    /// Gives its folder, whose name needs no quoting: scripts seldom quote.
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
        self.links.insert(home.clone(), std::path::absolute(cx.files.locate(folder))?);
        for name in files_in(cx, folder, |_| true)? {
            let path = folder.join(&name);
            let item = cx
                .files
                .content(&path)?
                .map(|content| Item { content, origin: Origin::Linked(path) });
            self.files.extend(item.map(|item| (format!("{home}/{name}"), item)));
        }
        Ok(())
    }

    pub fn apply(&mut self, changes: &Changes) {
        for path in &changes.removed {
            self.files.remove(path);
            self.shortcuts.remove(path);
        }
        for (path, &content) in &changes.written {
            let origin = Origin::Stored { relocated: changes.relocated.contains(path) };
            self.files.insert(path.clone(), Item { content, origin });
        }
        self.folders.extend(changes.folders.iter().cloned());
        self.shortcuts.extend(changes.shortcuts.clone());
    }

    /// The files in a folder and below it, relative to it.
    pub fn under(&self, folder: &str) -> impl Iterator<Item = (&str, &Item)> {
        let start = format!("{folder}/");
        let following = self.files.range(start.clone()..);
        following.map_while(move |(path, item)| Some((path.strip_prefix(&start)?, item)))
    }

    pub fn read(&self, cx: &Context, path: &str) -> Result<Option<Vec<u8>>> {
        let Some(Item { content, origin }) = self.files.get(path) else { return Ok(None) };
        match origin {
            Origin::File(real) | Origin::Linked(real) => cx.files.read(real),
            Origin::Bytes(bytes) => Ok(Some(bytes.to_vec())),
            Origin::Stored { .. } => {
                cx.store().blob(content.digest).with_context(|| format!("{path}: {LOST}")).map(Some)
            }
        }
    }

    /// The files that [`Self::write`] makes copies of.
    pub fn copied(&self) -> impl Iterator<Item = (&String, &Item)> {
        self.files.iter().filter(|(_, item)| !matches!(item.origin, Origin::Linked(_)))
    }

    /// Gives the files that no longer have their content, such as a log that is being written.
    /// That matters only if a command reads one.
    pub fn write(&self, cx: &Context, root: &str) -> Result<Vec<(String, anyhow::Error)>> {
        let mut altered = Vec::new();
        let parents = self
            .copied()
            .map(|(path, _)| path)
            .chain(self.links.keys())
            .chain(self.shortcuts.keys());
        let parents = parents.filter_map(|path| Some(path.rsplit_once('/')?.0));
        for folder in
            parents.chain(self.folders.iter().map(String::as_str)).collect::<BTreeSet<_>>()
        {
            fs::create_dir_all(Path::new(root).join(folder))?;
        }
        for (path, Item { content, origin }) in self.copied() {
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
        for (at, folder) in &self.links {
            symlink(folder, Path::new(root).join(at))?;
        }
        for (at, target) in &self.shortcuts {
            symlink(target.replace(ROOT, root), Path::new(root).join(at))?;
        }
        Ok(altered)
    }
}
