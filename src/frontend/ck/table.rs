//! The `[ck]` table of a manifest. The comments become the JSON Schema's descriptions.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

/// Settings for the CK programs that are run from this folder.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CkTable {
    /// Folders of CK repositories in which to look for datasets and scripts.
    pub repositories: Vec<String>,
    /// Further flags for compiling, such as `-O3`.
    pub flags: String,
    /// Further flags for linking.
    pub link_flags: String,
    /// The libraries and tools that meet the programs' dependencies.
    pub provider: IndexMap<String, ProviderTable>,
}

/// A library, tool or other thing that CK programs ask for by its tags.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProviderTable {
    /// The tags by which programs ask for this provider, separated by commas.
    pub tags: String,
    /// The provider's version, such as `1.2.3`.
    #[serde(default)]
    pub version: String,
    /// The start of the names of the variables that describe this provider, such as
    /// `CK_ENV_LIB_BLAS`.
    pub prefix: Option<String>,
    /// The folder in which the provider is installed, or which holds its sources.
    pub folder: Option<String>,
    /// Folders of headers, inside `folder`.
    #[serde(default)]
    pub include: Vec<String>,
    /// Files inside `folder` to compile into a static library.
    #[serde(default)]
    pub sources: Vec<String>,
    /// Flags for compiling `sources`.
    #[serde(default)]
    pub flags: String,
    /// The libraries to link, each named as after `-l`.
    pub libs: Option<Vec<String>>,
    /// The pkg-config package that gives the flags for compiling and linking.
    pub pkg_config: Option<String>,
    /// Programs that must be on `PATH`.
    #[serde(default)]
    pub programs: Vec<String>,
    /// Further environment variables for the program's commands.
    #[serde(default)]
    pub env: IndexMap<String, String>,
}
