//! Reads, hashes and copies single files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use graphrun_cache::Digest;
use graphrun_graph::{Content, Subject};
use graphrun_kernels::SourceFiles;

use super::record::{Files, unreadable};
use crate::input::{Document, encoding, on_disk, refusal};

/// The size of the largest manifest, config or source file.
const MOST_TEXT: u64 = 64 << 20;

impl Files<'_> {
    /// Returns a file's digest without keeping its bytes, or `None` if there is no such file.
    pub fn content(&self, path: &Path) -> Result<Option<Content>> {
        let content = match self.published(path)? {
            Some((listing, rest)) => listing.get(&*rest.to_string_lossy()).copied(),
            None => self.observe(Subject::File(self.locate(path)))?,
        };
        content.inspect(|content| self.note_input(path, content.digest));
        Ok(content)
    }

    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        self.read_at_most(path, u64::MAX)
    }

    /// Reads a file, which must still have the content that went into a key.
    pub fn read_unchanged(&self, path: &Path, Content { digest, .. }: Content) -> Result<Vec<u8>> {
        let bytes = fs::read(self.locate(path)).ok().filter(|bytes| Digest::of(bytes) == digest);
        bytes.or_else(|| self.store?.blob(digest)).with_context(|| changed(path))
    }

    /// Returns a file's text, without a byte-order mark and with Unix line ends.
    pub fn text(&self, path: &Path) -> Result<Option<String>> {
        Ok(self
            .read_at_most(path, MOST_TEXT)?
            .map(|bytes| encoding::decode(&bytes).replace("\r\n", "\n")))
    }

    /// Reads a TOML, JSON or YAML file that must exist.
    pub fn document(&self, path: &Path) -> Result<Arc<Document>> {
        let missing = || refusal(format!("{} does not exist", path.display()));
        Document::new(path, self.text(path)?.ok_or_else(missing)?)
    }

    pub(super) fn read_at_most(&self, path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
        if self.published(path)?.is_some() {
            return self
                .content(path)?
                .map(|content| self.read_unchanged(path, content))
                .transpose();
        }
        let (id, bytes) = self.facts.read(&self.locate(path), limit).map_err(|error| {
            // A header that cannot be read is an error only in the variants that include it.
            let _ = self.observe(Subject::Stat(on_disk(path)));
            unreadable(path, &error)
        })?;
        self.depend_on(&[id]);
        self.facts.get(id).1.inspect(|content| self.note_input(path, content.digest));
        Ok(bytes)
    }

    /// Copies a file, which must still have the content that went into a key.
    pub fn stage(&self, path: &Path, content: Content, to: &Path) -> Result<()> {
        let to = &on_disk(to);
        let copy = || {
            fs::create_dir_all(to.parent().unwrap_or(to))?;
            let intact =
                fs::copy(self.locate(path), to).is_ok() && Digest::of_file(to)? == content.digest;
            if !intact {
                let _ = fs::remove_file(to);
                if !self.store.map_or(Ok(false), |store| store.copy_blob(content.digest, to))? {
                    fs::copy(self.locate(path), to)?;
                    bail!(changed(path));
                }
            }
            Ok(fs::set_permissions(
                to,
                fs::Permissions::from_mode(if content.executable { 0o755 } else { 0o644 }),
            )?)
        };
        copy().with_context(|| format!("cannot stage {}", path.display()))
    }
}

impl SourceFiles for Files<'_> {
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        self.read_at_most(path, MOST_TEXT)
    }

    fn nearby(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        Ok(self.descend(folder, 2, false)?.unwrap_or_default())
    }
}

fn changed(path: &Path) -> String {
    format!("{} changed while graphrun was using it; run again", path.display())
}
