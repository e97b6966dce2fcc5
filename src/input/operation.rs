//! The names by which `use` and `--with` ask for an operation of the library.

use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum OperationName {
    Gemm,
    Softmax,
    Dilate,
}
