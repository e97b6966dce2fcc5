//! A provider is the compiler, library or tool that meets a dependency.

use std::path::PathBuf;

use indexmap::IndexMap;

use crate::action::ROOT;

/// A provider that was found on this machine. Its folders are paths as commands in the sandbox see
/// them.
#[derive(Clone, Default)]
pub struct Provider {
    pub name: String,
    pub version: String,
    pub variables: IndexMap<String, String>,
    /// The user's folder, which commands see at [`Self::home`].
    pub folder: Option<PathBuf>,
    /// The names and texts of files that are compiled into graphrun. Commands see them at
    /// [`Self::home`] too.
    pub embedded: &'static [(&'static str, &'static str)],
    /// The program that tells a built-in provider's version.
    pub program: Option<String>,
    pub binaries: Option<String>,
    pub includes: Vec<String>,
    pub compile_flags: Vec<String>,
    pub library_folders: Vec<String>,
    pub link_flags: Vec<String>,
    /// The source files to compile into a static library, with `source_flags`.
    pub sources: Vec<String>,
    pub source_flags: String,
    /// The static library's name, as it is written after `-l`.
    pub library: String,
}

impl Provider {
    /// The provider's folder in a sandbox.
    pub fn home(&self) -> String {
        format!("env/{}", self.name)
    }

    /// The folder in a sandbox where the static library is built.
    pub fn built(&self) -> String {
        format!("lib/{}", self.name)
    }

    /// Adds the flags that link the static library, and the variables by which CK describes a
    /// library. The variables' names start with `prefix`.
    pub fn export(mut self, prefix: &str, root: &str) -> Self {
        if !self.sources.is_empty() {
            self.library_folders.insert(0, format!("{ROOT}/{}", self.built()));
            self.link_flags.insert(0, format!("-l{}", self.library));
        }
        let library = self.link_flags.iter().find_map(|flag| flag.strip_prefix("-l"));
        let described = [
            ("", Some(root.to_owned()).filter(|root| !root.is_empty())),
            ("_INCLUDE", self.includes.first().cloned()),
            ("_LIB", self.library_folders.first().cloned()),
            ("_BIN", self.binaries.clone()),
            ("_STATIC_NAME", library.map(|name| format!("lib{name}.a"))),
            ("_DYNAMIC_NAME", library.map(|name| format!("lib{name}.so"))),
        ];
        let known =
            |(suffix, value): (&str, Option<String>)| Some((format!("{prefix}{suffix}"), value?));
        self.variables.extend(described.into_iter().filter_map(known));
        self
    }
}

/// A provider, or the reason why it is missing.
pub type Found = Result<Provider, String>;
