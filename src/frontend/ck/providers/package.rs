//! Writes the manifest's lines for a dependency that a CK repository offers as an archive of sources.

use std::collections::BTreeSet;

use anyhow::Result;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Deserialize;

use crate::frontend::ck::format::{Query, Repositories};
use crate::recipe::Context;
use crate::targets::fetch::names_in_archive;

const ARCHIVES: [&str; 5] = [".tar.bz2", ".tar.gz", ".tgz", ".tar.xz", ".zip"];
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

#[derive(Deserialize)]
struct Package {
    #[serde(default)]
    tags: Vec<String>,
}

/// Returns the keys of the provider `name`, followed by the fetch that unpacks its folder.
pub fn lines(
    cx: &Context,
    repositories: &Repositories,
    name: &str,
    query: &Query,
) -> Result<Option<String>> {
    for entry in repositories.all("package")? {
        // A package that cannot be read offers nothing.
        let package = cx
            .files
            .document(&entry.manifest())
            .and_then(|document| document.parse_json::<Package>());
        if !package.is_ok_and(|package| query.has_tags(&package.tags)) {
            continue;
        }
        let names = cx.files.names_in(&entry.folder)?.unwrap_or_default();
        let is_archive = |name: &&String| ARCHIVES.iter().any(|end| name.ends_with(end));
        let Some(path) = names.iter().find(is_archive).map(|name| entry.folder.join(name)) else {
            continue;
        };
        let Some(content) = cx.files.content(&path)? else { continue };
        let inside = names_in_archive(&path, cx.store())?;
        let sources = Vec::from_iter(inside.iter().filter(|path| path.ends_with(".c")).cloned());
        let headers = inside.iter().filter(|path| path.ends_with(".h"));
        let include =
            BTreeSet::from_iter(headers.filter_map(|path| Some(path.rsplit_once('/')?.0)));
        if sources.is_empty() {
            continue;
        }
        let url = format!("file:{}", utf8_percent_encode(&path.to_string_lossy(), ESCAPED));
        let [sources, include, url] =
            [toml::Value::from(sources), Vec::from_iter(include).into(), url.into()];
        return Ok(Some(format!(
            "folder = \"results/{name}-sources\"\nsources = {sources}\ninclude = {include}\n\n\
             [fetch.{name}-sources]\nurl = {url}\nblake3 = \"{}\"\nunpack = true\n",
            content.digest
        )));
    }
    Ok(None)
}
