//! The form that every reader of a recording returns.

use graphrun_tune::Value;

/// What a reader finds in a file.
pub struct Evaluations {
    pub names: Vec<String>,
    /// Each variant's values, with its time in milliseconds, or `None` if it failed.
    pub rows: Vec<(Vec<Value>, Option<f64>)>,
}

/// Whether a row's status lets it win. An unknown word is taken for a failure, which has many names.
pub fn is_success(status: &str) -> bool {
    let words = ["", "ok", "correct", "valid", "success", "pass", "passed", "true"];
    words.iter().any(|word| status.eq_ignore_ascii_case(word))
}
