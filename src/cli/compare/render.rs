//! Prints a comparison as text for the terminal, or as Markdown for a pull request.

use crate::input::{describe, problem_name};
use crate::inspect::regression::{
    ComparedProblem, ComparedWinner, Method, ProblemChange, ResultsComparison,
};
use crate::results::{TimeBasis, TimeChange, at_most, breakdown, counted, figure, table};

const HEADINGS: [&str; 7] =
    ["Target", "Problem", "Old ms", "New ms", "Change", "Interval", "Verdict"];
/// The Markdown table is cut at this size, since GitHub limits a comment to 65,536 characters.
const MOST_MARKDOWN: usize = 50_000;
const MOST_NOTES: usize = 20;
const BY_PROCESSOR: &str = "Other programs used the CPU, so this is the change in processor time.";

impl ProblemChange {
    fn in_words(self) -> &'static str {
        match self {
            Self::LostValidation => "lost validation",
            Self::Slower => "slower",
            Self::Unsure => "unsure",
            Self::Faster => "faster",
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Unchanged => "unchanged",
        }
    }
}

impl ComparedProblem {
    fn is_by_processor(&self) -> bool {
        self.change.as_ref().is_some_and(|change| change.basis == TimeBasis::Processor)
    }

    /// Builds the problem's row of the table. `quote` is applied to all text that a user wrote.
    fn cells(&self, quote: fn(&str) -> String) -> Vec<String> {
        let time = |side: &Option<ComparedWinner>| {
            side.as_ref().map_or("-".into(), |side| figure(side.time_ms))
        };
        let problem = problem_name(self.sweep.as_deref(), &self.problem);
        let mark = if self.is_by_processor() { " †" } else { "" };
        let (change, interval) = match self.change {
            _ if self.method == Some(Method::EqualCode) => ("same code".into(), String::new()),
            Some(TimeChange { percent, interval_percent: [low, high], .. }) => {
                (format!("{percent:+.1}%{mark}"), format!("{low:+.1}% to {high:+.1}%"))
            }
            None => Default::default(),
        };
        let mut verdict = self.verdict.in_words().to_owned();
        if self.new.as_ref().or(self.old.as_ref()).is_some_and(|side| !side.checked) {
            verdict += ", unchecked";
        }
        if let Some((old, new)) = self.old.as_ref().zip(self.new.as_ref())
            && old.params != new.params
            && self.verdict != ProblemChange::Unchanged
        {
            verdict += &format!("; the winner is now {}", quote(&describe(&new.params)));
        }
        let (old, new) = (time(&self.old), time(&self.new));
        vec![quote(&self.target), quote(&problem), old, new, change, interval, verdict]
    }
}

impl ResultsComparison {
    fn worst_first(&self) -> Vec<&ComparedProblem> {
        let mut rows = Vec::from_iter(&self.problems);
        rows.sort_by_key(|row| row.verdict);
        rows
    }

    fn headline(&self) -> String {
        match self.problems.iter().filter(|row| row.verdict.is_regression()).count() as u64 {
            0 if self.ok => "no regression".into(),
            0 => "a failure".into(),
            count => counted(count, "regression"),
        }
    }

    /// Counts the verdicts, as in "3 problems: 1 slower, 2 unchanged; the threshold is 5%".
    fn totals(&self) -> String {
        let verdicts = self.problems.iter().map(|row| row.verdict);
        let counts = breakdown("problem", verdicts, ProblemChange::in_words);
        format!("{counts}; the threshold is {}%", self.threshold_percent)
    }

    fn footnote(&self) -> Option<String> {
        let is_needed = self.problems.iter().any(ComparedProblem::is_by_processor);
        is_needed.then(|| format!("† {BY_PROCESSOR}"))
    }

    pub fn text(&self) -> String {
        // The worst rows come last, where they are next to the prompt.
        let mut rows = Vec::from_iter(&self.problems);
        rows.sort_by_key(|row| std::cmp::Reverse(row.verdict));
        let mut cells = vec![HEADINGS.map(str::to_lowercase).to_vec()];
        cells.extend(rows.iter().map(|row| row.cells(str::to_owned)));
        let mut lines = vec![table("", &cells)];
        lines.extend(self.footnote());
        lines.extend(self.notes.iter().map(|note| format!("{}: {}", note.target, note.text)));
        lines.push(format!("{} in {}", self.headline(), self.totals()));
        lines.join("\n")
    }

    pub fn markdown(&self) -> String {
        let line = |cells: &[String]| format!("| {} |\n", cells.join(" | "));
        let mut page = format!("### graphrun: {}\n\n{}.\n\n", self.headline(), self.totals());
        page += &line(&HEADINGS.map(String::from));
        page += "|---|---|--:|--:|--:|--:|---|\n";
        for (shown, row) in self.worst_first().into_iter().enumerate() {
            if page.len() > MOST_MARKDOWN {
                page += &format!("\nAnd {} more; `--json` has all.\n", self.problems.len() - shown);
                break;
            }
            let mut cells = row.cells(code);
            if row.verdict.is_regression() {
                let verdict = row.verdict.in_words();
                cells[6] = cells[6].replacen(verdict, &format!("**{verdict}**"), 1);
            }
            page += &line(&cells);
        }
        page.extend(self.footnote().map(|text| format!("\n{text}\n")));
        page += "\n";
        let notes = self
            .notes
            .iter()
            .map(|note| format!("- {}: {}", code(&note.target), escaped(&note.text)));
        page += &at_most(MOST_NOTES, notes, |more| format!("- and {more} more notes")).join("\n");
        page.trim_end().into()
    }
}

/// Escapes text so that Markdown finds neither markup nor the end of a table cell in it.
fn escaped(text: &str) -> String {
    let inert = |c: char| match c {
        '=' | '.' | ',' | ';' | '-' | '/' | '(' | ')' => c.into(),
        _ if c.is_control() => " ".into(),
        _ if c.is_ascii_punctuation() => format!("&#{};", c as u32),
        _ => c.to_string(),
    };
    text.chars().map(inert).collect()
}

/// Formats text as code, in which `@name` mentions nobody. Inside a table, backticks cannot hold
/// every character, so some texts get a `<code>` element instead.
fn code(text: &str) -> String {
    match text {
        "" => String::new(),
        _ if text.contains(|c: char| c.is_control() || "`|\\<".contains(c)) => {
            format!("<code>{}</code>", escaped(text))
        }
        _ => format!("`{text}`"),
    }
}
