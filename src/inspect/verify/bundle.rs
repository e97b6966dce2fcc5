//! Bundles: archives of results and of everything that they were made from. Equal files give an
//! equal archive.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use graphrun_cache::Digest;
use graphrun_graph::{FactId, Facts, Snapshot, Subject};
use tar::EntryType;
use tempfile::TempDir;

use super::index::{self, BundleIndex};
use crate::frontend::manifest;
use crate::input::paths::{self, RESULTS, results_of};
use crate::input::secrets::{is_secret, named_inputs, without_url_credentials};
use crate::input::{name_to_text, on_disk};
use crate::inspect::published::{alteration, own_provenance, published_targets};
use crate::make;
use crate::recipe::Files;
use crate::results::provenance;

/// The usual name of the archive's one folder.
const ROOT: &str = "bundle";

/// A file's path on this machine, and its digest.
type HashedFile = (PathBuf, Digest);

/// The targets and files that go into a bundle.
#[derive(Default)]
pub struct BundleContents {
    pub targets: BTreeSet<String>,
    /// The files, by their paths in the bundle.
    pub files: BTreeMap<String, HashedFile>,
    /// The folders under `results/` that no run in this project made.
    pub left_out: Vec<String>,
    /// The files that are left out because they seem to hold credentials, like [`Self::files`].
    pub secrets: BTreeMap<String, HashedFile>,
    /// The text that is packed for each manifest whose URLs hold credentials, by its path in the bundle.
    pub redacted: BTreeMap<String, Vec<u8>>,
}

impl BundleContents {
    /// Gathers the named targets and those that they need. An empty list of names means all targets
    /// that have results.
    pub fn gather(names: &[String]) -> Result<Self> {
        let snapshot = make::last_snapshot();
        let mut contents = Self::default();
        let mut open = if names.is_empty() { published_targets()? } else { names.to_vec() };
        let mut needed = BTreeSet::from_iter(names.iter().cloned());
        let mut origins = BTreeSet::new();
        while let Some(name) = open.pop() {
            if contents.targets.contains(&name) {
                continue;
            }
            let Some((origin, files)) = files_of_target(&name, &snapshot)? else {
                ensure!(
                    !needed.contains(&name),
                    "results/{name} has not been made here; run `graphrun make results/{name}`"
                );
                contents.left_out.push(name);
                continue;
            };
            for (path, digest) in files {
                if let Some(cause) = alteration(&path, digest, "what was recorded") {
                    bail!(
                        "results/{name} is out of date: {} {cause}; make it again",
                        path.display()
                    );
                }
                let owner = paths::owner(&path).map(|(owner, _)| owner);
                open.extend(owner.filter(|owner| needed.insert(owner.clone())));
                contents.files.insert(name_to_text(paths::in_bundle(&path)), (path, digest));
            }
            contents.targets.insert(name);
            origins.insert(origin);
        }
        ensure!(
            !contents.targets.is_empty(),
            "there are no results to bundle; run `graphrun make` first"
        );
        let (mut named, mut manifests) = (BTreeSet::new(), Vec::new());
        for origin in origins.iter().map(on_disk) {
            // Another tool's file includes no manifest, and names no inputs.
            let facts = Facts::default();
            let files = Files::new(&facts);
            let read = files.document(&origin).and_then(|it| manifest::written_out(&files, &it));
            if let Ok(resolved) = &read {
                let tables = contents.targets.iter().filter_map(|name| resolved.target(name));
                named.extend(tables.flat_map(|(_, table)| named_inputs(table)));
            }
            manifests.extend(read.map_or(vec![origin], |resolved| resolved.files));
        }
        let secrets =
            contents.files.extract_if(.., |_, (path, _)| is_secret(path) && !named.contains(path));
        contents.secrets = secrets.collect();
        for path in manifests {
            let name = name_to_text(paths::in_bundle(&path));
            contents.redacted.extend(
                std::fs::read(&path)
                    .ok()
                    .and_then(|text| without_url_credentials(&text))
                    .map(|text| (name, text)),
            );
        }
        Ok(contents)
    }

    /// Returns the name of the archive's folder. A CK program that was made from inside its own
    /// folder takes its name from that folder, so the archive must keep the name.
    fn root(&self) -> &str {
        let is_entry = |name: &&String| matches!(own_provenance(name), Ok(Some(found)) if found.manifest == ".cm/meta.json");
        self.targets.iter().find(is_entry).map_or(ROOT, String::as_str)
    }

    /// Writes the archive.
    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        let mut archive = tar::Builder::new(GzEncoder::new(out, flate2::Compression::fast()));
        let root = Path::new(self.root());
        let mut append = |name: &str, kind, size, executable, data: &mut dyn Read| {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(kind);
            header.set_size(size);
            header.set_mode(if executable { 0o755 } else { 0o644 });
            header.set_uid(0);
            header.set_gid(0);
            // The time is fixed, but is not zero, which some tools warn about.
            header.set_mtime(946_684_800);
            archive.append_data(&mut header, root.join(on_disk(name)), data)
        };
        let mut digests = BTreeMap::new();
        digests.extend(self.files.iter().map(|(name, (_, digest))| (name.clone(), *digest)));
        digests.extend(self.redacted.iter().map(|(name, text)| (name.clone(), Digest::of(text))));
        let secrets = self.secrets.keys().chain(self.redacted.keys()).cloned();
        let index = BundleIndex::render(digests, secrets.collect())?;
        append(index::FILE, EntryType::Regular, index.len() as u64, false, &mut &index[..])?;
        for (name, (path, digest)) in &self.files {
            if let Some(text) = self.redacted.get(name) {
                append(name, EntryType::Regular, text.len() as u64, false, &mut &text[..])?;
                continue;
            }
            let mut source =
                File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
            let metadata = source.metadata()?;
            let is_executable = paths::is_executable(&metadata);
            append(name, EntryType::Regular, metadata.len(), is_executable, &mut source)?;
            let intact =
                source.stream_position()? == metadata.len() && Digest::of_file(path)? == *digest;
            ensure!(intact, "{} changed while it was being packed; run again", path.display());
        }
        // An input folder must exist even if it held nothing but secrets.
        for (folder, _) in self.secrets.keys().filter_map(|name| name.rsplit_once('/')) {
            append(folder, EntryType::Directory, 0, true, &mut io::empty())?;
        }
        Ok(archive.into_inner()?.finish()?.flush()?)
    }
}

/// Returns the file that defines a target, and the files that the target read and published. They
/// come from its provenance, or else from the project's snapshot.
fn files_of_target(name: &str, snapshot: &Snapshot) -> Result<Option<(String, Vec<HashedFile>)>> {
    let mut files = Vec::new();
    let recorded = own_provenance(name)?;
    if let Some(recorded) = &recorded {
        let folder = results_of(name);
        files.extend(recorded.inputs.iter().map(|(path, digest)| (on_disk(path), *digest)));
        files.extend(
            recorded.outputs.iter().map(|(name, digest)| (folder.join(on_disk(name)), *digest)),
        );
        for name in recorded.measurements.iter().map(String::as_str).chain([provenance::FILE]) {
            let path = folder.join(on_disk(name));
            let digest = Digest::of_file(&path)
                .with_context(|| format!("cannot read {}", path.display()))?;
            files.push((path, digest));
        }
        return Ok(Some((recorded.manifest.clone(), files)));
    }
    let Some(made) = snapshot.made(name) else { return Ok(None) };
    // A step's program has an absolute path and is left out, since the other machine must have its
    // own.
    let of_project = |id: FactId| match snapshot.facts.get(id) {
        (Subject::File(path), Some(content)) if path.is_relative() => {
            Some((paths::tidy(&path), content.digest))
        }
        _ => None,
    };
    let definition = snapshot.note(&format!("{}{}", make::OUTLINE_NOTE, made.origin));
    let mut facts =
        Vec::from_iter(definition.iter().flat_map(|note| note.facts.clone()).chain(made.facts()));
    for (need, product) in made.needs.iter() {
        let need = snapshot.made(&need).filter(|need| need.product == product);
        facts.extend(
            need.with_context(|| format!("{RESULTS}/{name} is out of date; make it again"))?
                .outputs
                .iter(),
        );
    }
    Ok(Some((made.origin.into(), facts.into_iter().filter_map(of_project).collect())))
}

/// Unpacks a bundle into a temporary folder. Returns that folder, and the project's folder inside
/// it.
pub fn unpack(path: &Path) -> Result<(TempDir, PathBuf)> {
    let unpack = || {
        crate::targets::fetch::refuse_a_swarm(GzDecoder::new(File::open(path)?))?;
        let folder = tempfile::tempdir()?;
        let mut stream = GzDecoder::new(File::open(path)?);
        crate::targets::fetch::unpack_tar_in(&mut stream, folder.path())?;
        // Reading to the end verifies gzip's checksum, which comes after the last entry.
        io::copy(&mut stream, &mut io::sink())?;
        let mut roots = fs::read_dir(folder.path())?.flatten().map(|entry| entry.path());
        let root = roots.find(|root| root.join(index::FILE).is_file());
        let root = root.with_context(|| format!("it has no {}", index::FILE))?;
        anyhow::Ok((folder, root))
    };
    unpack().with_context(|| format!("cannot read {} as a bundle", path.display()))
}
