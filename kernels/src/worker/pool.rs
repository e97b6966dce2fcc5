//! Workers on one kind of device: started when needed, reused while sound, replaced when not.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use graphrun_cache::Digest;
use parking_lot::Mutex;

use super::{Launcher, Worker};
use crate::{
    Access, Argument, Buffer, Device, Element, Fault, Job, Launch, Layout, Program, Source, Status,
    Trouble,
};

/// How many workers one piece of work may lose before the run gives up.
const MOST_LOSSES: usize = 5;
/// Drivers leak a little with every program, so a worker retires after this many jobs.
const MOST_JOBS: usize = 500;

/// The workers of one device.
pub struct Pool {
    launcher: Launcher,
    selector: Option<String>,
    device: Device,
    idle: Mutex<Vec<Worker>>,
}

impl Pool {
    /// A pool whose workers all open a device like `device`, preferably the one that `selector` means.
    pub fn new(launcher: Launcher, selector: Option<String>, device: Device) -> Self {
        Self { launcher, selector, device, idle: Mutex::default() }
    }

    /// The device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Takes in a worker that has been started already, if it can open the device.
    pub fn adopt(&self, worker: Worker) {
        self.idle.lock().extend(self.open(worker));
    }

    /// The right to one worker, which is found or started on first use.
    pub fn lease(&self) -> Lease<'_> {
        Lease { pool: self, worker: None }
    }

    fn open(&self, mut worker: Worker) -> Result<Worker, Trouble> {
        let mut open = || {
            let devices = worker.inventory()?.devices;
            let alike = |index: &usize| devices[*index].identity() == self.device.identity();
            let selected = Device::select(&devices, self.selector.as_deref()).ok();
            let Some(index) = selected.into_iter().chain(0..devices.len()).find(alike) else {
                let Device { name, driver, .. } = &self.device;
                return Err(Trouble::Lost(format!(
                    "a worker has no {name} with driver {driver}, and timings of unlike devices are never pooled"
                )));
            };
            worker.open(index)
        };
        match open() {
            Ok(()) => Ok(worker),
            Err(Trouble::Crashed(log)) => {
                Err(Trouble::Lost(format!("a worker failed to start: {log}")))
            }
            Err(trouble) => Err(trouble),
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // All leave at once; dropping them would wait for each in turn.
        self.idle.get_mut().iter_mut().for_each(Worker::dismiss);
    }
}

/// The use of one worker at a time.
pub struct Lease<'a> {
    pool: &'a Pool,
    worker: Option<Worker>,
}

impl Lease<'_> {
    /// Does `work`, which must be safe to repeat, and decides who is to blame if it fails. The
    /// inner error is the variant's own fault; the outer one says nothing about the variant.
    pub fn attempt<T>(
        &mut self,
        mut work: impl FnMut(&mut Worker) -> Result<T, Trouble>,
    ) -> Result<Result<T, Fault>> {
        let mut losses = 0;
        let mut needs_new_worker = false;
        loop {
            let mut pristine = true;
            let result = self.worker(needs_new_worker).and_then(|worker| {
                pristine = worker.jobs_run == 0;
                work(worker)
            });
            let trouble = match result {
                Ok(value) => return Ok(Ok(value)),
                Err(Trouble::Variant(fault)) if fault.status == Status::Compile => {
                    return Ok(Err(fault));
                }
                Err(trouble) => trouble,
            };
            self.worker = None;
            match trouble {
                Trouble::Variant(fault) => return Ok(Err(fault)),
                Trouble::Environment(error) => return Err(error),
                // An earlier variant may have left the damage.
                Trouble::Crashed(_) if !pristine => needs_new_worker = true,
                Trouble::Crashed(log) => {
                    let sound = self.worker(true).and_then(run_canary).map_err(anyhow::Error::from);
                    sound.context("the driver cannot even run a trivial kernel")?;
                    return Ok(Err(Fault::new(Status::Crash, log)));
                }
                Trouble::Lost(_) if losses < MOST_LOSSES => losses += 1,
                Trouble::Lost(log) => return Err(anyhow!(log)),
            }
        }
    }

    fn worker(&mut self, new: bool) -> Result<&mut Worker, Trouble> {
        let pool = self.pool;
        let at_hand =
            self.worker.take().or_else(|| if new { None } else { pool.idle.lock().pop() });
        let worker = at_hand.map_or_else(|| pool.open(Worker::start(&pool.launcher)?), Ok)?;
        Ok(self.worker.insert(worker))
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(worker) = self.worker.take().filter(|worker| worker.jobs_run < MOST_JOBS) {
            self.pool.idle.lock().push(worker);
        }
    }
}

/// PoCL also aborts when its linker is missing or its disk is full. That must not be held against
/// a variant for good, so a crash counts only if a harmless kernel still runs.
fn run_canary(worker: &mut Worker) -> Result<(), Trouble> {
    let text = "__kernel void canary(__global float *out) { *out = 1; }";
    let name = Digest::of(text);
    let source = Arc::new(Source::of_text("canary.cl", text));
    worker.build(name, &Program { source, options: Vec::new(), defines: Vec::new() })?;
    let out = Buffer {
        name: "out".into(),
        element: Element::F32,
        layout: Layout::dense(&[1]),
        access: Access::Out,
        content: None,
    };
    let launch = Launch {
        entry: "canary".into(),
        global: vec![1],
        local: None,
        arguments: vec![Argument::Buffer("out".into())],
    };
    worker.launch(&Job {
        program: name,
        buffers: vec![out],
        launches: vec![launch],
        timeout: 60.0,
    })?;
    worker.jobs_run = 0;
    Ok(())
}
