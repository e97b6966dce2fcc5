//! Lists OpenCL's devices, and asks each one what it is.

use opencl3::device::{
    CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, Device as ClDevice, get_device_data,
};
use opencl3::error_codes::ClError;
use opencl3::platform::{Platform, get_platforms};

use super::driver::{Driver, NVIDIA_QUERIES};
use crate::backend::variables;
use crate::model::device::{Device, DeviceKind};
use crate::model::language::Language;

/// The extension that only AMD's driver has, and its query for the largest work-group that a kernel
/// may require. The standard query gives a lower limit, which holds for kernels that require no size.
const AMD_QUERIES: &str = "cl_amd_device_attribute_query";
const MAX_WORK_GROUP_SIZE_AMD: u32 = 0x4031;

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
    let platform_version = platform.version()?.split_whitespace().collect::<Vec<_>>().join(" ");
    let platform = format!("{}, {platform_version}", platform.name()?);
    let (mut name, mut max_work_group_size) =
        (device.name()?.trim().to_owned(), device.max_work_group_size()?);
    if extensions.iter().any(|name| name == AMD_QUERIES) {
        // AMD names a device by its instruction set, which boards of different speeds share.
        if let Some(board) = device.board_name_amd().ok().filter(|board| !board.trim().is_empty()) {
            name = format!("{} ({name})", board.trim());
        }
        let largest = get_device_data(device.id(), MAX_WORK_GROUP_SIZE_AMD).unwrap_or_default();
        let largest = largest.try_into().map_or(0, usize::from_ne_bytes);
        max_work_group_size = max_work_group_size.max(largest);
    }
    let mut described = Device {
        name,
        vendor: device.vendor()?.trim().into(),
        kind,
        driver_settings: variables::driver_settings(&platform),
        platform,
        driver: device.driver_version()?.trim().into(),
        properties: vec![("opencl_c".into(), language_version(device)?)],
        extensions,
        compute_units: device.max_compute_units()?,
        max_work_group_size,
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
        language: Language::OpenCl,
        power_settings: None,
        uuid: device.uuid_khr().ok(),
    };
    described.is_simulator = Driver::of(&described) == Driver::Oclgrind;
    described.compiles_at_launch = Driver::of(&described) == Driver::Pocl;
    Ok(described)
}

/// The latest version of OpenCL C that the device compiles, times 100.
fn language_version(device: &ClDevice) -> Result<u32, ClError> {
    // The old query answers "OpenCL C <major>.<minor> <anything>". An OpenCL 3.0 device answers it
    // with 1.2 unless it has all of 2.0, and lists its real versions elsewhere.
    let text = device.opencl_c_version()?;
    let old = text.split_whitespace().nth(2).and_then(|number| number.parse::<f64>().ok());
    let listed = device.opencl_c_all_versions().unwrap_or_default();
    // A listed version has 10 bits each for its major and minor numbers, and 12 for its patch.
    let listed =
        listed.iter().map(|entry| (entry.version >> 22) * 100 + (entry.version >> 12 & 0x3ff) * 10);
    Ok(listed.fold((old.unwrap_or(1.0) * 100.0).round() as u32, u32::max))
}
