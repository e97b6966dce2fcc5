//! The options that only a CK program takes.

use serde::{Deserialize, Serialize};

use super::variables::Assignments;
use crate::input::operation::OperationName;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CkOptions {
    /// Which of the program's commands to run.
    pub command: Option<String>,
    /// A dataset entry, one of its files, or any file.
    pub dataset: Option<String>,
    /// The library operation that runs the workload in place of the program.
    pub with: Option<OperationName>,
    /// Whether this run's output becomes the reference for later runs.
    pub record: bool,
    /// Each variable to tune, with the list of its values.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub tune: Assignments,
    /// The most seconds that one run may take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<f64>,
    /// The number of samples.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<u32>,
    /// Whether to raise `CT_REPEAT_MAIN` until a run is long enough to time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub calibrate: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub skip_output_validation: bool,
}
