//! The manifest's `[fetch.NAME]` table.

use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::checksum::{Algorithm, Checksum};
use super::git::Revision;
use super::location::Location;
use super::recipes::{Checkout, Download};
use crate::input::{Lists, Place, ResolvedKey, paths};
use crate::recipe::{Recipe, Target, need};

/// A file, an archive or a commit from elsewhere.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FetchTable {
    /// The template or target whose keys this one starts from. Tables merge, and other values replace.
    #[serde(default, rename = "extends")]
    _extends: ResolvedKey<String>,
    /// Lists of values. Each combination gives a target, in whose name and strings `{NAME}` stands for
    /// a value.
    #[serde(default, rename = "matrix")]
    _matrix: ResolvedKey<Lists>,
    /// An https, http or file URL.
    url: Option<String>,
    /// The file's SHA-256 checksum. Leave it out to be told the value.
    sha256: Option<String>,
    /// The file's BLAKE3 checksum, in place of `sha256`.
    blake3: Option<String>,
    /// The name to publish the file under. By default, the last part of the URL.
    file_name: Option<String>,
    /// Publishes the content of a tar or zip archive, or of a compressed file.
    unpack: Option<bool>,
    /// How many leading folders to drop from the names in an archive.
    strip_components: Option<usize>,
    /// A git repository, in place of `url`.
    git: Option<String>,
    /// The hash of the commit. Leave it out, or give a branch or tag, to be told the value.
    rev: Option<String>,
}

impl FetchTable {
    pub fn lower(self, name: String, place: Place) -> Result<Target> {
        let mut needs = Vec::new();
        let recipe: Box<dyn Recipe> = match (&self.url, &self.git) {
            (Some(url), None) => {
                let download = self.download(&name, url, place)?;
                if let Location::File(path) = &download.location {
                    needs.extend(need(path, || download.place.at("url")));
                }
                Box::new(download)
            }
            (None, Some(address)) => {
                // As in git, an address without a colon is a path.
                let is_path = !address.contains(':');
                let address =
                    &if is_path { place.at("git").path(address) } else { address.clone() };
                needs.extend(need(address.trim_start_matches("file://"), || place.at("git")));
                Box::new(self.checkout(address, place)?)
            }
            _ => return Err(place.error("a fetch needs either `url` or `git`")),
        };
        Ok(Target { name, needs, recipe })
    }

    fn download(&self, target: &str, url: &str, place: Place) -> Result<Download> {
        if self.rev.is_some() {
            return Err(place.at("rev").error("`rev` goes with `git`, not with `url`"));
        }
        let at = place.at("url");
        let location = match Location::parse(url).map_err(|error| at.error(error))? {
            Location::File(path) => Location::File(paths::from_folder(at.folder(), &path)),
            web => web,
        };
        let parse = |algorithm: Algorithm, text| {
            Checksum::parse(algorithm, text).map_err(|e| place.at(algorithm.name()).error(e))
        };
        let checksum = match (&self.sha256, &self.blake3) {
            (None, None) => None,
            (Some(text), None) => Some(parse(Algorithm::Sha256, text)?),
            (None, Some(text)) => Some(parse(Algorithm::Blake3, text)?),
            _ => return Err(place.at("blake3").error("give `sha256` or `blake3`, not both")),
        };
        let unpack = self.unpack.unwrap_or(false);
        if self.strip_components.is_some() && !unpack {
            return Err(place.at("strip_components").error("this needs `unpack = true`"));
        }
        let file_name = match &self.file_name {
            Some(name) => paths::confined(name).ok_or_else(|| {
                place.at("file_name").error("this must be a path inside the target's folder")
            })?,
            None => default_name(&location, unpack).unwrap_or_else(|| target.into()),
        };
        let strip_components = self.strip_components.unwrap_or(0);
        let named = self.file_name.is_some();
        Ok(Download { place, location, checksum, unpack, file_name, named, strip_components })
    }

    fn checkout(&self, address: &str, place: Place) -> Result<Checkout> {
        let of_urls = [
            ("sha256", self.sha256.is_some()),
            ("blake3", self.blake3.is_some()),
            ("file_name", self.file_name.is_some()),
            ("unpack", self.unpack.is_some()),
            ("strip_components", self.strip_components.is_some()),
        ];
        if let Some((key, _)) = of_urls.into_iter().find(|(_, given)| *given) {
            return Err(place.at(key).error(format!("`{key}` goes with `url`, not with `git`")));
        }
        let revision = Revision::parse(self.rev.as_deref().unwrap_or("HEAD"));
        Ok(Checkout { place, address: address.into(), revision })
    }
}

/// The default file name: the last part of the address, without a compression extension if the file
/// is unpacked.
fn default_name(location: &Location, unpack: bool) -> Option<String> {
    let name = location.last_part()?;
    let path = Path::new(&name);
    let is_compressed = |extension| ["gz", "bz2", "xz", "zst"].iter().any(|e| extension == *e);
    let compressed = unpack && path.extension().is_some_and(is_compressed);
    paths::confined(if compressed { path.file_stem() } else { path.file_name() }?.to_str()?)
}
