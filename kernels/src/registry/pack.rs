//! A pack is one file of built programs, for shipping with an application. It consists of a title
//! line, a checksum, and the programs in postcard's encoding.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use graphrun_cache::{Digest, Store};
use serde::{Deserialize, Serialize};

use super::stored::Compiled;
use crate::model::device::Device;
use crate::model::program::{Built, Program};

const TITLE: &[u8] = b"graphrun pack ";
const FORMAT: &[u8] = b"1\n";
const FALLBACK: &str = "compiling from source instead";

/// Programs for one device and driver.
#[derive(Serialize, Deserialize)]
pub struct Pack {
    device: Vec<(String, String)>,
    programs: BTreeMap<Digest, Built>,
}

/// The facts about a device that a binary depends on. Unlike a timing, a binary does not depend on
/// the number of cores.
fn identity(device: &Device) -> Vec<(String, String)> {
    let parts = device.identity().into_iter().filter(|(label, _)| *label != "compute units");
    parts.map(|(label, value)| (label.into(), value)).collect()
}

impl Pack {
    /// An empty pack for this device.
    pub fn new(device: &Device) -> Self {
        Self { device: identity(device), programs: BTreeMap::new() }
    }

    /// Adds a stored program.
    pub fn add(&mut self, store: &Store, compiled: Compiled) -> Result<()> {
        let binary = compiled.load(store).context("a binary has just left the store; run again")?;
        let built = Built { binary, log: compiled.warnings, kernels: compiled.kernels };
        self.programs.insert(compiled.fingerprint, built);
        Ok(())
    }

    /// How many programs the pack holds.
    pub fn count(&self) -> usize {
        self.programs.len()
    }

    /// The bytes of the pack's file.
    pub fn encode(&self) -> Vec<u8> {
        let body = postcard::to_stdvec(self).expect("a pack is plain data");
        [TITLE, FORMAT, Digest::of(&body).as_bytes(), &body].concat()
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let rest = bytes.strip_prefix(TITLE).context("it is damaged, or is no pack")?;
        let rest = rest.strip_prefix(FORMAT).context("it is damaged, or from a later release")?;
        let (checksum, body) = rest.split_first_chunk().context("it is damaged")?;
        ensure!(Digest::of(body).as_bytes() == checksum, "it is damaged");
        postcard::from_bytes(body).context("it is damaged")
    }

    /// Says how the pack's device differs from this one, if it does.
    fn difference(&self, device: &Device) -> Option<String> {
        let mut parts = self.device.iter().zip(identity(device));
        let ((label, then), (_, now)) = parts.find(|(then, now)| *then != now)?;
        Some(format!("it was built for the {label} `{then}`, and not `{now}`"))
    }
}

/// The packs that fit a device.
#[derive(Default)]
pub struct Packs(Vec<Pack>);

impl Packs {
    /// Opens the packs, and returns a warning for each file that cannot be used. A product may ship
    /// one pack for each device, so packs for other devices cause a warning only if none fits.
    pub fn open<'a>(
        paths: impl IntoIterator<Item = &'a Path>,
        read: impl Fn(&Path) -> Result<Option<Vec<u8>>>,
        device: &Device,
    ) -> (Self, Vec<String>) {
        let (mut packs, mut warnings, mut foreign) = (Vec::new(), Vec::new(), Vec::new());
        for path in paths {
            let warning =
                |why| format!("cannot use the pack {}: {why}; {FALLBACK}", path.display());
            match read(path).and_then(|bytes| Pack::decode(&bytes.context("it does not exist")?)) {
                Ok(pack) => match pack.difference(device) {
                    None => packs.push(pack),
                    Some(difference) => foreign.push(warning(difference)),
                },
                Err(error) => warnings.push(warning(format!("{error:#}"))),
            }
        }
        warnings.extend(foreign.into_iter().filter(|_| packs.is_empty()));
        (Self(packs), warnings)
    }

    /// The packed build of exactly this source, options and defines.
    pub fn find(&self, program: &Program) -> Option<&Built> {
        self.0.iter().find_map(|pack| pack.programs.get(&program.fingerprint()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_and_flipped_bit_is_noticed() {
        let bytes = Pack::new(&Device::typical_gpu()).encode();
        assert!(Pack::decode(&bytes).is_ok());
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(Pack::decode(&flipped).is_err() && Pack::decode(&bytes[..bit / 8]).is_err());
        }
    }

    #[test]
    fn a_foreign_pack_is_mentioned_only_if_none_fits() {
        let device = Device::typical_gpu();
        let older = Device { driver: "1.0".into(), ..device.clone() };
        let warnings = |paths: &[&str]| {
            let read = |path: &Path| {
                Ok(Some(Pack::new(if path == "older" { &older } else { &device }).encode()))
            };
            Packs::open(paths.iter().map(Path::new), read, &device).1
        };
        assert!(warnings(&["older"])[0].contains("the driver `1.0`"));
        assert!(warnings(&["older", "ours"]).is_empty());
    }
}
