//! How an application asks for a variant of a program.

use std::fmt::Display;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::index::{Definition, Index};
use crate::model::device::Device;
use crate::model::options::{Meaning, parse, reads_files, split_options};
use crate::model::program::Program;
use crate::model::source::Source;
use crate::source::disk::WORKING_DIRECTORY;
use crate::source::files::SourceFiles;
use crate::source::header_search::HeaderSearch;

/// The macros and compiler flags of one build. Each distinct set is built once.
///
/// ```
/// use graphrun_kernels::BuildOptions;
///
/// let has_fp64 = false;
/// let options = BuildOptions::new()
///     .define("UNROLL", 4)
///     .flag("-cl-mad-enable")
///     .when(has_fp64, |options| options.define("REAL", "double"));
/// assert_eq!(options, BuildOptions::new().define("UNROLL", 4).flag("-cl-mad-enable"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct BuildOptions {
    defines: Vec<(String, String)>,
    flags: Vec<String>,
}

impl BuildOptions {
    /// Options with no macros and no flags.
    pub fn new() -> Self {
        Self::default()
    }

    /// Defines a macro, in place of any earlier one of that name. The value needs no quoting.
    #[must_use]
    pub fn define(mut self, name: &str, value: impl Display) -> Self {
        self.defines.retain(|(earlier, _)| earlier != name);
        self.defines.push((name.into(), value.to_string()));
        self
    }

    /// Adds a flag for the compiler, such as `-cl-fast-relaxed-math`. Spaces separate
    /// flags, except between quotes. A flag that makes the compiler
    /// read files, such as `-I`, causes an error when the kernel is asked for. Name the
    /// folder in [`RegistryBuilder::folder`](crate::RegistryBuilder::folder) instead, so that edits
    /// are noticed.
    #[must_use]
    pub fn flag(mut self, flag: &str) -> Self {
        self.flags.extend(split_options(flag));
        self
    }

    /// Applies `add` only if `condition` holds.
    #[must_use]
    pub fn when(self, condition: bool, add: impl FnOnce(Self) -> Self) -> Self {
        if condition { add(self) } else { self }
    }

    /// Reads options as a compiler's command line has them. Each `-D` counts as a call of `define`.
    pub fn from_command_line(text: &str) -> Self {
        let mut options = Self::new();
        for (meaning, words) in parse(&split_options(text)) {
            match meaning {
                Meaning::Define(name, value) => options = options.define(&name, value),
                _ => options.flags.extend_from_slice(words),
            }
        }
        options
    }

    /// The program that these options make of a file. An application and `graphrun pack` both
    /// call this, so that the application finds the program in the pack.
    pub fn program(
        &self,
        index: &Index,
        definition: &Definition,
        device: &Device,
        files: &dyn SourceFiles,
    ) -> Result<Program> {
        let Self { defines, flags } = self.clone();
        for flag in &flags {
            ensure!(
                !reads_files(flag),
                "with `{flag}`, a header's edit would go unnoticed; give the registry the folder, and #include the file"
            );
        }
        let in_flags =
            flags.iter().filter_map(|flag| Some(flag.split_once('=')?.1.replace('\\', "")));
        let values: Vec<_> =
            defines.iter().map(|(_, value)| value.clone()).chain(in_flags).collect();
        let mut include = index.include(definition);
        include.push(WORKING_DIRECTORY.into());
        let source = Source::gather(&definition.file, &include, &values, files)?;
        let mut program = Program::new(Arc::new(source), flags, defines);
        HeaderSearch::new(device).complete(&mut program, files)?;
        Ok(program)
    }
}
