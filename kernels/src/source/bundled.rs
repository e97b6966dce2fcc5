//! The bundled `.cl` files, as a folder that includes can search.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::SourceFiles;
use crate::library::SOURCES;

/// The name of that folder, which exists on no disk.
pub const BUNDLED: &str = "graphrun-library";

/// The bundled files, and others if there are any.
pub struct WithLibrary<'a>(pub Option<&'a dyn SourceFiles>);

impl SourceFiles for WithLibrary<'_> {
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        match path.strip_prefix(BUNDLED) {
            Ok(wanted) => Ok(SOURCES
                .iter()
                .find(|(name, _)| Path::new(name) == wanted)
                .map(|(_, text)| text.as_bytes().into())),
            Err(_) => self.0.map_or(Ok(None), |files| files.read(path)),
        }
    }

    fn nearby(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        match self.0 {
            _ if folder == Path::new(BUNDLED) => {
                Ok(SOURCES.iter().map(|(name, _)| name.into()).collect())
            }
            Some(files) => files.nearby(folder),
            None => Ok(Vec::new()),
        }
    }
}
