//! The device that a worker has opened, with the programs and data that the scheduler has sent.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, anyhow};
use graphrun_cache::Digest;

use super::local_memory;
use super::originals::{Content, Held, Originals};
use super::watchdog::Watchdog;
use crate::backend::nvidia::nvml::Sensors;
use crate::backend::traits::Session;
use crate::model::argument::Buffer;
use crate::model::compare_items::Items;
use crate::model::data_type::DataType;
use crate::model::device::DeviceKind;
use crate::model::fault::DeviceError;
use crate::model::job::Job;
use crate::model::measurement::{Measurements, OCCUPANCY};
use crate::model::program::Binary;

pub(super) struct OpenDevice<S: Session> {
    pub programs: HashMap<Digest, S::Program>,
    pub data: HashMap<Digest, (DataType, Held)>,
    pub originals: Originals<S>,
    /// The program that fills local memory.
    filler: OnceCell<S::Program>,
    /// Memory that is written to push everything else out of the device's cache.
    flusher: RefCell<Option<S::Memory>>,
    sensors: OnceCell<Option<Sensors>>,
    pub session: S,
    pub watchdog: Watchdog,
}

impl<S: Session> OpenDevice<S> {
    pub fn new(session: S, watchdog: Watchdog) -> Self {
        let (programs, data, filler, flusher, sensors) = Default::default();
        Self {
            programs,
            data,
            originals: Originals::new(),
            filler,
            flusher,
            sensors,
            session,
            watchdog,
        }
    }

    /// Whether the device is the host's own processor, which compiling and comparing use too.
    pub fn is_host(&self) -> bool {
        self.session.device().kind == DeviceKind::Cpu
    }

    /// The card's sensors, if it has any.
    pub fn sensors(&self) -> Option<&Sensors> {
        self.sensors.get_or_init(|| Sensors::open(self.session.device()).ok()).as_ref()
    }

    /// Pushes everything out of the device's cache.
    pub fn flush_cache(&self) -> Result<(), DeviceError> {
        let (size, mut flusher) = (self.session.device().flush_bytes(), self.flusher.borrow_mut());
        let flusher = match &mut *flusher {
            Some(flusher) => flusher,
            none => none.insert(self.session.allocate(size).map_err(|error| {
                anyhow!("the device has no room for the {size} bytes of the cache flush; set `timing.flush_cache = false`: {error}")
            })?),
        };
        self.session.fill(flusher, &[0x5a; 8], size)?;
        self.session.finish()
    }

    /// Frees the memory of the flush, which all workers together might not have room for.
    pub fn end_flushing(&self) {
        self.flusher.take();
    }

    pub fn program(&self, name: Digest) -> Result<&S::Program> {
        self.programs.get(&name).context("the worker was not sent a program")
    }

    /// For each resource that the back end reports, the worst figure of any of a job's launches.
    pub fn resources(&self, job: &Job) -> Result<Measurements> {
        let (mut worst, mut seen) = (Measurements::new(), HashSet::new());
        for launch in &job.launches {
            if !seen.insert((launch.program, &launch.entry, &launch.local, launch.local_bytes())) {
                continue;
            }
            for (name, value) in
                self.session.resources(self.program(job.programs[launch.program])?, launch)?
            {
                let worse = if name == OCCUPANCY { f64::min } else { f64::max };
                worst
                    .entry(name)
                    .and_modify(|worst| *worst = worse(*worst, value))
                    .or_insert(value);
            }
        }
        Ok(worst)
    }

    fn held(&self, name: Digest) -> Result<&(DataType, Held)> {
        self.data.get(&name).context("the worker was not sent some data")
    }

    pub fn data(&self, name: Digest) -> Result<Items<'_>> {
        let (kind, bytes) = self.held(name)?;
        Ok(Items { kind, bytes })
    }

    /// A buffer's initial content, or `None` if it starts out poisoned.
    pub fn content(&self, buffer: &Buffer) -> Result<Option<Content<'_, S>>, DeviceError> {
        let content = |name| self.originals.content(&self.session, buffer, &self.held(name)?.1);
        buffer.content.map(content).transpose()
    }

    /// Loads the program that fills local memory from a stored binary. Without a binary that the
    /// driver accepts, builds the program and returns the binary to store.
    pub fn load_filler(&self, stored: Option<&Binary>) -> Result<Option<Binary>> {
        let (program, binary) =
            self.watchdog.compiling(|| local_memory::load_or_build(&self.session, stored))?;
        self.filler.get_or_init(|| program);
        Ok(binary)
    }

    /// The program that fills local memory. It is built now if it has not been loaded.
    pub fn filler(&self) -> Result<&S::Program> {
        if self.filler.get().is_none() {
            self.load_filler(None)?;
        }
        self.filler.get().context("the kernel that fills local memory is missing")
    }
}
