//! The checksums that pin a download.

use std::fmt;

use anyhow::{Result, ensure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Sha256,
    Blake3,
}

impl Algorithm {
    /// The algorithm's key in a manifest.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sha256 => "sha256",
            Self::Blake3 => "blake3",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checksum {
    pub algorithm: Algorithm,
    /// The checksum in lower-case hexadecimal.
    pub hex: String,
}

impl Checksum {
    pub fn parse(algorithm: Algorithm, text: &str) -> Result<Self> {
        ensure!(
            text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit()),
            "a {} checksum is 64 hexadecimal digits; leave it out to be told the file's",
            algorithm.name()
        );
        Ok(Self { algorithm, hex: text.to_ascii_lowercase() })
    }
}

impl fmt::Display for Checksum {
    /// Writes the checksum as a line of a manifest.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = \"{}\"", self.algorithm.name(), self.hex)
    }
}
