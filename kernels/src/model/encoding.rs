//! The one way from bytes to text: for a file, however the user's editor saved it, and for what a
//! compiler or a command has printed.

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

/// Returns the text without its byte-order mark. A byte that is not UTF-8 is read as Windows' Latin-1,
/// so that changing one such byte to another changes the text.
pub fn decode(bytes: &[u8]) -> String {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    if encoding != UTF_8 {
        return encoding.decode(bytes).0.into();
    }
    let latin = |bytes| WINDOWS_1252.decode_without_bom_handling(bytes).0;
    let chunks = bytes[mark..].utf8_chunks();
    chunks.flat_map(|chunk| [chunk.valid().into(), latin(chunk.invalid())]).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_usual_encoding_gives_the_same_text() {
        for file in [
            &b"\xc3\xa9\xc3\xa8"[..],
            b"\xef\xbb\xbf\xc3\xa9\xe8",
            b"\xe9\xe8",
            b"\xff\xfe\xe9\0\xe8\0",
        ] {
            assert_eq!(super::decode(file), "éè");
        }
    }
}
