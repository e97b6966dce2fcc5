//! The result of one piece of work, and its form on disk.

use crate::Digest;

/// The result of one piece of work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The kind of work, such as "build". Statistics are grouped by kind.
    pub kind: String,
    /// The result itself, in whatever form its maker chose.
    pub payload: Vec<u8>,
    /// The blobs that the result needs. They are kept, checked and shared with it.
    pub blobs: Vec<Digest>,
}

/// The kind of a record that stays out of the shared cache starts with this.
const LOCAL: &str = "local ";

impl Record {
    /// Marks the record as one that is never uploaded to a shared cache.
    #[must_use]
    pub fn local(self) -> Self {
        Self { kind: format!("{LOCAL}{}", self.kind), ..self }
    }

    pub(crate) fn is_local(&self) -> bool {
        self.kind.starts_with(LOCAL)
    }

    /// The record's form on disk: a checksum, the kind, the list of blobs and the payload.
    pub(crate) fn encode(&self, key: Digest) -> Vec<u8> {
        let mut bytes = postcard::to_extend(&(&self.kind, &self.blobs), vec![0; blake3::OUT_LEN])
            .expect("a vector grows as needed");
        bytes.extend_from_slice(&self.payload);
        let (sum, body) = bytes.split_at_mut(blake3::OUT_LEN);
        sum.copy_from_slice(checksum(key, body).as_bytes());
        bytes
    }

    /// Returns `None` unless `bytes` are exactly what was written for this key.
    pub(crate) fn decode(key: Digest, bytes: &[u8]) -> Option<Self> {
        let (sum, body) = bytes.split_first_chunk()?;
        if checksum(key, body).as_bytes() != sum {
            return None;
        }
        let ((kind, blobs), payload) = postcard::take_from_bytes(body).ok()?;
        Some(Self { kind, blobs, payload: payload.to_vec() })
    }
}

/// The checksum depends on the key, so that a record stored under the wrong key counts as damaged.
fn checksum(key: Digest, body: &[u8]) -> blake3::Hash {
    blake3::keyed_hash(key.as_bytes(), body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_truncation_flipped_bit_and_other_key_is_noticed() {
        let key = Digest::of("key");
        let record = Record { kind: "run".into(), payload: vec![1, 2, 3], blobs: vec![key] };
        let bytes = record.encode(key);
        assert_eq!(Record::decode(key, &bytes), Some(record));
        assert_eq!(Record::decode(Digest::of("other"), &bytes), None);
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(Record::decode(key, &flipped), None);
            assert_eq!(Record::decode(key, &bytes[..bit / 8]), None);
        }
    }
}
