//! Recognises what a build by hand has left in an input folder.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The endings of compiled files that are not ELF files or archives of them.
const ENDINGS: [&str; 9] = ["bc", "class", "fatbin", "gch", "hsaco", "mod", "pch", "ptx", "spv"];

/// Whether a file is a compiler's or a linker's output.
pub fn is_compiled(file: &Path) -> bool {
    let mut start = [0; 4];
    let has_magic = File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && [b"\x7fELF", b"!<ar"].contains(&&start);
    has_magic || file.extension().is_some_and(|ending| ENDINGS.iter().any(|known| ending == *known))
}
