//! Stand-ins for the C library's headers, which NVRTC lacks but many kernels include.
//!
//! Every header has the same text. nvcc includes most of them in any program, so sources that were
//! written for it often name only some of those that they need.

use std::path::PathBuf;
use std::{fs, io};

/// The folder, inside a worker's own, that holds the headers.
const FOLDER: &str = "c-library";
const HEADERS: &str = "assert float inttypes limits math stdbool stddef stdint stdio stdlib string";

/// The text of every header.
pub(crate) const TEXT: &str = concat!(
    "#ifndef GRAPHRUN_C_LIBRARY\n#define GRAPHRUN_C_LIBRARY\n",
    include_str!("integers.h"),
    include_str!("floats.h"),
    include_str!("functions.h"),
    "#endif\n"
);

/// A log without the warnings that a macro of these headers is defined again. `<cuda/std/cstdint>` has
/// the same macros, and spells them differently in each release.
pub(super) fn without_redefinitions(log: &str) -> String {
    let origin = format!(" of {FOLDER}/");
    let is_ours = |message: &str| message.contains("warning #47-D") && message.contains(&origin);
    let is_advice = |message: &str| message.starts_with("Remark: The warnings can be suppressed");
    log.split_inclusive("\n\n").filter(|message| !is_ours(message) && !is_advice(message)).collect()
}

/// Writes the headers under their names in C and in C++, and returns their folder.
pub(super) fn write() -> io::Result<PathBuf> {
    let folder = PathBuf::from(FOLDER);
    fs::create_dir_all(&folder)?;
    for name in HEADERS.split(' ').flat_map(|name| [format!("{name}.h"), format!("c{name}")]) {
        fs::write(folder.join(name), TEXT)?;
    }
    Ok(folder)
}
