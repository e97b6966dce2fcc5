//! The files that a command finds in its folder. A tree is written afresh for each run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result, ensure};
use graphrun_cache::Digest;
use graphrun_graph::Content;
use graphrun_kernels::tidy_path;
use serde::{Deserialize, Serialize};

use super::leftovers;
use crate::input::on_disk;
use crate::recipe::{Context, Listing};

/// Stands for the folder that holds the tree, in commands, variables and text files. It is replaced
/// only when a command runs, so that no key contains a temporary path.
pub const ROOT: &str = "/graphrun-sandbox";

/// The name of each folder that leads to a start below the root.
const START: &str = "graphrun-work";

const LOST: &str = "its content has just gone from the store; run again";

#[derive(Clone)]
pub struct TreeFile {
    pub content: Content,
    pub origin: Origin,
    /// Whether this is a text in which [`ROOT`] must be replaced.
    pub mentions_root: bool,
}

#[derive(Clone)]
pub enum Origin {
    /// A file that the user has named.
    Named(PathBuf),
    /// A file that lies in a folder that the user has named, and may be left from a build by hand.
    Found(PathBuf),
    Bytes(Arc<Vec<u8>>),
    /// An earlier action's output.
    Stored,
}

/// What a command did to its tree.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Changes {
    pub written: Listing,
    /// The written files in which the tree's folder was replaced by [`ROOT`].
    pub mention_root: BTreeSet<String>,
    pub removed: Vec<String>,
    pub folders: Vec<String>,
    /// The new symbolic links that do not lead to a file, with their targets.
    pub links: BTreeMap<String, String>,
}

impl Changes {
    pub fn blobs(&self) -> Vec<Digest> {
        self.written.values().map(|content| content.digest).collect()
    }
}

/// Files, folders and symbolic links, by their paths from the root.
#[derive(Clone, Default)]
pub struct Tree {
    /// The folder in which the paths that a command is given start. It is the root, unless one of
    /// those paths leads up from it.
    pub(super) start: String,
    pub files: BTreeMap<String, TreeFile>,
    /// The folders that must exist even if they are empty.
    pub folders: BTreeSet<String>,
    /// The target of each link. A link to a large folder outside the tree saves copying it.
    pub links: BTreeMap<String, String>,
}

impl Tree {
    /// An empty tree for a command whose paths may begin with this many `..`.
    pub fn with_levels_above(levels: usize) -> Self {
        Self { start: vec![START; levels].join("/"), ..Self::default() }
    }

    /// Turns a path that a command is given into one from the root.
    pub(super) fn locate(&self, path: &str) -> String {
        match self.start.is_empty() {
            true => path.into(),
            false => tidy_path(&Path::new(&self.start).join(path)).to_string_lossy().into_owned(),
        }
    }

    pub fn file(&self, at: &str) -> Option<&TreeFile> {
        self.files.get(&self.locate(at))
    }

    pub fn add(&mut self, at: String, content: Content, origin: Origin) {
        self.files.insert(self.locate(&at), TreeFile { content, origin, mentions_root: false });
    }

    pub fn add_bytes(&mut self, at: String, bytes: Vec<u8>, executable: bool) {
        let content = Content { digest: Digest::of(&bytes), executable };
        self.add(at, content, Origin::Bytes(bytes.into()));
    }

    /// Adds the folders in which a command is to write these files.
    pub fn add_parents_of<'a>(&mut self, paths: impl IntoIterator<Item = &'a String>) {
        let parents =
            paths.into_iter().filter_map(|path| Some(self.locate(path.rsplit_once('/')?.0)));
        self.folders.extend(Vec::from_iter(parents));
    }

    pub fn apply(&mut self, changes: &Changes) {
        for path in &changes.removed {
            self.files.remove(path);
            self.links.remove(path);
        }
        for (path, &content) in &changes.written {
            let mentions_root = changes.mention_root.contains(path);
            let file = TreeFile { content, origin: Origin::Stored, mentions_root };
            self.files.insert(path.clone(), file);
        }
        self.folders.extend(changes.folders.iter().cloned());
        self.links.extend(changes.links.clone());
    }

    /// The paths of the files, folders and links under a folder, relative to that folder.
    pub fn below(&self, folder: &str) -> impl Iterator<Item = &str> {
        let start = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let kinds: [Box<dyn Iterator<Item = &String>>; 3] = [
            Box::new(self.files.range(start.clone()..).map(|(path, _)| path)),
            Box::new(self.folders.range(start.clone()..)),
            Box::new(self.links.range(start.clone()..).map(|(path, _)| path)),
        ];
        kinds.into_iter().flat_map(move |paths| {
            let start = start.clone();
            paths.map_while(move |path| path.strip_prefix(&start))
        })
    }

    pub fn read(&self, cx: &Context, path: &str) -> Result<Option<Vec<u8>>> {
        let Some(TreeFile { content, origin, .. }) = self.files.get(path) else { return Ok(None) };
        match origin {
            Origin::Named(real) | Origin::Found(real) => cx.files.read(real),
            Origin::Bytes(bytes) => Ok(Some(bytes.to_vec())),
            Origin::Stored => {
                cx.store().blob(content.digest).with_context(|| format!("{path}: {LOST}")).map(Some)
            }
        }
    }

    /// Writes the tree into the folder `root`. Returns the files that have changed since they were
    /// hashed, such as a growing log, each with an error to raise if the command then uses it.
    pub(super) fn write(&self, cx: &Context, root: &str) -> Result<Vec<(String, anyhow::Error)>> {
        let at = |path: &str| on_disk(Path::new(root).join(path));
        let paths = self.files.keys().chain(self.links.keys());
        let parents = paths.filter_map(|path| Some(path.rsplit_once('/')?.0));
        for folder in BTreeSet::from_iter(parents.chain(self.folders.iter().map(String::as_str))) {
            fs::create_dir_all(at(folder))?;
        }
        let (mut altered, now) = (Vec::new(), SystemTime::now());
        for (path, TreeFile { content, origin, mentions_root }) in &self.files {
            let to = at(path);
            match origin {
                Origin::Named(real) | Origin::Found(real) => {
                    if let Err(error) = cx.files.stage(real, *content, &to) {
                        altered.push((path.clone(), error));
                        continue;
                    }
                }
                Origin::Bytes(bytes) => fs::write(&to, &**bytes)?,
                Origin::Stored => {
                    ensure!(cx.store().copy_blob(content.digest, &to)?, "{path}: {LOST}");
                }
            }
            if *mentions_root {
                fs::write(&to, fs::read_to_string(&to)?.replace(ROOT, root))?;
            }
            let file = File::open(&to)?;
            // To a tool that goes by times, a leftover is out of date, and an action's output is not.
            let age = match origin {
                Origin::Found(_) if leftovers::is_compiled(&to) => 24 * 3600,
                Origin::Stored => 0,
                _ => 2,
            };
            file.set_modified(now - Duration::from_secs(age))?;
            let mode = if content.executable { 0o755 } else { 0o644 };
            file.set_permissions(fs::Permissions::from_mode(mode))?;
        }
        for (path, target) in &self.links {
            symlink(on_disk(target.replace(ROOT, root)), at(path))?;
        }
        Ok(altered)
    }
}
