//! A journal lists the records and blobs that one run has used. During the run, it protects those
//! files from garbage collection. After the run, it is merged into the index.

use std::path::Path;

use crate::Digest;
use crate::layout::FileKind;

/// One use of a record or blob.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct JournalEntry {
    pub kind: FileKind,
    pub digest: Digest,
    /// The size of the file if the run wrote it, and 0 if the file already existed.
    pub added: u64,
}

const ENTRY_SIZE: usize = 1 + 32 + 8;

impl JournalEntry {
    pub fn append_to(&self, journal: &mut Vec<u8>) {
        journal.push(if self.kind == FileKind::Record { b'r' } else { b'b' });
        journal.extend_from_slice(self.digest.as_bytes());
        journal.extend_from_slice(&self.added.to_le_bytes());
    }
}

/// The entries of a journal. They have no checksum, since a damaged entry can only invent or lose
/// one use of a file.
pub(crate) fn uses(journal: &[u8]) -> impl Iterator<Item = JournalEntry> {
    journal.as_chunks::<ENTRY_SIZE>().0.iter().filter_map(|entry| {
        let kind = match entry[0] {
            b'r' => FileKind::Record,
            b'b' => FileKind::Blob,
            _ => return None,
        };
        let digest = Digest::from_bytes(*entry[1..].first_chunk()?);
        Some(JournalEntry { kind, digest, added: u64::from_le_bytes(*entry.last_chunk()?) })
    })
}

/// Whether a path is a file with the length of a whole number of entries.
pub(crate) fn could_be_at(path: &Path) -> bool {
    let metadata = path.symlink_metadata();
    metadata.is_ok_and(|file| file.is_file() && file.len().is_multiple_of(ENTRY_SIZE as u64))
}

/// How many bytes a journal's run added to the store.
pub(crate) fn added(journal: &[u8]) -> u64 {
    uses(journal).fold(0, |sum, entry| sum.saturating_add(entry.added))
}
