//! A fetch: a file, an archive or a commit from elsewhere, pinned so that it is fetched once.

mod archive;
mod checksum;
mod download;
mod git;
mod location;
mod table;
mod tree;

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, bail, ensure};
use graphrun_cache::{Digest, Record};
use graphrun_graph::{Key, Kind, Node, Outcome};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::{Deserialize, Serialize};

pub use archive::{refuse_a_swarm, unpack_tar_in};
pub use table::FetchTable;

use crate::input::document::Place;
use crate::input::error::refusal;
use crate::recipe::context::Context;
use crate::recipe::files::{Files, Listing};
use crate::recipe::target::{Artifact, Plan, Prerequisite, Product, Recipe};
use checksum::{Algorithm, Checksum};
use git::{Remote, Revision};
use location::Location;

const OFFLINE: &str = "it is not in the store, and --offline forbids the network";

/// What a fetch yields.
#[derive(Serialize, Deserialize)]
enum Fetched {
    /// One file, whose name is for the manifest to say.
    File(Digest),
    Tree(Listing),
}

impl Outcome for Fetched {
    fn blobs(&self) -> Vec<Digest> {
        match self {
            Self::File(digest) => vec![*digest],
            Self::Tree(tree) => tree.values().map(|content| content.digest).collect(),
        }
    }
}

/// A file, or the content of an archive.
struct Download {
    place: Place,
    location: Location,
    /// Without one, the file is fetched only to say what its checksum is.
    checksum: Option<Checksum>,
    unpack: bool,
    /// What a single file is published as.
    file_name: String,
    /// Whether the manifest gave that name.
    named: bool,
    strip_components: usize,
}

impl Download {
    /// The address is in the key so that a new URL beside an old checksum fails here as it would
    /// from an empty store. Keys are shared, so its secrets are not.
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

    /// A download is filed under the checksum that it really has, so neither pasting that checksum
    /// nor a change of `unpack` repeats it.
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
        let show = |received, total: Option<u64>| {
            total.filter(|_| bar.length() != total).inspect(|&total| bar.set_length(total));
            bar.set_position(received);
        };
        let algorithm = self.checksum.as_ref().map_or(Algorithm::Sha256, |pin| pin.algorithm);
        download::download(&self.location, algorithm, cx.store(), &show)
    }
}

impl Recipe for Download {
    fn kind(&self) -> &'static str {
        "fetch"
    }

    fn make(&self, cx: &Context) -> Result<Product> {
        let key = self.key("fetch 1", self.checksum.as_ref()).text("unpack", self.unpack);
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

/// As tar's `--strip-components`, except that no file may replace another.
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

/// The files of one commit.
struct Checkout {
    place: Place,
    /// A URL or a path, in any form that git takes.
    address: String,
    revision: Revision,
}

impl Recipe for Checkout {
    fn kind(&self) -> &'static str {
        "fetch"
    }

    fn make(&self, cx: &Context) -> Result<Product> {
        let remote = Remote { address: &self.address, offline: cx.run.offline };
        let key = Key::new(Kind::Fetch, "git 1").text("git", &remote).text("rev", &self.revision);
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
