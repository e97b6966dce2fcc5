//! Refuses a TOML or JSON text whose parsed form would take gigabytes, before it is parsed.

use anyhow::{Result, ensure};
use toml_parser::lexer::TokenKind::{
    Dot, LeftCurlyBracket, LeftSquareBracket, Newline, Whitespace,
};

/// A parser holds about 100 bytes for each token, and several hundred for each table.
const MOST_TOKENS: usize = 5_000_000;
const MOST_TABLES: usize = 400_000;

/// Checks the numbers of tokens and tables. TOML's lexer serves for JSON too, whose strings and
/// punctuation are similar enough.
pub fn check(text: &str) -> Result<()> {
    if text.len() <= MOST_TABLES {
        return Ok(());
    }
    let (mut tables, mut before) = (0, Newline);
    for (tokens, token) in toml_parser::Source::new(text).lex().enumerate() {
        let opens_table = matches!(
            (before, token.kind()),
            (_, Dot | LeftCurlyBracket) | (Newline, LeftSquareBracket)
        );
        tables += usize::from(opens_table);
        before = if token.kind() == Whitespace { before } else { token.kind() };
        ensure!(
            tokens <= MOST_TOKENS,
            "it has more than {MOST_TOKENS} tokens, which is the limit; keep data in files of its own"
        );
        ensure!(
            tables <= MOST_TABLES,
            "it has more than {MOST_TABLES} tables and dots, which is the limit; split it"
        );
    }
    Ok(())
}
