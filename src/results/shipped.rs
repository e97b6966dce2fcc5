//! `best.json`: how to build and launch each problem's winner.

use graphrun_kernels::Language;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use crate::input::values::Values;

pub const FILE: &str = "best.json";
pub const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct ShippedWinners {
    pub format: u32,
    pub device: String,
    pub language: Language,
    pub winners: Vec<ShippedWinner>,
}

#[derive(Serialize)]
pub struct ShippedWinner {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sweep: Option<String>,
    pub problem: Values,
    pub params: Values,
    pub time_ms: f64,
    /// The type, size and access of each buffer, by its name.
    pub buffers: IndexMap<String, Value>,
    pub launches: Vec<ShippedLaunch>,
}

#[derive(Serialize)]
pub struct ShippedLaunch {
    /// The name of a file beside `best.json`, which includes none of the project's headers.
    pub source: String,
    pub entry: String,
    pub options: Vec<String>,
    pub defines: IndexMap<String, String>,
    pub global: Vec<usize>,
    pub local: Option<Vec<usize>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Vec<usize>>,
    pub args: Vec<Value>,
}
