//! The manifest as it is written. docs/manifest.md describes every key.

use graphrun_kernels::Element;
use graphrun_tune::{Strategy, Value};
use indexmap::IndexMap;
use serde::Deserialize;

use crate::fetch::FetchTable;
use crate::kernel::operation::Usage;
use crate::results::{Goal, Values};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// For editors.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    pub fetch: IndexMap<String, FetchTable>,
    pub kernel: IndexMap<String, KernelTable>,
    pub step: IndexMap<String, StepTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StepTable {
    pub run: Vec<String>,
    #[serde(default)]
    pub inputs: Vec<String>,
    #[serde(default)]
    pub outputs: Vec<String>,
    #[serde(default)]
    pub env: IndexMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KernelTable {
    #[serde(rename = "use")]
    pub usage: Option<Usage>,
    pub inputs: IndexMap<String, String>,
    pub source: Option<String>,
    pub entry: Option<String>,
    pub include: Vec<String>,
    pub options: Vec<String>,
    pub defines: Values,
    pub when: Vec<WhenTable>,
    pub vars: Values,
    pub problems: Option<Vec<Values>>,
    pub global: Option<Value>,
    pub local: Option<Value>,
    pub launches: Vec<LaunchTable>,
    pub timeout: Option<f64>,
    pub args: Vec<ArgTable>,
    pub check: IndexMap<String, CheckTable>,
    pub metrics: Values,
    pub timing: TimingTable,
    pub tune: TuneTable,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WhenTable {
    #[serde(rename = "if")]
    pub condition: String,
    #[serde(default)]
    pub options: Vec<String>,
    #[serde(default)]
    pub defines: Values,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LaunchTable {
    pub entry: String,
    pub global: Value,
    pub local: Option<Value>,
    pub args: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArgTable {
    pub name: String,
    #[serde(rename = "type")]
    pub element: Element,
    pub value: Option<Value>,
    pub shape: Option<Value>,
    pub file: Option<String>,
    pub fill: Option<Value>,
    pub access: Option<AccessWord>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AccessWord {
    In,
    Out,
    InOut,
    Scratch,
    Local,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CheckTable {
    pub file: Option<String>,
    pub atol: Option<f64>,
    pub rtol: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TimingTable {
    pub warmup: Option<u32>,
    pub repeats: Option<u32>,
    pub flush_cache: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TuneTable {
    pub params: Values,
    pub constraints: Vec<String>,
    pub strategy: Option<Strategy>,
    pub budget: Option<u64>,
    pub seconds: Option<f64>,
    pub seed: u64,
    pub objective: Option<String>,
    pub goal: Option<Goal>,
}
