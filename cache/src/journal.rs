//! The list of what a run has used. While the run lasts, it keeps those files from being
//! collected; afterwards it is the run's contribution to the index.

use crate::Digest;
use crate::shelf::Sort;

/// One use of a record or blob.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Use {
    pub sort: Sort,
    pub digest: Digest,
    /// The size of the file if the run wrote it, and 0 if it was there.
    pub added: u64,
}

const ENTRY_SIZE: usize = 1 + 32 + 8;

impl Use {
    pub fn append_to(&self, journal: &mut Vec<u8>) {
        journal.push(if self.sort == Sort::Record { b'r' } else { b'b' });
        journal.extend_from_slice(self.digest.as_bytes());
        journal.extend_from_slice(&self.added.to_le_bytes());
    }
}

/// The entries of a journal. A damaged one is at worst a use that never was, or one forgotten.
pub(crate) fn uses(journal: &[u8]) -> impl Iterator<Item = Use> {
    journal.as_chunks::<ENTRY_SIZE>().0.iter().filter_map(|entry| {
        let sort = match entry[0] {
            b'r' => Sort::Record,
            b'b' => Sort::Blob,
            _ => return None,
        };
        let digest = Digest::from_bytes(*entry[1..].first_chunk()?);
        Some(Use { sort, digest, added: u64::from_le_bytes(*entry.last_chunk()?) })
    })
}

/// How many bytes a journal's run added to the store.
pub(crate) fn added(journal: &[u8]) -> u64 {
    uses(journal).fold(0, |sum, entry| sum.saturating_add(entry.added))
}
