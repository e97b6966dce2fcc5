//! What is known about a device, as plain data that needs no driver.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

const NO_DEVICE: &str = "no OpenCL device was found. Install your GPU's OpenCL driver, or PoCL to use \
    the CPU: `apt install pocl-opencl-icd` on Debian and Ubuntu, `dnf install pocl` on Fedora";

/// The class of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeviceKind {
    /// A graphics processor.
    Gpu,
    /// The host's own processor.
    Cpu,
    /// Any other accelerator.
    Other,
}

impl DeviceKind {
    /// The word that selects this class: `gpu`, `cpu` or `accelerator`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gpu => "gpu",
            Self::Cpu => "cpu",
            Self::Other => "accelerator",
        }
    }
}

/// A device's identity and limits. Equal devices run the same binaries at the same speed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Device {
    /// The product name.
    pub name: String,
    /// The device's vendor.
    pub vendor: String,
    /// Its class.
    pub kind: DeviceKind,
    /// The platform's name and version.
    pub platform: String,
    /// The driver's version.
    pub driver: String,
    /// Environment variables that change what the driver compiles, as `NAME=value`.
    pub driver_settings: Vec<String>,
    /// The OpenCL C version times 100: 120 for 1.2.
    pub opencl_c: u32,
    /// The supported extensions.
    pub extensions: Vec<String>,
    /// Cores or multiprocessors.
    pub compute_units: u32,
    /// The most work-items in a group.
    pub max_work_group_size: usize,
    /// The most work-items in a group along each axis.
    pub max_work_item_sizes: Vec<usize>,
    /// Bytes of local memory for one group.
    pub local_memory: u64,
    /// Bytes of global memory. Not part of the identity: PoCL reports a share of free memory.
    pub global_memory: u64,
    /// Bytes in the largest buffer. Not part of the identity either.
    pub max_allocation: u64,
    /// Bytes of the global memory's cache.
    pub cache_size: u64,
    /// How many `float`s the device's vector unit holds.
    pub vector_width: u32,
    /// NVIDIA's compute capability times 10: 90 for Hopper. Zero on other devices.
    pub compute_capability: u32,
    /// The index of its platform, and its own among all devices there. Not part of the identity.
    pub position: [u32; 2],
    /// The name of the lock that keeps it quiet.
    pub(crate) lock: String,
}

impl Device {
    /// A typical GPU, which stands in where a space is counted without a device.
    pub fn typical_gpu() -> Self {
        Self {
            name: "a typical GPU".into(),
            vendor: String::new(),
            kind: DeviceKind::Gpu,
            platform: String::new(),
            driver: String::new(),
            driver_settings: Vec::new(),
            opencl_c: 120,
            extensions: vec!["cl_khr_fp64".into()],
            compute_units: 64,
            max_work_group_size: 1024,
            max_work_item_sizes: vec![1024, 1024, 64],
            local_memory: 48 << 10,
            global_memory: 16 << 30,
            max_allocation: 4 << 30,
            cache_size: 4 << 20,
            vector_width: 1,
            compute_capability: 0,
            position: [0, 0],
            lock: "typical".into(),
        }
    }

    /// The position of the device that a selector means: `gpu`, `cpu`, an index or part of a name.
    /// Without one, the first GPU is preferred.
    pub fn select(devices: &[Self], selector: Option<&str>) -> Result<usize> {
        let of_kind = |name: &str| devices.iter().position(|device| device.kind.name() == name);
        let Some(selector) = selector.map(str::to_lowercase) else {
            return of_kind("gpu").or((!devices.is_empty()).then_some(0)).context(NO_DEVICE);
        };
        let by_name =
            || devices.iter().position(|device| device.name.to_lowercase().contains(&selector));
        let found = match selector.parse::<usize>() {
            Ok(index) if index < devices.len() => Some(index),
            // A larger number may be part of a name, as in "4090".
            Ok(0..100) => None,
            _ if matches!(&*selector, "gpu" | "cpu" | "accelerator") => of_kind(&selector),
            _ => by_name(),
        };
        found.with_context(|| {
            let line = |(index, device): (usize, &Self)| {
                format!("\n  {index}: {} ({})", device.name, device.kind.name())
            };
            match devices.iter().enumerate().map(line).collect::<String>() {
                list if list.is_empty() => NO_DEVICE.into(),
                list => format!(
                    "no OpenCL device matches `{selector}`; give --device one of these:{list}"
                ),
            }
        })
    }

    /// What a compiled program or a measurement depends on, by label.
    pub fn identity(&self) -> [(&'static str, String); 5] {
        [
            ("device", self.name.clone()),
            ("compute units", self.compute_units.to_string()),
            ("platform", self.platform.clone()),
            ("driver", self.driver.clone()),
            ("driver settings", self.driver_settings.join(" ")),
        ]
    }

    pub(crate) fn is_pocl(&self) -> bool {
        self.platform.contains("Portable Computing Language")
    }

    /// Whether it is Oclgrind's.
    pub fn is_simulator(&self) -> bool {
        self.platform.starts_with("Oclgrind")
    }

    /// Whether the device supports an extension, such as `cl_khr_fp64`.
    pub fn has_extension(&self, name: &str) -> bool {
        self.extensions.iter().any(|extension| extension == name)
    }
}
