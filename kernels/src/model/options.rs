//! Compiler options as people write them, with quotes around spaces.

use serde::Serialize;

/// Among a CUDA program's options, these say that only nvcc, or only NVRTC, may compile it.
pub const USE_NVCC: &str = "--compiler=nvcc";
/// See [`USE_NVCC`].
pub const USE_NVRTC: &str = "--compiler=nvrtc";

/// The options that name a folder of headers.
const FOLDER_OPTIONS: [&str; 7] = [
    "-I",
    "-isystem",
    "-iquote",
    "-idirafter",
    "--include-directory",
    "--include-path",
    "-internal-isystem",
];
/// The options that make the compiler read a file before the source.
const FILE_OPTIONS: [&str; 5] = ["-include", "--include", "-imacros", "--imacros", "--pre-include"];
/// The starts of further options that make the compiler read files.
const OTHER_READERS: [&str; 5] = ["@", "-Wp,", "-iwithprefix", "-isysroot", "--sysroot"];

/// What an option does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum Meaning {
    /// Defines a macro with this value.
    Define(String, String),
    Undefine(String),
    /// Searches this folder for headers.
    Folder(String),
    /// Includes this file before the source.
    ForcedInclude(String),
    Other(String),
}

/// Whether a compiler option makes the compiler read files, which no key would cover.
pub fn reads_files(option: &str) -> bool {
    let option = unquote(option);
    let mut starts = FOLDER_OPTIONS.iter().chain(&FILE_OPTIONS).chain(&OTHER_READERS);
    starts.any(|start| option.starts_with(start))
}

/// Cuts a text into words at the spaces that are neither quoted nor escaped. The words keep their
/// quotes. A quote that is never closed is an ordinary character.
pub fn split_options(text: &str) -> Vec<String> {
    let (mut words, mut word) = (Vec::new(), String::new());
    let (mut open_quote, mut is_escaped) = (None, false);
    for (at, c) in text.char_indices() {
        match c {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' if open_quote != Some('\'') => is_escaped = true,
            _ if open_quote == Some(c) => open_quote = None,
            _ if open_quote.is_some() => {}
            '"' | '\'' if text[at + 1..].contains(c) => open_quote = Some(c),
            _ if c.is_whitespace() => {
                words.push(std::mem::take(&mut word));
                continue;
            }
            _ => {}
        }
        word.push(c);
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

/// A word as a shell would pass it on, except that a character constant such as `-DC='a'` keeps its
/// quotes.
pub fn unquote(word: &str) -> String {
    let value = word.split_once('=').map_or("", |(_, value)| value);
    let is_character = matches!(value.as_bytes(), [b'\'', _, b'\''] | [b'\'', b'\\', _, b'\''])
        && !value.contains(' ');
    match shlex::split(word).as_deref() {
        Some([plain]) if !is_character => plain.clone(),
        _ => word.into(),
    }
}

/// What each option among these words does, with the one or two words that spell it.
pub(crate) fn parse(mut words: &[String]) -> Vec<(Meaning, &[String])> {
    let mut options = Vec::new();
    while let Some(first) = words.first().map(|word| unquote(word)) {
        let names = ["-D", "--define-macro", "-U", "--undefine-macro"]
            .iter()
            .chain(&FOLDER_OPTIONS)
            .chain(&FILE_OPTIONS);
        let name = names.copied().find(|name| first.starts_with(name)).unwrap_or_default();
        let (operand, length) = match (&first[name.len()..], words.get(1)) {
            ("", Some(next)) if !name.is_empty() => (unquote(next), 2),
            (joined, _) => (joined.trim_start_matches('=').to_owned(), 1),
        };
        let meaning = match name {
            "" => Meaning::Other(operand),
            "-D" | "--define-macro" => {
                let (name, value) = operand.split_once('=').unwrap_or((&operand, "1"));
                Meaning::Define(name.into(), value.into())
            }
            "-U" | "--undefine-macro" => Meaning::Undefine(operand),
            _ if FOLDER_OPTIONS.contains(&name) => Meaning::Folder(operand),
            _ => Meaning::ForcedInclude(operand),
        };
        options.push((meaning, &words[..length]));
        words = &words[length..];
    }
    options
}

pub(crate) fn meanings(words: &[String]) -> Vec<Meaning> {
    parse(words).into_iter().map(|(meaning, _)| meaning).collect()
}

/// The options other than `-D` and `-U`.
pub(crate) fn without_macros(words: &[String]) -> Vec<String> {
    let others = parse(words).into_iter();
    let others = others
        .filter(|(meaning, _)| !matches!(meaning, Meaning::Define(..) | Meaning::Undefine(_)));
    others.flat_map(|(_, words)| words.to_vec()).collect()
}

/// Separates the options that a driver can be given from the defines that it cannot. Drivers agree
/// on `-DNAME="a b"`, but each has its own idea of single quotes and backslashes.
pub(crate) fn extract_quoted_defines(words: &[String]) -> (Vec<String>, Vec<(String, String)>) {
    let (mut options, mut defines) = (Vec::new(), Vec::new());
    let is_portable = |word: &String| {
        unquote(word) == *word || !(word.starts_with('"') || word.contains(['\'', '\\']))
    };
    for (meaning, words) in parse(words) {
        match meaning {
            _ if words.iter().all(is_portable) => options.extend_from_slice(words),
            Meaning::Define(name, value) => defines.push((name, value)),
            _ => options.extend(words.iter().map(|word| unquote(word))),
        }
    }
    (options, defines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_drivers_disagree_on_is_respelled() {
        let text =
            r#"-w  -DA="a b" -DC='c' -DQ=it's -DS=\"s.h\" -D "T=unsigned int" "-g" -DE=a\ b"#;
        let (options, defines) = extract_quoted_defines(&split_options(text));
        assert_eq!(options, ["-w", "-DA=\"a b\"", "-DC='c'", "-DQ=it's", "-g"]);
        let expected = [("S", "\"s.h\""), ("T", "unsigned int"), ("E", "a b")];
        assert_eq!(defines, expected.map(|(name, value)| (name.into(), value.into())));
    }
}
