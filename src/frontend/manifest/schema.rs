//! The manifest as it is written. The comments become the JSON Schema's descriptions.

use std::fmt;

use graphrun_kernels::{Element, Language};
use graphrun_tune::{Strategy, Value};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::frontend::ck::CkTable;
use crate::input::{Lists, OperationName, ResolvedKey, Values};
use crate::results::Goal;
use crate::targets::fetch::FetchTable;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// The address of this schema, for editors. graphrun ignores it.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// Further manifests, whose targets and templates join the project. A file's paths are relative to
    /// that file.
    #[serde(rename = "include")]
    _include: ResolvedKey<Vec<String>>,
    /// Keys that targets can share through `extends`. A template is no target itself.
    #[serde(rename = "template")]
    _template: ResolvedKey<IndexMap<String, ()>>,
    /// The folders in which kernels are found by name, and packs of compiled programs.
    #[serde(alias = "library")]
    pub registry: RegistryTable,
    /// Files, archives and git commits to download. Each is published as `results/NAME`.
    pub fetch: IndexMap<String, FetchTable>,
    /// Kernels to build, time, validate and tune.
    pub kernel: IndexMap<String, KernelTable>,
    /// Whole programs to build, time, validate and tune.
    pub program: IndexMap<String, ProgramTable>,
    /// Commands to run, each with the files that it reads and writes.
    pub step: IndexMap<String, StepTable>,
    pub ck: CkTable,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RegistryTable {
    /// Folders of `.cl` files. A target without `source` finds its kernel there by name.
    pub folders: Vec<String>,
    /// Files of compiled programs that `graphrun pack` wrote.
    pub packs: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[serde(expecting = "a table of its own for each step, as in [step.NAME]")]
pub struct StepTable {
    /// The template or target whose keys this one starts from. Tables merge, and other values replace.
    #[serde(default, rename = "extends")]
    _extends: ResolvedKey<String>,
    /// Lists of values. Each combination gives a target, in whose name and strings `{NAME}` stands for
    /// a value.
    #[serde(default, rename = "matrix")]
    _matrix: ResolvedKey<Lists>,
    /// The program and its arguments. They are not passed through a shell.
    pub run: Vec<String>,
    /// Files, folders and patterns to copy into the step's folder.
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
    /// The template or target whose keys this one starts from. Tables merge, and other values replace.
    #[serde(rename = "extends")]
    _extends: ResolvedKey<String>,
    /// Lists of values. Each combination gives a target, in whose name and strings `{NAME}` stands for
    /// a value.
    #[serde(rename = "matrix")]
    _matrix: ResolvedKey<Lists>,
    /// An operation of the library, to run in place of a kernel of your own.
    #[serde(rename = "use")]
    pub operation: Option<OperationName>,
    /// With `use`: the file to read for each of the operation's inputs.
    pub inputs: IndexMap<String, String>,
    /// The `.cl`, `.cu`, `.cuh` or Triton file, or a list of files that are joined in order. By default, the
    /// file in `registry.folders` that defines the kernel.
    pub source: Option<Paths>,
    /// The kernel's language. By default, CUDA for a `.cu`, `.cuh` or `.py` file, and otherwise OpenCL.
    pub language: Option<Language>,
    /// The name of the kernel function, or a template instance. By default, the target's name.
    pub entry: Option<String>,
    /// Folders to search for headers, in order.
    pub include: Vec<String>,
    /// The compiler's options.
    pub options: Vec<String>,
    /// Macros to pass to the compiler.
    pub defines: Values,
    /// Macros whose values are computed from expressions, for each variant.
    pub computed: Values,
    /// The parameters and defines that replace the source's own `#define` of their name.
    #[serde(rename = "override")]
    pub overrides: Vec<String>,
    /// The only parameters that become macros. By default, all do.
    pub macros: Option<Vec<String>>,
    /// Options and defines that apply where a condition holds.
    pub when: Vec<WhenTable>,
    /// Variables, such as sizes, for use in expressions. The compiler does not see them.
    pub vars: Values,
    /// A list of problems, or a table of lists whose every combination is one. Each problem sets some
    /// variables, and gets its own winner.
    #[schemars(with = "Option<WrittenProblems>")]
    pub problems: Option<Vec<Values>>,
    /// The number of work-items along each of one to three axes.
    pub global: Option<Value>,
    /// The number of work-groups along each axis, in place of `global`.
    pub grid: Option<Value>,
    /// CUDA: the bytes of dynamic shared memory in a block.
    pub shared_bytes: Option<Value>,
    /// CUDA: the blocks in a cluster along each axis.
    pub cluster: Option<Value>,
    /// CUDA: whether all blocks run at once, so that they can wait for each other.
    pub cooperative: Option<bool>,
    /// The size of a work-group along each axis. By default, the driver chooses.
    pub local: Option<Value>,
    /// Launches that run in order and share the buffers, in place of `entry`, `global` and `local`.
    pub launches: Vec<LaunchTable>,
    /// The longest that one launch may take, in seconds. By default, 60.
    pub timeout: Option<f64>,
    /// The compiler of a CUDA kernel. By default NVRTC, and nvcc for a file with host code.
    pub compiler: Option<CudaCompiler>,
    /// The longest that compiling one variant may take, in seconds. It is never more than 600.
    pub compile_timeout: Option<f64>,
    /// The kernel's arguments, in order.
    pub args: Vec<ArgTable>,
    /// What computes the right answer for every output: a Python function, a kernel, a variant or a
    /// script.
    pub reference: Option<ReferenceTable>,
    /// What the winner is measured against, by name: another kernel, one variant or a Python function.
    pub baseline: IndexMap<String, ReferenceTable>,
    /// The check for each output, by the argument's name.
    pub check: IndexMap<String, CheckTable>,
    /// `false` skips the audit of the winners, and `{ seconds = 30 }` bounds it.
    pub audit: Option<AuditWord>,
    /// Figures to report, each as an expression that may use `time_ms` and other measurements.
    pub metrics: Values,
    pub timing: TimingTable,
    pub tune: TuneTable,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[serde(expecting = "a table of its own for each program, as in [program.NAME]")]
pub struct ProgramTable {
    /// The template or target whose keys this one starts from. Tables merge, and other values replace.
    #[serde(rename = "extends")]
    _extends: ResolvedKey<String>,
    /// Lists of values. Each combination gives a target, in whose name and strings `{NAME}` stands for
    /// a value.
    #[serde(rename = "matrix")]
    _matrix: ResolvedKey<Lists>,
    /// The files, folders and patterns that the commands read.
    pub inputs: Vec<String>,
    /// The command that builds a variant. `{NAME}` stands for a parameter or a variable.
    pub build: Option<Vec<String>>,
    /// The command that is timed. `{NAME}` stands for a parameter or a variable.
    pub run: Vec<String>,
    /// The files that the run must write. The winner's are published.
    pub outputs: Vec<String>,
    /// A file in which the run writes a JSON object of numbers. Its `time_ms` replaces the wall clock.
    pub measurements: Option<String>,
    /// Further environment variables. `{NAME}` stands for a parameter or a variable.
    pub env: IndexMap<String, String>,
    /// Variables, such as sizes.
    pub vars: Values,
    /// A list of problems, or a table of lists whose every combination is one. Each problem sets some
    /// variables, and gets its own winner.
    #[schemars(with = "Option<WrittenProblems>")]
    pub problems: Option<Vec<Values>>,
    /// The longest that one run may take, in seconds. By default, 60.
    pub timeout: Option<f64>,
    /// The variant whose outputs are right.
    pub reference: Option<TrustedVariant>,
    /// The variants that the winner is measured against, by name.
    pub baseline: IndexMap<String, TrustedVariant>,
    /// The check for each output, by its file's name with or without the extension.
    pub check: IndexMap<String, CheckTable>,
    /// `false` skips the audit of the winners, and `{ seconds = 30 }` bounds it.
    pub audit: Option<AuditWord>,
    /// Figures to report, each as an expression that may use `time_ms` and other measurements.
    pub metrics: Values,
    pub timing: TimingTable,
    pub tune: TuneTable,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[serde(expecting = "a table, as in { params = { OPT = \"-O0\" } }")]
pub struct TrustedVariant {
    pub params: Values,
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

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "a product becomes a list before a target is read")]
enum WrittenProblems {
    List(Vec<Values>),
    Product(Lists),
}

/// One path, or a list of paths.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a path or a list of paths")]
pub enum Paths {
    One(String),
    Several(Vec<String>),
}

/// A launch, or with `repeat` a loop around further launches.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[serde(expecting = "a table, as in { entry = \"sum\", global = [64] }")]
pub struct LaunchTable {
    /// A condition, without which this is left out.
    #[serde(rename = "if")]
    pub condition: Option<String>,
    pub entry: Option<String>,
    pub global: Option<Value>,
    pub grid: Option<Value>,
    pub local: Option<Value>,
    pub shared_bytes: Option<Value>,
    pub cluster: Option<Value>,
    pub cooperative: Option<bool>,
    /// With `false`, the launch only prepares data, and its time does not count.
    pub timed: Option<bool>,
    /// The names of the target's arguments to pass, and scalars in place. By default, all of the
    /// target's arguments.
    pub args: Option<Vec<LaunchArg>>,
    /// The launch's own source. By default, the target's.
    pub source: Option<Paths>,
    /// Options to add to the target's.
    pub options: Vec<String>,
    /// Macros to add to the target's. Each replaces a define or a parameter of its name.
    pub defines: Values,
    pub computed: Values,
    /// How many times `launches` are made.
    pub repeat: Option<Value>,
    /// The name that counts the passes from 0. By default, `step`.
    pub counter: Option<String>,
    /// Two arguments that exchange their buffers after each pass, or a list of such pairs.
    pub swap: Option<Value>,
    pub launches: Vec<LaunchTable>,
}

#[derive(Clone, JsonSchema)]
#[serde(untagged)]
pub enum LaunchArg {
    Name(String),
    InPlace(Box<ArgTable>),
}

impl<'de> Deserialize<'de> for LaunchArg {
    /// Unlike a derived reader, this one keeps the message about a mistake inside the table.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameOrTable;
        impl<'de> Visitor<'de> for NameOrTable {
            type Value = LaunchArg;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an argument's name, or a table such as { type = \"i32\", value = 4 }")
            }

            fn visit_str<E>(self, name: &str) -> Result<LaunchArg, E> {
                Ok(LaunchArg::Name(name.into()))
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<LaunchArg, A::Error> {
                Box::deserialize(MapAccessDeserializer::new(table)).map(LaunchArg::InPlace)
            }
        }
        deserializer.deserialize_any(NameOrTable)
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[serde(expecting = "a table, as in { entry = \"plain\", global = [\"n\"] }")]
pub struct ReferenceTable {
    /// A kernel that computes the right answer. The keys that are left out are the target's.
    pub entry: Option<String>,
    pub source: Option<Paths>,
    pub language: Option<Language>,
    pub global: Option<Value>,
    pub grid: Option<Value>,
    pub local: Option<Value>,
    pub shared_bytes: Option<Value>,
    pub args: Option<Vec<LaunchArg>>,
    pub options: Vec<String>,
    pub defines: Values,
    pub computed: Values,
    pub launches: Vec<LaunchTable>,
    /// The parameters of the variant that computes the right answer.
    pub params: Values,
    pub timeout: Option<f64>,
    /// A Python function, as in "reference.py:blur", that takes inputs by name and returns the
    /// right answer.
    pub python: Option<String>,
    /// A command that reads `in/ARG.npy`, and writes the right answer to `out/ARG.npy`.
    pub run: Option<Vec<String>>,
    /// The further files and folders that the function or the command reads.
    pub inputs: Vec<String>,
    /// With "torch", a baseline's function gets PyTorch tensors on the target's device.
    pub tensors: Option<TensorLibrary>,
    /// A baseline's own tolerance, in place of that of the checks.
    pub atol: Option<f64>,
    pub rtol: Option<f64>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CudaCompiler {
    Nvcc,
    Nvrtc,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TensorLibrary {
    Torch,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[serde(expecting = "a table, as in { name = \"n\", type = \"i32\", value = 64 }")]
pub struct ArgTable {
    #[serde(default)]
    pub name: String,
    /// The type of a value, or of a buffer's elements. A null pointer, a tensor map and an array of
    /// pointers need none.
    #[serde(rename = "type")]
    pub element: Option<TypeWord>,
    /// Whether the kernel gets a null pointer in place of a buffer.
    #[serde(default)]
    pub null: bool,
    /// CUDA: the name of the buffer over which the kernel gets a `CUtensorMap`.
    pub tensor_map: Option<String>,
    /// The elements that one copy through a tensor map takes along each axis of the buffer's `shape`.
    #[serde(rename = "box")]
    pub tile: Option<Value>,
    /// A tensor map's swizzle in bytes: 0, 32, 64 or 128. By default, 0.
    pub swizzle: Option<Value>,
    /// CUDA: the names of the buffers whose addresses the kernel gets as an array.
    pub pointers: Option<Vec<String>>,
    /// The value of a scalar, a vector, a struct or a sampler.
    pub value: Option<Nested>,
    /// A buffer's number of elements along each axis.
    pub shape: Option<Value>,
    /// A NumPy, safetensors or CSV file, or a picture, that holds the buffer's content.
    pub file: Option<String>,
    /// The array to take from a `.npz` or safetensors file. By default, the one with the argument's name.
    pub member: Option<String>,
    /// Whether the file holds just the buffer's bytes.
    #[serde(default)]
    pub raw: bool,
    /// Whether the file may have another type, and is converted.
    #[serde(default)]
    pub convert: bool,
    /// The buffer's content: a value, "random", { uniform = [0, 10] }, { normal = [0, 1] } or
    /// { expr = "i * 2" }.
    pub fill: Option<Nested>,
    pub access: Option<AccessWord>,
    /// OpenCL: whether the buffer is an image.
    #[serde(default)]
    pub image: bool,
    /// Whether kernels see an image's integers as floats from 0 to 1.
    #[serde(default)]
    pub normalized: bool,
    /// CUDA: whether this fills the variable of its name, and is not passed.
    #[serde(default)]
    pub symbol: bool,
    /// Passes strides, steps and an offset after the pointer. This is `true`, or the elements of one
    /// work-item along each axis, fastest axis first.
    pub tensor: Option<Value>,
}

impl ArgTable {
    /// Whether the argument's content depends on the variable `seed`.
    pub fn is_random(&self) -> bool {
        self.fill.as_ref().is_some_and(Nested::is_random)
    }
}

/// A type's name such as `f32x4`, an expression that gives a name, or a struct's fields.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a type's name, or a table of a struct's fields")]
pub enum TypeWord {
    Number(Element),
    Text(String),
    Fields(IndexMap<String, TypeWord>),
}

/// A value, or a table of further ones.
#[derive(Clone, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number, an expression, a list of them, or a table")]
pub enum Nested {
    Plain(Value),
    Table(IndexMap<String, Nested>),
}

impl Nested {
    fn is_random(&self) -> bool {
        match self {
            Self::Plain(value) => *value == "random".into(),
            Self::Table(table) => table
                .iter()
                .any(|(key, inner)| key == "uniform" || key == "normal" || inner.is_random()),
        }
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
    /// The file with the array that the output must equal. By default, the target's `reference`
    /// gives the array.
    pub file: Option<String>,
    /// The array to take from a `.npz` or safetensors file. By default, the one with the output's name.
    pub member: Option<String>,
    /// Whether the file holds just the output's bytes.
    #[serde(default)]
    pub raw: bool,
    /// Whether a NaN passes where the reference has one.
    #[serde(default)]
    pub equal_nan: bool,
    /// Whether the elements may come in any order.
    #[serde(default)]
    pub unordered: bool,
    /// A command that judges the output. It reads `in/ARG.npy` and `out/ARG.npy`, and ends with
    /// status 0 if the output is right, and 1 if it is wrong.
    pub run: Option<Vec<String>>,
    /// The files and folders that the command reads.
    #[serde(default)]
    pub inputs: Vec<String>,
    /// An element passes where |got - want| <= atol + rtol * |want|.
    pub atol: Option<f64>,
    pub rtol: Option<f64>,
}

/// Whether the winners are audited, or for how long.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false, or a table such as { seconds = 30 }")]
pub enum AuditWord {
    Wanted(bool),
    Limited(AuditTable),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditTable {
    /// The seconds after which no further probe starts, for all the target's problems together.
    pub seconds: f64,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[serde(expecting = "a table, as in { repeats = 20 }")]
pub struct TimingTable {
    /// The number of untimed launches before the first sample.
    pub warmup: Option<u32>,
    /// The number of samples. By default, graphrun takes more samples when the times are noisy.
    pub repeats: Option<u32>,
    /// Whether to overwrite the device's cache before each sample. By default, that is done on a GPU.
    pub flush_cache: Option<bool>,
    /// Whether to measure the finalists' energy, on an NVIDIA GPU.
    pub energy: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[serde(expecting = "a table, as in { params = { WG = [32, 64] } }")]
pub struct TuneTable {
    /// Each parameter's values: a list, or an expression that gives one.
    pub params: Values,
    /// Conditions that a variant's parameters must meet.
    pub constraints: Vec<String>,
    /// Conditions that a variant's measurements must meet for it to win.
    pub require: Vec<String>,
    pub strategy: Option<Strategy>,
    /// The most trials for each problem.
    pub budget: Option<u64>,
    /// The most seconds that the search may take, for all the target's problems together.
    pub seconds: Option<f64>,
    pub seed: u64,
    /// What decides the winner: `time_ms`, another measurement, or the name of a metric.
    pub objective: Option<String>,
    pub goal: Option<Goal>,
}
