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

    /// What sets the language apart.
    pub fn features(self) -> &'static Features {
        match self {
            Self::OpenCl => &OPENCL,
            Self::Cuda => &CUDA,
        }
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.features().name)
    }
}

/// All that the code outside a back end asks about its language.
pub struct Features {
    name: &'static str,
    /// The usual extension of a source file.
    pub extension: &'static str,
    /// The word that declares a kernel.
    pub kernel_keyword: &'static str,
    /// Whether there are images and samplers.
    pub has_images: bool,
    /// Whether the host can fill a program's variables.
    pub has_variables: bool,
    /// Whether local memory is an argument. Otherwise a launch has one size for all of it.
    pub passes_local_memory: bool,
    /// Whether a launch is a grid of whole blocks, whose size the driver never chooses.
    pub counts_blocks: bool,
    /// Whether the compiler must be told the kernels and variables, since they may be templates.
    pub names_entries: bool,
    /// Whether the compiler is a library of its own, which needs neither a driver nor a device.
    pub compiles_without_device: bool,
    /// Whether the sanitizer simulates a device. Otherwise it watches the real one.
    pub is_simulated_to_sanitize: bool,
}

const OPENCL: Features = Features {
    name: "OpenCL",
    extension: "cl",
    kernel_keyword: "__kernel",
    has_images: true,
    has_variables: false,
    passes_local_memory: true,
    counts_blocks: false,
    names_entries: false,
    compiles_without_device: false,
    is_simulated_to_sanitize: true,
};

const CUDA: Features = Features {
    name: "CUDA",
    extension: "cu",
    kernel_keyword: "__global__",
    has_images: false,
    has_variables: true,
    passes_local_memory: false,
    counts_blocks: true,
    names_entries: true,
    compiles_without_device: true,
    is_simulated_to_sanitize: false,
};
