//! Puts the files that a command has written into the store.

use std::fs;
use std::path::Path;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::Content;
use walkdir::WalkDir;

use super::sandbox::Sandbox;
use super::tree::{Changes, Tree};
use crate::input::paths::is_executable;
use crate::input::{name_to_text, on_disk};
use crate::recipe::{Context, Listing};

/// Text files up to this size are searched for the sandbox's path.
const MOST_RELOCATED: u64 = 16 << 20;

/// Is told of each path whose content is stored. The command may have linked to it without reading it.
type Used<'a> = dyn FnMut(&Path) + 'a;

/// Stores the file at `path` in the folder `root`, or all files under that path.
pub fn store_files(cx: &Context, root: &Path, path: &str, used: &mut Used) -> Result<Listing> {
    let mut files = Listing::new();
    for entry in WalkDir::new(root.join(on_disk(path))).follow_links(true) {
        let entry = entry?;
        used(entry.path());
        if entry.file_type().is_file() {
            let (digest, file) = (cx.store().put_file(entry.path())?, fs::metadata(entry.path())?);
            let content = Content { digest, executable: is_executable(&file) };
            files.insert(name_to_text(entry.path().strip_prefix(root)?), content);
        }
    }
    Ok(files)
}

/// Stores the files that differ from the tree's. A new link to a file is stored as a copy.
pub fn store_changes(
    cx: &Context,
    sandbox: &Sandbox,
    tree: &Tree,
    may_differ: impl Fn(&str) -> bool,
    used: &mut Used,
) -> Result<Changes> {
    let mut changes = Changes::default();
    for entry in WalkDir::new(&sandbox.work).min_depth(1).sort_by_file_name() {
        let entry = entry?;
        let (file, path) = (entry.path(), name_to_text(entry.path().strip_prefix(&sandbox.work)?));
        if entry.file_type().is_dir() {
            let is_new = !tree.folders.contains(&path) && fs::read_dir(file)?.next().is_none();
            changes.folders.extend(is_new.then_some(path));
        } else if !file.is_file() {
            let target = fs::read_link(file).map(|target| sandbox.portable(&name_to_text(target)));
            let target = target.ok().filter(|target| tree.links.get(&path) != Some(target));
            changes.links.extend(target.map(|target| (path, target)));
        } else if may_differ(&path) {
            let metadata = fs::metadata(file)?;
            let text = (metadata.len() <= MOST_RELOCATED).then(|| fs::read_to_string(file).ok());
            let relocated = text.flatten().and_then(|text| {
                Some(sandbox.portable(&text)).filter(|portable| *portable != text)
            });
            let digest = relocated
                .as_ref()
                .map_or_else(|| Digest::of_file(file), |text| Ok(Digest::of(text)))?;
            let executable = is_executable(&metadata);
            if tree.files.get(&path).map(|file| file.content)
                != Some(Content { digest, executable })
            {
                used(file);
                let digest = match &relocated {
                    Some(text) => cx.store().put_blob(text.as_bytes())?,
                    None => cx.store().put_file(file)?,
                };
                changes.mention_root.extend(relocated.map(|_| path.clone()));
                changes.written.insert(path, Content { digest, executable });
            }
        }
    }
    let is_gone = |path: &&String| sandbox.work.join(on_disk(path)).symlink_metadata().is_err();
    changes.removed = tree.files.keys().chain(tree.links.keys()).filter(is_gone).cloned().collect();
    Ok(changes)
}
