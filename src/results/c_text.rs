//! Writes users' text into C, where it must stay text.

/// Fills the `@NAME@` fields of a template. Every other part of it names a field, so the user's text is
/// never searched for one.
pub fn fill<'a>(template: &'a str, fields: &'a [(&str, String)]) -> String {
    let parts = template.split('@').enumerate();
    let field = |(at, part): (usize, &'a str)| {
        fields.iter().find(|(name, _)| at % 2 == 1 && *name == part).map_or(part, |(_, text)| text)
    };
    parts.map(field).collect()
}

pub fn identifier(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("k{name}") }
}

/// A string with any text in it. A question mark is escaped, since two could start a trigraph.
pub fn literal(text: impl AsRef<[u8]>) -> String {
    let escaped = text.as_ref().iter().map(|&byte| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", byte as char),
        b'\n' => "\\n".into(),
        b' '..=b'~' => (byte as char).into(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", String::from_iter(escaped))
}

/// Defines an array of these bytes and a NUL. Compilers limit the length of a string, but not of an array.
pub fn array(name: &str, bytes: &[u8]) -> String {
    let line = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte},"))) + "\n";
    format!(
        "static const unsigned char {name}[] = {{\n{}0}};\n",
        String::from_iter(bytes.chunks(32).map(line))
    )
}

/// Text that can stand on one line of a comment.
pub fn remark(text: &str) -> String {
    text.replace(char::is_control, " ")
        .replace("*/", "* /")
        .replace("/*", "/ *")
        .replace("??", "? ?")
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_cannot_leave_its_comment() {
        assert_eq!(super::remark("a*/\n#b"), "a* / #b");
    }
}
