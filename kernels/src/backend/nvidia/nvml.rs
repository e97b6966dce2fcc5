//! Reads a card's sensors through NVIDIA's management library. Nothing here changes a setting.
#![expect(unsafe_code, reason = "NVML is a C library")]

use std::ffi::{CString, c_char};
use std::ptr;

use anyhow::{Context, Result, ensure};

use crate::backend::foreign::foreign_library;
use crate::model::device::Device;

foreign_library!(Library {
    nvmlInit_v2();
    nvmlDeviceGetHandleByUUID(*const c_char, *mut usize);
    nvmlDeviceGetTotalEnergyConsumption(usize, *mut u64);
    nvmlDeviceGetCurrentClocksThrottleReasons(usize, *mut u64);
    nvmlDeviceGetComputeRunningProcesses_v3(usize, *mut u32, *mut u8);
});

/// The bits that say why the clocks are lowered, other than by idleness or the user's own setting.
const THROTTLE_REASONS: [(u64, &str); 3] =
    [(0x4, "its power limit"), (0x60, "its temperature"), (0x88, "a hardware brake")];

pub(crate) struct Sensors {
    library: Library,
    card: usize,
}

impl Sensors {
    pub fn open(device: &Device) -> Result<Self> {
        let uuid = device.uuid.filter(|_| device.compute_capability > 0);
        let uuid = uuid.with_context(|| format!("{} is not an NVIDIA GPU", device.name))?;
        let hex = format!("{:032x}", u128::from_be_bytes(uuid));
        let groups = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]];
        let name = CString::new(format!("GPU-{}", groups.join("-")))?;
        let library = Library::open("libnvidia-ml.so.1").context("NVML is not installed")?;
        let mut card = 0;
        // SAFETY: the name ends with a NUL, and both pointers outlive the call.
        let status = unsafe {
            (library.nvmlInit_v2)() | (library.nvmlDeviceGetHandleByUUID)(name.as_ptr(), &mut card)
        };
        ensure!(status == 0, "NVML does not know {} (error {status})", device.name);
        Ok(Self { library, card })
    }

    /// The millijoules that the card has used so far. The count moves about ten times a second.
    pub fn energy_mj(&self) -> Result<u64> {
        let mut energy = 0;
        // SAFETY: the handle is NVML's, and the pointer outlives the call.
        let status =
            unsafe { (self.library.nvmlDeviceGetTotalEnergyConsumption)(self.card, &mut energy) };
        ensure!(status == 0, "the card has no energy counter (NVML error {status})");
        Ok(energy)
    }

    /// What is holding the card's clocks down at this moment, if anything is.
    pub fn throttled_by(&self) -> Option<&'static str> {
        let mut bits = 0;
        // SAFETY: the handle is NVML's, and the pointer outlives the call.
        unsafe { (self.library.nvmlDeviceGetCurrentClocksThrottleReasons)(self.card, &mut bits) };
        THROTTLE_REASONS.iter().find(|(mask, _)| bits & mask != 0).map(|(_, reason)| *reason)
    }

    /// How many processes have the card open for computing.
    pub fn processes(&self) -> usize {
        let (count_them, mut count) = (self.library.nvmlDeviceGetComputeRunningProcesses_v3, 0);
        // SAFETY: given room for no process, NVML only sets the count.
        unsafe { count_them(self.card, &mut count, ptr::null_mut()) };
        count as usize
    }
}
