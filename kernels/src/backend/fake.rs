//! A device in the host's memory, with a clock of its own, for testing the worker. A program is a
//! function, which gets each launch with its buffers' addresses, and returns its milliseconds.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Result, anyhow};

use super::traits::Session;
use crate::model::argument::Argument;
use crate::model::device::Device;
use crate::model::fault::DeviceError;
use crate::model::job::Launch;
use crate::model::measurement::Measurements;
use crate::model::program::{Binary, Built, Program};

/// What the events around a launch add to its time.
pub(crate) const EVENTS_MS: f64 = 0.002;

pub(crate) type FakeProgram = fn(&FakeSession, &str, &[usize]) -> f64;

pub(crate) struct FakeSession {
    device: Device,
    pub memory: RefCell<Vec<u8>>,
    /// The addresses that kernels have used since the cache was last flushed.
    pub cached: RefCell<Vec<usize>>,
    clock_ms: Cell<f64>,
}

impl FakeSession {
    pub fn new() -> Self {
        let device = Device { max_allocation: 4 << 20, ..Device::typical_gpu() };
        let (memory, cached, clock_ms) = Default::default();
        Self { device, memory, cached, clock_ms }
    }
}

impl Session for FakeSession {
    type Program = FakeProgram;
    type Memory = usize;
    type Kernel = Vec<(FakeProgram, String, Vec<usize>)>;
    type Event = [f64; 2];

    const CANARY: &str = "";
    const FILL_LOCAL: &str = "";

    fn device(&self) -> &Device {
        &self.device
    }

    fn build(&self, _: &Program) -> Result<(FakeProgram, Built), DeviceError> {
        Err(anyhow!("the fake device has no compiler").into())
    }

    fn load(&self, _: &Binary) -> Option<FakeProgram> {
        None
    }

    fn allocate(&self, size: usize) -> Result<usize> {
        let mut memory = self.memory.borrow_mut();
        let start = memory.len();
        memory.resize(start + size, 0);
        Ok(start)
    }

    fn slice(&self, memory: &usize, range: Range<usize>) -> Result<usize> {
        Ok(memory + range.start)
    }

    fn write(&self, to: &mut usize, offset: usize, bytes: &[u8]) -> Result<(), DeviceError> {
        self.memory.borrow_mut()[*to + offset..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, from: &usize, offset: usize, bytes: &mut [u8]) -> Result<(), DeviceError> {
        bytes.copy_from_slice(&self.memory.borrow()[from + offset..][..bytes.len()]);
        Ok(())
    }

    fn copy(&self, from: &usize, to: &mut usize, size: usize) -> Result<(), DeviceError> {
        self.memory.borrow_mut().copy_within(*from..from + size, *to);
        Ok(())
    }

    fn fill(&self, to: &mut usize, pattern: &[u8], size: usize) -> Result<(), DeviceError> {
        if size >= self.device.flush_bytes() {
            self.cached.borrow_mut().clear();
        }
        self.write(to, 0, &pattern.repeat(size / pattern.len()))
    }

    fn bind(
        &self,
        program: &FakeProgram,
        launch: &Launch,
        buffers: &HashMap<&str, &usize>,
    ) -> Result<Self::Kernel, DeviceError> {
        let addresses = launch.arguments.iter().filter_map(|argument| match argument {
            Argument::Buffer(name) => Some(*buffers[&**name]),
            Argument::Pointers(names) => Some(*buffers[&*Argument::pointer_table(names)]),
            _ => None,
        });
        Ok(vec![(*program, launch.entry.clone(), addresses.collect())])
    }

    fn address(&self, memory: &usize) -> Option<u64> {
        Some(*memory as u64)
    }

    fn can_join(&self) -> bool {
        true
    }

    fn join(&self, kernels: &[&Self::Kernel]) -> Option<Self::Kernel> {
        Some(kernels.iter().copied().flatten().cloned().collect())
    }

    fn resources(&self, _: &FakeProgram, _: &Launch) -> Result<Measurements> {
        Ok(Measurements::new())
    }

    fn pause(&self) -> Result<(), DeviceError> {
        Ok(())
    }

    fn launch(&self, kernel: &Self::Kernel) -> Result<[f64; 2], DeviceError> {
        let mut time_ms = EVENTS_MS;
        for (program, entry, addresses) in kernel {
            time_ms += program(self, entry, addresses);
            self.cached.borrow_mut().extend(addresses);
        }
        // The worker checks the device's clock against the host's.
        std::thread::sleep(std::time::Duration::from_secs_f64(time_ms / 1e3));
        Ok([self.clock_ms.replace(self.clock_ms.get() + time_ms), self.clock_ms.get()])
    }

    fn wait(&self, _: &[f64; 2]) -> Result<(), DeviceError> {
        Ok(())
    }

    fn finish(&self) -> Result<(), DeviceError> {
        Ok(())
    }

    fn elapsed_ms(&self, first: &[f64; 2], last: &[f64; 2]) -> Result<f64, DeviceError> {
        Ok(last[1] - first[0])
    }
}
