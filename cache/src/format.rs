//! The two files that say what a store is: the version of its format, and its identity.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::time::SystemTime;

use anyhow::{Result, bail};

use crate::Digest;
use crate::lock::Lock;
use crate::shelf::Shelf;

pub(crate) const FORMAT_FILE: &str = "format";
const ID_FILE: &str = "id";
const LEAD: &str = "graphrun store format ";
pub(crate) const VERSION: u64 = 1;

/// The content of the format file.
pub(crate) fn text() -> String {
    format!("{LEAD}{VERSION}\n")
}

/// Whether a format file is ours; false if it is damaged, and an error if it is a later release's.
pub(crate) fn is_current(content: &[u8]) -> Result<bool> {
    let content = String::from_utf8_lossy(content);
    let version = content.lines().next().and_then(|line| line.strip_prefix(LEAD)?.parse().ok());
    match version {
        Some(version) if version > VERSION => {
            bail!("it has format {version}, newer than the format {VERSION} of this graphrun")
        }
        _ => Ok(version == Some(VERSION)),
    }
}

/// What a folder's two files say. Either may be missing or damaged.
pub(crate) struct Marks {
    current: bool,
    id: Option<Digest>,
}

impl Marks {
    pub fn read(shelf: &Shelf) -> Result<Self> {
        let current = is_current(&fs::read(shelf.0.join(FORMAT_FILE)).unwrap_or_default())?;
        Ok(Self { current, id: read_id(shelf) })
    }

    /// The identity, if both files are sound.
    pub fn id(&self) -> Option<Digest> {
        self.id.filter(|_| self.current)
    }

    /// The names of the files that are there but say nothing that makes sense.
    pub fn damaged(&self, shelf: &Shelf) -> Vec<&'static str> {
        let files = [(FORMAT_FILE, self.current), (ID_FILE, self.id.is_some())];
        let damaged =
            files.into_iter().filter(|(name, sound)| !sound && shelf.0.join(name).exists());
        damaged.map(|(name, _)| name).collect()
    }
}

/// Writes whichever of the two files is missing or damaged. Also gives the damaged ones' names.
pub(crate) fn establish(shelf: &Shelf) -> Result<(Digest, Vec<&'static str>)> {
    let _gate = Lock::take(&shelf.gate())?;
    // Read again: another process may have been in the middle of this.
    let marks = Marks::read(shelf)?;
    let damaged = marks.damaged(shelf);
    let id = marks.id.unwrap_or_else(random_id);
    for (name, content) in [(FORMAT_FILE, text()), (ID_FILE, format!("{id}\n"))] {
        // A file left empty by a kill would be reported as damaged.
        let aside = shelf.0.join(format!("{name}.new"));
        fs::write(&aside, content)?;
        fs::rename(aside, shelf.0.join(name))?;
    }
    Ok((id, damaged))
}

/// Makes the store take another identity when it is next opened.
pub(crate) fn forget_id(shelf: &Shelf) -> io::Result<()> {
    fs::remove_file(shelf.0.join(ID_FILE))
}

fn read_id(shelf: &Shelf) -> Option<Digest> {
    fs::read_to_string(shelf.0.join(ID_FILE)).ok()?.trim_end().parse().ok()
}

pub(crate) fn random_id() -> Digest {
    // The standard library seeds its hashers from the operating system.
    let random = RandomState::new();
    Digest::of_value(&(random.hash_one(SystemTime::now()), random.hash_one(std::process::id())))
}
