//! Reads a Python source together with the modules that it imports from its own folder or the project's.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use graphrun_cache::Digest;
use indexmap::IndexSet;
use regex::bytes::Regex;

use super::files::SourceFiles;
use crate::model::source::{STAGED_PREFIX, Source, marked, unmarked};

/// Only this many parts of a dotted name are looked for, and none that is longer than a file's name may be.
const MOST_PARTS: usize = 12;
const LONGEST_PART: usize = 250;

impl Source {
    /// The Python file at `path`, which has this text. An import in a string or in dead code only
    /// adds a file that is never read.
    pub fn of_python(path: &str, text: &[u8], from: &dyn SourceFiles) -> Result<Self> {
        let mut source = Self::of_text(path, text);
        let folder = Path::new(path).parent().unwrap_or(Path::new(""));
        let (mut wanted, mut done) = (IndexSet::<_>::from_iter(imports(text, Path::new(""))), 0);
        while let Some(module) = wanted.get_index(done).cloned() {
            done += 1;
            let read =
                |file: PathBuf| from.read(&file).map(|text| Some(file).zip(text)).transpose();
            let found = [folder.join(&module), module.clone()].into_iter().find_map(read);
            let Some((file, text)) = found.transpose()? else { continue };
            wanted.extend(imports(&text, module.parent().unwrap_or(Path::new(""))));
            let name = module.display().to_string();
            source.files.push((file.display().to_string(), Digest::of(&text)));
            source.staged.insert(name.clone(), marked(&name, &text).into());
        }
        Ok(source)
    }

    /// The text of a Python source's main file.
    pub fn python_text(&self) -> &[u8] {
        let in_other_encoding = || unmarked(self.staged.get(&format!("{STAGED_PREFIX}main.h"))?);
        unmarked(self.main.as_bytes()).or_else(in_other_encoding).map_or(&[], |(_, text)| text)
    }

    /// Each module that a Python source imports, by the path under which it is imported.
    pub fn python_modules(&self) -> impl Iterator<Item = (&String, &[u8])> {
        let modules = self.staged.iter().filter(|(name, _)| name.ends_with(".py"));
        modules.filter_map(|(name, text)| Some((name, unmarked(text)?.1)))
    }
}

/// The files that a module in the folder `package` may import.
fn imports(text: &[u8], package: &Path) -> Vec<PathBuf> {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r"(?:\bfrom[ \t]+([\w.]+)[ \t]+|\b)import\b(\s*\([^)]*|(?:[\w., \t]|\\\r?\n)*)";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let mut modules = Vec::new();
    for found in IMPORT.captures_iter(text) {
        let part = |at| found.get(at).and_then(|part| str::from_utf8(part.as_bytes()).ok());
        let (origin, names) = (part(1).unwrap_or_default(), part(2).unwrap_or_default());
        let dots = origin.len() - origin.trim_start_matches('.').len();
        let start = dots.checked_sub(1).and_then(|up| package.ancestors().nth(up));
        let names = names.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c));
        for name in names.filter(|name| *name != "as") {
            let mut module = PathBuf::from(start.unwrap_or(Path::new("")));
            let words = origin.split('.').chain(name.split('.')).filter(|word| !word.is_empty());
            for word in words.take(MOST_PARTS).take_while(|word| word.len() <= LONGEST_PART) {
                module.push(word);
                modules.extend([module.with_extension("py"), module.join("__init__.py")]);
            }
        }
    }
    modules
}

#[cfg(test)]
mod tests {
    use std::path::Component;

    use super::*;
    use crate::fuzz::{damaged, fuzz};

    const TEXT: &[u8] =
        b"import a.b as c, d\nfrom e import (f,\n g)\nfrom .h import *\nfrom .. import i";

    #[test]
    fn no_text_leads_out_of_the_project_or_to_an_impossible_name() {
        fuzz(500, |random| {
            for file in imports(&damaged(random, TEXT), Path::new("p/q")) {
                assert!(file.components().all(|part| matches!(part, Component::Normal(_))));
            }
        });
        let long = format!("import {}, {}", "a.".repeat(100_000), "b".repeat(300));
        assert_eq!(imports(long.as_bytes(), Path::new("")).len(), 2 * MOST_PARTS);
    }

    #[test]
    fn every_form_of_import_leads_to_its_files() {
        let found = imports(TEXT, Path::new("p/q"));
        for file in ["a/__init__.py", "a/b.py", "d.py", "e.py", "e/g.py", "p/q/h.py", "p/i.py"] {
            assert!(found.contains(&file.into()), "{file}");
        }
    }
}
