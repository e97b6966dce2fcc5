//! Gets machine code from NVIDIA's driver. The binary that the driver hands out is PTX, which it
//! would compile again on every load.
//!
//! A build leaves a cubin in the driver's cache folder, and the driver accepts a cubin as a program
//! binary. Neither is documented, so the PTX is always kept to fall back on.

use memchr::memmem::find;

use super::driver::Driver;
use super::private_cache::PrivateCache;
use crate::backend::nvidia::cubin;
use crate::model::device::Device;
use crate::model::signature::Signature;

/// Watches the driver's cache during one build.
pub(super) struct CubinCapture(PrivateCache);

impl CubinCapture {
    pub fn begin(device: &Device) -> Option<Self> {
        (Driver::of(device) == Driver::Nvidia)
            .then(|| PrivateCache::before_build("cuda", 1..=usize::MAX))?
            .map(Self)
    }

    /// The cubin that the build has added to the cache, if exactly one new cubin has these kernels.
    pub fn finish(self, kernels: &[Signature]) -> Option<Vec<u8>> {
        let files = self.0.added().filter(|entry| entry.file_type().is_file());
        let entries = files.filter_map(|file| std::fs::read(file.path()).ok());
        let mut cubins: Vec<_> =
            entries.filter_map(|entry| Some(cubin::split(&entry)?.0.to_vec())).collect();
        cubins.retain(|cubin| {
            kernels
                .iter()
                .all(|kernel| find(cubin, format!(".text.{}\0", kernel.name).as_bytes()).is_some())
        });
        cubins.pop().filter(|_| cubins.is_empty())
    }
}
