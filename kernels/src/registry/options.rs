//! How an application asks for a variant of a program.

use std::fmt::Display;

use crate::model::options::split_options;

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
    pub(super) defines: Vec<(String, String)>,
    pub(super) flags: Vec<String>,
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
}
