//! Refuses the words of a command that only a shell would understand.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::input::Place;

/// An operator by itself, or a redirection with its file's name attached, as in `2>/dev/null`.
static OPERATOR: LazyLock<Regex> = LazyLock::new(|| {
    let alone = r"<{1,3}|[0-9&]?>>?(&[0-9])?|\|[|&]?|&&?|;";
    let attached = r"(<|[0-9&]?>>?)[\w./{}-]*[./][A-Za-z][\w./{}-]*|(<<|>>|[0-9&]>>?)[A-Za-z]\w*";
    Regex::new(&format!(r"^\\*({alone}|{attached})$")).expect("the pattern is valid")
});

/// Returns the words as the program gets them. A backslash before an operator says that the
/// operator is meant as an argument, and is removed.
pub fn without_shell(words: &[String], place: &Place) -> Result<Vec<String>> {
    let ends_exec = |word: &str| word == ";" && words.iter().any(|word| word.starts_with("-exec"));
    let plain = |(index, word): (usize, &String)| {
        if !word.contains(['<', '>', '|', '&', ';']) || !OPERATOR.is_match(word) || ends_exec(word)
        {
            return Ok(word.clone());
        }
        word.strip_prefix('\\').map(String::from).ok_or_else(|| {
            place.at(index).error(format!(
                "there is no shell to give `{word}` a meaning; for one, write [\"sh\", \"-c\", {:?}]; \
                 to pass the word itself to the program, write '\\{word}'",
                words.join(" ")
            ))
        })
    };
    words.iter().enumerate().map(plain).collect()
}
