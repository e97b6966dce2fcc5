//! The manifest as it is written. The comments become the JSON Schema's descriptions.

use graphrun_kernels::Element;
use graphrun_tune::{Strategy, Value};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::input::operation::OperationName;
use crate::input::values::Values;
use crate::results::Goal;
use crate::targets::fetch::FetchTable;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// For editors.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// Where kernels are found by name, and programs that are built already.
    pub library: LibraryTable,
    /// Downloads, by the names of their folders under `results/`.
    pub fetch: IndexMap<String, FetchTable>,
    /// Kernels to build, time, validate and tune.
    pub kernel: IndexMap<String, KernelTable>,
    /// Commands over declared inputs.
    pub step: IndexMap<String, StepTable>,
    pub ck: CkTable,
}

/// What CK programs that are run from this folder may use.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CkTable {
    /// Folders of CK repositories, for datasets and scripts.
    pub repositories: Vec<String>,
    /// Further flags for compiling, such as `-O3`.
    pub flags: String,
    /// Further flags for linking.
    pub link_flags: String,
    /// What answers the programs' dependencies.
    pub provider: IndexMap<String, ProviderTable>,
}

/// A library, tool or other thing that CK programs ask for by its tags.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProviderTable {
    /// Separated by commas.
    pub tags: String,
    /// Numbers separated by dots.
    #[serde(default)]
    pub version: String,
    /// How the names of its variables start.
    pub prefix: Option<String>,
    /// Where it is installed, or where its sources are.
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
    /// Libraries to link, as after `-l`.
    pub libs: Option<Vec<String>>,
    /// A package that pkg-config knows.
    pub pkg_config: Option<String>,
    /// Programs that must be on `PATH`.
    #[serde(default)]
    pub programs: Vec<String>,
    /// Further variables.
    #[serde(default)]
    pub env: IndexMap<String, String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LibraryTable {
    /// Folders whose `.cl` files offer their kernels by name.
    pub folders: Vec<String>,
    /// Files that `graphrun pack` wrote.
    pub packs: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[serde(expecting = "a table of its own for each step, as in [step.NAME]")]
pub struct StepTable {
    /// The program and its arguments. There is no shell.
    pub run: Vec<String>,
    /// Files and folders to copy into the step's folder.
    #[serde(default)]
    pub inputs: Vec<String>,
    /// Files and folders that it must write, which are published.
    #[serde(default)]
    pub outputs: Vec<String>,
    /// Further environment variables.
    #[serde(default)]
    pub env: IndexMap<String, String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[serde(expecting = "a table of its own for each kernel, as in [kernel.NAME]")]
pub struct KernelTable {
    /// An operation of the bundled library.
    #[serde(rename = "use")]
    pub usage: Option<OperationName>,
    /// The files of the operation's inputs.
    pub inputs: IndexMap<String, String>,
    /// The `.cl` file. By default, the one in the library that has the kernel.
    pub source: Option<String>,
    /// The kernel's name. By default, the target's.
    pub entry: Option<String>,
    /// Folders to search for headers, in order.
    pub include: Vec<String>,
    /// The compiler's options.
    pub options: Vec<String>,
    /// Macros.
    pub defines: Values,
    /// Macros whose values are expressions.
    pub computed: Values,
    /// Options and defines that apply where a condition holds.
    pub when: Vec<WhenTable>,
    /// Values for expressions. They are no macros.
    pub vars: Values,
    /// Sets of variables, each of which gets its own winner.
    pub problems: Option<Vec<Values>>,
    /// Work-items along one to three axes.
    pub global: Option<Value>,
    /// The work-group's size. By default, the driver chooses.
    pub local: Option<Value>,
    /// Several launches that share the buffers.
    pub launches: Vec<LaunchTable>,
    /// Seconds for one launch. By default, 60.
    pub timeout: Option<f64>,
    /// The kernel's arguments, in order.
    pub args: Vec<ArgTable>,
    /// What outputs must equal, by argument.
    pub check: IndexMap<String, CheckTable>,
    /// Figures derived from `time_ms`, as expressions.
    pub metrics: Values,
    pub timing: TimingTable,
    pub tune: TuneTable,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[serde(expecting = "a table, as in { if = \"device.fp64\", defines = { WIDE = 1 } }")]
pub struct WhenTable {
    /// An expression, such as `device.fp64`.
    #[serde(rename = "if")]
    pub condition: String,
    #[serde(default)]
    pub options: Vec<String>,
    #[serde(default)]
    pub defines: Values,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[serde(expecting = "a table, as in { entry = \"sum\", global = [64] }")]
pub struct LaunchTable {
    pub entry: String,
    pub global: Value,
    pub local: Option<Value>,
    /// Names among the target's arguments. By default, all.
    pub args: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[serde(expecting = "a table, as in { name = \"n\", type = \"i32\", value = 64 }")]
pub struct ArgTable {
    pub name: String,
    #[serde(rename = "type")]
    pub element: Element,
    /// A scalar's value.
    pub value: Option<Value>,
    /// A buffer's extents.
    pub shape: Option<Value>,
    /// A `.npy` file or an image with a buffer's content.
    pub file: Option<String>,
    /// A number, or "random".
    pub fill: Option<Value>,
    pub access: Option<AccessWord>,
}

impl ArgTable {
    pub fn is_random(&self) -> bool {
        matches!(&self.fill, Some(Value::Str(word)) if &**word == "random")
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AccessWord {
    In,
    Out,
    InOut,
    Scratch,
    Local,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[serde(expecting = "a table for each output, as in check.y = { file = \"want.npy\" }")]
pub struct CheckTable {
    /// The array that the output must equal.
    pub file: Option<String>,
    /// An element passes where |got - want| <= atol + rtol * |want|.
    pub atol: Option<f64>,
    pub rtol: Option<f64>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[serde(expecting = "a table, as in { repeats = 20 }")]
pub struct TimingTable {
    /// Untimed launches before the first sample.
    pub warmup: Option<u32>,
    /// Samples. By default, as many as the noise calls for.
    pub repeats: Option<u32>,
    /// Overwrites the device's cache before each sample.
    pub flush_cache: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[serde(expecting = "a table, as in { params = { WG = [32, 64] } }")]
pub struct TuneTable {
    /// Each parameter's values: a list, or an expression that gives one.
    pub params: Values,
    /// Expressions that a variant must meet.
    pub constraints: Vec<String>,
    pub strategy: Option<Strategy>,
    /// Evaluations for each problem.
    pub budget: Option<u64>,
    /// A budget in time, for the whole target.
    pub seconds: Option<f64>,
    pub seed: u64,
    /// `time_ms`, or the name of a metric.
    pub objective: Option<String>,
    pub goal: Option<Goal>,
}
