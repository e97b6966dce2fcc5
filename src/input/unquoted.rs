//! Finds the expression or the text that lacks its quotes, behind a syntax error in TOML.

use std::ops::Range;

use toml::de::DeTable;

const LONGEST: usize = 200;

/// The value around the error at `at`, if quotes around it mend that error.
pub fn value_at(text: &str, at: usize) -> Option<Range<usize>> {
    let before = text.get(..at)?;
    let start = before.rfind(['=', '[', ',', '\n']).map_or(0, |mark| mark + 1);
    let start = text.len() - text[start..].trim_start_matches([' ', '\t']).len();
    let mut depth = 0_usize;
    let is_end = |c: char| {
        let is_end = c == '\n' || (depth == 0 && ",]}#".contains(c));
        depth = (depth + usize::from("([".contains(c))).saturating_sub(")]".contains(c).into());
        is_end
    };
    let end = text[start..].find(is_end).map_or(text.len(), |length| start + length);
    let value = text[start..end].trim_end();
    let line = text[before.rfind('\n').map_or(0, |newline| newline + 1)..].lines().next()?.trim();
    let is_header = line.starts_with('[') && !line.contains(',');
    let is_word = value.starts_with(|c: char| c.is_alphanumeric() || "_(-./".contains(c));
    let is_flag = ["true", "false"].iter().any(|flag| value.eq_ignore_ascii_case(flag));
    if is_header || is_flag || !is_word || value.len() > LONGEST || value.contains(['"', '\\']) {
        return None;
    }
    let quoted = format!("{}\"{value}\"{}", &text[..start], &text[start + value.len()..]);
    let next_error = DeTable::parse(&quoted).err().map(|error| error.span().unwrap_or(at..at));
    let is_mended = next_error.is_none_or(|span| !(start..=end + 2).contains(&span.start));
    is_mended.then_some(start..start + value.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_are_advised_only_where_they_help() {
        for (text, value) in [
            ("global = [n]", Some("n")),
            ("global = [8, t, i]\n", Some("t")),
            ("global = [2 * n ]", Some("2 * n")),
            ("global = [\n  cdiv(n, 4) * 4,\n]", Some("cdiv(n, 4) * 4")),
            ("args = [{ type = f32, value = 1 }]", Some("f32")),
            ("source = k.cl # here", Some("k.cl")),
            ("a = True", None),
            ("a = = 3", None),
            ("a 3\nb = 1", None),
            ("a = 1\na = 2", None),
            ("[kernel.a b]", None),
        ] {
            let at = DeTable::parse(text).unwrap_err().span().unwrap().start;
            assert_eq!(value_at(text, at).map(|span| &text[span]), value, "{text}");
        }
    }
}
