//! The variables of a command.

use std::collections::BTreeSet;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::Key;

use crate::frontend::ck::format::{Variables, quoted, text, value_word};
use crate::frontend::ck::providers::Provider;
use crate::input::refusal;

#[derive(Clone, Default)]
pub struct Environment {
    /// Each variable's name and its value as a shell word. The order matters, since a value may
    /// refer to earlier variables.
    variables: Vec<(String, String)>,
    /// The variables that a provider has set. Their values may come from the user's environment, as
    /// that of `CK_CC` does from `$CC`, so a key holds only their digests.
    provided: BTreeSet<String>,
}

impl Environment {
    pub fn has(&self, name: &str) -> bool {
        self.variables.iter().any(|(known, word)| known == name && !word.is_empty())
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
        self.provided.extend(provider.variables.keys().cloned());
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
        Ok(())
    }

    /// Adds every assignment to a key, in order, since a variable may be set more than once.
    pub fn describe(&self, key: Key) -> Key {
        self.variables.iter().enumerate().fold(key, |key, (index, (name, word))| {
            let earlier = self.variables[..index].iter().filter(|(known, _)| known == name);
            let label = format!("variable {name}{}", " again".repeat(earlier.count()));
            match self.provided.contains(name) {
                true => key.content(label, Digest::of(word)),
                false => key.text(label, word),
            }
        })
    }

    /// The shell lines that set up this environment at the start of a script.
    pub fn exports(&self) -> String {
        // Manifests call `python`, which many systems no longer have.
        let python = "command -v python >/dev/null || python() { python3 \"$@\"; }\n".to_owned();
        let exports = self.variables.iter().map(|(name, word)| format!("export {name}={word}\n"));
        exports.chain([python]).collect()
    }
}
