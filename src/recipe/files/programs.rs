//! Finds programs on `PATH`, and says what a key must hold about them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Content, Subject};

use super::environments::VirtualEnvironment;
use super::record::Files;
use crate::input::file_names::on_disk;

impl Files<'_> {
    /// Looks for a program on `PATH`, as [`Self::program_in`] does.
    pub fn program(&self, name: &str) -> Result<Option<(PathBuf, Content)>> {
        self.program_in(&self.variable("PATH")?.unwrap_or_default(), name)
    }

    /// Looks for a program in `folders`, which are separated by colons. An absolute `name` is taken
    /// as it is.
    ///
    /// If the program is in a virtual environment, the returned digest also covers the packages
    /// there, since the `python3` of every environment is a link to the same file.
    pub fn program_in(&self, folders: &str, name: &str) -> Result<Option<(PathBuf, Content)>> {
        for folder in std::env::split_paths(folders) {
            let path = std::path::absolute(on_disk(folder.join(name)))?;
            let found = self.observe(Subject::File(path.clone())).ok().flatten();
            let Some(mut content) = found.filter(|content| content.executable) else { continue };
            if let Some(environment) = path.parent().and_then(VirtualEnvironment::of_programs) {
                content.digest = Digest::of_value(&(content.digest, environment.digest(self)?));
            }
            return Ok(Some((path, content)));
        }
        Ok(None)
    }

    /// Finds the programs of virtual environments that a command may start indirectly, as
    /// `sh -c "python3 x.py"` and `#!/usr/bin/env python3` do. Returns their digests by name.
    ///
    /// A program counts if `folders` lead to it, and its name is a word in `command` or in one of
    /// the text files among `scripts`. The caller must depend on the content of those files.
    pub fn environment_programs(
        &self,
        folders: &str,
        command: &str,
        scripts: impl IntoIterator<Item = PathBuf>,
    ) -> Result<BTreeMap<String, Digest>> {
        let mut names = Vec::new();
        for folder in std::env::split_paths(folders).filter(|folder| folder != Path::new("")) {
            let path = std::path::absolute(on_disk(&folder))?;
            // An environment may be created later, in a folder that is already on `PATH`.
            if !path.exists() || VirtualEnvironment::of_programs(&path).is_some() {
                names.extend(self.names_in(&path).unwrap_or_default().unwrap_or_default());
            }
        }
        let mut programs = BTreeMap::new();
        if names.is_empty() {
            return Ok(programs);
        }
        names.sort();
        let scripts = scripts.into_iter().filter_map(|path| script_text(&self.locate(&path)));
        for text in scripts.chain([command.to_owned()]) {
            for word in text.split(|c: char| !c.is_alphanumeric() && !"_-+.".contains(c)) {
                // A default value is written as in `${PYTHON:-python3}`.
                let word = word.trim_start_matches('-');
                if names.binary_search_by(|name| name.as_str().cmp(word)).is_ok()
                    && !programs.contains_key(word)
                    && let Some((_, content)) = self.program_in(folders, word)?
                {
                    programs.insert(word.into(), content.digest);
                }
            }
        }
        Ok(programs)
    }
}

/// Returns the beginning of a file that may be a script, or `None` if the file is binary.
fn script_text(path: &Path) -> Option<String> {
    const MOST_BYTES: u64 = 256 << 10;
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
    (!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into_owned())
}
