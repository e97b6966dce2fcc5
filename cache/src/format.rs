//! The two files at the top of a store: `format` holds the version of its format, and `id` a random
//! identity.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::time::SystemTime;

use anyhow::{Result, bail};

use crate::Digest;
use crate::layout::StoreLayout;
use crate::lock::Lock;

pub(crate) const FORMAT_FILE: &str = "format";
const ID_FILE: &str = "id";
const PREFIX: &str = "graphrun store format ";
pub(crate) const VERSION: u64 = 1;

/// The content of the format file.
pub(crate) fn text() -> String {
    format!("{PREFIX}{VERSION}\n")
}

/// Whether a format file names the current version. A damaged file gives false, and the file of a
/// later release gives an error.
pub(crate) fn is_current(content: &[u8]) -> Result<bool> {
    let content = String::from_utf8_lossy(content);
    let version = content.lines().next().and_then(|line| line.strip_prefix(PREFIX)?.parse().ok());
    match version {
        Some(version) if version > VERSION => {
            bail!("it has format {version}, newer than the format {VERSION} of this graphrun")
        }
        _ => Ok(version == Some(VERSION)),
    }
}

/// The contents of a store's `format` and `id` files. Either file may be missing or damaged.
pub(crate) struct StoreHeader {
    pub has_current_format: bool,
    pub id: Option<Digest>,
}

impl StoreHeader {
    pub fn read(layout: &StoreLayout) -> Result<Self> {
        let current = is_current(&fs::read(layout.0.join(FORMAT_FILE)).unwrap_or_default())?;
        Ok(Self { has_current_format: current, id: read_id(layout) })
    }

    /// The store's identity, if both files are intact.
    pub fn intact_id(&self) -> Option<Digest> {
        self.id.filter(|_| self.has_current_format)
    }

    /// The names of the files that exist but cannot be understood.
    pub fn damaged(&self, layout: &StoreLayout) -> Vec<&'static str> {
        let files = [(FORMAT_FILE, self.has_current_format), (ID_FILE, self.id.is_some())];
        let damaged =
            files.into_iter().filter(|(name, intact)| !intact && layout.0.join(name).exists());
        damaged.map(|(name, _)| name).collect()
    }
}

/// Writes the `format` and `id` files, keeping an intact identity. Returns the identity, and the
/// names of the files that were damaged.
pub(crate) fn write_header(layout: &StoreLayout) -> Result<(Digest, Vec<&'static str>)> {
    let _collection_lock = Lock::take(&layout.collection_lock())?;
    // The files are read again under the lock, since another process may have been writing them.
    let header = StoreHeader::read(layout)?;
    let damaged = header.damaged(layout);
    let id = header.id.unwrap_or_else(random_id);
    for name in &damaged {
        // The file is moved aside rather than replaced, since it may be one of the user's own.
        let path = layout.0.join(name);
        fs::rename(&path, path.with_extension(format!("damaged-{:.16}", random_id())))?;
    }
    for (name, content) in [(FORMAT_FILE, text()), (ID_FILE, format!("{id}\n"))] {
        // The file is renamed into place, so that a kill cannot leave it empty and thus damaged.
        let pending = layout.0.join(format!("{name}.{:.16}", random_id()));
        fs::write(&pending, content)?;
        fs::rename(pending, layout.0.join(name))?;
    }
    Ok((id, damaged))
}

/// Removes the store's identity, so that it gets a new one when it is next opened.
pub(crate) fn forget_id(layout: &StoreLayout) -> io::Result<()> {
    fs::remove_file(layout.0.join(ID_FILE))
}

fn read_id(layout: &StoreLayout) -> Option<Digest> {
    fs::read_to_string(layout.0.join(ID_FILE)).ok()?.trim_end().parse().ok()
}

pub(crate) fn random_id() -> Digest {
    // The standard library seeds its hashers from the operating system.
    let random = RandomState::new();
    Digest::of_value(&(random.hash_one(SystemTime::now()), random.hash_one(std::process::id())))
}
