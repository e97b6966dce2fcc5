//! Describes what is installed in a virtual environment of Python or conda.
//!
//! The description holds no path, so equal environments in different places give equal keys.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use graphrun_cache::Digest;
use parking_lot::Mutex;

use super::record::Files;

const VENV_CONFIG: &str = "pyvenv.cfg";
const CONDA_PACKAGES: &str = "conda-meta";

pub(super) struct VirtualEnvironment<'a> {
    root: &'a Path,
}

impl<'a> VirtualEnvironment<'a> {
    /// Returns the environment that a folder of programs belongs to, if there is one.
    pub fn of_programs(folder: &'a Path) -> Option<Self> {
        let root = folder.parent()?;
        (root.join(VENV_CONFIG).is_file() || root.join(CONDA_PACKAGES).is_dir())
            .then_some(Self { root })
    }

    /// Returns a digest of the installed packages, and makes `files` depend on them.
    pub fn digest(&self, files: &Files) -> Result<Digest> {
        // A record of its own keeps the environment's files out of the provenance and of bundles.
        let own = Files::new(files.facts());
        let config = own.text(&self.root.join(VENV_CONFIG))?.unwrap_or_default();
        let sees_system = config.lines().find(|line| line.starts_with("include-system-site"));
        // These names hold each package's version and build.
        let conda = own.names_in(&self.root.join(CONDA_PACKAGES))?;
        let lib = self.root.join("lib");
        // A conda environment has thousands of libraries here, which are not Python's.
        let mut pythons = own.names_in(&lib)?.unwrap_or_default();
        pythons.retain(|name| name.starts_with("python") || name.starts_with("pypy"));
        let mut packages = BTreeMap::new();
        for python in pythons {
            let folder = lib.join(&python).join("site-packages");
            packages.insert(python, packages_in(&own, &folder, conda.is_some())?);
        }
        files.depend_on(&own.seen());
        Ok(Digest::of_value(&(sees_system, conda, packages)))
    }
}

/// Returns digests that stand for everything in a `site-packages` folder. An installed package
/// counts by its `RECORD`, and any other file by its content.
fn packages_in(files: &Files, folder: &Path, is_conda: bool) -> Result<BTreeMap<String, Digest>> {
    let names = files.names_in(folder)?.unwrap_or_default();
    let mut unlisted = BTreeSet::from_iter(&names);
    let mut digests = BTreeMap::new();
    for name in names.iter().filter(|name| name.ends_with(".dist-info")) {
        if let Some(record) = PackageRecord::read(files, &folder.join(name).join("RECORD"))? {
            unlisted.retain(|other| *other != name && !record.top_names.contains(*other));
            digests.insert(name.clone(), record.digest);
        }
    }
    for name in unlisted.into_iter().filter(|name| *name != "__pycache__") {
        let path = folder.join(name);
        let paths = match path.is_dir() {
            // conda installs large packages without a `RECORD`, and its own list covers them.
            true if is_conda => Vec::new(),
            true => files
                .files_under(&path)?
                .into_iter()
                .flatten()
                .map(|file| path.join(file))
                .collect(),
            false => vec![path],
        };
        let mut contents = Vec::new();
        for path in paths.iter().filter(|path| path.extension() != Some("pyc".as_ref())) {
            contents.push((path.strip_prefix(folder)?, files.content(path)?));
        }
        digests.insert(name.clone(), Digest::of_value(&contents));
    }
    Ok(digests)
}

/// What a package's `RECORD`, the installer's list of its files and their hashes, says.
struct PackageRecord {
    digest: Digest,
    /// The entries of `site-packages` that belong to the package.
    top_names: BTreeSet<String>,
}

impl PackageRecord {
    fn read(files: &Files, path: &Path) -> Result<Option<Arc<Self>>> {
        /// A record can have megabytes, and every step of a project asks for the same ones.
        static PARSED: LazyLock<Mutex<HashMap<Digest, Arc<PackageRecord>>>> =
            LazyLock::new(Mutex::default);
        let Some(content) = files.content(path)? else { return Ok(None) };
        if let Some(record) = PARSED.lock().get(&content.digest) {
            return Ok(Some(Arc::clone(record)));
        }
        let record = Arc::new(Self::parse(&files.text(path)?.unwrap_or_default()));
        PARSED.lock().insert(content.digest, Arc::clone(&record));
        Ok(Some(record))
    }

    fn parse(text: &str) -> Self {
        // Launchers in `bin`, byte code and the installer's notes differ between equal environments.
        let varies = |line: &str| {
            line.starts_with("../") || line.contains(".pyc,") || line.contains(".dist-info/")
        };
        let lines = BTreeSet::from_iter(text.lines().filter(|line| !varies(line)));
        let top_names = lines.iter().filter_map(|line| line.split(['/', ',']).next());
        Self { digest: Digest::of_value(&lines), top_names: top_names.map(String::from).collect() }
    }
}
