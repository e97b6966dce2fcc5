//! The bundled `.cl` files, as a folder that includes can search.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::library::SOURCES;
use graphrun_kernels::{Source, SourceFiles};
use parking_lot::Mutex;

use crate::files::Files;

/// The name of that folder, which exists on no disk.
pub const FOLDER: &str = "graphrun-library";

/// The bundled files, and the project's if there is one.
pub struct WithLibrary<'a>(pub Option<&'a Files<'a>>);

impl SourceFiles for WithLibrary<'_> {
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        match (path.strip_prefix(FOLDER), self.0) {
            (Ok(wanted), _) => Ok(SOURCES
                .iter()
                .find(|(name, _)| Path::new(name) == wanted)
                .map(|(_, text)| text.as_bytes().into())),
            (_, files) => files.map_or(Ok(None), |files| SourceFiles::read(files, path)),
        }
    }

    fn nearby(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        match self.0 {
            Some(files) if folder != Path::new(FOLDER) => files.nearby(folder),
            _ => Ok(SOURCES.iter().map(|(name, _)| name.into()).collect()),
        }
    }
}

/// A bundled file with its headers.
pub fn bundled(name: &'static str) -> Result<Arc<Source>> {
    static GATHERED: Mutex<BTreeMap<&str, Arc<Source>>> = Mutex::new(BTreeMap::new());
    let mut gathered = GATHERED.lock();
    let gather = || {
        Source::gather(&Path::new(FOLDER).join(name), &[], &[], &WithLibrary(None)).map(Arc::new)
    };
    let source = gathered.get(name).cloned().map_or_else(gather, Ok)?;
    Ok(Arc::clone(gathered.entry(name).or_insert(source)))
}
