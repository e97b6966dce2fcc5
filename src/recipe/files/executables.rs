//! Finds executables on `PATH`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use graphrun_graph::{Content, Subject};

use super::record::Files;
use crate::input::on_disk;

impl Files<'_> {
    /// The `PATH` of a command that is given these variables.
    pub fn search_path(&self, env: &BTreeMap<String, String>) -> Result<String> {
        match env.get("PATH") {
            Some(folders) => Ok(folders.clone()),
            None => Ok(self.variable("PATH")?.unwrap_or_default()),
        }
    }

    /// Looks for a program in `folders`, which are separated by colons. An absolute `name` is taken
    /// as it is.
    pub fn find_program(&self, folders: &str, name: &str) -> Result<Option<PathBuf>> {
        for folder in std::env::split_paths(folders) {
            let path = std::path::absolute(on_disk(folder.join(name)))?;
            let entry = self.observe(Subject::Entry(path.clone())).ok().flatten();
            if entry.is_some_and(|entry| entry.executable) {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// Looks for a program on graphrun's own `PATH`, and returns its content too.
    pub fn program(&self, name: &str) -> Result<Option<(PathBuf, Content)>> {
        let folders = self.search_path(&BTreeMap::new())?;
        let Some(path) = self.find_program(&folders, name)? else { return Ok(None) };
        Ok(self.observe(Subject::File(path.clone()))?.map(|content| (path, content)))
    }
}
