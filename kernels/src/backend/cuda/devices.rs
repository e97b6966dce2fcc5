//! Lists the GPUs that CUDA reaches.

use std::ffi::{CStr, c_int};

use anyhow::{Context, Result};
use graphrun_cache::Digest;

use super::compile::architecture;
use super::driver::{Driver, check, driver};
use super::nvrtc::Nvrtc;
use super::toolkit::Toolkit;
use crate::backend::variables;
use crate::model::device::{Device, DeviceKind};
use crate::model::language::Language;
use crate::system::loaded_libraries;

/// The numbers of the attributes that graphrun reads.
const BLOCK_THREADS: c_int = 1;
const BLOCK_SIDES: [c_int; 3] = [2, 3, 4];
const MULTIPROCESSORS: c_int = 16;
const L2_BYTES: c_int = 38;
pub(super) const MULTIPROCESSOR_THREADS: c_int = 39;
const CAPABILITY: [c_int; 2] = [75, 76];
const BLOCK_SHARED_BYTES: c_int = 97;

/// The toolkit that suits the installed driver.
pub(super) fn toolkit(driver: &Driver) -> Result<Toolkit> {
    let mut version = 0;
    // SAFETY: the pointer outlives the call.
    check(unsafe { (driver.cuDriverGetVersion)(&mut version) })?;
    Toolkit::find(version as u32 / 1000)
}

pub(super) fn attribute(driver: &Driver, ordinal: c_int, attribute: c_int) -> u32 {
    let mut value = 0;
    // SAFETY: the pointer outlives the call, and the driver checks both numbers.
    unsafe { (driver.cuDeviceGetAttribute)(&mut value, attribute, ordinal) };
    value as u32
}

pub(super) fn list(toolkit: &Toolkit) -> Result<Vec<Device>> {
    let (driver, mut count) = (driver()?, 0);
    // SAFETY: the pointer outlives the call.
    unsafe {
        check((driver.cuInit)(0)).and_then(|()| check((driver.cuDeviceGetCount)(&mut count)))
    }
    .context("the CUDA driver finds no GPU")?;
    let (major, minor) = Nvrtc::open(toolkit)?.version;
    // NVRTC tells no patch level, so the size of its file stands for one.
    let build = Digest::of_value(&(toolkit.nvrtc.metadata()?.len(), toolkit.headers_digest()));
    let compiler = format!("NVRTC {major}.{minor} with its headers ({build:.8})");
    (0..count).map(|ordinal| describe(driver, ordinal, &compiler)).collect()
}

fn describe(driver: &Driver, ordinal: c_int, compiler: &str) -> Result<Device> {
    let (mut name, mut uuid, mut memory) = ([0; 256], [0; 16], 0);
    // SAFETY: each pointer is to as many bytes as its call writes.
    unsafe {
        check((driver.cuDeviceGetName)(name.as_mut_ptr(), 255, ordinal))?;
        check((driver.cuDeviceGetUuid_v2)(&mut uuid, ordinal))?;
        check((driver.cuDeviceTotalMem_v2)(&mut memory, ordinal))?;
    }
    let number = |which| attribute(driver, ordinal, which);
    let compute_capability = 10 * number(CAPABILITY[0]) + number(CAPABILITY[1]);
    let platform = format!("NVIDIA CUDA for {}, {compiler}", architecture(compute_capability));
    // The driver tells its full version only in the name of its file.
    let version = loaded_libraries()
        .into_iter()
        .find_map(|path| Some(path.file_name()?.to_str()?.strip_prefix("libcuda.so.")?.to_owned()));
    Ok(Device {
        name: CStr::from_bytes_until_nul(&name)?.to_string_lossy().into(),
        vendor: "NVIDIA Corporation".into(),
        kind: DeviceKind::Gpu,
        language: Language::Cuda,
        driver_settings: variables::driver_settings(&platform),
        platform,
        driver: version.unwrap_or_default(),
        properties: vec![("opencl_c".into(), 0)],
        extensions: Vec::new(),
        compute_units: number(MULTIPROCESSORS),
        max_work_group_size: number(BLOCK_THREADS) as usize,
        max_work_item_sizes: BLOCK_SIDES.map(|side| number(side) as usize).into(),
        local_memory: number(BLOCK_SHARED_BYTES).into(),
        global_memory: memory,
        max_allocation: memory,
        cache_size: number(L2_BYTES).into(),
        vector_width: 1,
        compute_capability,
        position: [0, ordinal as u32],
        is_simulator: false,
        compiles_at_launch: false,
        uuid: Some(uuid),
    })
}
