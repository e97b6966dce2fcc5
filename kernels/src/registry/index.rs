//! Finds the file that defines each kernel.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::model::device::Device;
use crate::model::program::Program;
use crate::source::bundled::{BUNDLED, SOURCES};
use crate::source::files::{SourceFiles, identity, normalized, tidy_path};
use crate::source::kernels::{KernelHead, heads};

/// How many guesses about the driver's macros are tried on a file that names a kernel by a macro.
const MOST_PASSES: usize = 8;
const MOST_LISTED: usize = 5;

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

    /// The file and the line, as messages show them.
    pub fn place(&self) -> String {
        format!("{}:{}", tidy_path(&self.file).display(), self.line)
    }
}

/// The kernels of the bundled library and of some folders.
#[derive(Default)]
pub struct Index {
    folders: Vec<PathBuf>,
    /// The real paths of the files read so far, so that a file which two folders lead to counts
    /// once.
    read: HashSet<PathBuf>,
    definitions: BTreeMap<String, Vec<Definition>>,
    /// The kernels whose names depend on the defines, each with the macro that gives the name.
    named_by_macros: Vec<(String, Definition)>,
    /// The first line of each of the user's programs.
    programs: Vec<Definition>,
}

impl Index {
    /// An index of the bundled kernels only.
    pub fn bundled() -> Self {
        let mut index = Self::default();
        for (name, text) in SOURCES.iter().filter(|(name, _)| is_program(Path::new(name))) {
            index.add_file(Path::new(BUNDLED).join(name), None, text.as_bytes());
        }
        index
    }

    /// Adds the programs among `names`, which are relative to `folder`.
    pub fn add(&mut self, folder: &Path, names: &[PathBuf], files: &dyn SourceFiles) -> Result<()> {
        for file in names.iter().filter(|name| is_program(name)).map(|name| folder.join(name)) {
            if self.read.insert(identity(&file))
                && let Some(bytes) = files.read(&file)?
            {
                self.add_file(file, Some(self.folders.len()), &normalized(&bytes));
            }
        }
        self.folders.push(folder.into());
        Ok(())
    }

    fn add_file(&mut self, file: PathBuf, folder: Option<usize>, text: &[u8]) {
        self.programs.extend(folder.map(|_| Definition { file: file.clone(), line: 1, folder }));
        for KernelHead { name, line, is_macro } in heads(text) {
            let definition = Definition { file: file.clone(), line, folder };
            if is_macro {
                self.named_by_macros.extend(folder.map(|_| (name, definition)));
                continue;
            }
            let definitions = self.definitions.entry(name).or_default();
            // The user's own kernel replaces a bundled one of the same name, so that adding to the
            // library in a later release breaks no project.
            definitions.retain(|definition| folder.is_none() || !definition.is_bundled());
            if definitions.last().is_none_or(|last| last.file != file) {
                definitions.push(definition);
            }
        }
    }

    /// Every kernel name in alphabetical order, with its definitions.
    pub fn all(&self) -> impl Iterator<Item = (&str, &[Definition])> {
        self.definitions.iter().map(|(name, definitions)| (name.as_str(), definitions.as_slice()))
    }

    /// The kernels whose names depend on the defines, each with the macro that gives the name.
    pub fn named_by_macros(&self) -> &[(String, Definition)] {
        &self.named_by_macros
    }

    /// The definition that spells out a kernel's name. It is an error if several files have one.
    pub fn find(&self, name: &str) -> Result<Option<&Definition>> {
        only(name, self.definitions.get(name).into_iter().flatten().collect())
    }

    /// The definition of a kernel, even if a macro builds its name or a header defines it.
    /// `program` gives a file with the defines and options that the kernel is wanted with.
    pub fn resolve<'a>(
        &'a self,
        name: &str,
        device: &Device,
        program: &dyn Fn(&Definition) -> Result<Program>,
    ) -> Result<Option<&'a Definition>> {
        let spelled_out = self.find(name)?;
        if spelled_out.is_some_and(|definition| !definition.is_bundled()) {
            return Ok(spelled_out);
        }
        let mut files = HashSet::new();
        let likely = self.named_by_macros.iter().map(|(_, definition)| definition);
        let likely: Vec<_> = likely.filter(|definition| files.insert(&definition.file)).collect();
        let others = self.programs.iter().filter(|definition| !files.contains(&definition.file));
        let search = |definitions: Vec<&'a Definition>, test: &dyn Fn(&Program) -> bool| {
            let mut found = Vec::new();
            for definition in definitions {
                found.extend(test(&program(definition)?).then_some(definition));
            }
            only(name, found)
        };
        // Each search is slower than the one before. The last finds a kernel that only lacks a
        // define, so that its build can say which.
        let mut found =
            search(likely.clone(), &|program| program.has_kernel(name, device, MOST_PASSES))?;
        found = found.or(spelled_out);
        if found.is_none() {
            found = search(others.collect(), &|program| program.has_kernel(name, device, 2))?;
        }
        if found.is_none() {
            found =
                search(likely, &|program| program.why_kernel_is_hidden(name, device).is_some())?;
        }
        Ok(found)
    }

    /// A line to add to the message about a kernel that was not found, if macros name any kernels.
    pub fn hint_at_macros(&self) -> String {
        let listed = self.named_by_macros.iter().take(MOST_LISTED);
        let list: Vec<_> =
            listed.map(|(name, definition)| format!("{name} at {}", definition.place())).collect();
        let more = if self.named_by_macros.len() > MOST_LISTED { " and others" } else { "" };
        match list.join(", ") {
            list if list.is_empty() => list,
            list => {
                format!("\nIf a macro builds the name, a define may be missing: see {list}{more}.")
            }
        }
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

fn only<'a>(name: &str, definitions: Vec<&'a Definition>) -> Result<Option<&'a Definition>> {
    let places: Vec<_> = definitions.iter().map(|definition| definition.place()).collect();
    ensure!(places.len() < 2, "the kernel `{name}` is defined in {}", places.join(" and in "));
    Ok(definitions.first().copied())
}

/// Whether a file is a `.cl` file that is not hidden. Archives from macOS have a hidden `._NAME`
/// beside each file, and editors keep hidden copies.
fn is_program(name: &Path) -> bool {
    name.extension().is_some_and(|extension| extension == "cl")
        && !name.iter().any(|part| part.as_encoded_bytes().starts_with(b"."))
}
