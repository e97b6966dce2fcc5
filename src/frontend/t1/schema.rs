//! The keys of a T1 file. Unknown keys are accepted, since real files have many that the official
//! schema lacks.

use graphrun_kernels::Language;
use graphrun_tune::Value;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// The name under which expressions and `--set` know the problem's size.
pub const PROBLEM_SIZE: &str = "ProblemSize";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct File {
    pub configuration_space: ConfigurationSpace,
    pub kernel_specification: Kernel,
    #[serde(default)]
    pub search: Search,
    #[serde(default)]
    pub budget: Vec<Budget>,
    #[serde(default)]
    pub general: General,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ConfigurationSpace {
    pub tuning_parameters: Vec<TuningParameter>,
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct TuningParameter {
    pub name: String,
    /// An expression that gives the list of values. Early files have a JSON array here.
    pub values: Value,
}

/// A constraint. Its `Parameters` key is ignored, since it is often incomplete and the expression
/// names them anyway.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Condition {
    pub expression: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Kernel {
    pub language: String,
    pub kernel_name: String,
    pub kernel_file: String,
    #[serde(default)]
    pub compiler_options: Vec<String>,
    pub global_size_type: Option<SizeType>,
    pub global_size: Sizes,
    pub local_size: Sizes,
    /// `ProblemSize` and the three `GridDiv` keys are Kernel Tuner's additions to the format.
    pub problem_size: Option<Value>,
    pub grid_div_x: Option<Vec<Value>>,
    pub grid_div_y: Option<Vec<Value>>,
    pub grid_div_z: Option<Vec<Value>>,
    #[serde(default)]
    pub arguments: Vec<Argument>,
    #[serde(default)]
    pub reference_arguments: Vec<Reference>,
    pub device: Option<IgnoredAny>,
    pub shared_memory: Option<f64>,
    pub profiling: Option<bool>,
    pub simulation_input: Option<IgnoredAny>,
}

impl Kernel {
    /// The kernel's language, if graphrun has a back end for it.
    pub fn language(&self) -> Option<Language> {
        Language::ALL
            .into_iter()
            .find(|language| self.language.eq_ignore_ascii_case(&language.to_string()))
    }
}

/// Says what a global size counts: work-items for OpenCL, and work-groups for the others.
#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum SizeType {
    OpenCL,
    #[serde(rename = "CUDA")]
    Cuda,
    Vulkan,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub struct Sizes {
    pub x: Value,
    pub y: Option<Value>,
    pub z: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Argument {
    pub name: Option<String>,
    pub r#type: String,
    pub type_size: Option<usize>,
    pub memory_type: MemoryType,
    pub size: Option<Value>,
    pub access_type: Option<AccessType>,
    /// With `Constant` here, Kernel Tuner also fills the CUDA variable of the argument's name.
    pub mem_type: Option<String>,
    /// Kernel Tuner's mark for an output.
    pub output: Option<Value>,
    #[serde(flatten)]
    pub fill: Fill,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum MemoryType {
    Scalar,
    Vector,
    Local,
    Symbol,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum AccessType {
    ReadOnly,
    WriteOnly,
    ReadWrite,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Fill {
    pub fill_type: Option<FillType>,
    pub fill_value: Option<Value>,
    pub data_source: Option<String>,
    pub random_seed: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum FillType {
    Constant,
    Random,
    Generator,
    Script,
    BinaryRaw,
    #[serde(rename = "BinaryHDF")]
    BinaryHdf,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Reference {
    pub target_name: String,
    pub validation_method: Option<ValidationMethod>,
    pub validation_threshold: Option<f64>,
    #[serde(flatten)]
    pub fill: Fill,
}

#[derive(Clone, Copy, Deserialize)]
pub enum ValidationMethod {
    AbsoluteDifference,
    SideBySideComparison,
    SideBySideRelativeComparison,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Search {
    pub name: Option<String>,
    pub attributes: Vec<Attribute>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Attribute {
    pub name: String,
    pub value: serde_json::Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Budget {
    pub r#type: BudgetType,
    pub budget_value: f64,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum BudgetType {
    TuningDuration,
    ConfigurationCount,
    ConfigurationFraction,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct General {
    pub output_file: Option<IgnoredAny>,
}
