//! Patterns that stand for the names of files or targets, as in `*_f32`.

use std::path::Path;

use glob::MatchOptions;

/// The part of a path that stands for any number of folders, even none.
pub const ANY_FOLDERS: &str = "**";

/// Whether a name or a path has a wildcard.
pub fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// The names that a pattern without `/` stands for. As in a shell, a wildcard does not match a leading
/// dot. A name may itself look like a pattern, and then stands only for itself.
pub fn matching<'a>(pattern: &str, names: impl Iterator<Item = &'a str> + Clone) -> Vec<&'a str> {
    if let Some(name) = names.clone().find(|name| *name == pattern) {
        return vec![name];
    }
    let Ok(pattern) = glob::Pattern::new(pattern) else { return Vec::new() };
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    names.filter(|name| pattern.matches_with(name, options)).collect()
}

/// Whether a path is one that a pattern stands for, or lies inside or above one.
pub fn overlap(pattern: &Path, path: &Path) -> bool {
    let parts = pattern.iter().zip(path).take_while(|(part, _)| *part != ANY_FOLDERS);
    let mut parts = parts.map(|(part, name)| (part.to_string_lossy(), name.to_string_lossy()));
    parts.all(|(part, name)| !matching(&part, [&*name].into_iter()).is_empty())
}
