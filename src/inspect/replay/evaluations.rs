//! The form that every reader of a recording returns.

use graphrun_tune::Value;

/// What a reader finds in a file.
pub struct Evaluations {
    pub names: Vec<String>,
    /// Each variant's values, with its time in milliseconds, or `None` if it failed.
    pub rows: Vec<(Vec<Value>, Option<f64>)>,
}
