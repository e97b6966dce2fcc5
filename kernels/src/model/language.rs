//! The languages that kernels are written in. Each has a back end of its own.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// A kernel's language.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    /// OpenCL C.
    #[default]
    OpenCl,
    /// CUDA C++, or Triton, whose machine code the same back end launches.
    Cuda,
}

impl Language {
    /// Every language, in the order of their numbers.
    pub const ALL: [Self; 2] = [Self::OpenCl, Self::Cuda];

    /// The language that a file's name shows, if it shows one.
    pub fn of_file(path: impl AsRef<Path>) -> Option<Self> {
        match path.as_ref().extension()?.to_str()? {
            "cl" => Some(Self::OpenCl),
            "cu" | "cuh" | "py" => Some(Self::Cuda),
            _ => None,
        }
    }

    /// The usual extension of a source file.
    pub fn extension(self) -> &'static str {
        match self {
            Self::OpenCl => "cl",
            Self::Cuda => "cu",
        }
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::OpenCl => "OpenCL",
            Self::Cuda => "CUDA",
        })
    }
}
