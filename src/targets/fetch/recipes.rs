//! The two recipes of a fetch: a download from a URL, and a checkout from git.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, bail, ensure};
use graphrun_cache::{Digest, Record};
use graphrun_graph::{Key, Kind, Node};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::archive;
use super::checksum::{Algorithm, Checksum};
use super::download::{self, OFFLINE};
use super::git::{Remote, Revision};
use super::location::Location;
use super::tree::Fetched;
use crate::input::{Place, refusal};
use crate::recipe::{Artifact, Context, Files, Listing, Plan, Prerequisite, Product, Recipe};

/// The recipe that downloads a file, and may unpack it.
pub struct Download {
    pub place: Place,
    pub location: Location,
    /// Without a checksum, the file is fetched only to tell the user its checksum.
    pub checksum: Option<Checksum>,
    pub unpack: bool,
    /// The name under which a single file is published.
    pub file_name: String,
    /// Whether the manifest gave that name.
    pub named: bool,
    pub strip_components: usize,
}

impl Download {
    /// The key includes the URL, so that a new URL with an old checksum fails here, as it would
    /// with an empty store. Keys reach shared caches, so the URL's secrets are left out or hashed.
    fn key(&self, action: &str, checksum: Option<&Checksum>) -> Key {
        Key::new(Kind::Fetch, action)
            .text("url", &self.location)
            .content("the URL's query", Digest::of(self.location.query()))
            .text("checksum", checksum.map_or("", |checksum| &checksum.hex))
    }

    fn execute(&self, cx: &Context) -> Result<Fetched> {
        let digest = self.pinned_file(cx)?;
        if !self.unpack {
            return Ok(Fetched::File(digest));
        }
        let _busy = cx.busy()?;
        let scratch = cx.store().scratch()?;
        let path = scratch.path().join("archive");
        ensure!(cx.store().copy_blob(digest, &path)?, "it has just gone from the store; run again");
        archive::unpack(&path, cx.store())
            .with_context(|| format!("cannot unpack {} ({})", self.location, self.place.line()))
    }

    /// Returns the downloaded file, checked against its checksum. The download is stored under the
    /// checksum that it really has, so pasting that checksum or changing `unpack` does not repeat
    /// it.
    fn pinned_file(&self, cx: &Context) -> Result<Digest> {
        let filed_as = |checksum| self.key("download 1", Some(checksum)).digest();
        let earlier = self.checksum.as_ref().and_then(|pin| cx.store().record(filed_as(pin)));
        if let Some(&digest) = earlier.as_ref().and_then(|record| record.blobs.first()) {
            return Ok(digest);
        }
        let (digest, found) = self
            .transfer(cx)
            .with_context(|| format!("cannot fetch {} ({})", self.location, self.place.line()))?;
        let record = Record { kind: "download".into(), payload: Vec::new(), blobs: vec![digest] };
        cx.store().put_record(filed_as(&found), &record)?;
        match &self.checksum {
            Some(pin) if *pin == found => Ok(digest),
            Some(pin) => bail!(
                "{} does not match its checksum ({})\n  expected {pin}\n  received {found}\n\
                 If the file was meant to change, paste the second.",
                self.location,
                self.place.at(pin.algorithm.name()).line(),
            ),
            None => {
                let error = self.place.error("a download needs a checksum");
                Err(refusal(format!("{error}\nIf you trust what is there now, add:\n{found}")))
            }
        }
    }

    fn transfer(&self, cx: &Context) -> Result<(Digest, Checksum)> {
        if cx.run.offline && matches!(self.location, Location::Web(_)) {
            return Err(refusal(OFFLINE));
        }
        let style = "{prefix} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}";
        let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(style)?);
        let bar = bar.with_prefix(cx.name.to_owned()).with_finish(ProgressFinish::AndClear);
        let bar = cx.run.progress.add(bar);
        let algorithm = self.checksum.as_ref().map_or(Algorithm::Sha256, |pin| pin.algorithm);
        download::download(&self.location, algorithm, cx.store(), &bar)
    }
}

impl Recipe for Download {
    fn kind(&self) -> &'static str {
        "fetch"
    }

    fn make(&self, cx: &Context) -> Result<Product> {
        let key = self.key("fetch 2", self.checksum.as_ref()).text("unpack", self.unpack);
        let tree = match cx.demand(&Node::new("", key), || self.execute(cx))? {
            Fetched::File(digest) => Listing::from([(self.file_name.clone(), digest.into())]),
            Fetched::Tree(_) if self.named => {
                let cause = "this is an archive, whose files have names of their own";
                return Err(self.place.at("file_name").error(cause));
            }
            Fetched::Tree(tree) => tree,
        };
        let stripped = without_leading_folders(tree, self.strip_components);
        Ok(product(stripped.map_err(|error| self.place.at("strip_components").error(error))?))
    }

    fn declared_outputs(&self) -> Vec<String> {
        if self.unpack { Vec::new() } else { vec![self.file_name.clone()] }
    }
}

/// Drops leading folders like tar's `--strip-components`, except that no file may replace another.
fn without_leading_folders(tree: Listing, count: usize) -> Result<Listing> {
    if count == 0 {
        return Ok(tree);
    }
    let mut stripped = Listing::new();
    for (name, content) in &tree {
        let Some(rest) = name.splitn(count.saturating_add(1), '/').nth(count) else { continue };
        ensure!(stripped.insert(rest.into(), *content).is_none(), "two files would be {rest:?}");
    }
    ensure!(!stripped.is_empty(), "no file is that many folders deep");
    Ok(stripped)
}

/// The recipe that fetches the files of one git commit.
pub struct Checkout {
    pub place: Place,
    /// A URL or a path, in any form that git takes.
    pub address: String,
    pub revision: Revision,
}

impl Recipe for Checkout {
    fn kind(&self) -> &'static str {
        "fetch"
    }

    fn make(&self, cx: &Context) -> Result<Product> {
        let remote = Remote { address: &self.address, offline: cx.run.offline };
        let key = Key::new(Kind::Fetch, "git 2").text("git", &remote).text("rev", &self.revision);
        let fetch = || {
            let tree = remote.fetch(&self.revision, cx.store());
            let place = || self.place.at("rev").line();
            tree.map(Fetched::Tree).with_context(|| format!("cannot fetch {remote} ({})", place()))
        };
        match cx.demand(&Node::new("", key), fetch)? {
            Fetched::Tree(tree) => {
                if tree.contains_key(".gitmodules") {
                    cx.warn("submodules are left out; give each a fetch of its own");
                }
                Ok(product(tree))
            }
            Fetched::File(_) => bail!("the stored commit is not a tree"),
        }
    }

    fn plan(&self, files: &Files, plan: &mut Plan) -> Result<()> {
        if !plan.needs.iter().any(|need| need.name == "git") {
            let found = files.program("git")?.is_some();
            plan.needs.push(Prerequisite { name: "git".into(), found });
        }
        Ok(())
    }
}

fn product(tree: Listing) -> Product {
    let files = tree.into_iter().map(|(name, content)| (name, Artifact::Stored(content)));
    Product { files: BTreeMap::from_iter(files), ..Product::default() }
}
