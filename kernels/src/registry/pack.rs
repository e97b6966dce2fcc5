//! A pack is one file of built programs, for shipping with an application. It consists of a title
//! line, a checksum, and the programs in postcard's encoding. The programs' own types follow, if
//! there are any.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use graphrun_cache::{Digest, Store};
use graphrun_graph::{Node, recall, remember};
use serde::{Deserialize, Serialize};

use super::stored::{Compilation, Compiled};
use super::types::{recall_types, remember_types};
use crate::backend::cuda::compile::Listing;
use crate::model::device::{Device, SETTINGS_LABEL};
use crate::model::language::Language;
use crate::model::program::{Built, Program};
use crate::model::type_layout::DeclaredTypes;

const TITLE: &[u8] = b"graphrun pack ";
const FORMAT: &[u8] = b"1\n";
const FALLBACK: &str = "compiling from source instead";

/// Programs for one device and driver.
#[derive(Serialize, Deserialize)]
pub struct Pack {
    device: Vec<(String, String)>,
    programs: BTreeMap<Digest, Built>,
    /// What the compiler has said about each program's types, so that it need not be asked again.
    #[serde(skip)]
    types: BTreeMap<Digest, DeclaredTypes>,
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
        Self { device: identity(device), programs: BTreeMap::new(), types: BTreeMap::new() }
    }

    /// Adds the stored build with this key, unless it has failed.
    pub fn add(&mut self, store: &Store, build: Digest) -> Result<()> {
        const GONE: &str = "a program has just left the store; run again";
        let Compilation(Ok(compiled)) = recall(store, build).context(GONE)? else { return Ok(()) };
        let binary = compiled.load(store).context(GONE)?;
        let Compiled { warnings, kernels, fingerprint, .. } = compiled;
        self.programs.insert(fingerprint, Built { binary, log: warnings, kernels });
        self.types.extend(recall_types(store, build).map(|types| (fingerprint, types)));
        Ok(())
    }

    /// How many programs the pack holds.
    pub fn count(&self) -> usize {
        self.programs.len()
    }

    /// The bytes of the pack's file.
    pub fn encode(&self) -> Vec<u8> {
        let body = match self.types.is_empty() {
            true => postcard::to_stdvec(self),
            false => postcard::to_stdvec(&(self, &self.types)),
        };
        let body = body.expect("a pack is plain data");
        [TITLE, FORMAT, Digest::of(&body).as_bytes(), &body].concat()
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let rest = bytes.strip_prefix(TITLE).context("it is damaged, or is no pack")?;
        let rest = rest.strip_prefix(FORMAT).context("it is damaged, or from a later release")?;
        let (checksum, body) = rest.split_first_chunk().context("it is damaged")?;
        ensure!(Digest::of(body).as_bytes() == checksum, "it is damaged");
        let (mut pack, rest): (Self, _) =
            postcard::take_from_bytes(body).context("it is damaged")?;
        if !rest.is_empty() {
            pack.types = postcard::from_bytes(rest).context("it is damaged")?;
        }
        Ok(pack)
    }

    /// Says how the pack's device differs from this one, if it does.
    fn difference(&self, device: &Device) -> Option<String> {
        let is_for_any_card = |any: &Device| self.device.first() == identity(any).first();
        let device =
            &device.architecture().filter(is_for_any_card).unwrap_or_else(|| device.clone());
        // Packs of release 0.1.0 hold the values of the driver's settings.
        let unmasked = (SETTINGS_LABEL.to_owned(), device.driver_settings.join(" "));
        let mut parts = self.device.iter().zip(identity(device));
        let ((label, then), (_, now)) =
            parts.find(|(then, now)| *then != now && **then != unmasked)?;
        Some(match label.as_str() {
            SETTINGS_LABEL => "it was built for the driver settings of another environment".into(),
            _ => format!("it was built for the {label} `{then}`, and not `{now}`"),
        })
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
    pub(super) fn find(&self, program: &Program) -> Option<&Built> {
        self.0.iter().find_map(|pack| pack.programs.get(&program.fingerprint()))
    }

    /// The packed build of a program, if nvcc or Triton has made it. The program's text does not tell
    /// all that those have read, so such a build counts only for as long as its pack is given.
    pub fn find_external(&self, program: &Program) -> Option<&Built> {
        self.find(program).filter(|built| {
            program.language == Language::Cuda && Listing::is_followed_in(&built.binary)
        })
    }

    /// If a pack has the program and the store does not, stores it as the outcome of its build node.
    pub fn unpack(&self, store: &Store, node: &Node, program: &Program) -> Result<()> {
        let is_missing = |_: &_| {
            self.find_external(program).is_none()
                && recall::<Compilation>(store, node.digest()).is_none()
        };
        let Some(built) = self.find(program).filter(is_missing) else { return Ok(()) };
        if let Some(types) = self.0.iter().find_map(|pack| pack.types.get(&program.fingerprint())) {
            remember_types(store, node.digest(), types.clone())?;
        }
        remember(store, node, &Compilation(Ok(Compiled::new(store, program, built.clone())?)))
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
    fn a_pack_holds_no_value_of_a_variable_but_fits_only_that_value() {
        let with = |setting: &str| Device {
            driver_settings: vec![setting.into()],
            ..Device::typical_gpu()
        };
        let (device, other) = (with("POCL_X=private"), with("POCL_X=other"));
        let (new, mut old) = (Pack::new(&device), Pack::new(&device));
        assert!(!String::from_utf8_lossy(&new.encode()).contains("private"));
        old.device.last_mut().unwrap().1 = "POCL_X=private".into();
        for pack in [new, old] {
            assert_eq!(pack.difference(&device), None);
            assert!(!pack.difference(&other).unwrap().contains("private"));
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
