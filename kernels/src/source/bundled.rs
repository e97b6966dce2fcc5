//! The bundled sources, as a folder that includes can search.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use graphrun_cache::Digest;

use super::files::SourceFiles;
use crate::model::source::Source;

macro_rules! embed {
    ($($name:literal),*; $($cuda:literal),*) => {
        &[
            $(($name, include_str!(concat!("../../cl/", $name))),)*
            $((concat!("cuda/", $cuda), include_str!(concat!("../../cuda/", $cuda))),)*
        ]
    };
}

/// The name and text of each bundled source and header.
pub const SOURCES: &[(&str, &str)] = embed![
    "contraction.cl",
    "dilate.cl",
    "dilate_strip.h",
    "gemm.cl",
    "gemm_operand.h",
    "gemm_pack.h",
    "gemm_scalar.h",
    "gemm_store.h",
    "gemm_tensor.h",
    "gemm_tile.h",
    "ptx.h",
    "softmax.cl",
    "softmax_split.cl",
    "vector.h";
    "gemm.cu",
    "gemm_fma.h",
    "gemm_layout.h",
    "gemm_load.h",
    "gemm_mma.h",
    "gemm_pack.h",
    "gemm_ring.h",
    "gemm_scale.h",
    "gemm_schedule.h",
    "gemm_split.h",
    "gemm_store.h",
    "gemm_types.h",
    "gemm_wgmma.h",
    "ptx.h",
    "softmax.cu",
    "unaligned.h"
];

/// The name of the folder of bundled files. No such folder exists on disk.
pub const BUNDLED: &str = "graphrun-library";

impl Source {
    /// Whether all of the source's files are bundled ones, unchanged.
    pub fn is_bundled(&self) -> bool {
        static DIGESTS: LazyLock<Vec<Digest>> =
            LazyLock::new(|| SOURCES.iter().map(|(_, text)| Digest::of(text)).collect());
        self.files().iter().all(|(_, digest)| DIGESTS.contains(digest))
    }
}

/// Serves the bundled files, and passes every other path on to the files that it wraps, if any.
pub struct WithBundled<'a>(pub Option<&'a dyn SourceFiles>);

impl SourceFiles for WithBundled<'_> {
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
