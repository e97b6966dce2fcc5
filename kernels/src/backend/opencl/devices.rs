//! Lists OpenCL's devices, and asks each one what it is.

use graphrun_cache::Digest;
use opencl3::device::{
    CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, Device as ClDevice,
};
use opencl3::error_codes::ClError;
use opencl3::platform::{Platform, get_platforms};

use super::driver::{Driver, NVIDIA_QUERIES};
use crate::model::device::{Device, DeviceKind, HOST_LOCK};

/// Variables that change what a driver compiles or how it runs it.
const SETTINGS: [&str; 8] = [
    "POCL_AFFINITY",
    "POCL_EXTRA_BUILD_FLAGS",
    "POCL_FORCE_PARALLEL_OUTER_LOOP",
    "POCL_LLVM_CPU_NAME",
    "POCL_WORK_GROUP_METHOD",
    "POCL_WORK_GROUP_SPECIALIZATION",
    "AMD_OCL_BUILD_OPTIONS",
    "AMD_OCL_BUILD_OPTIONS_APPEND",
];

/// Every usable device of every platform. The list is empty if there is no OpenCL loader or no
/// driver.
pub(crate) fn list() -> Vec<(Device, ClDevice)> {
    let of_platform = |(platform, platform_index): (Platform, u32)| {
        let ids = platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default();
        let usable = ids
            .into_iter()
            .map(ClDevice::new)
            .zip(0..)
            .filter(|(device, _)| device.available().unwrap_or(false));
        usable.filter_map(move |(device, index)| {
            Some((describe(&device, [platform_index, index]).ok()?, device))
        })
    };
    get_platforms().unwrap_or_default().into_iter().zip(0..).flat_map(of_platform).collect()
}

pub(crate) fn describe(device: &ClDevice, position: [u32; 2]) -> Result<Device, ClError> {
    let platform = Platform::new(device.platform()?);
    let kind = match device.dev_type()? {
        bits if bits & CL_DEVICE_TYPE_CPU != 0 => DeviceKind::Cpu,
        bits if bits & CL_DEVICE_TYPE_GPU != 0 => DeviceKind::Gpu,
        _ => DeviceKind::Other,
    };
    let extensions: Vec<String> = device.extensions()?.split_whitespace().map(Into::into).collect();
    let compute_capability = match extensions.iter().any(|name| name == NVIDIA_QUERIES) {
        true => {
            device.compute_capability_major_nv()? * 10 + device.compute_capability_minor_nv()?
        }
        false => 0,
    };
    // The text is "OpenCL C <major>.<minor> <anything>".
    let version =
        device.opencl_c_version()?.split_whitespace().nth(2).and_then(|v| v.parse::<f64>().ok());
    let setting = |name: &&str| Some(format!("{name}={}", std::env::var(name).ok()?));
    let platform_version = platform.version()?.split_whitespace().collect::<Vec<_>>().join(" ");
    let name: String = device.name()?.trim().into();
    let lock = match kind {
        DeviceKind::Cpu => HOST_LOCK.into(),
        _ => format!("{:.16}", Digest::of_value(&(&name, device.uuid_khr().ok()))),
    };
    let mut described = Device {
        name,
        vendor: device.vendor()?.trim().into(),
        kind,
        platform: format!("{}, {platform_version}", platform.name()?),
        driver: device.driver_version()?.trim().into(),
        driver_settings: SETTINGS.iter().filter_map(setting).collect(),
        properties: vec![("opencl_c".into(), (version.unwrap_or(1.0) * 100.0).round() as u32)],
        extensions,
        compute_units: device.max_compute_units()?,
        max_work_group_size: device.max_work_group_size()?,
        max_work_item_sizes: device.max_work_item_sizes()?,
        local_memory: device.local_mem_size()?,
        global_memory: device.global_mem_size()?,
        max_allocation: device.max_mem_alloc_size()?,
        cache_size: device.global_mem_cache_size()?,
        vector_width: device.native_vector_width_float()?,
        compute_capability,
        position,
        is_simulator: false,
        compiles_at_launch: false,
        lock,
    };
    described.is_simulator = Driver::of(&described) == Driver::Oclgrind;
    described.compiles_at_launch = Driver::of(&described) == Driver::Pocl;
    Ok(described)
}
