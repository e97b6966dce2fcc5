//! Reads the compiler options of a manifest or a T1 file.

use std::path::PathBuf;

use anyhow::Result;
use graphrun_kernels::{reads_files, split_options, unquote};

use crate::input::Place;

/// Splits compiler options into words, and moves the folders of `-I` to `include`, since graphrun
/// resolves every include itself. Without `include`, `-I` is an error.
pub fn compiler_options(
    options: &[String],
    place: &Place,
    mut include: Option<&mut Vec<PathBuf>>,
) -> Result<Vec<String>> {
    let mut words = options.iter().flat_map(|option| split_options(option));
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        match (unquote(&word).strip_prefix("-I"), &mut include) {
            (Some(""), Some(include)) => {
                let folder =
                    words.next().ok_or_else(|| place.error("`-I` needs a folder after it"));
                include.push(unquote(&folder?).into());
            }
            (Some(folder), Some(include)) => include.push(folder.into()),
            (None, _) if !reads_files(&word) => kept.push(word),
            _ => {
                return Err(place.error(format!(
                    "with `{word}` here, a header's edit would go unnoticed; name the folder in \
                     `include`, and #include the file"
                )));
            }
        }
    }
    Ok(kept)
}
