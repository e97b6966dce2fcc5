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
use crate::targets::program::CkTable;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// The address of this schema, for editors. graphrun ignores it.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// The folders in which kernels are found by name, and packs of compiled programs.
    pub library: LibraryTable,
    /// Files, archives and git commits to download. Each is published as `results/NAME`.
    pub fetch: IndexMap<String, FetchTable>,
    /// Kernels to build, time, validate and tune.
    pub kernel: IndexMap<String, KernelTable>,
    /// Commands to run, each with the files that it reads and writes.
    pub step: IndexMap<String, StepTable>,
    pub ck: CkTable,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LibraryTable {
    /// Folders of `.cl` files. A target without `source` finds its kernel there by name.
    pub folders: Vec<String>,
    /// Files of compiled programs that `graphrun pack` wrote.
    pub packs: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[serde(expecting = "a table of its own for each step, as in [step.NAME]")]
pub struct StepTable {
    /// The program and its arguments. They are not passed through a shell.
    pub run: Vec<String>,
    /// Files and folders to copy into the step's folder.
    #[serde(default)]
    pub inputs: Vec<String>,
    /// Files and folders that the step must write. They are published under `results/NAME`.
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
    /// An operation of the library, to run in place of a kernel of your own.
    #[serde(rename = "use")]
    pub operation: Option<OperationName>,
    /// With `use`: the file to read for each of the operation's inputs.
    pub inputs: IndexMap<String, String>,
    /// The `.cl` file. By default, the file in `library.folders` that defines the kernel.
    pub source: Option<String>,
    /// The name of the kernel function. By default, the target's name.
    pub entry: Option<String>,
    /// Folders to search for headers, in order.
    pub include: Vec<String>,
    /// The compiler's options.
    pub options: Vec<String>,
    /// Macros to pass to the compiler.
    pub defines: Values,
    /// Macros whose values are computed from expressions, for each variant.
    pub computed: Values,
    /// Options and defines that apply where a condition holds.
    pub when: Vec<WhenTable>,
    /// Variables, such as sizes, for use in expressions. The compiler does not see them.
    pub vars: Values,
    /// A list of problems. Each sets some variables, and gets its own winner.
    pub problems: Option<Vec<Values>>,
    /// The number of work-items along each of one to three axes.
    pub global: Option<Value>,
    /// The size of a work-group along each axis. By default, the driver chooses.
    pub local: Option<Value>,
    /// Launches that run in order and share the buffers, in place of `entry`, `global` and `local`.
    pub launches: Vec<LaunchTable>,
    /// The longest that one launch may take, in seconds. By default, 60.
    pub timeout: Option<f64>,
    /// The kernel's arguments, in order.
    pub args: Vec<ArgTable>,
    /// The check for each output, by the argument's name.
    pub check: IndexMap<String, CheckTable>,
    /// Figures to report, each as an expression that may use `time_ms`.
    pub metrics: Values,
    pub timing: TimingTable,
    pub tune: TuneTable,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[serde(expecting = "a table, as in { if = \"device.fp64\", defines = { WIDE = 1 } }")]
pub struct WhenTable {
    /// The condition, as an expression such as `device.fp64`.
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
    /// The names of the target's arguments to pass. By default, all of them.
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
    /// A buffer's number of elements along each axis.
    pub shape: Option<Value>,
    /// A `.npy` file or an image that holds the buffer's content.
    pub file: Option<String>,
    /// The value of every element of the buffer: a number, an expression, or "random".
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
    /// The file with the array that the output must equal.
    pub file: Option<String>,
    /// An element passes where |got - want| <= atol + rtol * |want|.
    pub atol: Option<f64>,
    pub rtol: Option<f64>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[serde(expecting = "a table, as in { repeats = 20 }")]
pub struct TimingTable {
    /// The number of untimed launches before the first sample.
    pub warmup: Option<u32>,
    /// The number of samples. By default, graphrun takes more samples when the times are noisy.
    pub repeats: Option<u32>,
    /// Whether to overwrite the device's cache before each sample.
    pub flush_cache: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[serde(expecting = "a table, as in { params = { WG = [32, 64] } }")]
pub struct TuneTable {
    /// Each parameter's values: a list, or an expression that gives one.
    pub params: Values,
    /// Conditions that a variant's parameters must meet.
    pub constraints: Vec<String>,
    pub strategy: Option<Strategy>,
    /// The most trials for each problem.
    pub budget: Option<u64>,
    /// The most seconds that the search may take, for all the target's problems together.
    pub seconds: Option<f64>,
    pub seed: u64,
    /// What decides the winner: `time_ms`, or the name of a metric.
    pub objective: Option<String>,
    pub goal: Option<Goal>,
}
