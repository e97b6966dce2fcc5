//! Named values, such as a problem's variables or a variant's parameters.

use graphrun_tune::Value;
use indexmap::IndexMap;

/// Values by name, in the order in which the user gave them.
pub type Values = IndexMap<String, Value>;

/// Names a problem by its sweep, if the target has several, and by its variables.
pub fn problem_name(sweep: Option<&str>, variables: &Values) -> String {
    format!("{} {}", sweep.unwrap_or_default(), describe(variables)).trim().into()
}

/// Writes the values for a message, as in "WG=64 WPT=2".
pub fn describe(values: &Values) -> String {
    values.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}
