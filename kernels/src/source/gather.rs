//! Follows a file's includes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use graphrun_cache::Digest;

use super::files::{SourceFiles, identity, normalized, text_digest, tidy_path};
use super::mentions::{IncludeName, Mentions};
use super::redefinition::without_definitions;
use super::stage::NESTING;
use crate::model::source::{Origin, STAGED_PREFIX, Source, main_text, marked};

const MOST_FILES: usize = 10_000;
const MOST_MIB: usize = 128;
/// The extensions of the files that count as possible headers when a macro builds a file name from
/// tokens.
const HEADER_EXTENSIONS: [&str; 11] =
    ["h", "hh", "hpp", "cuh", "cl", "clh", "hcl", "inc", "inl", "def", "opencl"];

impl Source {
    /// Reads `main` and whatever it includes. The folders of `include` are searched in order, but a
    /// quoted include tries the including file's folder first. `macro_values` are the values that
    /// defines are known to take, since any of them may name a header.
    ///
    /// A variant may reach further headers, which a [`HeaderSearch`](crate::HeaderSearch) adds.
    pub fn gather(
        main: &Path,
        include: &[PathBuf],
        macro_values: &[String],
        files: &dyn SourceFiles,
    ) -> Result<Self> {
        Self::gather_all(&[main.into()], include, macro_values, &[], files)
    }

    /// Like [`Source::gather`], for one or more files that are compiled one after the other.
    pub fn gather_all(
        mains: &[PathBuf],
        include: &[PathBuf],
        macro_values: &[String],
        overridden: &[String],
        files: &dyn SourceFiles,
    ) -> Result<Self> {
        ensure!(!mains.is_empty(), "a program needs a source file");
        let origin = Origin {
            mains: mains.into(),
            include: include.into(),
            macro_values: macro_values.into(),
            overridden: overridden.into(),
        };
        gather(Arc::new(origin), &Additions::default(), files)
    }
}

/// The ways to a header that the text of a source does not show.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Additions {
    /// Folders that the driver searches after all others.
    pub folders: Vec<PathBuf>,
    /// Files that the driver includes before the source.
    pub forced: Vec<String>,
    /// Names that a variant includes, each with the label of the file that includes it.
    pub names: BTreeSet<(String, IncludeName)>,
}

pub(super) fn gather(
    origin: Arc<Origin>,
    additions: &Additions,
    files: &dyn SourceFiles,
) -> Result<Source> {
    let mut defines = Mentions::default();
    origin.macro_values.iter().for_each(|value| defines.add_macro(value));
    let mut gatherer = Gatherer {
        include: &[&origin.include[..], &additions.folders].concat(),
        files,
        overridden: &origin.overridden,
        defines,
        found: Vec::new(),
        bytes: 0,
        known: HashMap::new(),
        labels: HashSet::new(),
        opened: HashMap::new(),
        aliases: BTreeMap::new(),
    };
    let mut mains = Vec::new();
    for main in &origin.mains {
        let bytes =
            files.read(main)?.with_context(|| format!("{} does not exist", main.display()))?;
        let name = Path::new(main.file_name().unwrap_or_default());
        mains.push(gatherer.add(main, name, normalized(&bytes))?);
    }
    let mut forced = Vec::new();
    for name in &additions.forced {
        let include = IncludeName { name: name.clone(), quoted: false };
        forced.extend(gatherer.resolve(0, &include)?);
    }
    let mut followed = 0;
    while followed < gatherer.found.len() {
        while followed < gatherer.found.len() {
            gatherer.follow_includes(followed)?;
            followed += 1;
        }
        gatherer.follow_macros()?;
        // The added names come last, so that the files keep their order if those add none.
        if followed == gatherer.found.len() {
            gatherer.follow_names(&additions.names)?;
        }
    }
    Ok(gatherer.finish(&mains, &forced, Arc::clone(&origin)))
}

struct File {
    path: PathBuf,
    label: String,
    text: Vec<u8>,
    mentions: Mentions,
    /// For each literal include, the position of the file that it means, if that file exists.
    resolved: Vec<Option<usize>>,
}

impl File {
    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// The staging folder of a file whose includes the driver resolves itself, through a macro or
    /// `__has_include`. Each such file needs a folder of its own, because the same quoted name can
    /// mean different headers in different files.
    fn own_folder(&self) -> Option<String> {
        let looks_up = self.mentions.has_macro_include || !self.mentions.tested.is_empty();
        looks_up.then(|| format!("{STAGED_PREFIX}{:.16}/{NESTING}/", Digest::of(&self.label)))
    }

    fn staged_name(&self) -> String {
        let folder = self.own_folder().unwrap_or_default();
        format!("{folder}{STAGED_PREFIX}{:.16}.h", Digest::of(&self.label))
    }
}

struct Gatherer<'a> {
    include: &'a [PathBuf],
    files: &'a dyn SourceFiles,
    overridden: &'a [String],
    /// The file names that the values of defines mention.
    defines: Mentions,
    found: Vec<File>,
    bytes: usize,
    /// The files found so far, by their real path. This way `#pragma once` and circular includes
    /// see one file, however it is reached.
    known: HashMap<PathBuf, usize>,
    labels: HashSet<String>,
    /// Every path that has been tried, with the file that was found there.
    opened: HashMap<PathBuf, Option<usize>>,
    /// The headers that the driver may ask for under the name that the user wrote. A quoted name is
    /// paired with the file that includes it.
    aliases: BTreeMap<(Option<usize>, String), usize>,
}

impl Gatherer<'_> {
    fn add(&mut self, path: &Path, spelled: &Path, text: Vec<u8>) -> Result<usize> {
        let (identity, index) = (identity(path), self.found.len());
        if let Some(&earlier) = self.known.get(&identity) {
            return Ok(earlier);
        }
        let mut label = label(path, spelled);
        ensure!(index < MOST_FILES, "{label}: a program may include at most {MOST_FILES} files");
        self.bytes += text.len();
        ensure!(
            self.bytes <= MOST_MIB << 20,
            "{label}: a program and its headers may have at most {MOST_MIB} MiB"
        );
        while !self.labels.insert(label.clone()) {
            label.insert_str(0, "./");
        }
        self.known.insert(identity, index);
        let text = without_definitions(text, self.overridden);
        let (path, mentions) = (path.into(), Mentions::of(&text));
        self.found.push(File { path, label, text, mentions, resolved: Vec::new() });
        Ok(index)
    }

    fn open(&mut self, path: PathBuf, spelled: &Path) -> Result<Option<usize>> {
        if let Some(&outcome) = self.opened.get(&path) {
            return Ok(outcome);
        }
        let text = match self.files.read(&path) {
            Ok(bytes) => bytes.as_deref().map(normalized),
            // An unreadable header is an error only if the include is active, and only the compiler
            // knows that.
            Err(error) => Some(format!("#error {:?}", format!("{error:#}")).into()),
        };
        let index = text.map(|text| self.add(&path, spelled, text)).transpose()?;
        self.opened.insert(path, index);
        Ok(index)
    }

    fn resolve(&mut self, includer: usize, spelled: &IncludeName) -> Result<Option<usize>> {
        // Text that exceeds the system's limits for a path cannot be a file name.
        let is_too_long = spelled.name.split('/').any(|part| part.len() > 255);
        if is_too_long || spelled.name.len() > 1024 || spelled.name.contains('\0') {
            return Ok(None);
        }
        let own_folder = spelled.quoted.then(|| self.found[includer].folder().to_owned());
        let root = spelled.name.starts_with('/').then(PathBuf::new);
        for folder in root.iter().chain(&own_folder).chain(self.include) {
            if let Some(index) = self.open(folder.join(&spelled.name), Path::new(&spelled.name))? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    fn alias(&mut self, includer: usize, spelled: &IncludeName) -> Result<()> {
        if let Some(index) = self.resolve(includer, spelled)? {
            self.aliases.insert((spelled.quoted.then_some(includer), spelled.name.clone()), index);
        }
        Ok(())
    }

    fn follow_includes(&mut self, index: usize) -> Result<()> {
        for (spelled, _) in self.found[index].mentions.includes.clone() {
            let resolved = self.resolve(index, &spelled)?;
            self.found[index].resolved.push(resolved);
        }
        self.found[index]
            .mentions
            .tested
            .clone()
            .iter()
            .try_for_each(|name| self.alias(index, name))
    }

    fn follow_names(&mut self, names: &BTreeSet<(String, IncludeName)>) -> Result<()> {
        for (label, name) in names {
            if let Some(includer) = self.found.iter().position(|file| file.label == *label) {
                self.alias(includer, name)?;
            }
        }
        Ok(())
    }

    /// Offers the driver every file that a computed include could name.
    fn follow_macros(&mut self) -> Result<()> {
        if self.found.iter().any(|file| file.mentions.wraps_has_include) {
            for File { mentions, .. } in &mut self.found {
                for condition in std::mem::take(&mut mentions.conditions) {
                    mentions.add_computed(&condition);
                }
            }
        }
        let all = || self.found.iter().map(|file| &file.mentions).chain([&self.defines]);
        let names: Vec<_> = all().flat_map(|mentions| mentions.in_macros.clone()).collect();
        let paths: Option<BTreeSet<_>> = all()
            .any(|mentions| mentions.builds_names)
            .then(|| all().flat_map(|mentions| mentions.paths.clone()).collect());
        for includer in 0..self.found.len() {
            if !self.found[includer].mentions.has_macro_include {
                continue;
            }
            names.iter().try_for_each(|name| self.alias(includer, name))?;
            let Some(mut paths) = paths.clone() else { continue };
            // Any part of such a path may be a macro itself.
            let parents = paths
                .iter()
                .filter(|path| Path::new(path).is_relative())
                .flat_map(|path| Path::new(path).ancestors().skip(1));
            let folders: BTreeSet<PathBuf> =
                parents.map(PathBuf::from).chain([PathBuf::new()]).collect();
            paths.extend(folders.iter().flat_map(|folder| self.headers_near(includer, folder)));
            for name in paths {
                self.alias(includer, &IncludeName { name: name.clone(), quoted: true })?;
                self.alias(includer, &IncludeName { name, quoted: false })?;
            }
        }
        Ok(())
    }

    /// The names by which a file could include the headers in the folder `below` and its direct
    /// subfolders.
    fn headers_near(&self, includer: usize, below: &Path) -> Vec<String> {
        let include = self.include.iter().map(PathBuf::as_path);
        let folders = std::iter::once(self.found[includer].folder()).chain(include);
        let is_header = |path: &PathBuf| {
            path.extension().is_some_and(|end| HEADER_EXTENSIONS.iter().any(|known| end == *known))
        };
        let nearby =
            folders.flat_map(|folder| self.files.nearby(&folder.join(below)).unwrap_or_default());
        nearby
            .filter(is_header)
            .map(|path| below.join(path).to_string_lossy().into_owned())
            .collect()
    }

    fn rewritten(&self, file: &File) -> Vec<u8> {
        let (mut text, mut copied) = (Vec::new(), 0);
        for ((_, place), resolved) in file.mentions.includes.iter().zip(&file.resolved) {
            if let Some(header) = resolved {
                let splices = file.text[place.clone()].iter().filter(|byte| **byte == b'\n');
                text.extend(&file.text[copied..place.start]);
                text.extend(splices.flat_map(|_| b"\\\n"));
                text.extend(format!("\"{}\"", self.found[*header].staged_name()).bytes());
                copied = place.end;
            }
        }
        text.extend(&file.text[copied..]);
        marked(&file.label, &text)
    }

    fn finish(self, mains: &[usize], forced: &[usize], origin: Arc<Origin>) -> Source {
        let including = |index: usize| format!("#include <{}>\n", self.found[index].staged_name());
        let first = &self.found[0];
        // The main file is staged like a header if it needs a folder of its own, or if it is
        // included somewhere and so must obey `#pragma once`.
        let is_staged = mains.len() > 1
            || first.own_folder().is_some()
            || self.found.iter().any(|file| file.resolved.contains(&Some(0)))
            || self.aliases.values().any(|&index| index == 0);
        let files = self.found.iter().skip(usize::from(!is_staged));
        let mut staged: BTreeMap<_, _> =
            files.map(|file| (file.staged_name(), self.rewritten(file).into())).collect();
        for ((includer, name), &index) in &self.aliases {
            // An absolute name is never written out. It is listed for graphrun's own preprocessor.
            let includer = includer.filter(|_| Path::new(name).is_relative());
            let folder = includer.and_then(|includer| self.found[includer].own_folder());
            staged.insert(folder.unwrap_or_default() + name, including(index).into_bytes().into());
        }
        let includes: Vec<_> = self.found.iter().map(|file| &file.resolved).collect();
        let files = self.found.iter().map(|file| (file.label.clone(), text_digest(&file.text)));
        let resolution = Digest::of_value(&(includes, &self.aliases));
        Source {
            main: match is_staged {
                true => mains.iter().copied().map(including).collect(),
                false => main_text(self.rewritten(first), &mut staged),
            },
            staged,
            files: files.collect(),
            resolution: match mains {
                [_] => resolution,
                _ => Digest::of_value(&(resolution, mains)),
            },
            forced: forced.iter().map(|&index| self.found[index].staged_name()).collect(),
            has_indirect_includes: (self.found.iter()).any(|File { mentions, .. }| {
                mentions.has_macro_include || mentions.has_include_next
            }),
            origin: Some(origin),
        }
    }
}

/// A file's name in keys and messages. For a file outside the project it is the name in the
/// include, so that no key depends on an absolute path.
fn label(path: &Path, spelled: &Path) -> String {
    tidy_path(if path.is_relative() { path } else { spelled }).to_string_lossy().into_owned()
}
