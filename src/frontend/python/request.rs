//! What the Python package asks for.

use std::path::PathBuf;

use graphrun_kernels::Language;
use graphrun_tune::{Strategy, Value};
use serde::Deserialize;

use crate::input::Values;
use crate::results::Objective;

#[derive(Deserialize)]
pub struct Request {
    /// The socket on which the package answers.
    pub python_call: PathBuf,
    pub name: String,
    pub language: Language,
    pub problem: Values,
    pub names: Vec<String>,
    pub points: Vec<Vec<Value>>,
    pub options: Vec<String>,
    pub include: Vec<PathBuf>,
    pub args: Vec<RequestArg>,
    /// The command that judges the outputs, if the caller has a `verify` function.
    pub judge: Option<Vec<String>>,
    pub atol: Option<f64>,
    pub audit: bool,
    pub iterations: u32,
    pub strategy: Strategy,
    pub trials: u64,
    pub seconds: Option<f64>,
    pub seed: u64,
    pub objective: Objective,
    /// Whether the arrays are published after one launch, as `run_kernel` needs.
    pub publishes: bool,
}

#[derive(Deserialize)]
pub struct RequestArg {
    pub name: String,
    pub kind: ArgKind,
    /// The `.npy` file with the content.
    pub file: Option<String>,
    pub answer: Option<String>,
    pub is_output: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ArgKind {
    Value,
    Array,
    Symbol,
    Local(usize),
}
