//! What can be read from a stored binary without a driver.

use graphrun_cache::Digest;

use super::cuda::compile::Listing;
use super::nvidia::cubin;
use crate::model::device::Device;
use crate::model::language::Language;
use crate::model::program::Binary;

impl Binary {
    /// A digest of the code, on a device whose compiler gives equal bytes for equal code.
    pub fn code_digest(&self, device: &Device) -> Option<Digest> {
        match device.language {
            Language::Cuda => self.object_file().map(Digest::of),
            Language::OpenCl => self.ptx(device).map(Digest::of),
        }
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

    /// The machine code as an ELF file, if the binary holds one.
    pub fn object_file(&self) -> Option<&[u8]> {
        self.0.iter().rev().find_map(|part| Some(cubin::split(part)?.0))
    }
}
