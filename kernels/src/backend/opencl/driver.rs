//! Tells which vendor's driver serves a device, and reports a driver's own failures.

use anyhow::anyhow;
use opencl3::error_codes::ClError;

use crate::model::device::Device;
use crate::model::fault::DeviceError;

/// The extension that only NVIDIA's driver has.
pub(super) const NVIDIA_QUERIES: &str = "cl_nv_device_attribute_query";

/// The drivers that need special treatment somewhere.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Driver {
    Pocl,
    Nvidia,
    Oclgrind,
    Other,
}

impl Driver {
    pub fn of(device: &Device) -> Self {
        if device.platform.contains("Portable Computing Language") {
            Self::Pocl
        } else if device.platform.starts_with("Oclgrind") {
            Self::Oclgrind
        } else if device.has_extension(NVIDIA_QUERIES) {
            Self::Nvidia
        } else {
            Self::Other
        }
    }
}

/// Wraps the error of a call that no variant can make fail.
pub(super) fn driver_error(doing: &str) -> impl Fn(ClError) -> DeviceError {
    move |error| DeviceError::Environment(anyhow!("the driver failed to {doing}: {error}"))
}
