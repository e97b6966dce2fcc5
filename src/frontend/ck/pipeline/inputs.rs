//! Puts the user's files into a tree, which is laid out as a small CK repository.

use std::path::Path;

use anyhow::Result;

use crate::action::{Origin, Tree};
use crate::frontend::ck::providers::Provider;
use crate::input::name_to_text;
use crate::input::paths::RESULTS;
use crate::recipe::{Context, Files};

/// The project's folder for the references that graphrun records.
pub const REFERENCES: &str = "ck-references";

/// Lists the files under a folder, relative to it, except for its child `skipped`.
fn files_in(cx: &Context, folder: &Path, skipped: Option<&str>) -> Result<Vec<String>> {
    // What graphrun itself writes is left out if it lies in this folder, since runs change it.
    let project = Path::new(".").canonicalize()?;
    let ours =
        [project.join(RESULTS), project.join(REFERENCES), cx.store().folder().canonicalize()?];
    let mut found = Vec::new();
    for name in cx.files.names_in(folder)?.unwrap_or_default() {
        let real = folder.join(&name).canonicalize();
        let holds_ours = real.is_ok_and(|real| ours.iter().any(|ours| ours.starts_with(&real)));
        if holds_ours || skipped == Some(&name) {
            continue;
        }
        match cx.files.files_under(&folder.join(&name))? {
            Some(inside) => {
                found.extend(inside.iter().map(|at| format!("{name}/{}", at.display())))
            }
            None => found.push(name),
        }
    }
    Ok(found)
}

/// Adds the files of an entry's folder under `home`.
pub fn add_folder(cx: &Context, tree: &mut Tree, home: &str, folder: &Path) -> Result<()> {
    tree.folders.insert(home.into());
    // `tmp` holds what CK itself has built.
    for name in files_in(cx, folder, Some("tmp"))? {
        add_file(&cx.files, tree, format!("{home}/{name}"), &folder.join(name))?;
    }
    Ok(())
}

/// Adds a user's file to the tree, if the file exists.
pub fn add_file(files: &Files, tree: &mut Tree, at: String, path: &Path) -> Result<()> {
    let is_script = at.ends_with(".sh") && !at.starts_with("dataset/") && !at.starts_with("given/");
    if is_script || at.ends_with("/.cm/meta.json") {
        if let Some(bytes) = files.read(path)? {
            tree.add_bytes(at, as_unix_text(&bytes), is_script);
        }
    } else if let Some(content) = files.content(path)? {
        tree.add(at, content, Origin::Found(path.into()));
    }
    Ok(())
}

/// Drops CRLF and a byte-order mark, on which bash and CK's JSON reader fail.
fn as_unix_text(bytes: &[u8]) -> Vec<u8> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let kept = (0..bytes.len()).filter(|&at| !bytes[at..].starts_with(b"\r\n"));
    kept.map(|at| bytes[at]).collect()
}

/// Adds a provider's files. Its folder may be large, so that is linked and not copied.
pub fn add_provider(cx: &Context, tree: &mut Tree, provider: &Provider) -> Result<()> {
    for (name, text) in provider.embedded {
        tree.add_bytes(format!("{}/{name}", provider.home()), (*text).into(), false);
    }
    let Some(folder) = &provider.folder else { return Ok(()) };
    tree.links.insert(provider.home(), name_to_text(std::path::absolute(cx.files.locate(folder))?));
    // Hashing the files lists them in the provenance, from which a bundle is packed.
    for name in files_in(cx, folder, None)? {
        cx.files.content(&folder.join(name))?;
    }
    Ok(())
}
