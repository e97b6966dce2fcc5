//! Finds the files that a command really used. Only their content enters the stage's key.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Subject};
use graphrun_kernels::tidy_path;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::sandbox::StageSandbox;
use super::tree::{Origin, Tree, TreeFile};
use crate::recipe::files::Files;
use crate::targets::program::layout::ROOT;

/// The file in the private folder where a compiler lists its headers, as a rule for make.
pub const HEADERS: &str = "headers";
/// The file in the private folder where a linker or `ldd` lists libraries, one on each line.
pub const LIBRARIES: &str = "libraries";

static PROBE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"__has_include(?:_next)?\s*\(\s*[<"]([^>"]+)"#).expect("the pattern is valid")
});

/// How graphrun learns which files a command reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Tracking {
    /// The command is a compiler, which lists every file that it reads.
    Listed,
    /// The command may be anything. It can list folders and read providers' files unseen, so its
    /// key holds all the names in the tree and all the providers' content.
    Watched,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct UsedFiles {
    /// Paths in the tree, and absolute paths of the system's files.
    files: BTreeSet<String>,
    /// The names of headers whose existence was tested.
    probed: BTreeSet<String>,
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl UsedFiles {
    /// Collects the files that a command used. It ran in `folder`, and `opened` are the copied
    /// files that it was seen to open.
    pub fn find(
        sandbox: &StageSandbox,
        tree: &Tree,
        folder: &str,
        opened: &BTreeSet<String>,
        tracking: Tracking,
    ) -> Result<Self> {
        let mut used = Self { files: opened.clone(), probed: BTreeSet::new() };
        let (headers, libraries) = (sandbox.read_private(HEADERS), sandbox.read_private(LIBRARIES));
        for listed in
            prerequisites(&headers).into_iter().chain(libraries.lines().filter_map(library))
        {
            let path = Path::new(ROOT).join(folder).join(listed);
            let inside = path.strip_prefix(ROOT).ok();
            let name = inside.map(|inside| tidy_path(inside).to_string_lossy().into_owned());
            if let Some(name) = name.filter(|name| tree.files.contains_key(name)) {
                used.files.insert(name);
                continue;
            }
            let real =
                inside.map_or(path.clone(), |inside| sandbox.real.join(inside)).canonicalize();
            if let Some(real) =
                real.ok().filter(|real| real.is_file() && !real.starts_with(&sandbox.real))
            {
                // A system library is recorded by its symbolic link, since an upgrade points the
                // link at another file.
                used.files
                    .insert(if inside.is_some() { real } else { path }.to_string_lossy().into());
            }
        }
        for path in used.files.iter().filter(|_| tracking == Tracking::Listed) {
            let bytes = fs::read(sandbox.real.join(path)).unwrap_or_default();
            if let Some(TreeFile { content, origin: Origin::Linked(real) }) = tree.files.get(path) {
                let unchanged = Digest::of(&bytes) == content.digest;
                ensure!(
                    unchanged,
                    "{} changed while graphrun was using it; run again",
                    real.display()
                );
            }
            let text = String::from_utf8_lossy(&bytes);
            used.probed
                .extend(PROBE.captures_iter(&text).map(|probe| file_name(&probe[1]).to_owned()));
        }
        Ok(used)
    }

    pub fn extend(&mut self, other: Self) {
        self.files.extend(other.files);
        self.probed.extend(other.probed);
    }

    /// Completes a key with the current content of the used files.
    pub fn complete(&self, mut key: Key, files: &Files, tree: &Tree) -> Key {
        for path in &self.files {
            let content = match tree.files.get(path) {
                Some(item) => Some(item.content),
                None if path.starts_with('/') => {
                    files.observe(Subject::File(path.into())).ok().flatten()
                }
                None => None,
            };
            key = key.content(path, Digest::of_value(&content));
        }
        // A new file can change the result only by shadowing a used file or by answering
        // `__has_include`. The key therefore lists the files that have such a name.
        let names: BTreeSet<_> =
            self.files.iter().chain(&self.probed).map(|path| file_name(path)).collect();
        let namesakes = tree
            .files
            .keys()
            .filter(|path| names.contains(file_name(path)) && !self.files.contains(*path));
        namesakes.fold(key, |key, path| key.text(path, "present"))
    }
}

/// The prerequisites in a text of make rules, which are the files after the colons.
fn prerequisites(rules: &str) -> Vec<String> {
    let unescaped = |word: &str| word.replace('\0', " ").replace("\\#", "#").replace("$$", "$");
    let rules = rules.replace("\\\n", " ").replace("\\ ", "\0");
    rules
        .split([' ', '\n'])
        .filter(|word| !word.is_empty() && !word.ends_with(':'))
        .map(unescaped)
        .collect()
}

/// The path in "/lib/libm.a(sin.o)", "-lm (/lib/libm.so)" or "libm.so.6 => /lib/libm.so.6 (0x7f00)".
fn library(line: &str) -> Option<String> {
    let path = &line[line.find('/')?..];
    let remarked =
        path.strip_suffix(')').map(|path| path.rsplit_once('(').map_or(path, |(path, _)| path));
    Some(remarked.unwrap_or(path).trim_end().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_of_compilers_and_linkers_are_read() {
        let rules = "a.o: ../a.c my\\ inc/b\\#.h \\\n c$$.h\nd.o: é.h\n";
        assert_eq!(prerequisites(rules), ["../a.c", "my inc/b#.h", "c$.h", "é.h"]);
        let lines =
            ["/l/m.a(sin.o)", "-lm (/l/m.so)", "\tm.so => /l b/m.so (0x7f)", "/l/m.so", "a.o"];
        let found: Vec<_> = lines.into_iter().filter_map(library).collect();
        assert_eq!(found, ["/l/m.a", "/l/m.so", "/l b/m.so", "/l/m.so"]);
    }
}
