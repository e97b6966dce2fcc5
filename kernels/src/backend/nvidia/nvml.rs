//! Reads a card's sensors through NVIDIA's management library. Nothing here changes a setting.
#![expect(unsafe_code, reason = "NVML is a C library")]

use std::ffi::{CString, c_char, c_int};
use std::ptr;

use anyhow::{Context, Result, ensure};

use crate::backend::foreign::foreign_library;
use crate::model::device::Device;

foreign_library!(Library {
    nvmlInit_v2();
    nvmlDeviceGetHandleByUUID(*const c_char, *mut usize);
    nvmlDeviceGetTotalEnergyConsumption(usize, *mut u64);
    nvmlDeviceGetDeviceHandleFromMigDeviceHandle(usize, *mut usize);
    nvmlDeviceGetComputeRunningProcesses_v3(usize, *mut u32, *mut u8);
});

// Driver 535 gave this function a new name, and the old one is deprecated.
foreign_library!(NewName { nvmlDeviceGetCurrentClocksEventReasons(usize, *mut u64); });
foreign_library!(OldName { nvmlDeviceGetCurrentClocksThrottleReasons(usize, *mut u64); });

foreign_library!(Settings {
    nvmlDeviceGetEnforcedPowerLimit(usize, *mut u32);
    nvmlDeviceGetApplicationsClock(usize, c_int, *mut u32);
    nvmlDeviceGetDefaultApplicationsClock(usize, c_int, *mut u32);
    nvmlDeviceGetClockInfo(usize, c_int, *mut u32);
    nvmlDeviceGetMaxClockInfo(usize, c_int, *mut u32);
});

foreign_library!(Thermometer { nvmlDeviceGetTemperature(usize, c_int, *mut u32); });

/// The numbers of two clocks, and the bit that says that the user has locked them.
const CLOCKS: [(c_int, &str); 2] = [(0, "cores"), (2, "memory")];
const LOCKED: u64 = 0x2;
/// A card under load names a reason all the time, and counts as throttled only below this share of its clock.
const FULL_SPEED: f64 = 0.95;

const FILE: &str = "libnvidia-ml.so.1";

/// The bits that say why the clocks are lowered, other than by idleness or the user's own setting.
const THROTTLE_REASONS: [(u64, &str); 6] = [
    (0x4, "its power limit"),
    (0x60, "its temperature"),
    (0x88, "a hardware brake"),
    (0x10, "a slower card of its sync boost group"),
    (0x200, "its board's limit"),
    (0x400, "its reliability policy"),
];

pub(crate) struct Sensors {
    library: Library,
    settings: Option<Settings>,
    read_reasons: unsafe extern "C" fn(usize, *mut u64) -> c_int,
    /// What the kernels run on: the card, or a MIG device, which is a part of it.
    device: usize,
    card: usize,
}

/// The [`Device::power_settings`] that the card with this [`Device::card_id`] has at this moment.
pub fn power_settings(card_id: &str) -> Option<String> {
    Sensors::of_card(card_id).ok()?.power_settings()
}

/// Whether any process has the card with this [`Device::card_id`] open for computing.
pub fn is_card_in_use(card_id: &str) -> bool {
    Sensors::of_card(card_id).is_ok_and(|sensors| sensors.processes() > 0)
}

impl Sensors {
    pub fn open(device: &Device) -> Result<Self> {
        let id =
            device.card_id().with_context(|| format!("{} is not an NVIDIA GPU", device.name))?;
        Self::of_card(&id)
    }

    fn of_card(uuid: &str) -> Result<Self> {
        let library = Library::open(FILE).context("NVML is not installed")?;
        let read_reasons = match NewName::open(FILE) {
            Ok(new) => new.nvmlDeviceGetCurrentClocksEventReasons,
            Err(_) => OldName::open(FILE)?.nvmlDeviceGetCurrentClocksThrottleReasons,
        };
        // SAFETY: the call takes no arguments.
        let status = unsafe { (library.nvmlInit_v2)() };
        ensure!(status == 0, "NVML does not start (error {status})");
        let find = |prefix| {
            let (id, mut handle) = (CString::new(format!("{prefix}-{uuid}")).ok()?, 0);
            // SAFETY: the id ends with a NUL, and both pointers outlive the call.
            let status = unsafe { (library.nvmlDeviceGetHandleByUUID)(id.as_ptr(), &mut handle) };
            (status == 0).then_some(handle)
        };
        let device = find("GPU").or_else(|| find("MIG"));
        let device = device.with_context(|| format!("NVML does not know the card {uuid}"))?;
        let (find_card, mut card) = (library.nvmlDeviceGetDeviceHandleFromMigDeviceHandle, 0);
        // SAFETY: the handle is NVML's, and the pointer outlives the call. NVML refuses a whole card.
        let is_part = unsafe { find_card(device, &mut card) } == 0;
        Ok(Self {
            library,
            settings: Settings::open(FILE).ok(),
            read_reasons,
            device,
            card: if is_part { card } else { device },
        })
    }

    /// The millijoules that the card has used so far. The count moves about ten times a second.
    pub fn energy_mj(&self) -> Result<u64> {
        ensure!(
            self.device == self.card,
            "a MIG device shares its card's energy counter with other users; use a whole card, or \
             drop `timing.energy`"
        );
        let mut energy = 0;
        // SAFETY: the handle is NVML's, and the pointer outlives the call.
        let status =
            unsafe { (self.library.nvmlDeviceGetTotalEnergyConsumption)(self.card, &mut energy) };
        ensure!(status == 0, "the card has no energy counter (NVML error {status})");
        Ok(energy)
    }

    /// The chip's temperature and both clocks at this moment, as far as the card tells them.
    pub fn gauges(&self) -> [Option<u32>; 3] {
        let heat = Thermometer::open(FILE).ok().map(|nvml| nvml.nvmlDeviceGetTemperature);
        let clock = self.settings.as_ref().map(|nvml| nvml.nvmlDeviceGetClockInfo);
        [(heat, 0), (clock, CLOCKS[0].0), (clock, CLOCKS[1].0)]
            .map(|(get, which)| self.gauge(get?, which))
    }

    fn clock_reasons(&self) -> u64 {
        let mut bits = 0;
        // SAFETY: the handle is NVML's, and the pointer outlives the call.
        unsafe { (self.read_reasons)(self.card, &mut bits) };
        bits
    }

    /// Reads one of the card's clocks or thermometers.
    fn gauge(
        &self,
        get: unsafe extern "C" fn(usize, c_int, *mut u32) -> c_int,
        which: c_int,
    ) -> Option<u32> {
        let mut value = 0;
        // SAFETY: the handle is NVML's, and the pointer outlives the call.
        (unsafe { get(self.card, which, &mut value) } == 0).then_some(value)
    }

    fn power_settings(&self) -> Option<String> {
        let (nvml, mut milliwatts) = (self.settings.as_ref()?, 0);
        // SAFETY: the handle is NVML's, and the pointer outlives the call.
        let status = unsafe { (nvml.nvmlDeviceGetEnforcedPowerLimit)(self.card, &mut milliwatts) };
        let mut parts = Vec::from_iter(
            (status == 0).then(|| format!("a power limit of {} W", milliwatts / 1000)),
        );
        for (clock, name) in CLOCKS {
            let read = |get| self.gauge(get, clock);
            // NVML does not tell what a clock is locked to, but a locked clock stays there.
            let chosen = match read(nvml.nvmlDeviceGetApplicationsClock) {
                chosen if chosen != read(nvml.nvmlDeviceGetDefaultApplicationsClock) => chosen,
                _ => {
                    read(nvml.nvmlDeviceGetClockInfo).filter(|_| self.clock_reasons() & LOCKED != 0)
                }
            };
            parts.extend(chosen.map(|mhz| format!("{name} locked to {mhz} MHz")));
        }
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    /// What is holding the card's clocks down at this moment, if anything is.
    pub fn throttled_by(&self) -> Option<&'static str> {
        let bits = self.clock_reasons();
        let (_, reason) = THROTTLE_REASONS.iter().find(|(mask, _)| bits & mask != 0)?;
        let share = self.settings.as_ref().and_then(|nvml| {
            let [now, most] = [nvml.nvmlDeviceGetClockInfo, nvml.nvmlDeviceGetMaxClockInfo]
                .map(|get| self.gauge(get, CLOCKS[0].0));
            Some(f64::from(now?) / f64::from(most?))
        });
        share.is_none_or(|share| share < FULL_SPEED).then_some(reason)
    }

    /// How many processes have the device open for computing.
    pub fn processes(&self) -> usize {
        let (count_them, mut count) = (self.library.nvmlDeviceGetComputeRunningProcesses_v3, 0);
        // SAFETY: given room for no process, NVML only sets the count.
        unsafe { count_them(self.device, &mut count, ptr::null_mut()) };
        count as usize
    }
}
