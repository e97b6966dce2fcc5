//! `best.json`: how to build and launch each problem's winner.
//! `docs/reference/results.md` describes the fields.
#![allow(missing_docs)]

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::language::Language;
use super::options::{Meaning, meanings};

type Table = Map<String, Value>;

#[derive(Serialize, Deserialize)]
pub struct ShippedWinners {
    pub format: u32,
    pub device: String,
    pub language: Language,
    pub winners: Vec<ShippedWinner>,
}

#[derive(Serialize, Deserialize)]
pub struct ShippedWinner {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sweep: Option<String>,
    pub problem: Table,
    pub params: Table,
    pub time_ms: f64,
    pub buffers: Table,
    pub launches: Vec<ShippedLaunch>,
}

#[derive(Serialize, Deserialize)]
pub struct ShippedLaunch {
    pub source: String,
    pub entry: String,
    pub options: Vec<String>,
    pub defines: Table,
    pub global: Vec<usize>,
    pub local: Option<Vec<usize>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Vec<usize>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cooperative: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub starts_early: bool,
    pub args: Vec<Value>,
}

impl ShippedWinners {
    pub const FILE: &str = "best.json";
    pub const FORMAT: u32 = 1;
}

impl ShippedLaunch {
    /// Each macro's name and text.
    pub fn defines(&self) -> impl Iterator<Item = (&str, &str)> {
        self.defines.iter().map(|(name, text)| (&**name, text.as_str().unwrap_or_default()))
    }

    /// The macros that the options define, and then the defines.
    pub fn macros(&self) -> IndexMap<String, String> {
        let mut macros = IndexMap::new();
        for meaning in meanings(&self.options) {
            match meaning {
                Meaning::Define(name, text) => macros.insert(name, text),
                Meaning::Undefine(name) => macros.shift_remove(&name),
                _ => None,
            };
        }
        macros.extend(self.defines().map(|(name, text)| (name.into(), text.into())));
        macros
    }
}
