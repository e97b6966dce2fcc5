//! The crate's one error type.

use std::fmt;
use std::ops::Range;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why an expression or a space was refused.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

// The details are boxed, so that the result of evaluating a node is no larger than a value.
#[derive(Clone, Debug)]
struct Details {
    message: String,
    span: Option<Range<usize>>,
    constraint: Option<usize>,
}

impl Error {
    #[cold]
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), span: None, constraint: None }))
    }

    /// Gives the error a place in the text, unless it already has a more exact one.
    #[cold]
    pub(crate) fn at(mut self, span: &Range<usize>) -> Self {
        self.0.span.get_or_insert_with(|| span.clone());
        self
    }

    pub(crate) fn in_constraint(mut self, position: usize, context: &str) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self.0.constraint = Some(position);
        self
    }

    /// The bytes of the expression's text that are at fault.
    pub fn span(&self) -> Option<Range<usize>> {
        self.0.span.clone()
    }

    /// The index of the constraint at fault, among those given to
    /// [`Space::new`](crate::Space::new).
    pub fn constraint(&self) -> Option<usize> {
        self.0.constraint
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

/// A hint that offers the candidate nearest to `word`, to append to a message. It is empty if no
/// candidate is near.
pub(crate) fn suggestion<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> String {
    /// Longer words are skipped, since the edit distance takes time in the product of the lengths.
    const MAX_LENGTH: usize = 100;
    let lower = word.to_lowercase();
    candidates
        .filter(|candidate| candidate.len().max(word.len()) <= MAX_LENGTH)
        .map(|candidate| (strsim::osa_distance(&lower, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= word.len().div_ceil(4).min(word.len() - 1))
        .min()
        .map_or_else(String::new, |(_, nearest)| format!("; did you mean `{nearest}`?"))
}
