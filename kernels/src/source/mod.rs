//! A kernel's source with every header that it may include, in a form that stands alone.
//!
//! We resolve the includes and hand the driver copies under names of our own, so that its search
//! path and its cache cannot disagree with what was hashed.

pub(crate) mod scan;

use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use graphrun_cache::Digest;
use serde::{Deserialize, Serialize};

use scan::{Mentions, Spelled};

const MOST_FILES: usize = 10_000;
/// What may be included under a name that a macro assembles from tokens.
const HEADER_EXTENSIONS: [&str; 10] =
    ["h", "hh", "hpp", "cl", "clh", "hcl", "inc", "inl", "def", "opencl"];

/// Where source files come from.
pub trait SourceFiles {
    /// A file's bytes, or `None` if there is no such file.
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>>;

    /// The files in a folder and its direct subfolders, relative to it.
    fn nearby(&self, folder: &Path) -> Result<Vec<PathBuf>>;
}

/// A main file and its headers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub(crate) main: String,
    /// Files to write beside it, by relative name.
    pub(crate) staged: BTreeMap<String, String>,
    files: Vec<(String, Digest)>,
    resolution: Digest,
}

impl Source {
    /// Reads `main` and whatever it includes, searching `include` in order; a quoted include tries
    /// the includer's folder first. `macro_values` are all the values that defines may take.
    pub fn gather(
        main: &Path,
        include: &[PathBuf],
        macro_values: &[String],
        files: &dyn SourceFiles,
    ) -> Result<Self> {
        let mut gatherer = Gatherer {
            include,
            files,
            found: Vec::new(),
            known: HashMap::new(),
            aliases: BTreeMap::new(),
        };
        let label = label(main, Path::new(main.file_name().unwrap_or_default()));
        gatherer
            .open(main.into(), label)?
            .with_context(|| format!("{} does not exist", main.display()))?;
        let mut followed = 0;
        while followed < gatherer.found.len() {
            while followed < gatherer.found.len() {
                gatherer.follow_includes(followed)?;
                followed += 1;
            }
            gatherer.follow_macros(macro_values)?;
        }
        Ok(gatherer.finish())
    }

    /// A source that includes nothing.
    pub fn of_text(name: &str, text: &str) -> Self {
        let files = vec![(name.to_owned(), Digest::of(text))];
        Self {
            main: marked(name, text),
            staged: BTreeMap::new(),
            files,
            resolution: Digest::of(""),
        }
    }

    /// Each file's name and the digest of its text, the main file first.
    pub fn files(&self) -> &[(String, Digest)] {
        &self.files
    }

    /// A line of one of its files, counting from 1.
    pub fn line(&self, file: &str, number: usize) -> Option<&str> {
        let mark = marked(file, "");
        let mut texts = std::iter::once(&self.main).chain(self.staged.values());
        texts
            .find(|text| text.lines().next() == mark.lines().next())?
            .lines()
            .nth(number)
            .filter(|_| number > 0)
    }

    /// The digest of which file each include means.
    pub fn resolution(&self) -> Digest {
        self.resolution
    }
}

struct File {
    path: PathBuf,
    label: String,
    text: String,
    mentions: Mentions,
    /// For each literal include, the file that it means.
    resolved: Vec<Option<usize>>,
}

impl File {
    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    fn staged_name(&self) -> String {
        format!("graphrun-{:.16}.h", Digest::of(&self.label))
    }
}

struct Gatherer<'a> {
    include: &'a [PathBuf],
    files: &'a dyn SourceFiles,
    found: Vec<File>,
    /// By real path, so that `#pragma once` and circular includes see one file however it is reached.
    known: HashMap<PathBuf, usize>,
    /// Files that the driver may ask for under the user's own name.
    aliases: BTreeMap<String, usize>,
}

impl Gatherer<'_> {
    fn open(&mut self, path: PathBuf, mut label: String) -> Result<Option<usize>> {
        let Some(bytes) = self.files.read(&path)? else { return Ok(None) };
        let identity = path.canonicalize().unwrap_or_else(|_| tidy_path(&path));
        if let Some(&index) = self.known.get(&identity) {
            return Ok(Some(index));
        }
        ensure!(
            self.found.len() < MOST_FILES,
            "{label}: a program may include at most {MOST_FILES} files"
        );
        while self.found.iter().any(|file| file.label == label) {
            label.insert_str(0, "./");
        }
        let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");
        self.known.insert(identity, self.found.len());
        self.found.push(File {
            path,
            label,
            mentions: scan::scan(&text),
            text,
            resolved: Vec::new(),
        });
        Ok(Some(self.found.len() - 1))
    }

    fn resolve(&mut self, includer: usize, spelled: &Spelled) -> Result<Option<usize>> {
        // The limits of a path; longer text in a macro is no file name.
        if spelled.name.len() > 255 || spelled.name.contains('\0') {
            return Ok(None);
        }
        let own_folder = spelled.quoted.then(|| self.found[includer].folder().to_owned());
        for folder in own_folder.iter().chain(self.include) {
            let path = folder.join(&spelled.name);
            let label = label(&path, Path::new(&spelled.name));
            if let Some(index) = self.open(path, label)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    fn alias(&mut self, includer: usize, spelled: Spelled) -> Result<()> {
        if !self.aliases.contains_key(&spelled.name)
            && let Some(index) = self.resolve(includer, &spelled)?
        {
            self.aliases.insert(spelled.name, index);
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
            .probed
            .clone()
            .into_iter()
            .try_for_each(|name| self.alias(index, name))
    }

    /// Offers the driver every file that a computed include could name.
    fn follow_macros(&mut self, macro_values: &[String]) -> Result<()> {
        let computing: Vec<_> =
            (0..self.found.len()).filter(|&i| self.found[i].mentions.computes).collect();
        for includer in computing {
            let mut names: Vec<_> =
                self.found.iter().flat_map(|file| file.mentions.in_macros.clone()).collect();
            names.extend(macro_values.iter().flat_map(|value| scan::names_in(value.as_bytes())));
            if self.found.iter().any(|file| file.mentions.stringifies) {
                let mut paths: Vec<_> = macro_values.iter().map(PathBuf::from).collect();
                for folder in std::iter::once(self.found[includer].folder())
                    .chain(self.include.iter().map(PathBuf::as_path))
                {
                    let is_header = |path: &PathBuf| {
                        path.extension()
                            .is_some_and(|end| HEADER_EXTENSIONS.iter().any(|known| end == *known))
                    };
                    paths.extend(self.files.nearby(folder)?.into_iter().filter(is_header));
                }
                names.extend(
                    paths
                        .iter()
                        .map(|path| Spelled { name: path.to_string_lossy().into(), quoted: true }),
                );
            }
            names.into_iter().try_for_each(|name| self.alias(includer, name))?;
        }
        Ok(())
    }

    fn finish(self) -> Source {
        let rewritten = |file: &File| {
            let mut text = file.text.clone();
            for ((_, place), resolved) in file.mentions.includes.iter().zip(&file.resolved).rev() {
                if let Some(header) = resolved {
                    text.replace_range(
                        place.clone(),
                        &format!("\"{}\"", self.found[*header].staged_name()),
                    );
                }
            }
            marked(&file.label, &text)
        };
        let mut staged = BTreeMap::new();
        if self.found.len() > 1 || self.found[0].resolved.contains(&Some(0)) {
            staged.extend(self.found.iter().map(|file| (file.staged_name(), rewritten(file))));
        }
        let relative = self.aliases.iter().filter(|(name, _)| Path::new(name).is_relative());
        staged.extend(relative.map(|(name, &index)| {
            (name.clone(), format!("#include <{}>\n", self.found[index].staged_name()))
        }));
        let includes: Vec<Vec<_>> = self.found.iter().map(|file| file.resolved.clone()).collect();
        Source {
            main: rewritten(&self.found[0]),
            staged,
            files: self
                .found
                .iter()
                .map(|file| (file.label.clone(), Digest::of(&file.text)))
                .collect(),
            resolution: Digest::of_value(&(includes, &self.aliases)),
        }
    }
}

/// The text under a mark that makes the compiler's messages name the user's file and line.
fn marked(label: &str, text: &str) -> String {
    let label = label.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', " ");
    format!("#line 1 \"{label}\"\n{text}\n")
}

/// A file's name in keys and messages. A folder outside the project stays out of it.
fn label(path: &Path, spelled: &Path) -> String {
    tidy_path(if path.is_relative() { path } else { spelled }).to_string_lossy().into_owned()
}

/// The path without `.` and with each `..` cancelled against the name before it.
pub fn tidy_path(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match (part, tidy.components().next_back()) {
            (Component::CurDir, _) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(tidy.pop()),
            _ => tidy.push(part),
        }
    }
    tidy
}
