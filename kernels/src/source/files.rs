//! How source files are read and named.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use encoding_rs::{Encoding, UTF_8};
use graphrun_cache::Digest;
use regex::bytes::Regex;

use super::lex::{Lexed, lex, regex};
use super::raw_string::unwrapped;

/// Where source files come from.
pub trait SourceFiles {
    /// A file's bytes, or `None` if there is no such file.
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>>;

    /// The files in a folder and its direct subfolders, relative to it.
    fn nearby(&self, folder: &Path) -> Result<Vec<PathBuf>>;
}

/// A file's bytes, without a byte-order mark and with Unix line ends. UTF-16, which no driver reads,
/// becomes UTF-8, and a C++ raw string around the code is removed. Every other byte stays, whatever
/// its encoding is.
pub(crate) fn normalized(bytes: &[u8]) -> Vec<u8> {
    static LINE_END: LazyLock<Regex> = LazyLock::new(|| regex(r"\r\n?"));
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
    let text = LINE_END.replace_all(text.as_deref().map_or(&bytes[mark..], str::as_bytes), b"\n");
    unwrapped(&text).unwrap_or_else(|| text.into())
}

/// The digest of a [`normalized`] file. Stores and packs know a file by its text as UTF-8, which
/// serves as long as only comments have other bytes.
pub(super) fn text_digest(text: &[u8]) -> Digest {
    let only_comments_differ = || {
        let Lexed { lines, is_certain } = lex(text);
        let mut tokens = lines.iter().flat_map(|line| &line.tokens);
        is_certain && !tokens.any(|token| token.text.contains(char::REPLACEMENT_CHARACTER))
    };
    match String::from_utf8_lossy(text) {
        Cow::Owned(repaired) if only_comments_differ() => Digest::of(repaired),
        _ => Digest::of(text),
    }
}

/// The one path that identifies a file, whichever links or detours lead to it.
pub(crate) fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| tidy_path(path))
}

/// The path without `.` and with each `..` cancelled against the name before it.
pub fn tidy_path(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match (part, tidy.components().next_back()) {
            (Component::CurDir, _) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(tidy.pop()),
            _ => tidy.push(part),
        }
    }
    tidy
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_that_is_not_utf_8_counts_unless_it_is_certainly_in_a_comment() {
        assert_eq!(text_digest(b"a; // \xa9 1999"), Digest::of("a; // \u{fffd} 1999"));
        for text in [&b"\"\xe9\""[..], b"'\xe9'", b"a\xe9", b"R\"(\" // \xe9 )\""] {
            assert_eq!(text_digest(text), Digest::of(text), "{}", text.escape_ascii());
        }
    }
}
