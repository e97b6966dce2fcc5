//! Turns file names into text and back, without losing a byte.
//!
//! Keys, listings and provenance hold names as text, but a name on disk need not be UTF-8: `café`
//! may have been saved in Latin-1. Each byte that is not UTF-8 is therefore written as one of the
//! last 128 private-use characters of Unicode. Every other name is its own text.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

/// A byte from 0x80 to 0xFF is written as the character with this number plus the byte.
const ESCAPES: u32 = 0x10_FF00;

fn escape(byte: u8) -> Option<char> {
    char::from_u32(ESCAPES + u32::from(byte))
}

fn escaped_byte(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(ESCAPES)?).ok().filter(|byte| !byte.is_ascii())
}

/// Returns the text that stands for a name on disk.
pub fn name_to_text(name: impl AsRef<OsStr>) -> String {
    let mut text = String::with_capacity(name.as_ref().len());
    for chunk in name.as_ref().as_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            match escaped_byte(character) {
                // A name that really has such a character must not be mistaken for an escape.
                Some(_) => text.extend(character.to_string().bytes().filter_map(escape)),
                None => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().copied().filter_map(escape));
    }
    text
}

/// Returns the path on disk for a path whose parts may have come from [`name_to_text`].
pub fn on_disk(path: impl AsRef<OsStr>) -> PathBuf {
    let mut bytes = Vec::with_capacity(path.as_ref().len());
    for chunk in path.as_ref().as_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            match escaped_byte(character) {
                Some(byte) => bytes.push(byte),
                None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
            }
        }
        bytes.extend(chunk.invalid());
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_comes_back_and_utf8_is_its_own_text() {
        for name in [&b"caf\xe9"[..], b"\xf4\x8f\xbf", "caf\u{10ffe9}".as_bytes(), b"\xff/\x80a"] {
            let name = OsStr::from_bytes(name);
            assert_eq!(on_disk(name_to_text(name)).as_os_str(), name);
        }
        assert_eq!(name_to_text("a/café 中"), "a/café 中");
    }
}
