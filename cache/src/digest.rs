//! BLAKE3 digests, the names of everything in the store.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A BLAKE3 digest. It is hexadecimal in text formats and 32 bytes in binary ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    /// The digest of some bytes.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(blake3::hash(bytes.as_ref()).into())
    }

    /// The digest of a file's content, read in pieces.
    pub fn of_file(path: &Path) -> io::Result<Self> {
        Ok(Self::of_copy(&mut File::open(path)?, &mut io::sink())?.0)
    }

    /// Copies a stream, and returns the digest and the length of what was copied.
    pub(crate) fn of_copy(
        from: &mut dyn Read,
        to: &mut dyn Write,
    ) -> Result<(Self, u64), CopyError> {
        let mut hasher = blake3::Hasher::new();
        let mut buffer = [0; 32 * 1024];
        loop {
            match from.read(&mut buffer) {
                Ok(0) => return Ok((Self(hasher.finalize().into()), hasher.count())),
                Ok(count) => {
                    hasher.update(&buffer[..count]);
                    to.write_all(&buffer[..count]).map_err(CopyError::Write)?;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(CopyError::Read(error)),
            }
        }
    }

    pub(crate) fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// The digest of a value's binary serialisation. That form marks where each field ends, so
    /// `("ab", "c")` and `("a", "bc")` have different digests.
    ///
    /// # Panics
    /// If the type needs a self-describing format, as `#[serde(flatten)]` does.
    pub fn of_value(value: &(impl Serialize + ?Sized)) -> Self {
        Self::of(postcard::to_stdvec(value).expect("hashed types have a binary form"))
    }

    /// The raw bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

/// Which end of a copy failed.
pub(crate) enum CopyError {
    Read(io::Error),
    Write(io::Error),
}

impl From<CopyError> for io::Error {
    fn from((CopyError::Read(error) | CopyError::Write(error)): CopyError) -> Self {
        error
    }
}

impl fmt::Display for Digest {
    /// Writes hexadecimal. A precision, as in `{digest:.8}`, limits the number of digits.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&blake3::Hash::from(self.0).to_hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:.12}")
    }
}

impl FromStr for Digest {
    type Err = anyhow::Error;

    fn from_str(hex: &str) -> anyhow::Result<Self> {
        Ok(Self(blake3::Hash::from_hex(hex)?.into()))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_bytes(&self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::Error;
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(Error::custom)
        } else {
            <&[u8]>::deserialize(deserializer)?.try_into().map(Self).map_err(Error::custom)
        }
    }
}
