//! What the Python package asks for.

use std::path::PathBuf;

use graphrun_cache::Digest;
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
    pub space: RequestSpace,
    pub options: Vec<String>,
    pub include: Vec<PathBuf>,
    /// The command that judges the outputs, if the caller wants to see them. It is given the variant.
    pub judge: Option<Vec<String>>,
    pub atol: Option<f64>,
    pub audit: bool,
    pub iterations: u32,
    pub strategy: Strategy,
    /// The number of trials, which by default is a `fraction` of the variants.
    pub trials: Option<u64>,
    pub fraction: f64,
    /// The variants to try first.
    pub starts: Vec<Vec<Value>>,
    pub seconds: Option<f64>,
    pub seed: u64,
    pub objective: Objective,
    /// The measurements that the caller's observers want.
    pub observed: Vec<String>,
    pub measures_energy: bool,
    /// Whether the arrays are published after one launch, as `run_kernel` needs.
    pub publishes: bool,
}

#[derive(Deserialize)]
pub struct RequestSpace {
    pub params: Vec<(String, Vec<Value>)>,
    /// The restrictions that are text, in Python's language.
    pub constraints: Vec<String>,
    /// Whether there are further restrictions, which only the package can test.
    pub has_tests: bool,
}

/// What the package says about one variant.
#[derive(Deserialize)]
pub struct Description {
    pub source: PathBuf,
    pub entry: String,
    pub defines: Vec<(String, String)>,
    pub global: Vec<usize>,
    pub local: Vec<usize>,
    pub shared_bytes: usize,
    pub args: Vec<RequestArg>,
}

#[derive(Deserialize)]
pub struct RequestArg {
    pub name: String,
    pub kind: ArgKind,
    pub content: Option<RequestArray>,
    pub answer: Option<RequestArray>,
    pub is_output: bool,
}

#[derive(Deserialize)]
pub struct RequestArray {
    /// A `.npy` file. If there is a snapshot, it has no elements and only gives their type.
    pub file: String,
    pub snapshot: Option<Snapshot>,
}

/// The package's copy of a large array, which outlasts the call and never changes.
#[derive(Deserialize)]
pub struct Snapshot {
    pub path: PathBuf,
    pub elements: usize,
    /// The digest of the bytes, if an earlier call has taken it.
    pub digest: Option<Digest>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ArgKind {
    Value,
    Array,
    Symbol,
    Local(usize),
}
