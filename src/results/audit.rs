//! What the audit of a winner has found.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AuditReport {
    pub extent: Extent,
    /// On how many sets of inputs the winner gave the right answer, the problem's own included.
    pub inputs: usize,
    /// The names of the probes that the winner passed.
    pub passed: Vec<String>,
    /// The names of the probes that could tell nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<String>,
    /// Where the winner fails, as every valid variant does, and what happens there.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub limits: IndexMap<String, String>,
    /// A sentence about each check that proves little.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub weaknesses: Vec<String>,
    /// How the wall clock contradicts the time that a program reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_doubt: Option<String>,
}

/// How much of the audit was done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    Whole,
    /// The user's seconds ran out.
    CutShort,
    #[default]
    Off,
}

impl AuditReport {
    /// The sentences that explain what the verdict only names.
    pub fn doubts(&self) -> impl Iterator<Item = String> {
        let limits =
            self.limits.iter().map(|(place, log)| format!("every variant fails {place}: {log}"));
        self.weaknesses.iter().chain(&self.time_doubt).cloned().chain(limits)
    }
}
