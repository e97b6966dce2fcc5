//! Finds the file that defines each kernel.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::source::bundled::{BUNDLED, SOURCES};
use crate::source::files::{SourceFiles, decode, identity, tidy_path};
use crate::source::scan;

/// The place where a kernel is defined.
#[derive(Clone, Debug)]
pub struct Definition {
    /// The program's main file.
    pub file: PathBuf,
    /// The line of the kernel's name.
    pub line: usize,
    /// The position of the folder that holds the file, or `None` for a bundled kernel.
    folder: Option<usize>,
}

impl Definition {
    /// Whether the kernel is one of the bundled library's.
    pub fn is_bundled(&self) -> bool {
        self.folder.is_none()
    }
}

/// The kernels of the bundled library and of some folders.
pub struct Index {
    folders: Vec<PathBuf>,
    /// The real paths of the files read so far, so that a file which two folders lead to counts
    /// once.
    read: HashSet<PathBuf>,
    definitions: BTreeMap<String, Vec<Definition>>,
}

impl Index {
    /// An index of the bundled kernels only.
    pub fn bundled() -> Self {
        let mut index =
            Self { folders: Vec::new(), read: HashSet::new(), definitions: BTreeMap::new() };
        for (name, text) in SOURCES.iter().filter(|(name, _)| is_program(Path::new(name))) {
            index.add_file(Path::new(BUNDLED).join(name), None, text);
        }
        index
    }

    /// Adds the programs among `names`, which are relative to `folder`.
    pub fn add(&mut self, folder: &Path, names: &[PathBuf], files: &dyn SourceFiles) -> Result<()> {
        for file in names.iter().filter(|name| is_program(name)).map(|name| folder.join(name)) {
            if self.read.insert(identity(&file))
                && let Some(bytes) = files.read(&file)?
            {
                self.add_file(file, Some(self.folders.len()), &decode(&bytes));
            }
        }
        self.folders.push(folder.into());
        Ok(())
    }

    fn add_file(&mut self, file: PathBuf, folder: Option<usize>, text: &str) {
        for (name, line) in scan::kernels(text) {
            let definitions = self.definitions.entry(name).or_default();
            // The user's own kernel replaces a bundled one of the same name, so that adding to the
            // library in a later release breaks no project.
            definitions.retain(|definition| folder.is_none() || !definition.is_bundled());
            if definitions.last().is_none_or(|last| last.file != file) {
                definitions.push(Definition { file: file.clone(), line, folder });
            }
        }
    }

    /// Every kernel name in alphabetical order, with its definitions.
    pub fn all(&self) -> impl Iterator<Item = (&str, &[Definition])> {
        self.definitions.iter().map(|(name, definitions)| (name.as_str(), definitions.as_slice()))
    }

    /// The definition of a kernel. It is an error if several files define the name.
    pub fn find(&self, name: &str) -> Result<Option<&Definition>> {
        let definitions = self.definitions.get(name).map_or(&[][..], Vec::as_slice);
        let place = |definition: &Definition| {
            format!("{}:{}", tidy_path(&definition.file).display(), definition.line)
        };
        ensure!(
            definitions.len() < 2,
            "the kernel `{name}` is defined in {}",
            Vec::from_iter(definitions.iter().map(place)).join(" and in ")
        );
        Ok(definitions.first())
    }

    /// The folders to search for a program's includes: first its own, then the registry's other
    /// folders, then the bundled one.
    pub fn include(&self, definition: &Definition) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        if let Some(own) = definition.folder {
            folders.clone_from(&self.folders);
            folders[..=own].rotate_right(1);
        }
        folders.push(BUNDLED.into());
        folders
    }
}

/// Whether a file is a `.cl` file that is not hidden. Archives from macOS have a hidden `._NAME`
/// beside each file, and editors keep hidden copies.
fn is_program(name: &Path) -> bool {
    name.extension().is_some_and(|extension| extension == "cl")
        && !name.iter().any(|part| part.as_encoded_bytes().starts_with(b"."))
}
