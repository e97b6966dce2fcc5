//! CK's substitutions in shell text: `$<<VARIABLE>>$` and `$#token#$`.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::action::is_plain_character;

static MARK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$<<([A-Za-z_][A-Za-z0-9_]*)>>\$|\$#([^$#\n]+)#\$").expect("the pattern is valid")
});

#[derive(Clone, Copy)]
pub enum Mark<'a> {
    Variable(&'a str),
    Token(&'a str),
}

pub enum Meaning {
    /// Literal text, such as a file's name. It is quoted to suit the place where it is inserted.
    Text(String),
    /// Shell code, which is inserted as it is.
    Shell(String),
}

/// The kind of quotes that are open at a point in a line.
#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Bare,
    Single,
    Double,
}

struct Line {
    text: String,
    quoting: Quoting,
    /// Whether the text ends in a backslash that escapes the next character.
    escaping: bool,
}

impl Line {
    fn push_shell(&mut self, shell: &str) {
        for character in shell.chars() {
            match (self.quoting, character) {
                _ if self.escaping => self.escaping = false,
                (Quoting::Bare | Quoting::Double, '\\') => self.escaping = true,
                (Quoting::Bare, '\'') => self.quoting = Quoting::Single,
                (Quoting::Bare, '"') => self.quoting = Quoting::Double,
                (Quoting::Single, '\'') | (Quoting::Double, '"') => self.quoting = Quoting::Bare,
                _ => {}
            }
        }
        self.text += shell;
    }

    fn push_text(&mut self, text: &str) {
        if self.escaping {
            self.push_shell("\\");
        }
        self.text += &match self.quoting {
            _ if is_plain(text) => text.into(),
            Quoting::Bare => quoted(text),
            Quoting::Single => format!("'{}'", quoted(text)),
            Quoting::Double => format!("\"{}\"", quoted(text)),
        };
    }
}

/// Replaces each mark by what `meaning` returns for it. Where that is `None`, a variable becomes
/// `${NAME}`, and a token stays as it is.
pub fn expand(
    template: &str,
    mut meaning: impl FnMut(Mark) -> Result<Option<Meaning>>,
) -> Result<String> {
    let mut line = Line { text: String::new(), quoting: Quoting::Bare, escaping: false };
    let mut done = 0;
    for found in MARK.captures_iter(template) {
        let whole = found.get_match();
        let mark = found
            .get(1)
            .map_or_else(|| Mark::Token(&found[2]), |name| Mark::Variable(name.as_str()));
        line.push_shell(&template[done..whole.start()]);
        match (meaning(mark)?, mark) {
            (Some(Meaning::Text(text)), _) => line.push_text(&text),
            (Some(Meaning::Shell(shell)), _) => line.push_shell(&shell),
            (None, Mark::Variable(name)) => line.push_shell(&format!("${{{name}}}")),
            (None, Mark::Token(_)) => line.push_shell(whole.as_str()),
        }
        done = whole.end();
    }
    Ok(line.text + &template[done..])
}

fn is_plain(text: &str) -> bool {
    text.chars().all(is_plain_character)
}

/// Quotes a text so that the shell reads it as one word.
pub fn quoted(text: &str) -> String {
    match is_plain(text) && !text.is_empty() {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// Quotes a variable's value as one word, in which the shell still expands other variables.
pub fn value_word(value: &str) -> String {
    let value = expand(value, |_| Ok(None)).unwrap_or_default();
    let is_enclosed = |quote| value.len() > 1 && value.starts_with(quote) && value.ends_with(quote);
    match is_plain(&value) || is_enclosed('"') || is_enclosed('\'') {
        true => value,
        false => format!("\"{}\"", value.replace("\\\"", "\"").replace('"', "\\\"")),
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::fuzz::fuzz;

    fn with_file(template: &str, file: &str) -> String {
        let meaning = |mark: Mark| {
            Ok(matches!(mark, Mark::Token("file")).then(|| Meaning::Text(file.into())))
        };
        expand(template, meaning).unwrap()
    }

    #[test]
    fn marks_may_touch_and_unknown_tokens_stay() {
        assert_eq!(with_file("$<<A>>$$<<B>>$x $#file#$$#file#$", "f"), "${A}${B}x ff");
        assert_eq!(
            with_file("echo $# $#other#$ $<<1>>$ $#file#$", "f"),
            "echo $# $#other#$ $<<1>>$ f"
        );
        assert_eq!(with_file("$#file#$", "$#file#$"), "'$#file#$'");
    }

    #[test]
    fn a_value_is_one_word() {
        let words = ["-O3", "-o ", "$<<A>>$/x;y", "\"a b\"", "say \"x\""].map(value_word);
        assert_eq!(words, ["-O3", "\"-o \"", "\"${A}/x;y\"", "\"a b\"", r#""say \"x\"""#]);
    }

    #[test]
    fn text_stays_text_wherever_its_mark_stands() {
        const PARTS: [&str; 20] = [
            "$", "#", "$#", "#$", "$<<", ">>$", "file", "$#file#$", "$<<A>>$", "'", "\"", "\\",
            " ", "\n", ";", "`", "é", "日", "*", "a",
        ];
        fuzz(3000, |random| {
            let mut soup = |most: usize| -> String {
                let length = 1 + random.random_range(0..most);
                (0..length).map(|_| PARTS[random.random_range(0..PARTS.len())]).collect()
            };
            let (template, file) = (soup(12), soup(6));
            value_word(&template);
            if !template.contains("$<<") {
                assert_eq!(expand(&template, |_| Ok(None)).unwrap(), template);
            }
            // The shell must see the same words as for the harmless name `Z`, with the real name in
            // place of `Z`.
            let words =
                |file| shlex::split(&format!("_{}", with_file(&template, file)).replace('#', "%"));
            let in_place = |word: &String| word.replace("Z", &file.replace('#', "%"));
            let expected = words("Z").map(|words| words.iter().map(in_place).collect());
            assert_eq!(words(&file), expected, "{template:?} with {file:?}");
        });
    }
}
