//! Finds programs on `PATH`.

use std::path::PathBuf;

use anyhow::Result;
use graphrun_graph::{Content, Subject};

use super::record::Files;

impl Files<'_> {
    /// Where a command name leads along `PATH`, and what is there. An absolute path leads to itself.
    pub fn program(&self, name: &str) -> Result<Option<(PathBuf, Content)>> {
        self.program_in(&self.variable("PATH")?.unwrap_or_default(), name)
    }

    /// The same along other folders, separated by colons.
    pub fn program_in(&self, folders: &str, name: &str) -> Result<Option<(PathBuf, Content)>> {
        for folder in std::env::split_paths(folders) {
            let path = std::path::absolute(folder.join(name))?;
            if let Some(content) = self
                .observe(Subject::File(path.clone()))
                .ok()
                .flatten()
                .filter(|content| content.executable)
            {
                return Ok(Some((path, content)));
            }
        }
        Ok(None)
    }
}
