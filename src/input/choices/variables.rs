//! The variables that `--set VAR=VALUE` overrides.

use std::ops::Deref;

use graphrun_tune::Value;
use serde::{Deserialize, Serialize};

/// Names with the text of their values, in the order of the command line.
///
/// The values stay text because each front end reads them by the rules of its own format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Assignments(Vec<(String, String)>);

impl Assignments {
    pub fn push(&mut self, name: String, text: String) {
        self.0.push((name, text));
    }

    /// Reads numbers, booleans and lists as JSON, `True` and `False` as booleans, and any other
    /// text as a string.
    pub fn values(&self) -> impl Iterator<Item = (&str, Value)> {
        let value = |text: &str| match text {
            "True" | "False" => (text == "True").into(),
            _ => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
        };
        self.0.iter().map(move |(name, text)| (name.as_str(), value(text)))
    }
}

impl From<Vec<(String, String)>> for Assignments {
    fn from(pairs: Vec<(String, String)>) -> Self {
        Self(pairs)
    }
}

impl Deref for Assignments {
    type Target = [(String, String)];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
