//! Exit statuses, and refusals: errors where the user's request is at fault rather than the work.

use std::fmt;
use std::process::ExitCode;

use regex::{Captures, Regex};

/// How a command ended. When several statuses apply, the greatest counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    #[default]
    Done = 0,
    /// A target failed, or a comparison found a regression.
    Failed = 1,
    /// Bad usage, a bad manifest, or something missing from the environment.
    Refused = 2,
}

impl Exit {
    /// The status for an error that arose while making a target.
    pub fn of(error: &anyhow::Error) -> Self {
        if error.is::<Refusal>() { Self::Refused } else { Self::Failed }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[derive(Debug)]
struct Refusal(String);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

/// An error that ends the command with exit status 2.
pub fn refusal(message: impl fmt::Display) -> anyhow::Error {
    Refusal(format!("{message:#}")).into()
}

/// Covers the user, password and query of each address in a text with stars, byte for byte.
pub fn mask_credentials(text: &str) -> String {
    let patterns =
        [r#"(://)([^\s"']+)(@)"#, r#"(\w:)([^\s"'/]+)(@)"#, r#"(://[^\s"'?]+\?)([^\s"']+)()"#];
    let mask =
        |found: &Captures| format!("{}{}{}", &found[1], "*".repeat(found[2].len()), &found[3]);
    patterns.into_iter().fold(text.into(), |text, pattern| {
        Regex::new(pattern).expect("the pattern is valid").replace_all(&text, mask).into()
    })
}

/// A hint such as "; did you mean `x`?" for the candidate nearest to a misspelt word. It is empty
/// if no candidate is near.
pub fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    // Longer words are skipped, since the edit distance takes time and memory for each pair of
    // letters.
    const LONGEST: usize = 256;
    let is_short = |candidate: &&str| word.len().max(candidate.len()) <= LONGEST;
    let distance = |candidate: &str| {
        strsim::damerau_levenshtein(&word.to_lowercase(), &candidate.to_lowercase())
    };
    let nearest =
        candidates.into_iter().filter(is_short).min_by_key(|candidate| distance(candidate));
    let close = nearest.filter(|candidate| {
        distance(candidate) <= word.len().max(candidate.len()).div_ceil(3)
            || word.starts_with(candidate)
            || candidate.starts_with(word)
    });
    close.map(|candidate| format!("; did you mean `{candidate}`?")).unwrap_or_default()
}
