//! The options that only a CK program takes.

use serde::{Deserialize, Serialize};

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
}

impl CkOptions {
    /// Names the first option that was given, for the error of a file that is not a CK program.
    pub fn first_given(&self) -> Option<&'static str> {
        let options = [
            ("--command", self.command.is_some()),
            ("--dataset", self.dataset.is_some()),
            ("--with", self.with.is_some()),
            ("--record", self.record),
        ];
        options.into_iter().find_map(|(name, given)| given.then_some(name))
    }
}
