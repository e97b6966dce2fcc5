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
    pub fn resolve(&self, vars: &Values) -> PathBuf {
        vars.iter()
            .fold(self.path.clone(), |path, (name, value)| {
                path.replace(&format!("{{{name}}}"), &value.to_string())
            })
            .into()
    }
}
