//! Reads a Python source together with the project's files that running it may need: the modules that
//! it imports, and the small data files that they name.
//!
//! These are found in the text, so a mention in a string or in dead code only adds a file that is never read.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use graphrun_cache::Digest;
use indexmap::{IndexMap, IndexSet};
use regex::bytes::Regex;

use super::files::{SourceFiles, tidy_path};
use super::lex::regex;
use crate::model::source::{STAGED_PREFIX, Source, marked, unmarked};

const INIT: &str = "__init__.py";
/// The start of the staged names of all files but the main one.
const STAGED: &str = "python/";
/// Only this many parts of a dotted name are looked for, and none that is longer than a file's name may be.
const MOST_PARTS: usize = 12;
const LONGEST_PART: usize = 250;
/// A module's strings lead to at most this many folders.
const MOST_FOLDERS: usize = 64;
const DATA_ENDINGS: &str = "json|toml|ya?ml|txt|csv|ini|cfg";
/// The variables by which Triton's users change its code.
const SETTINGS: [&str; 12] = [
    "DISABLE_FAST_REDUCTION",
    "DISABLE_LLVM_OPT",
    "DISABLE_MMA_V3",
    "DISABLE_MMA_V5",
    "DISABLE_PTXAS_OPT",
    "PTXAS_OPTIONS",
    "TRITON_DEBUG",
    "TRITON_DEFAULT_FP_FUSION",
    "TRITON_F32_DEFAULT",
    "TRITON_LIBDEVICE_PATH",
    "TRITON_PTXAS_BLACKWELL_PATH",
    "TRITON_PTXAS_PATH",
];

impl Source {
    /// The Python file at `path`, which has this text. `value_of` gives an environment variable's value.
    pub fn of_python(
        path: &str,
        text: &[u8],
        from: &dyn SourceFiles,
        value_of: &dyn Fn(&str) -> Result<Option<String>>,
    ) -> Result<Self> {
        let (mut source, main) = (Self::of_text(path, text), tidy_path(path.as_ref()));
        let project = Project { from, main: &main };
        let packages = project.packages_above(&main)?;
        let root = packages.last().map_or(folder_of(&main), |top| folder_of(top));
        let roots = [folder_of(&main), root, Path::new("")];
        let mut wanted = IndexSet::<_>::from_iter(project.needs(&main, text, &roots)?);
        let (mut files, mut done) = (Vec::new(), 0);
        while let Some(file) = wanted.get_index(done).cloned() {
            done += 1;
            let is_module = file.extension() == Some("py".as_ref());
            // A data file that is too large to be a setting belongs to the code that is not run.
            let text =
                project.read(&file).or_else(|error| if is_module { Err(error) } else { Ok(None) });
            let Some(text) = text? else { continue };
            if is_module {
                wanted.extend(project.needs(&file, &text, &roots)?);
            }
            files.push((file, text));
        }
        // These tell the compiler where the root is, even if nothing imports them.
        for file in packages.iter().map(|package| package.join(INIT)) {
            files.extend((!wanted.contains(&file)).then(|| (file, Vec::new())));
        }
        let texts = files.iter().map(|(_, text)| &text[..]).chain([text]);
        let values = python_variables(texts).into_iter().map(|name| Ok((value_of(&name)?, name)));
        let values = values.collect::<Result<Vec<_>>>()?;
        for (file, text) in files {
            let name = file.display().to_string();
            source.staged.insert(format!("{STAGED}{}", inside(&file)), marked(&name, &text).into());
            source.files.extend(wanted.contains(&file).then(|| (name, Digest::of(&text))));
        }
        let layout = (inside(&main), Vec::from_iter(source.staged.keys()));
        source.resolution = Digest::of_value(&(layout, values));
        Ok(source)
    }

    /// The text of a Python source's main file.
    pub fn python_text(&self) -> &[u8] {
        let in_other_encoding = || unmarked(self.staged.get(&format!("{STAGED_PREFIX}main.h"))?);
        unmarked(self.main.as_bytes()).or_else(in_other_encoding).map_or(&[], |(_, text)| text)
    }

    /// The other files of a Python source, by their paths in a folder that stands for the project.
    pub fn python_files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let staged = self.staged.iter();
        staged.filter_map(|(name, text)| Some((name.strip_prefix(STAGED)?, unmarked(text)?.1)))
    }

    /// Where the main file's folder is among the [`Self::python_files`].
    pub fn python_folder(&self) -> String {
        inside(folder_of(&tidy_path(self.files[0].0.as_ref())))
    }
}

/// The environment variables that change Triton's code, and those that some Python texts may ask for.
/// A helper may do the asking, so every string that looks like a variable's name counts.
pub fn python_variables<'a>(texts: impl Iterator<Item = &'a [u8]>) -> BTreeSet<String> {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r#"(?:environ(?:\.\w+\(|\[)|getenv\()\s*["']([A-Za-z0-9_]+)["']|["']([A-Z][A-Z0-9_]+)["']"#,
        )
    });
    let found = texts.flat_map(|text| VARIABLE.captures_iter(text));
    let names = found.map(|found| found.extract::<1>().1[0].escape_ascii().to_string());
    names.chain(SETTINGS.map(String::from)).collect()
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

/// A path that stays inside one folder, even for a file outside the project.
fn inside(path: &Path) -> String {
    let name = |part| match part {
        Component::Normal(name) => name.display().to_string(),
        _ => "_outside".into(),
    };
    Vec::from_iter(path.components().map(name)).join("/")
}

struct Project<'a> {
    from: &'a dyn SourceFiles,
    main: &'a Path,
}

impl Project<'_> {
    /// A target may read only the results that it names, which are those that hold its source.
    fn is_forbidden(&self, path: &Path) -> bool {
        path.starts_with("results") && !path.iter().take(2).eq(self.main.iter().take(2))
    }

    fn read(&self, file: &Path) -> Result<Option<Vec<u8>>> {
        if self.is_forbidden(file) { Ok(None) } else { self.from.read(file) }
    }

    /// The packages that a file lies in, the innermost first.
    fn packages_above<'p>(&self, file: &'p Path) -> Result<Vec<&'p Path>> {
        let mut packages = Vec::new();
        for folder in file.ancestors().skip(1).take_while(|folder| folder.file_name().is_some()) {
            if self.read(&folder.join(INIT))?.is_none() {
                break;
            }
            packages.push(folder);
        }
        Ok(packages)
    }

    /// The files that a module may need, if absolute imports start at these roots.
    fn needs(&self, file: &Path, text: &[u8], roots: &[&Path]) -> Result<Vec<PathBuf>> {
        static DATA: LazyLock<Regex> = LazyLock::new(|| {
            regex(&format!(r#"["']([\w.-][\w./-]{{0,200}}\.(?:{DATA_ENDINGS}))["']"#))
        });
        static COMPUTED_DATA: LazyLock<Regex> = LazyLock::new(|| {
            regex(&format!(r#"(?:["'}}*]|%[sd])([\w-]*\.(?:{DATA_ENDINGS}))["']"#))
        });
        static SEARCH_PATH: LazyLock<Regex> = LazyLock::new(|| regex(r"\bsys\.path\b"));
        static COMPUTED_IMPORT: LazyLock<Regex> =
            LazyLock::new(|| regex(r"\b(?:import_module|__import__)\("));
        let (sets_path, mut roots) = (SEARCH_PATH.is_match(text), Vec::from(roots));
        let folders = match sets_path || COMPUTED_DATA.is_match(text) || DATA.is_match(text) {
            true => self.folders_named(file, text),
            false => IndexMap::new(),
        };
        roots.extend(folders.keys().filter(|_| sets_path).map(PathBuf::as_path));
        let mut files = imports(text, folder_of(file), &roots);
        for found in DATA.captures_iter(text) {
            let name = str::from_utf8(&found[1])?;
            files.extend(folders.keys().map(|folder| tidy_path(&folder.join(name))));
        }
        // A name that is put together may be that of any file with its ending.
        for found in COMPUTED_DATA.captures_iter(text) {
            let ending = str::from_utf8(&found[1])?;
            let is_whole = !ending.starts_with('.') && matches!(found[0][0], b'"' | b'\'');
            for (folder, names) in folders.iter().filter(|_| !is_whole) {
                let fitting = names.iter().filter(|name| name.to_string_lossy().ends_with(ending));
                files.extend(fitting.map(|name| folder.join(name)));
            }
        }
        if COMPUTED_IMPORT.is_match(text)
            && let Some(top) = self.packages_above(file)?.last()
        {
            self.add_package(top, &mut files)?;
        }
        Ok(files)
    }

    /// The folders around a module, and those below them that its strings name, each with its files.
    fn folders_named(&self, file: &Path, text: &[u8]) -> IndexMap<PathBuf, Vec<PathBuf>> {
        static STRING: LazyLock<Regex> = LazyLock::new(|| regex(r#"["']([\w./-]{1,200})"#));
        let strings = STRING.captures_iter(text).map(|found| found.extract::<1>().1[0]);
        let words = BTreeSet::from_iter(strings.flat_map(|text| text.split(|byte| *byte == b'/')));
        let is_inside = file.components().all(|part| matches!(part, Component::Normal(_)));
        let around = file.ancestors().skip(1).take(if is_inside { MOST_PARTS } else { 1 });
        let mut waiting = VecDeque::from_iter(around.chain([Path::new("")]).map(PathBuf::from));
        let mut folders = IndexMap::new();
        while let Some(folder) = waiting.pop_front().filter(|_| folders.len() < MOST_FOLDERS) {
            if folders.contains_key(&folder) || self.is_forbidden(&folder) {
                continue;
            }
            // Nothing says that the module needs this folder, so it may be unreadable.
            let files = self.from.nearby(&folder).unwrap_or_default();
            let (own, deeper): (Vec<_>, Vec<_>) =
                files.into_iter().partition(|file| file.iter().count() == 1);
            let below = BTreeSet::from_iter(deeper.iter().filter_map(|file| file.iter().next()));
            let named = below.into_iter().filter(|name| words.contains(name.as_encoded_bytes()));
            waiting.extend(named.map(|name| folder.join(name)));
            folders.insert(folder, own);
        }
        folders
    }

    fn add_package(&self, folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
        for file in self.from.nearby(folder)? {
            if file.ends_with(INIT) && file != Path::new(INIT) {
                if folder.iter().count() < 2 * MOST_PARTS {
                    self.add_package(&folder.join(folder_of(&file)), files)?;
                }
            } else if file.extension() == Some("py".as_ref()) {
                files.push(folder.join(file));
            }
        }
        Ok(())
    }
}

/// The files that the `import` statements of a module in `folder` may lead to.
fn imports(text: &[u8], folder: &Path, roots: &[&Path]) -> Vec<PathBuf> {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
        regex(r"(?:\bfrom[ \t]+([\w.]+)[ \t]+|\b)import\b(\s*\([^)]*|(?:[\w., \t]|\\\r?\n)*)")
    });
    let mut modules = Vec::new();
    for found in IMPORT.captures_iter(text) {
        let part = |at| found.get(at).and_then(|part| str::from_utf8(part.as_bytes()).ok());
        let (origin, names) = (part(1).unwrap_or_default(), part(2).unwrap_or_default());
        let dots = origin.len() - origin.trim_start_matches('.').len();
        let starts = match dots.checked_sub(1) {
            Some(up) => Vec::from_iter(folder.ancestors().nth(up)),
            None => roots.into(),
        };
        let names = names.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c));
        for start in starts {
            modules.extend((dots > 0 && dots == origin.len()).then(|| start.join(INIT)));
            for name in names.clone().filter(|name| *name != "as") {
                let words = origin.split('.').chain(name.split('.'));
                let words = words.filter(|word| !word.is_empty()).take(MOST_PARTS);
                let mut module = PathBuf::from(start);
                for word in words.take_while(|word| word.len() <= LONGEST_PART) {
                    module.push(word);
                    modules.extend([module.with_extension("py"), module.join(INIT)]);
                }
            }
        }
    }
    modules
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{damaged, fuzz};

    const TEXT: &[u8] =
        b"import a.b as c, d\nfrom e import (f,\n g)\nfrom .h import *\nfrom .. import i";

    fn found(text: &[u8]) -> Vec<PathBuf> {
        imports(text, Path::new("p/q"), &[Path::new("")])
    }

    #[test]
    fn no_text_leads_out_of_the_project_or_to_an_impossible_name() {
        fuzz(500, |random| {
            for file in found(&damaged(random, TEXT)) {
                assert!(file.components().all(|part| matches!(part, Component::Normal(_))));
            }
        });
        let long = format!("import {}, {}", "a.".repeat(100_000), "b".repeat(300));
        assert_eq!(found(long.as_bytes()).len(), 2 * MOST_PARTS);
    }

    #[test]
    fn every_form_of_import_leads_to_its_files() {
        for file in ["a/__init__.py", "a/b.py", "d.py", "e.py", "e/g.py", "p/q/h.py", "p/i.py"] {
            assert!(found(TEXT).contains(&file.into()), "{file}");
        }
    }
}
