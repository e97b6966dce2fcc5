//! The names by which `use` and `--with` ask for an operation of the library.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OperationName {
    Gemm,
    Softmax,
    Dilate,
}

impl OperationName {
    /// Every operation's name, as the user writes it.
    pub const NAMES: [&str; 3] = ["gemm", "softmax", "dilate"];
}

impl fmt::Display for OperationName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize])
    }
}
