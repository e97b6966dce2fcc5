//! Lists the GPUs that CUDA reaches, each with its compiler, and notices when either has changed.

use std::ffi::{CStr, c_int};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use graphrun_cache::Digest;

use super::compile::architecture;
use super::driver::{Driver, Error, check};
use super::nvrtc::Nvrtc;
use super::toolkit::Toolkit;
use crate::backend::variables;
use crate::model::device::{Device, DeviceKind};
use crate::model::fault::DeviceChanged;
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

/// The toolkit that suits the installed driver and a card.
fn toolkit(driver: &Driver, compute_capability: u32) -> Result<(Toolkit, Nvrtc)> {
    let mut version = 0;
    // SAFETY: the pointer outlives the call.
    check(unsafe { (driver.cuDriverGetVersion)(&mut version) })?;
    Toolkit::find(version as u32 / 1000, compute_capability)
}

/// What a device's identity says about its compiler.
fn platform((toolkit, nvrtc): &(Toolkit, Nvrtc), compute_capability: u32) -> Result<String> {
    let ((major, minor), target) = (nvrtc.version, architecture(compute_capability));
    // NVRTC tells no patch level, so the size of its file stands for one.
    let build = Digest::of_value(&(toolkit.nvrtc.metadata()?.len(), toolkit.headers_digest()));
    Ok(format!("NVIDIA CUDA for {target}, NVRTC {major}.{minor} with its headers ({build:.8})"))
}

/// The stand-in for all cards of an architecture, and its toolkit. No driver limits the toolkit's release.
pub(crate) fn for_architecture(compute_capability: u32) -> Result<(Device, (Toolkit, Nvrtc))> {
    const NEWEST_RELEASE: u32 = 13;
    let found = Toolkit::find(NEWEST_RELEASE, compute_capability)?;
    let platform = platform(&found, compute_capability)?;
    let settings = variables::driver_settings(&platform);
    Ok((Device::of_architecture(compute_capability, platform, settings), found))
}

/// The toolkit that a device was listed with.
pub(super) fn toolkit_of(driver: &Driver, device: &Device) -> Result<(Toolkit, Nvrtc)> {
    let found = toolkit(driver, device.compute_capability)?;
    let (now, before) = (platform(&found, device.compute_capability)?, &device.platform);
    ensure!(now == *before, DeviceChanged(format!("the compiler is `{now}`, and was `{before}`")));
    Ok(found)
}

pub(super) fn attribute(driver: &Driver, ordinal: c_int, attribute: c_int) -> Result<u32, Error> {
    let mut value = 0;
    // SAFETY: the pointer outlives the call, and the driver checks both numbers.
    check(unsafe { (driver.cuDeviceGetAttribute)(&mut value, attribute, ordinal) })?;
    Ok(value as u32)
}

/// Starts the driver, and counts its cards.
fn count(driver: &Driver) -> Result<c_int> {
    let mut count = 0;
    // SAFETY: the pointer outlives the call.
    unsafe {
        check((driver.cuInit)(0)).and_then(|()| check((driver.cuDeviceGetCount)(&mut count)))
    }
    .context("the CUDA driver finds no GPU")?;
    Ok(count)
}

/// Returns the devices, and the files that tell the versions of their headers.
pub(super) fn list(driver: &Driver) -> Result<(Vec<Device>, Vec<PathBuf>)> {
    let (mut devices, mut files, mut missing) = (Vec::new(), Vec::new(), None);
    let mut has_compiler = false;
    for ordinal in 0..count(driver)? {
        let mut device = describe(driver, ordinal)?;
        // A card without a compiler keeps its number, and says what it lacks when it is opened.
        match toolkit(driver, device.compute_capability) {
            Ok(found) => {
                device.platform = platform(&found, device.compute_capability)?;
                files.extend(found.0.version_files());
                has_compiler = true;
            }
            Err(error) => missing = missing.or(Some(error)),
        }
        devices.push(device);
    }
    missing.filter(|_| !has_compiler).map_or(Ok((devices, files)), Err)
}

/// Starts the driver, and checks that the card at a device's position is still the one that was
/// listed. A cluster gives each job's card the number 0, whichever it is.
pub(super) fn confirm(driver: &Driver, device: &Device) -> Result<()> {
    let (ordinal, before) = (device.position[1] as c_int, &device.name);
    ensure!(ordinal < count(driver)?, DeviceChanged(format!("{before} is no longer there")));
    let now = describe(driver, ordinal)?;
    ensure!(
        (&now.name, now.uuid, now.compute_units) == (before, device.uuid, device.compute_units),
        DeviceChanged(format!("another card, {}, has taken the place of {before}", now.name))
    );
    Ok(())
}

/// Describes a card, without its compiler.
fn describe(driver: &Driver, ordinal: c_int) -> Result<Device> {
    let (mut name, mut uuid, mut memory) = ([0; 256], [0; 16], 0);
    // SAFETY: each pointer is to as many bytes as its call writes.
    unsafe {
        check((driver.cuDeviceGetName)(name.as_mut_ptr(), 255, ordinal))?;
        check((driver.cuDeviceGetUuid_v2)(&mut uuid, ordinal))?;
        check((driver.cuDeviceTotalMem_v2)(&mut memory, ordinal))?;
    }
    let number = |which| attribute(driver, ordinal, which);
    let compute_capability = 10 * number(CAPABILITY[0])? + number(CAPABILITY[1])?;
    let platform = format!("NVIDIA CUDA for {}, without NVRTC", architecture(compute_capability));
    let sides = BLOCK_SIDES.into_iter().map(|side| Ok(number(side)? as usize));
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
        compute_units: number(MULTIPROCESSORS)?,
        max_work_group_size: number(BLOCK_THREADS)? as usize,
        max_work_item_sizes: sides.collect::<Result<_>>()?,
        local_memory: number(BLOCK_SHARED_BYTES)?.into(),
        global_memory: memory,
        max_allocation: memory,
        cache_size: number(L2_BYTES)?.into(),
        vector_width: 1,
        compute_capability,
        position: [0, ordinal as u32],
        is_simulator: false,
        compiles_at_launch: false,
        power_settings: None,
        uuid: Some(uuid),
    })
}
