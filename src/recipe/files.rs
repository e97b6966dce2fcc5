//! The only way in which front ends and recipes look at files and the environment.
//!
//! Every look is recorded, absences too, so that the next run knows whether anything has changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use graphrun_cache::{Digest, Store};
use graphrun_graph::{Content, FactId, Facts, Subject};
use graphrun_kernels::{SourceFiles, tidy_path};
use parking_lot::Mutex;

use crate::input::document::Document;
use crate::input::error::refusal;
use crate::input::paths::{self, RESULTS, STATE};

/// The largest manifest, config or source file.
const MOST_TEXT: u64 = 64 << 20;
/// How deep a folder may be; a link to a parent makes it endless.
const MOST_DEPTH: usize = 32;

/// A target's published files, by their paths in its folder.
pub type Listing = BTreeMap<String, Content>;

pub struct Files<'a> {
    facts: &'a Facts,
    /// The targets that may be read under `results/`, and the store that has their files too.
    needs: HashMap<String, Listing>,
    store: Option<&'a Store>,
    /// Whether the project is an unpacked bundle, which has its own copies of files outside it.
    bundled: bool,
    seen: Mutex<BTreeSet<FactId>>,
    inputs: Mutex<BTreeMap<String, Digest>>,
}

impl<'a> Files<'a> {
    /// For a front end, which cannot read what targets publish.
    pub fn new(facts: &'a Facts) -> Self {
        Self {
            facts,
            needs: HashMap::new(),
            store: None,
            bundled: false,
            seen: Mutex::default(),
            inputs: Mutex::default(),
        }
    }

    /// For a recipe.
    pub fn with_needs(facts: &'a Facts, needs: HashMap<String, Listing>, store: &'a Store) -> Self {
        Self { needs, store: Some(store), ..Self::new(facts) }
    }

    pub fn in_bundle(self, bundled: bool) -> Self {
        Self { bundled, ..self }
    }

    /// Sees the same files, but keeps its own record of them.
    pub fn with_new_record(&self) -> Self {
        Self {
            needs: self.needs.clone(),
            store: self.store,
            bundled: self.bundled,
            ..Self::new(self.facts)
        }
    }

    /// In a bundle, the files and folders that it has from outside the project, by their first paths.
    pub fn bundled_outside_paths(&self) -> Option<Vec<PathBuf>> {
        let entries =
            self.bundled.then(|| walkdir::WalkDir::new(paths::OUTSIDE).sort_by_file_name())?;
        Some(
            entries
                .into_iter()
                .flatten()
                .filter_map(|entry| paths::before_bundling(entry.path()))
                .collect(),
        )
    }

    pub fn is_in_bundle(&self) -> bool {
        self.bundled
    }

    /// Where a path leads on this machine.
    pub fn locate(&self, path: &Path) -> PathBuf {
        let copy = self.bundled.then(|| crate::input::paths::in_bundle(path));
        copy.filter(|copy| copy.exists()).unwrap_or_else(|| path.into())
    }

    pub fn facts(&self) -> &'a Facts {
        self.facts
    }

    /// All that has been looked at.
    pub fn seen(&self) -> Vec<FactId> {
        self.seen.lock().iter().copied().collect()
    }

    /// The files that have been used, with their digests.
    pub fn inputs(&self) -> BTreeMap<String, Digest> {
        self.inputs.lock().clone()
    }

    /// Depends on facts that were established elsewhere.
    pub fn depend_on(&self, facts: &[FactId]) {
        self.seen.lock().extend(facts);
    }

    /// Depends on something without making it an input in the provenance.
    pub fn observe(&self, subject: Subject) -> Result<Option<Content>> {
        let (id, content) =
            self.facts.observe(subject.clone()).map_err(|error| match &subject {
                Subject::File(path) | Subject::Stat(path) | Subject::Folder(path) => {
                    unreadable(path, &error)
                }
                _ => error.into(),
            })?;
        self.depend_on(&[id]);
        Ok(content)
    }

    pub fn variable(&self, name: &str) -> Result<Option<String>> {
        self.observe(Subject::Variable(name.into()))?;
        Ok(std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
    }

    /// The published files that a path under `results/` would be among, and its name there.
    fn published(&self, path: &Path) -> Result<Option<(&Listing, PathBuf)>> {
        let Some((target, rest)) = paths::owner(path) else { return Ok(None) };
        let listing = self.needs.get(&target).ok_or_else(|| {
            refusal(format!(
                "{} is read, but the target does not name results/{target} among its paths; add that to a kernel's `include` or a step's `inputs`",
                path.display()
            ))
        })?;
        Ok(Some((listing, rest)))
    }

    /// Says that a file does not exist, and what there is instead if a target publishes its folder.
    pub fn missing(&self, path: &Path) -> String {
        match (self.published(path), paths::owner(path)) {
            (Ok(Some((listing, _))), Some((target, _))) => {
                let names: Vec<_> = listing.keys().take(12).map(String::as_str).collect();
                format!(
                    "{} does not exist; `{target}` publishes: {}",
                    path.display(),
                    names.join(", ")
                )
            }
            _ if path.is_dir() => format!("{} is a folder; name a file in it", path.display()),
            _ if path.to_string_lossy().contains('*') => {
                format!(
                    "{} does not exist; there are no wildcards, so name each file, or a step's whole folder",
                    path.display()
                )
            }
            _ => format!("{} does not exist; paths are relative to the manifest", path.display()),
        }
    }

    fn note_input(&self, path: &Path, digest: Digest) {
        self.inputs.lock().insert(tidy_path(path).to_string_lossy().into_owned(), digest);
    }

    /// A file's digest, without keeping its bytes.
    pub fn content(&self, path: &Path) -> Result<Option<Content>> {
        let content = match self.published(path)? {
            Some((listing, rest)) => listing.get(&*rest.to_string_lossy()).copied(),
            None => self.observe(Subject::File(self.locate(path)))?,
        };
        content.inspect(|content| self.note_input(path, content.digest));
        Ok(content)
    }

    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        self.read_at_most(path, u64::MAX)
    }

    /// A file's text, without a byte-order mark and with Unix line ends.
    pub fn text(&self, path: &Path) -> Result<Option<String>> {
        Ok(self
            .read_at_most(path, MOST_TEXT)?
            .map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n")))
    }

    /// Reads a TOML, JSON or YAML file that must exist.
    pub fn document(&self, path: &Path) -> Result<Arc<Document>> {
        let missing = || refusal(format!("{} does not exist", path.display()));
        Document::new(path, self.text(path)?.ok_or_else(missing)?)
    }

    fn read_at_most(&self, path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
        if self.published(path)?.is_some() {
            let Some(Content { digest, .. }) = self.content(path)? else { return Ok(None) };
            let bytes = fs::read(path).ok().filter(|bytes| Digest::of(bytes) == digest);
            return bytes
                .or_else(|| self.store?.blob(digest))
                .map(Some)
                .with_context(|| changed(path));
        }
        let (id, bytes) = self.facts.read(&self.locate(path), limit).map_err(|error| {
            // A header that cannot be read is an error only in the variants that include it.
            let _ = self.observe(Subject::Stat(path.into()));
            unreadable(path, &error)
        })?;
        self.depend_on(&[id]);
        self.facts.get(id).1.inspect(|content| self.note_input(path, content.digest));
        Ok(bytes)
    }

    /// Copies a file, which must still have the content that went into a key.
    pub fn stage(&self, path: &Path, content: Content, to: &Path) -> Result<()> {
        let copy = || {
            fs::create_dir_all(to.parent().unwrap_or(to))?;
            let intact =
                fs::copy(self.locate(path), to).is_ok() && Digest::of_file(to)? == content.digest;
            if !intact {
                let _ = fs::remove_file(to);
                if !self.store.map_or(Ok(false), |store| store.copy_blob(content.digest, to))? {
                    fs::copy(path, to)?;
                    bail!(changed(path));
                }
            }
            Ok(fs::set_permissions(
                to,
                fs::Permissions::from_mode(if content.executable { 0o755 } else { 0o644 }),
            )?)
        };
        copy().with_context(|| format!("cannot stage {}", path.display()))
    }

    /// The names in a folder, sorted; `None` if it is no folder.
    pub fn names_in(&self, folder: &Path) -> Result<Option<Vec<String>>> {
        if let Some((listing, rest)) = self.published(folder)? {
            let inside = listing
                .keys()
                .filter_map(|name| Path::new(name).strip_prefix(&rest).ok()?.iter().next());
            let names: BTreeSet<_> =
                inside.map(|name| name.to_string_lossy().into_owned()).collect();
            return Ok((!names.is_empty() || rest.as_os_str().is_empty())
                .then(|| names.into_iter().collect()));
        }
        let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        let folder = &self.locate(folder);
        if self.observe(Subject::Folder(folder.into()))?.is_none() {
            return Ok(None);
        }
        let entries = fs::read_dir(folder).map_err(|error| unreadable(folder, &error))?;
        let mut names: Vec<_> = entries
            .flatten()
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .collect();
        let is_project = tidy_path(folder).as_os_str().is_empty();
        names.retain(|name| !(name == STATE || name == ".git" || (is_project && name == RESULTS)));
        names.sort();
        Ok(Some(names))
    }

    /// The files in a folder and all below it, relative to it and sorted; `None` if it is no folder.
    pub fn files_under(&self, folder: &Path) -> Result<Option<Vec<PathBuf>>> {
        self.descend(folder, MOST_DEPTH, true)
    }

    fn descend(&self, folder: &Path, depth: usize, must_end: bool) -> Result<Option<Vec<PathBuf>>> {
        let Some(names) = self.names_in(folder)? else { return Ok(None) };
        if depth == 0 && must_end {
            return Err(refusal(format!(
                "{} is more than {MOST_DEPTH} folders deep; is there a loop of links?",
                folder.display()
            )));
        }
        let mut files = Vec::new();
        for name in names.iter().filter(|_| depth > 0) {
            match self.descend(&folder.join(name), depth - 1, must_end)? {
                Some(inside) => files.extend(inside.iter().map(|file| Path::new(name).join(file))),
                None => files.push(name.into()),
            }
        }
        Ok(Some(files))
    }

    /// Where a command name leads along `PATH`, and what is there. An absolute path leads to itself.
    pub fn program(&self, name: &str) -> Result<Option<(PathBuf, Content)>> {
        self.program_in(&self.variable("PATH")?.unwrap_or_default(), name)
    }

    /// The same along other folders, separated by colons.
    pub fn program_in(&self, folders: &str, name: &str) -> Result<Option<(PathBuf, Content)>> {
        for folder in std::env::split_paths(folders) {
            let path = std::path::absolute(folder.join(name))?;
            if let Some(content) = self
                .observe(Subject::File(path.clone()))
                .ok()
                .flatten()
                .filter(|content| content.executable)
            {
                return Ok(Some((path, content)));
            }
        }
        Ok(None)
    }
}

impl SourceFiles for Files<'_> {
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        self.read_at_most(path, MOST_TEXT)
    }

    fn nearby(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        Ok(self.descend(folder, 2, false)?.unwrap_or_default())
    }
}

fn unreadable(path: &Path, error: &std::io::Error) -> anyhow::Error {
    refusal(format!("cannot read {}: {error}", path.display()))
}

fn changed(path: &Path) -> String {
    format!("{} changed while graphrun was using it; run again", path.display())
}
