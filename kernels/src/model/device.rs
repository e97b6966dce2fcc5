//! What is known about a device, as plain data that needs no driver.

use anyhow::{Context, Result};
use graphrun_cache::Digest;
use serde::{Deserialize, Serialize};

use super::language::Language;
use super::options::split_options;

const ANY_CARD: &str = "any card of sm_";
const NO_DEVICE: &str = "no OpenCL device was found. Install your GPU's OpenCL driver, or PoCL to use \
    the CPU: `apt install pocl-opencl-icd` on Debian and Ubuntu, `dnf install pocl` on Fedora";

/// The name of the timing lock for the host's processors, which a CPU device shares with compilers.
pub(crate) const HOST_LOCK: &str = "host";

/// The label of the driver's settings in a device's identity.
pub(crate) const SETTINGS_LABEL: &str = "driver settings";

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
    /// Whether the device is a GPU, a CPU or something else.
    pub kind: DeviceKind,
    /// The back end through which the device is reached.
    pub language: Language,
    /// The platform's name and version.
    pub platform: String,
    /// The driver's version.
    pub driver: String,
    /// Environment variables that change what the driver compiles or how it runs it, as `NAME=value`.
    /// The values must not be stored or printed: see [`Device::masked_settings`].
    pub driver_settings: Vec<String>,
    /// Numbers that only the device's back end defines, such as the version of its language.
    /// Expressions see each as `device.NAME`.
    pub properties: Vec<(String, u32)>,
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
    /// Bytes of global memory. This is not part of the identity, because PoCL reports a share of
    /// the memory that is free at the moment.
    pub global_memory: u64,
    /// Bytes in the largest possible buffer. This is not part of the identity either.
    pub max_allocation: u64,
    /// Bytes in the cache of the global memory.
    pub cache_size: u64,
    /// How many `float`s the device's vector unit holds.
    pub vector_width: u32,
    /// NVIDIA's compute capability times 10: 90 for Hopper. Zero on other devices.
    pub compute_capability: u32,
    /// The index of the device's platform, and the device's index within that platform. This is not
    /// part of the identity.
    pub position: [u32; 2],
    /// Whether the device is simulated in software, so that its times mean nothing.
    pub is_simulator: bool,
    /// Whether the driver compiles more of a program at its first launch. The stored binary is then
    /// complete only if one worker has both built and launched the program.
    pub compiles_at_launch: bool,
    /// The card's power limit and chosen clocks, in words. They change times but no binaries, so they are
    /// not part of the identity.
    pub power_settings: Option<String>,
    /// The number that tells this card from others of its kind, if its driver has one.
    pub(crate) uuid: Option<[u8; 16]>,
}

impl Device {
    /// Whether the device is a graphics processor.
    pub fn is_gpu(&self) -> bool {
        self.kind == DeviceKind::Gpu
    }

    /// How many bytes must be written to push everything else out of the cache.
    pub fn flush_bytes(&self) -> usize {
        // OpenCL reports the size of a GPU's first-level caches, and the last level is far larger.
        let least =
            if self.is_gpu() && self.language == Language::OpenCl { 256 << 20 } else { 1 << 20 };
        (2 * self.cache_size).max(least).min(self.max_allocation / 2) as usize / 8 * 8
    }

    /// The name by which NVIDIA's tools know the card, without `GPU-` or `MIG-`.
    pub fn card_id(&self) -> Option<String> {
        let hex = format!(
            "{:032x}",
            u128::from_be_bytes(self.uuid.filter(|_| self.compute_capability > 0)?)
        );
        Some([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
    }

    /// A made-up GPU, for counting the variants of a tuning space when no device is open.
    pub fn typical_gpu() -> Self {
        Self {
            name: "a typical GPU".into(),
            vendor: String::new(),
            kind: DeviceKind::Gpu,
            platform: String::new(),
            driver: String::new(),
            driver_settings: Vec::new(),
            properties: vec![("opencl_c".into(), 120)],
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
            is_simulator: false,
            compiles_at_launch: false,
            power_settings: None,
            uuid: None,
            language: Language::OpenCl,
        }
    }

    /// Like [`Device::typical_gpu`], but in CUDA an H100.
    pub fn typical_gpu_for(language: Language) -> Self {
        match language {
            Language::OpenCl => Self::typical_gpu(),
            Language::Cuda => Self {
                language,
                compute_capability: 90,
                compute_units: 132,
                local_memory: 227 << 10,
                ..Self::typical_gpu()
            },
        }
    }

    /// Finds the device that a selector means: `gpu`, `cpu`, an index or part of a name. Without a
    /// selector, the first GPU is preferred. Of several selectors with commas between them, the
    /// first that matches counts. Returns the device's position in the list.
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
        let mut parts = selector.split(',').filter(|part| *part != selector && !part.is_empty());
        let found =
            found.or_else(|| parts.find_map(|part| Self::select(devices, Some(part.trim())).ok()));
        found.with_context(|| {
            let line = |(index, device): (usize, &Self)| {
                format!("\n  {index}: {} ({})", device.name, device.kind.name())
            };
            match devices.iter().enumerate().map(line).collect::<String>() {
                list if list.is_empty() => NO_DEVICE.into(),
                list => format!(
                    "no {} device matches `{selector}`; give --device one of these:{list}",
                    devices[0].language
                ),
            }
        })
    }

    /// The name of the device's timing lock. A card has the same one in every back end.
    pub fn lock(&self) -> String {
        match self.kind {
            DeviceKind::Cpu => HOST_LOCK.into(),
            _ => format!("{:.16}", Digest::of_value(&(&self.name, self.uuid))),
        }
    }

    /// Stands for every CUDA card of an architecture that has this compiler. Nothing can be launched
    /// on it, and its limits are those of the architecture's largest card.
    pub(crate) fn of_architecture(
        compute_capability: u32,
        platform: String,
        mut driver_settings: Vec<String>,
    ) -> Self {
        // NVRTC reads none of the driver's settings, and this one is the way to make it compile again.
        driver_settings.retain(|setting| setting.starts_with("CUDA_REVISION="));
        let (compute_units, shared_kib) = match compute_capability {
            ..75 => (80, 96),
            75 => (72, 64),
            80 | 87 => (108, 163),
            90..110 => (132, 227),
            _ => (128, 99),
        };
        Self {
            name: format!("{ANY_CARD}{compute_capability}"),
            platform,
            driver_settings,
            compute_capability,
            compute_units,
            local_memory: shared_kib << 10,
            global_memory: 1 << 40,
            max_allocation: 1 << 40,
            properties: vec![("opencl_c".into(), 0)],
            extensions: Vec::new(),
            ..Self::typical_gpu_for(Language::Cuda)
        }
    }

    /// For a CUDA card, the stand-in for its architecture, whose builds are good for it too.
    pub fn architecture(&self) -> Option<Self> {
        (self.language == Language::Cuda).then(|| {
            Self::of_architecture(
                self.compute_capability,
                self.platform.clone(),
                self.driver_settings.clone(),
            )
        })
    }

    pub(crate) fn is_architecture(&self) -> bool {
        self.name.starts_with(ANY_CARD)
    }

    /// The facts about the device that a compiled program or a measurement depends on, each with
    /// its label. They may be stored and printed.
    pub fn identity(&self) -> [(&'static str, String); 5] {
        self.identity_with(&self.masked_settings())
    }

    /// Like [`Device::identity`], but with the values of the driver's settings. This is only for
    /// hashing.
    pub(crate) fn unmasked_identity(&self) -> [(&'static str, String); 5] {
        self.identity_with(&self.driver_settings)
    }

    /// The driver's settings with a digest in place of each value.
    pub fn masked_settings(&self) -> Vec<String> {
        let settings = self.driver_settings.iter().filter_map(|setting| setting.split_once('='));
        settings.map(|(name, value)| format!("{name}=#{:.16}", Digest::of(value))).collect()
    }

    fn identity_with(&self, settings: &[String]) -> [(&'static str, String); 5] {
        [
            ("device", self.name.clone()),
            ("compute units", self.compute_units.to_string()),
            ("platform", self.platform.clone()),
            ("driver", self.driver.clone()),
            (SETTINGS_LABEL, settings.join(" ")),
        ]
    }

    /// The compiler options that the driver's settings add to every build, as
    /// `POCL_EXTRA_BUILD_FLAGS` does.
    pub(crate) fn extra_options(&self) -> Vec<String> {
        let values = self.driver_settings.iter().filter_map(|setting| setting.split_once('='));
        let values = values.filter(|(_, value)| value.trim_start().starts_with('-'));
        values.flat_map(|(_, value)| split_options(value)).collect()
    }

    /// Whether the device supports an extension, such as `cl_khr_fp64`.
    pub fn has_extension(&self, name: &str) -> bool {
        self.extensions.iter().any(|extension| extension == name)
    }
}
