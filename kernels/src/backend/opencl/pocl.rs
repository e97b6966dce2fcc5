//! Saves PoCL from compiling code that never runs.
//!
//! When asked for a program's binary, PoCL first compiles each kernel into a library for
//! work-groups of any size. That takes longer than all the rest of a trial, and it is wasted: a
//! launch always compiles for its own size, from the bitcode in the binary. So graphrun puts a
//! placeholder for that library in the worker's cache. In the exported binary it then renames the
//! placeholder, so that no PoCL ever tries to run it.

use std::fs;

use super::driver::Driver;
use super::private_cache::PrivateCache;
use crate::model::device::{Device, DeviceKind};
use crate::model::fault::DeviceError;
use crate::model::signature::Signature;

/// The folder in which PoCL keeps a kernel's library for any size, and a name of the same length to
/// replace it with.
const ANY_SIZE: &str = "0-0-0";
const UNUSED: &str = "spare";
/// PoCL documents none of this, so placeholders are used only with the versions that were tested.
const VERSIONS_TRIED: [&str; 4] = ["3.1", "5.0", "6.0", "7.1"];

/// Puts placeholders in PoCL's cache for one build.
pub(super) struct Placeholders(PrivateCache);

impl Placeholders {
    pub fn begin(device: &Device) -> Option<Self> {
        let applies = cfg!(target_arch = "x86_64")
            && Driver::of(device) == Driver::Pocl
            && device.kind == DeviceKind::Cpu
            && VERSIONS_TRIED.iter().any(|version| device.driver.starts_with(version))
            && std::env::var_os("POCL_WORK_GROUP_SPECIALIZATION").is_none();
        // Each program has a folder two levels down.
        applies.then(|| PrivateCache::before_build("pocl", 2..=2))?.map(Self)
    }

    /// Exports the program that has just been built. `query` asks PoCL for the binary.
    pub fn export(
        self,
        kernels: &[Signature],
        query: impl FnOnce() -> Result<Vec<u8>, DeviceError>,
    ) -> Result<Vec<u8>, DeviceError> {
        // Where a placeholder cannot be written, PoCL compiles as usual.
        let _ = self.place(kernels);
        let mut binary = query()?;
        kernels.iter().for_each(|kernel| hide(&kernel.name, &mut binary));
        Ok(binary)
    }

    fn place(&self, kernels: &[Signature]) -> std::io::Result<()> {
        for program in self.0.added().filter(|entry| entry.path().join("program.bc").is_file()) {
            for Signature { name, .. } in kernels {
                let folder = program.path().join(name).join(ANY_SIZE);
                fs::create_dir_all(&folder)?;
                let library = empty_library(&format!("_pocl_kernel_{name}_workgroup"));
                fs::write(folder.join("part"), library)?;
                fs::rename(folder.join("part"), folder.join(format!("{name}.so")))?;
            }
        }
        Ok(())
    }
}

/// Renames a kernel's placeholder among the files that a binary lists.
fn hide(kernel: &str, binary: &mut [u8]) {
    let [placed, hidden] = [ANY_SIZE, UNUSED].map(|size| format!("/{size}/{kernel}.so"));
    let places: Vec<_> = memchr::memmem::find_iter(binary, &placed).collect();
    for at in places {
        binary[at..][..hidden.len()].copy_from_slice(hidden.as_bytes());
    }
}

/// The smallest x86-64 ELF library in which `dlsym` finds a symbol. It contains no executable code.
fn empty_library(symbol: &str) -> Vec<u8> {
    const DYNAMIC: u64 = 64 + 3 * 56;
    const SYMBOLS: u64 = DYNAMIC + 6 * 16;
    const HASH: u64 = SYMBOLS + 2 * 24;
    const NAMES: u64 = HASH + 5 * 4;
    let names = format!("\0{symbol}\0");
    let size = NAMES + names.len() as u64;

    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    let mut put = |width: usize, fields: &[u64]| {
        file.extend(fields.iter().flat_map(|field| field.to_le_bytes().into_iter().take(width)));
    };
    // The header: a shared object with three segments and no sections.
    put(2, &[3, 62, 1, 0]);
    put(8, &[0, 64, 0]);
    put(2, &[0, 0, 64, 56, 3, 0, 0, 0]);
    // PT_LOAD, PT_DYNAMIC and PT_GNU_STACK, each to read and write.
    for (kind, start, end) in [(1, 0, size), (2, DYNAMIC, SYMBOLS), (0x6474_e551, 0, 0)] {
        put(4, &[kind, 6]);
        put(8, &[start, start, start, end - start, end - start, 4096]);
    }
    // DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT and DT_NULL.
    put(8, &[4, HASH, 5, NAMES, 6, SYMBOLS, 10, size - NAMES, 11, 24, 0, 0]);
    // The null symbol, then a global function.
    put(8, &[0; 3]);
    put(2, &[1, 0, 0x12, 1]);
    put(8, &[NAMES, 0]);
    // One bucket, which leads to that function.
    put(4, &[1, 2, 1, 0, 0]);
    file.extend(names.bytes());
    file
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use std::ffi::CString;
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn the_placeholder_loads_and_has_its_one_symbol() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, empty_library("wanted")).unwrap();
        let path = CString::new(file.path().as_os_str().as_bytes()).unwrap();
        // SAFETY: the strings end in NUL, and the library has no code that loading could run.
        let found = unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            assert!(!library.is_null());
            [c"wanted", c"other"].map(|name| !libc::dlsym(library, name.as_ptr()).is_null())
        };
        assert_eq!(found, [true, false]);
    }

    #[test]
    fn only_the_placeholder_is_renamed() {
        let mut binary = *b"/a/0-0-0/a.so /a/10-0-0/a.so /b/0-0-0/b.so";
        hide("a", &mut binary);
        assert_eq!(&binary, b"/a/spare/a.so /a/10-0-0/a.so /b/0-0-0/b.so");
    }
}
