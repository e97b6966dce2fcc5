//! Breaks the lines of a summary so that they fit a narrow terminal.

const WIDTH: usize = 80;
/// The rest of a line is indented further than the lines that follow it.
const LEAST_INDENT: usize = 4;

/// Only spaces are replaced, so a word that is longer than a line stays whole.
pub fn wrapped(text: &str) -> String {
    let mut lines = Vec::new();
    for line in text.lines() {
        let mut rest = line.trim_matches(' ');
        let mut indent = line.len() - line.trim_start_matches(' ').len();
        let hanging = (indent + 2).clamp(LEAST_INDENT, WIDTH / 2);
        while let Some(at) = best_break(rest, WIDTH.saturating_sub(indent)) {
            lines.push(format!("{:indent$}{}", "", rest[..at].trim_end()));
            (indent, rest) = (hanging, rest[at..].trim_start());
        }
        lines.push(format!("{:indent$}{rest}", ""));
    }
    lines.join("\n")
}

/// The space at which to break a text that is longer than `room`. It is between two cells of a table
/// if it can be, or else between clauses, and it keeps together what is in brackets or backticks.
fn best_break(text: &str, room: usize) -> Option<usize> {
    text.chars().nth(room)?;
    let (mut depth, mut is_code, mut spaces) = (0_usize, false, Vec::new());
    for (column, (at, character)) in text.char_indices().take(room + 1).enumerate() {
        match character {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            '`' => is_code = !is_code,
            ' ' => {
                let is_late = column > room / 3;
                let is_outside = is_late && depth == 0 && !is_code;
                let ends_cell = text[at..].starts_with("  ");
                let ends_clause = is_late && text[..at].ends_with([':', ';', ',']);
                spaces.push((ends_cell, is_outside, ends_clause, at));
            }
            _ => {}
        }
    }
    spaces.into_iter().max().map(|(.., at)| at).or_else(|| text.find(' '))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_break_between_cells_and_clauses() {
        let time = "  0.3504 ms [0.3470, 0.3528]  23.94 GB/s";
        let (verdict, winner) =
            ("validated on 10 inputs (worst error 6.0e-8)", "winner: A=64 (tied with 1 other)");
        let row = wrapped(&format!("{time}  {verdict}  {winner}"));
        assert_eq!(row, format!("{time}\n    {verdict}\n    {winner}"));
        let advice = "  to check the variants against one that you trust, add:";
        let key = "reference = { params = { GROUP = 64 } }";
        assert_eq!(wrapped(&format!("{advice} {key}")), format!("{advice}\n    {key}"));
    }

    #[test]
    fn no_word_is_lost_or_cut() {
        let long = "é".repeat(WIDTH + 1);
        assert_eq!(
            wrapped(&format!("a {long} b\n\n{long}")),
            format!("a\n    {long}\n    b\n\n{long}")
        );
        let full = format!("{} b", "é".repeat(WIDTH - 2));
        assert_eq!(wrapped(&full), full);
    }
}
