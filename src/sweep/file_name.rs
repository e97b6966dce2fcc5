//! The name of a source or an array, as the user wrote it.

use std::path::PathBuf;

use crate::input::{Place, Values};

/// A path in which `{VAR}` stands for a variable's value.
#[derive(Clone)]
pub struct FileName {
    pub path: String,
    pub place: Place,
}

impl FileName {
    /// The paths in the list that is at `place`.
    pub fn listed(paths: &[String], place: Place) -> Vec<Self> {
        place.items(paths).map(|(path, place)| Self { path: path.clone(), place }).collect()
    }

    pub fn resolve(&self, vars: &Values) -> PathBuf {
        vars.iter()
            .fold(self.path.clone(), |path, (name, value)| {
                path.replace(&format!("{{{name}}}"), &value.to_string())
            })
            .into()
    }
}
