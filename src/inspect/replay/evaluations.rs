//! The form that every reader of a recording returns.

use graphrun_tune::Value;

/// What a reader finds in a file.
pub struct Evaluations {
    pub names: Vec<String>,
    /// Each configuration, with its milliseconds unless it failed.
    pub rows: Vec<(Vec<Value>, Option<f64>)>,
}
