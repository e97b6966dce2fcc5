//! What a verification is asked to do, and what it finds.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use crate::input::{Exit, paths};

#[derive(Default, Serialize)]
pub struct Verification {
    pub ok: bool,
    pub targets: Vec<VerifiedTarget>,
    pub differences: Vec<FileDifference>,
    #[serde(skip)]
    pub exit: Exit,
}

#[derive(Serialize)]
pub struct VerifiedTarget {
    pub name: String,
    pub status: VerifyStatus,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum VerifyStatus {
    Reproduced,
    NotRerun,
    Differs,
    Failed,
}

#[derive(Serialize)]
pub struct FileDifference {
    pub file: String,
    /// The target that read or published the file, or `None` if only a bundle's index lists it.
    pub target: Option<String>,
    pub cause: String,
}

/// What the verification of one target has found.
#[derive(Default)]
pub struct TargetFindings {
    /// Each file that differs, with the first cause that was found.
    pub differences: BTreeMap<String, String>,
    pub notes: Vec<String>,
}

impl TargetFindings {
    pub fn differs(&mut self, file: impl AsRef<Path>, cause: impl Into<String>) {
        self.differences.entry(file.as_ref().display().to_string()).or_insert(cause.into());
    }
}

impl Verification {
    /// Adds the files that differ from a bundle's index, unless they are listed already.
    pub(super) fn add_from_index(&mut self, altered: Vec<(String, String)>) {
        for (file, cause) in altered {
            let owner = paths::owner(Path::new(&file)).map(|(target, _)| target);
            let checked =
                self.targets.iter_mut().find(|target| Some(&target.name) == owner.as_ref());
            if let Some(checked) = checked.filter(|checked| checked.status != VerifyStatus::Failed)
            {
                checked.status = VerifyStatus::Differs;
            }
            if !self.differences.iter().any(|difference| difference.file == file) {
                self.differences.push(FileDifference { file, target: None, cause });
            }
        }
    }
}
