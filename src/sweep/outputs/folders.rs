//! Gives each of a target's problems a folder of its own for its outputs.

use std::collections::HashSet;

/// File systems allow 255 bytes in a name.
const MOST_BYTES: usize = 255;

/// The folder names that earlier problems have taken.
#[derive(Default)]
pub struct ProblemFolders(HashSet<String>);

/// The usual folder of a problem with this label. Different labels may give the same name.
pub fn usual_name(label: &str) -> String {
    label.replace(' ', ",").replace(|c: char| c.is_control() || matches!(c, '/' | '\\'), "_")
}

impl ProblemFolders {
    /// Takes a free name: the usual one if possible, or else that with a number, as in `n=4~2`.
    pub fn take(&mut self, usual: &str) -> String {
        let (mut suffix, mut number) = (String::new(), 1);
        loop {
            let stem = &usual[..usual.floor_char_boundary(MOST_BYTES - suffix.len())];
            let name = format!("{stem}{suffix}");
            if self.0.insert(name.clone()) {
                return name;
            }
            number += 1;
            suffix = format!("~{number}");
        }
    }
}
