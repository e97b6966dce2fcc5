//! Repairs the log of Oclgrind's compiler, which ignores `#line`.

use crate::model::encoding;
use crate::model::program::Program;

/// Rewrites each `FILE:LINE:` in a log so that it names the user's file and line.
pub(super) fn relocate(program: &Program, log: &str) -> String {
    let main = program.text().unwrap_or_default();
    let relocated = |word: &str| {
        let (file, rest) = word.split_once(':')?;
        let (number, rest) = rest.split_once(':')?;
        let mut headers = program.source.staged.iter();
        let header = headers.find(|(name, _)| file.ends_with(*name)).map(|(_, text)| &text[..]);
        let text = header.or((file == "input.cl").then_some(main.as_bytes()))?;
        let text = encoding::decode(text);
        let before: Vec<_> = text.lines().take(number.parse().ok()?).collect();
        before.iter().rev().enumerate().find_map(|(line, text)| {
            let label = text.strip_prefix("#line 1 \"")?.strip_suffix('"')?;
            Some(format!("{label}:{line}:{rest}"))
        })
    };
    let words = log.split_inclusive(char::is_whitespace);
    words.map(|word| relocated(word).unwrap_or_else(|| word.into())).collect()
}
