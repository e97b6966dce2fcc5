//! The files that a command turned out to use, which are all that its node's key holds of them.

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

use super::ROOT;
use super::site::Site;
use super::tree::{Item, Origin, Tree};
use crate::recipe::files::Files;

/// The private file in which a compiler lists its headers, as a rule for make.
pub const HEADERS: &str = "headers";
/// The private file in which a linker or `ldd` lists libraries, one a line.
pub const LIBRARIES: &str = "libraries";

static PROBE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"__has_include(?:_next)?\s*\(\s*[<"]([^>"]+)"#).expect("the pattern is valid")
});

/// How much is known of what a command looks at.
#[derive(Clone, Copy, PartialEq)]
pub enum Insight {
    /// It is a compiler that lists every file it reads, and looks for no others.
    Listed,
    /// It may list folders, and read anything of a provider's.
    Watched,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Paths in the tree, and absolute paths of the system's files.
    files: BTreeSet<String>,
    /// The names of headers whose existence was tested.
    probed: BTreeSet<String>,
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Usage {
    /// After a command has run in `folder` and opened these of the copied files.
    pub fn find(
        site: &Site,
        tree: &Tree,
        folder: &str,
        opened: &BTreeSet<String>,
        insight: Insight,
    ) -> Result<Self> {
        let mut usage = Self { files: opened.clone(), probed: BTreeSet::new() };
        let (headers, libraries) = (site.get(HEADERS), site.get(LIBRARIES));
        for listed in
            prerequisites(&headers).into_iter().chain(libraries.lines().filter_map(library))
        {
            let path = Path::new(ROOT).join(folder).join(listed);
            let inside = path.strip_prefix(ROOT).ok();
            let name = inside.map(|inside| tidy_path(inside).to_string_lossy().into_owned());
            if let Some(name) = name.filter(|name| tree.files.contains_key(name)) {
                usage.files.insert(name);
                continue;
            }
            let real = inside.map_or(path.clone(), |inside| site.real.join(inside)).canonicalize();
            if let Some(real) =
                real.ok().filter(|real| real.is_file() && !real.starts_with(&site.real))
            {
                // A library's link is kept, since an upgrade points it elsewhere.
                usage
                    .files
                    .insert(if inside.is_some() { real } else { path }.to_string_lossy().into());
            }
        }
        for path in usage.files.iter().filter(|_| insight == Insight::Listed) {
            let bytes = fs::read(site.real.join(path)).unwrap_or_default();
            if let Some(Item { content, origin: Origin::Linked(real) }) = tree.files.get(path) {
                let unchanged = Digest::of(&bytes) == content.digest;
                ensure!(
                    unchanged,
                    "{} changed while graphrun was using it; run again",
                    real.display()
                );
            }
            let text = String::from_utf8_lossy(&bytes);
            usage
                .probed
                .extend(PROBE.captures_iter(&text).map(|probe| file_name(&probe[1]).to_owned()));
        }
        Ok(usage)
    }

    /// Adds the present content of these files.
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
        // A new header can only matter if it has the name of one that was looked for.
        let names: BTreeSet<_> =
            self.files.iter().chain(&self.probed).map(|path| file_name(path)).collect();
        let namesakes = tree
            .files
            .keys()
            .filter(|path| names.contains(file_name(path)) && !self.files.contains(*path));
        namesakes.fold(key, |key, path| key.text(path, "present"))
    }
}

/// The files after the colons of make's rules.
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
