//! The keys of a program's `.cm/meta.json`. Unknown keys are ignored, as CK ignores them.

use std::fmt;

use indexmap::IndexMap;
use serde::Deserialize;

use super::query::Query;
use super::value::{Flag, Variables, or};

/// The manifest of a CK program.
#[derive(Debug, Default, Deserialize)]
#[serde(default, expecting = "a CK program, which is a JSON object")]
pub struct Meta {
    pub backup_data_uid: String,
    pub base_uoa: String,
    pub only_for_target_os_tags: Vec<String>,
    pub process_in_tmp: Option<Flag>,
    pub ck_to_env: IndexMap<String, String>,
    pub pass_env_to_resolve: Flag,
    pub compile_deps: IndexMap<String, Query>,
    pub deps: IndexMap<String, Query>,
    pub run_deps: IndexMap<String, Query>,

    pub no_compile: Flag,
    pub no_target_file: Flag,
    pub source_files: Vec<String>,
    pub target_file: String,
    pub skip_bin_ext: Flag,
    pub skip_add_prefix_for_target_file: Flag,
    pub compiler_env: String,
    pub linker_env: String,
    pub skip_local_include: Flag,
    pub build_compiler_vars: Variables,
    pub skip_compiler_vars: Flag,
    pub compiler_flags_as_env: String,
    pub include_dirs: Vec<String>,
    pub compiler_add_include_as_env_from_deps: Vec<String>,
    pub extra_ld_vars_first: String,
    pub extra_ld_vars: String,
    pub linker_add_lib_as_env: Vec<String>,
    pub compile_cmds: Templates,
    pub link_cmds: Templates,
    pub compile_vars: Variables,
    pub use_compile_script: Flag,
    pub extra_env_for_compilation: Variables,
    pub use_preprocess_compilation_scripts: Script,

    pub run_cmds: IndexMap<String, Command>,
    pub run_vars: Variables,
    pub print_files_after_run: Vec<String>,
    pub pre_process_cmds: Vec<String>,
    pub pre_process_cmd: String,
    pub run_correctness_output_files: Vec<String>,
}

impl Meta {
    /// The name of the binary, unless the program has none.
    pub fn binary(&self) -> Option<String> {
        let extension = if self.skip_bin_ext.0 { "" } else { ".out" };
        (!self.no_target_file.0).then(|| format!("{}{extension}", or(&self.target_file, "a")))
    }

    /// A `--command` line for each command, to end a message with.
    pub fn command_options(&self) -> String {
        self.run_cmds.keys().map(|name| format!("\n  --command {name}")).collect()
    }

    /// The variable that names the compiler.
    pub fn compiler(&self) -> &str {
        or(&self.compiler_env, "CK_CC")
    }
}

/// Command templates by operating system.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Templates {
    linux: Template,
    default: Template,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Template {
    cmd: Option<String>,
}

impl Templates {
    /// The manifest's own template, if it replaces CK's default command.
    pub fn custom(&self) -> Option<&str> {
        self.linux.cmd.as_deref().or(self.default.cmd.as_deref())
    }
}

/// One way to run a program.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Command {
    pub ignore_return_code: Flag,
    pub dataset_tags: Vec<String>,
    pub add_dataset_file_to_env: Flag,
    pub run_vars: Variables,
    pub run_deps: IndexMap<String, Query>,
    pub print_files_after_run: Vec<String>,
    pub run_time: RunTime,
}

/// A command's line, with its pre-processing, post-processing and validation.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct RunTime {
    pub run_cmd_main: String,
    pub run_cmd_out1: String,
    pub run_cmd_out2: String,
    pub need_compute_device: String,
    pub run_set_env2: Variables,
    pub run_output_files: Vec<String>,
    pub run_make_directories: Vec<String>,
    pub fine_grain_timer_file: String,
    pub pre_process_via_ck: Script,
    pub pre_process_cmds: Vec<String>,
    pub pre_process_cmd: String,
    pub post_process_via_ck: Option<PostProcessing>,
    pub post_process_cmds: Vec<String>,
    pub post_process_cmd: String,
    pub run_correctness_output_files: Vec<String>,
    pub run_correctness_vars: Vec<String>,
    pub run_correctness_extra_keys_from_dataset_file_json: Flag,
    pub output_invariant_of_repeat: Flag,
    pub program_output_uoa: String,
}

/// The two meanings of `post_process_via_ck`.
#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "\"yes\", or an object that names a script")]
pub enum PostProcessing {
    /// `"yes"`: the post-processing commands name Python files to import.
    Imported(String),
    /// An object that names the script to call.
    Script(Script),
}

/// Names a Python file in an entry. If no field is set, there is no script.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Script {
    pub module_uoa: String,
    pub data_uoa: String,
    pub script_name: String,
    pub script_func: String,
}

/// Names an entry as `module:name`. Each part is an alias or a UID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub module: String,
    pub name: String,
}

impl Reference {
    /// Reads `[[repository:]module:]name`. Without a module, a program is meant.
    pub fn parse(text: &str) -> Self {
        let mut parts = text.rsplit(':').map(str::trim);
        let name = parts.next().unwrap_or_default();
        Self::new(parts.next().unwrap_or_default(), name)
    }

    pub fn new(module: &str, name: &str) -> Self {
        Self { module: or(module, "program").into(), name: name.into() }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.module, self.name)
    }
}
