//! Gets machine code from NVIDIA's driver. The binary that the driver hands out is PTX, which it
//! would compile again on every load.
//!
//! A build leaves a cubin in the driver's cache folder, and the driver accepts a cubin as a program
//! binary. Neither is documented, so the PTX is always kept to fall back on.

use memchr::memmem::find;

use super::driver::Driver;
use super::private_cache::PrivateCache;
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
            entries.filter_map(|entry| Some(embedded_elf(&entry)?.to_vec())).collect();
        cubins.retain(|cubin| {
            kernels
                .iter()
                .all(|kernel| find(cubin, format!(".text.{}\0", kernel.name).as_bytes()).is_some())
        });
        cubins.pop().filter(|_| cubins.is_empty())
    }
}

/// The 64-bit ELF file inside a cache entry. The file ends where the later of its two header tables
/// ends.
fn embedded_elf(entry: &[u8]) -> Option<&[u8]> {
    let elf = &entry[find(entry, b"\x7fELF\x02\x01")?..];
    let number = |at: usize, size: usize| {
        Some(elf.get(at..at + size)?.iter().rfold(0usize, |n, byte| n << 8 | usize::from(*byte)))
    };
    let table_end =
        |offset, sizes| number(offset, 8)?.checked_add(number(sizes, 2)? * number(sizes + 2, 2)?);
    elf.get(..table_end(0x20, 0x36)?.max(table_end(0x28, 0x3a)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_elf_file_is_cut_from_its_surroundings_unless_it_is_torn() {
        let mut elf = vec![0; 200];
        elf[..6].copy_from_slice(b"\x7fELF\x02\x01");
        (elf[0x28], elf[0x3a], elf[0x3c]) = (72, 64, 2);
        let entry = [b"the PTX".as_slice(), &elf, b"trailer"].concat();
        assert_eq!(embedded_elf(&entry), Some(elf.as_slice()));
        assert_eq!(embedded_elf(&entry[..150]), None);
    }
}
