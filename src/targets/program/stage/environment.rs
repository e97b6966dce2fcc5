//! The environment of a command: its variables, and the programs on `PATH` that it relies on.

use std::collections::BTreeMap;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::Key;

use super::shell::{quoted, value_word};
use crate::input::error::refusal;
use crate::targets::program::ck::value::{Variables, text};
use crate::targets::program::providers::provider::Provider;

#[derive(Clone, Default)]
pub struct Environment {
    /// Each variable's name and its value as a shell word. The order matters, since a value may
    /// refer to earlier variables.
    variables: Vec<(String, String)>,
    programs: BTreeMap<String, Digest>,
}

impl Environment {
    pub fn has(&self, name: &str) -> bool {
        self.variables.iter().any(|(own, word)| own == name && !word.is_empty())
    }

    pub fn set_word(&mut self, name: &str, word: String) -> Result<()> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if !name.starts_with(|c: char| allowed(c) && !c.is_ascii_digit())
            || !name.chars().all(allowed)
        {
            return Err(refusal(format!(
                "{name:?} cannot name a variable; use letters, digits and `_`"
            )));
        }
        self.variables.push((name.into(), word));
        Ok(())
    }

    /// Adds variables from a manifest. Their values may refer to other variables.
    pub fn extend(&mut self, variables: &Variables) -> Result<()> {
        variables.iter().try_for_each(|(name, value)| self.set_word(name, value_word(&text(value))))
    }

    pub fn add_provider(&mut self, provider: &Provider) -> Result<()> {
        for (name, value) in &provider.variables {
            self.set_word(name, value_word(value))?;
        }
        for (name, folders) in [
            ("PATH", provider.binaries.as_slice()),
            ("LIBRARY_PATH", &provider.library_folders),
            ("LD_LIBRARY_PATH", &provider.library_folders),
        ] {
            if !folders.is_empty() {
                self.set_word(
                    name,
                    format!("{}\"${{{name}:+:${name}}}\"", quoted(&folders.join(":"))),
                )?;
            }
        }
        self.programs.extend(provider.programs.iter().cloned());
        Ok(())
    }

    pub fn add_program(&mut self, name: &str, digest: Digest) {
        self.programs.insert(name.into(), digest);
    }

    pub fn describe(&self, key: Key) -> Key {
        let mut words = indexmap::IndexMap::<_, Vec<&str>>::new();
        self.variables.iter().for_each(|(name, word)| words.entry(name).or_default().push(word));
        let key = words.iter().fold(key, |key, (name, words)| {
            key.text(format!("variable {name}"), words.join(", then "))
        });
        self.programs
            .iter()
            .fold(key, |key, (name, digest)| key.content(format!("program {name}"), *digest))
    }

    /// The shell lines that set up this environment at the start of a script.
    pub fn exports(&self) -> String {
        // Manifests call `python`, which many systems no longer have.
        let python = "command -v python >/dev/null || python() { python3 \"$@\"; }\n".to_owned();
        let exports = self.variables.iter().map(|(name, word)| format!("export {name}={word}\n"));
        exports.chain([python]).collect()
    }
}
