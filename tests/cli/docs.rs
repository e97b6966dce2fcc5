//! The README and the manual are true: their examples run, and their links lead somewhere.

mod examples;
mod tutorial;

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::fixture::{CHECKOUT, files_under};
use examples::EXAMPLES;

/// The languages of blocks that need no test: output, and Rust, which the crate's example covers.
const NOT_RUN: [&str; 2] = ["text", "rust"];

struct Page {
    /// The page's path, relative to the checkout.
    name: String,
    /// The lines outside fences.
    prose: Vec<String>,
    blocks: Vec<Block>,
}

struct Block {
    line: usize,
    /// What follows the opening fence: the language and, in the tutorial, a file.
    info: String,
    text: String,
}

impl Page {
    fn read(name: &str) -> Self {
        let mut page = Self { name: name.into(), prose: Vec::new(), blocks: Vec::new() };
        let mut open = None;
        let text = fs::read_to_string(Path::new(CHECKOUT).join(name)).unwrap();
        for (text, line) in text.lines().zip(1..) {
            match (text.trim().strip_prefix("```"), &mut open) {
                (Some(info), None) => {
                    open = Some(Block { line, info: info.into(), text: String::new() });
                }
                (Some(_), Some(_)) => page.blocks.extend(open.take()),
                (None, Some(block)) => block.text += &format!("{text}\n"),
                (None, None) => page.prose.push(text.into()),
            }
        }
        assert!(open.is_none(), "{name}: a fence is never closed");
        page
    }

    fn all() -> Vec<Self> {
        let files = files_under(&Path::new(CHECKOUT).join("docs"));
        let manual = files.keys().map(|name| format!("docs/{name}"));
        let names = manual
            .filter(|name| name.ends_with(".md"))
            .chain(["README.md", "CHANGELOG.md"].map(String::from));
        names.map(|name| Self::read(&name)).collect()
    }

    /// The headings, as GitHub writes them after `#` in a link.
    fn anchors(&self) -> Vec<String> {
        let anchor = |heading: &String| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
        };
        self.prose.iter().filter(|line| line.starts_with('#')).map(anchor).collect()
    }

    /// The files that the page's relative links lead to, each with the link's anchor.
    fn links(&self) -> Vec<(PathBuf, Option<String>)> {
        let (link, prose) =
            (Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap(), self.prose.join("\n"));
        let destination = |link: regex::Captures| {
            let path = match &link[1] {
                "" => PathBuf::from(&self.name),
                path => graphrun_kernels::tidy_path(&Path::new(&self.name).with_file_name(path)),
            };
            (path, link.get(2).map(|anchor| anchor.as_str().into()))
        };
        link.captures_iter(&prose).map(destination).collect()
    }
}

/// The one block of a page that has these words.
fn block(page: &str, words: &str) -> String {
    let mut blocks = Page::read(page).blocks;
    blocks.retain(|block| block.text.contains(words));
    assert!(blocks.len() == 1, "{page} has {} blocks with {words:?}, not one", blocks.len());
    blocks.remove(0).text
}

#[test]
fn every_block_has_a_test() {
    let mut untested = Vec::new();
    for page in Page::all().iter().filter(|page| page.name != tutorial::PAGE) {
        for Block { line, info, text } in &page.blocks {
            let known =
                EXAMPLES.iter().any(|(name, words)| *name == page.name && text.contains(words));
            if !known && !NOT_RUN.contains(&info.as_str()) {
                untested.push(format!("{}:{line}", page.name));
            }
        }
    }
    assert!(
        untested.is_empty(),
        "no test runs the blocks at {untested:?}; add them to tests/cli/docs/examples.rs"
    );
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_linked() {
    let (pages, mut faults, mut linked) =
        (Page::all(), Vec::new(), vec![PathBuf::from("README.md")]);
    for page in &pages {
        for (path, anchor) in page.links() {
            let has = |anchor| Page::read(path.to_str().unwrap()).anchors().contains(anchor);
            if !Path::new(CHECKOUT).join(&path).exists() {
                faults.push(format!("{}: there is no {}", page.name, path.display()));
            } else if let Some(anchor) = anchor.as_ref().filter(|anchor| !has(anchor)) {
                faults.push(format!("{}: {} has no #{anchor}", page.name, path.display()));
            }
            linked.extend((path != page.name).then_some(path));
        }
    }
    let orphans = pages.iter().filter(|page| !linked.iter().any(|path| *path == page.name));
    faults.extend(orphans.map(|page| format!("nothing links to {}", page.name)));
    assert!(faults.is_empty(), "{faults:#?}");
}
