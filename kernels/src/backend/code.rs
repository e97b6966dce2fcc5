//! What can be read from a stored binary without a driver.

use std::collections::BTreeMap;

use graphrun_cache::Digest;

use super::cuda::compile::Listing;
use super::nvidia::cubin;
use crate::model::device::Device;
use crate::model::encoding;
use crate::model::job::Launch;
use crate::model::language::Language;
use crate::model::measurement::{LOCAL_BYTES, Measurements};
use crate::model::options::without_macros;
use crate::model::program::{Binary, Program};
use crate::model::signature::Signature;

impl Binary {
    /// A digest of the machine code, on a device whose compiler gives equal bytes for equal code.
    pub(crate) fn code_digest(&self, program: &Program, device: &Device) -> Option<Digest> {
        let code = match device.language {
            Language::Cuda => Digest::of_value(&(
                Digest::of(cubin::split(&self.0[1])?.0),
                Listing::of(self)?.symbols,
            )),
            // Options such as a limit on registers act only after the PTX.
            Language::OpenCl => {
                Digest::of_value(&(self.ptx(device)?, without_macros(&program.options)))
            }
        };
        Some(Digest::of_value(&(code, device.unmasked_identity())))
    }

    /// The program in NVIDIA's portable assembly language.
    pub fn ptx(&self, device: &Device) -> Option<String> {
        match device.language {
            Language::Cuda => Some(Listing::of(self)?.ptx),
            Language::OpenCl => {
                let text =
                    str::from_utf8(&self.0[0]).ok().filter(|_| device.compute_capability > 0)?;
                Some(text.trim_end_matches('\0').into())
            }
        }
    }

    /// The forms that a driver loads, with the one that needs no further compiling first.
    pub fn forms(&self, device: &Device) -> Vec<Vec<u8>> {
        let native = cubin::split(&self.0[1]).unwrap_or_default().0.to_vec();
        let portable = match device.language {
            Language::Cuda => self.ptx(device).unwrap_or_default().into(),
            Language::OpenCl => self.0[0].to_vec(),
        };
        [native, portable].into_iter().filter(|form| !form.is_empty()).collect()
    }

    /// What the machine code calls each CUDA kernel and variable.
    pub fn symbols(&self, device: &Device) -> BTreeMap<String, String> {
        let listing = (device.language == Language::Cuda).then(|| Listing::of(self));
        listing.flatten().map(|listing| listing.symbols).unwrap_or_default()
    }

    /// What the compiler has told of the registers and the memory of a launch's kernel.
    pub fn resources(
        &self,
        device: &Device,
        kernels: &[Signature],
        launch: &Launch,
    ) -> Measurements {
        let symbol = self.symbols(device).remove(&launch.entry).unwrap_or(launch.entry.clone());
        let mut resources = cubin::resources(&self.assembler_report(device), &symbol);
        let declared = kernels
            .iter()
            .find(|kernel| kernel.name() == launch.entry)
            .map_or(0, Signature::local_memory);
        resources.insert(LOCAL_BYTES.into(), declared as f64 + launch.local_bytes() as f64);
        resources
    }

    /// The machine code, as the ELF files that the binary holds.
    pub fn object_files(&self) -> Vec<&[u8]> {
        let in_part =
            |part| std::iter::successors(cubin::split(part), |(_, rest)| cubin::split(rest));
        self.0.iter().flat_map(|part| in_part(part)).map(|(file, _)| file).collect()
    }

    /// What NVIDIA's assembler has said about the kernels' registers and memory.
    pub fn assembler_report(&self, device: &Device) -> String {
        let report = cubin::split(&self.0[1]).filter(|_| device.compute_capability > 0);
        report.map(|(_, report)| format!("\n{}", encoding::decode(report))).unwrap_or_default()
    }
}
