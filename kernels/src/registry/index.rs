//! Which file offers which kernel.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::library::SOURCES;
use crate::source::{decode, identity, scan};
use crate::{BUNDLED, SourceFiles, tidy_path};

/// A kernel's definition.
#[derive(Clone, Debug)]
pub struct Offer {
    /// The program's main file.
    pub file: PathBuf,
    /// The line of the kernel's name.
    pub line: usize,
    /// The position of the folder that has it; `None` in the bundled library.
    folder: Option<usize>,
}

impl Offer {
    /// Whether the bundled library makes it.
    pub fn is_bundled(&self) -> bool {
        self.folder.is_none()
    }
}

/// The kernels of the bundled library and of some folders.
pub struct Index {
    folders: Vec<PathBuf>,
    /// A file that two folders lead to is one file.
    read: HashSet<PathBuf>,
    offers: BTreeMap<String, Vec<Offer>>,
}

impl Index {
    /// The bundled library alone.
    pub fn bundled() -> Self {
        let mut index = Self { folders: Vec::new(), read: HashSet::new(), offers: BTreeMap::new() };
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
            let offers = self.offers.entry(name).or_default();
            // The user's own kernels win, so that a later release's library breaks no project.
            offers.retain(|offer| folder.is_none() || !offer.is_bundled());
            if offers.last().is_none_or(|last| last.file != file) {
                offers.push(Offer { file: file.clone(), line, folder });
            }
        }
    }

    /// Every name, in order, with the files that offer it.
    pub fn all(&self) -> impl Iterator<Item = (&str, &[Offer])> {
        self.offers.iter().map(|(name, offers)| (name.as_str(), offers.as_slice()))
    }

    /// The file that offers a name. It is an error if several do.
    pub fn find(&self, name: &str) -> Result<Option<&Offer>> {
        let offers = self.offers.get(name).map_or(&[][..], Vec::as_slice);
        let place = |offer: &Offer| format!("{}:{}", tidy_path(&offer.file).display(), offer.line);
        ensure!(
            offers.len() < 2,
            "the kernel `{name}` is defined in {}",
            Vec::from_iter(offers.iter().map(place)).join(" and in ")
        );
        Ok(offers.first())
    }

    /// Where a program's includes are searched: its own folder, the others, and the bundled one.
    pub fn include(&self, offer: &Offer) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        if let Some(own) = offer.folder {
            folders.clone_from(&self.folders);
            folders[..=own].rotate_right(1);
        }
        folders.push(BUNDLED.into());
        folders
    }
}

/// Archives from macOS have a hidden `._NAME` beside each file, and editors keep hidden copies.
fn is_program(name: &Path) -> bool {
    name.extension().is_some_and(|extension| extension == "cl")
        && !name.iter().any(|part| part.as_encoded_bytes().starts_with(b"."))
}
