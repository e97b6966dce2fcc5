//! Takes a kernel out of the C++ raw strings in which libraries such as CLBlast keep it.

use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;

use super::lex::regex;

/// The content of a file that has nothing but raw strings and comments, or else `None`. Each line
/// keeps its number, so that the compiler's messages point at the user's file.
pub(super) fn unwrapped(mut rest: &[u8]) -> Option<Vec<u8>> {
    static GAP: LazyLock<Regex> = LazyLock::new(|| regex(r"\A(?:[\s;]|//[^\n]*|/\*(?s:.*?)\*/)*"));
    static OPENING: LazyLock<Regex> = LazyLock::new(|| regex(r#"\AR"([^\s()\\]{0,16})\("#));
    memmem::find(rest, b"R\"")?;
    let mut code: Option<Vec<u8>> = None;
    loop {
        let gap;
        (gap, rest) = rest.split_at(GAP.find(rest)?.end());
        if rest.is_empty() {
            return code;
        }
        let opening = OPENING.captures(rest)?;
        let (inside, closing) = (&rest[opening[0].len()..], [b")", &opening[1], b"\""].concat());
        let length = memmem::find(inside, &closing)?;
        let code = code.get_or_insert_default();
        code.extend(gap.iter().filter(|byte| **byte == b'\n').chain(&inside[..length]));
        rest = &inside[length + closing.len()..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{damaged, fuzz};

    const WRAPPED: &[u8] =
        b"// R\"(no)\" \xe9\n/* a\n*/ R\"(\none\n)\" // b\nR\"cl(f(\")\")\n)cl\";\n";

    #[test]
    fn only_a_file_of_raw_strings_is_unwrapped_and_its_lines_stay() {
        assert_eq!(unwrapped(WRAPPED).unwrap(), b"\n\n\none\n\nf(\")\")\n");
        for other in ["", "// R\"(a)\"", "R\"(open", "R\"(a)\" int b;", "auto s = R\"(a)\";"] {
            assert_eq!(unwrapped(other.as_bytes()), None, "{other}");
        }
    }

    #[test]
    fn a_damaged_file_never_grows() {
        fuzz(500, |random| {
            let file = damaged(random, WRAPPED);
            assert!(unwrapped(&file).is_none_or(|code| code.len() < file.len()));
        });
    }
}
