//! A pool of workers for equal devices. Workers start when they are needed, are reused, and
//! are replaced when a variant may have damaged them.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Result, anyhow};
use graphrun_cache::Digest;
use parking_lot::Mutex;

use super::handle::{Launcher, Worker};
use super::remote::RemoteWorkers;
use crate::model::device::Device;
use crate::model::fault::{DeviceChanged, DeviceError, Fault, Status};
use crate::worker::protocol::Patience;

/// How many workers one piece of work may lose before the run gives up.
const MOST_LOSSES: usize = 5;
/// Drivers leak a little memory with every program, so a worker is replaced after this many jobs.
const MOST_JOBS: usize = 500;

/// The workers of one device, or of several equal ones.
pub struct Pool {
    starter: Arc<Starter>,
    /// The local workers that no lease is using.
    idle: Mutex<Vec<Worker>>,
    /// The idle ones among those that only compile.
    compilers: Mutex<Vec<Worker>>,
    has_launcher: AtomicBool,
    remote: Option<Arc<RemoteWorkers>>,
    leases: AtomicUsize,
    has_device_changed: AtomicBool,
}

/// Starts workers, and has each open the pool's device.
struct Starter {
    launcher: Launcher,
    selector: Option<String>,
    device: Device,
    /// This machine's devices that local workers open in turn, starting with `device`.
    equals: Vec<Device>,
    opened: AtomicUsize,
}

impl Pool {
    /// A pool whose workers all open a device like `device`, preferably the one that `selector` means.
    pub fn new(launcher: Launcher, selector: Option<String>, device: Device) -> Self {
        Self::of_equals(usize::MAX, launcher, selector, vec![device])
    }

    /// Like [`Pool::new`], for one or more equal devices, and with a limit on the number of remote
    /// workers. There are always as many local workers as leases in use.
    pub fn of_equals(
        workers: usize,
        launcher: Launcher,
        selector: Option<String>,
        equals: Vec<Device>,
    ) -> Self {
        let (device, opened) = (equals[0].clone(), AtomicUsize::new(0));
        let remote = launcher.remote.then(|| RemoteWorkers::new(workers));
        let starter = Arc::new(Starter { launcher, selector, device, equals, opened });
        let (idle, compilers, has_launcher, leases, has_device_changed) = Default::default();
        Self { starter, idle, compilers, has_launcher, remote, leases, has_device_changed }
    }

    /// The device that the workers open.
    pub fn device(&self) -> &Device {
        &self.starter.device
    }

    /// The devices among which the workers are shared out.
    pub fn equals(&self) -> &[Device] {
        &self.starter.equals
    }

    /// Whether compiling has workers of its own. A GPU's driver starts its contexts one after the
    /// other, and slowly, so only the few workers that launch should have one.
    pub fn compiles_apart(&self) -> bool {
        self.remote.is_none() && self.device().language.features().compiles_without_device
    }

    /// Whether a worker has found another device, or another compiler, in place of the pool's.
    pub fn has_device_changed(&self) -> bool {
        self.has_device_changed.load(Ordering::Relaxed)
    }

    /// Adds a worker that is running already, if it can open the device.
    pub fn adopt(&self, worker: Worker) {
        self.has_launcher.store(true, Ordering::Relaxed);
        match (self.starter.open(worker, true), &self.remote) {
            (Ok(worker), Some(remote)) => remote.put(worker, None),
            (opened, _) => self.idle.lock().extend(opened),
        }
    }

    /// Returns a lease. Its worker is found or started when it is first used.
    pub fn lease(&self) -> Lease<'_> {
        let number = self.leases.fetch_add(1, Ordering::Relaxed);
        Lease {
            pool: self,
            number,
            worker: None,
            only_compiles: false,
            needs_unused_worker: false,
            deadline: None,
            compile_seconds: None,
        }
    }

    /// Frees the device's memory in which idle workers keep mapped data.
    fn evict(&self) {
        let holders =
            Vec::from_iter(self.idle.lock().extract_if(.., |worker| !worker.mapped.is_empty()));
        for mut worker in holders {
            if worker.keep_only(Vec::new()).is_ok() {
                self.idle.lock().push(worker);
            }
        }
    }

    /// Returns what has gone wrong with remote workers since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        self.remote.iter().flat_map(|remote| remote.take_warnings()).collect()
    }
}

impl Starter {
    fn start(&self, launches: bool) -> Result<Worker, DeviceError> {
        self.open(Worker::start(&self.launcher)?, launches)
    }

    /// Replaces the process behind a remote worker's relay.
    fn renew(&self, mut worker: Worker) -> Result<Worker, DeviceError> {
        worker.renew()?;
        self.open(worker, true)
    }

    fn open(&self, mut worker: Worker, launches: bool) -> Result<Worker, DeviceError> {
        let wanted = &self.equals
            [self.opened.fetch_add(launches.into(), Ordering::Relaxed) % self.equals.len()];
        let mut open = || {
            // Listing CUDA's devices takes long, and compiling does not have to wait for it.
            if !self.launcher.remote && self.device.language.features().compiles_without_device {
                return worker.open(wanted);
            }
            let devices = worker.inventory(self.device.language)?.devices;
            let facts = |device: &Device| {
                let power = ("power settings", device.power_settings.clone().unwrap_or_default());
                Vec::from_iter(device.identity().into_iter().chain([power]))
            };
            let alike = |index: &usize| facts(&devices[*index]) == facts(wanted);
            let selected = match self.launcher.remote {
                true => Device::select(&devices, self.selector.as_deref()).ok(),
                false => devices.iter().position(|device| device.position == wanted.position),
            };
            let Some(index) = selected.into_iter().chain(0..devices.len()).find(alike) else {
                let offered = selected.map(|index| facts(&devices[index]));
                let mut parts = offered.into_iter().flatten().zip(facts(wanted));
                let difference = match parts.find(|(its, ours)| its != ours) {
                    Some(((label, its), (_, ours))) => {
                        format!("the {label} `{its}`, and not `{ours}`")
                    }
                    None => format!("no {}", self.device.name),
                };
                let log = format!(
                    "a worker has {difference}; timings of unlike devices are never pooled"
                );
                // The next remote worker may be on a machine that has the right device.
                return Err(match self.launcher.remote {
                    true => DeviceError::Lost(log),
                    false => anyhow!(DeviceChanged(log)).into(),
                });
            };
            worker.open(&devices[index])
        };
        match open().and_then(|()| if launches { worker.expect_launches() } else { Ok(()) }) {
            Ok(()) => Ok(worker),
            Err(DeviceError::Crashed(log)) => {
                Err(DeviceError::Lost(format!("a worker failed to start: {log}")))
            }
            Err(error) => Err(error),
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // This lets all workers end at the same time. Dropping them would wait for each in turn.
        self.idle.get_mut().append(self.compilers.get_mut());
        self.idle.get_mut().iter_mut().for_each(Worker::close_input);
        // A GPU's driver takes seconds to destroy its contexts, one after the other. The workers
        // need only a moment to remove their folders, and can end by themselves.
        if self.device().is_gpu() && !self.idle.get_mut().is_empty() {
            std::thread::sleep(std::time::Duration::from_millis(20));
            std::mem::forget(std::mem::take(self.idle.get_mut()));
        }
    }
}

/// The right to use one worker at a time.
pub struct Lease<'a> {
    pool: &'a Pool,
    number: usize,
    worker: Option<Worker>,
    only_compiles: bool,
    needs_unused_worker: bool,
    /// When work is given up, and how long one compilation may take. Either ends in [`GivenUp`].
    pub deadline: Option<Instant>,
    /// See [`Self::deadline`].
    pub compile_seconds: Option<f64>,
}

/// The error of work that has passed one of its lease's limits. It says nothing about the variant.
#[derive(Debug)]
pub struct GivenUp;

impl fmt::Display for GivenUp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the work was given up")
    }
}

impl std::error::Error for GivenUp {}

impl Lease<'_> {
    /// Has the next work done in a process that has launched nothing. Only there are a program's
    /// variables sure to have their first values, since PoCL keeps them when it loads a program again.
    pub fn renew(&mut self) {
        self.give_back();
        self.pool.evict();
        self.needs_unused_worker = true;
    }

    /// On a GPU, changes to an idle worker that has mapped this data. If there is none, the idle workers
    /// give up what they have, so that the device holds no more copies than there are launches at once.
    pub fn prefer(&mut self, mapped: &[Digest]) {
        let has_all = |worker: &Worker| mapped.iter().all(|name| worker.mapped.contains(name));
        let is_settled = self.needs_unused_worker || self.worker.as_ref().is_some_and(has_all);
        if is_settled || mapped.is_empty() || !self.pool.device().is_gpu() {
            return;
        }
        let holder = self.pool.idle.lock().extract_if(.., |worker| has_all(worker)).next();
        match holder {
            Some(holder) => {
                self.give_back();
                self.worker = Some(holder);
            }
            None => self.pool.evict(),
        }
    }

    /// The worker that did the latest work, if the lease still has it.
    pub fn current(&self) -> Option<&Worker> {
        self.worker.as_ref()
    }

    /// Lets other leases use the worker.
    pub fn give_back(&mut self) {
        if let Some(worker) = self.worker.take().filter(|worker| worker.jobs_run < MOST_JOBS) {
            self.idle().lock().push(worker);
        }
    }

    fn idle(&self) -> &Mutex<Vec<Worker>> {
        if self.only_compiles { &self.pool.compilers } else { &self.pool.idle }
    }

    /// Like [`Self::attempt`], for work that only compiles.
    pub fn compile<T>(
        &mut self,
        work: impl FnMut(&mut Worker) -> Result<T, DeviceError>,
    ) -> Result<Result<T, Fault>> {
        if !self.pool.compiles_apart() {
            return self.attempt(work);
        }
        let mut own = self.pool.lease();
        (own.only_compiles, own.deadline, own.compile_seconds) =
            (true, self.deadline, self.compile_seconds);
        let pool = self.pool;
        std::thread::scope(|threads| {
            // The device gets ready during the first build. Whoever needs it next finds out if that fails.
            if !pool.device().is_architecture() && !pool.has_launcher.swap(true, Ordering::Relaxed)
            {
                threads
                    .spawn(|| pool.starter.start(true).map(|worker| pool.idle.lock().push(worker)));
            }
            own.attempt(work)
        })
    }

    /// Does `work`, which must be safe to repeat, and decides who is to blame if it fails. The
    /// inner error is the variant's own fault; the outer one says nothing about the variant.
    pub fn attempt<T>(
        &mut self,
        work: impl FnMut(&mut Worker) -> Result<T, DeviceError>,
    ) -> Result<Result<T, Fault>> {
        let result = self.retry(work);
        if result.as_ref().is_err_and(|error| error.is::<DeviceChanged>()) {
            self.pool.has_device_changed.store(true, Ordering::Relaxed);
        }
        // There may be fewer remote workers than leases, so a lease gives its worker back after
        // each piece of work.
        if let Some(remote) = &self.pool.remote {
            self.worker.take().into_iter().for_each(|worker| remote.put(worker, Some(self.number)));
        }
        result
    }

    fn retry<T>(
        &mut self,
        mut work: impl FnMut(&mut Worker) -> Result<T, DeviceError>,
    ) -> Result<Result<T, Fault>> {
        let mut losses = 0;
        let mut needs_new_worker = std::mem::take(&mut self.needs_unused_worker);
        loop {
            let (mut unused, deadline, compile_seconds) =
                (true, self.deadline, self.compile_seconds);
            let result = self.worker(needs_new_worker).and_then(|worker| {
                unused = worker.jobs_run == 0;
                let seconds =
                    deadline.map(|end| end.saturating_duration_since(Instant::now()).as_secs_f64());
                worker.set_patience(Patience { seconds, compile_seconds })?;
                work(worker)
            });
            let error = match result {
                Ok(value) => return Ok(Ok(value)),
                Err(DeviceError::Variant(fault)) if fault.status == Status::Compile => {
                    return Ok(Err(fault));
                }
                Err(error) => error,
            };
            self.discard();
            match error {
                DeviceError::Variant(Fault { status: Status::Skipped, log }) if log.is_empty() => {
                    return Err(GivenUp.into());
                }
                DeviceError::Variant(fault) => return Ok(Err(fault)),
                DeviceError::Environment(error) => return Err(error),
                // An earlier variant may have corrupted the worker, so the work is tried again in a
                // new one.
                DeviceError::Crashed(_) if !unused => needs_new_worker = true,
                // PoCL also aborts when its linker is missing or its disk is full. That must not be held
                // against a variant for good, so a crash counts only if a trivial kernel still runs.
                DeviceError::Crashed(log) => {
                    let Err(error) = self.worker(true).and_then(Worker::run_canary) else {
                        return Ok(Err(Fault::new(Status::Crash, log)));
                    };
                    self.discard();
                    losses += 1;
                    if !matches!(error, DeviceError::Lost(_)) || losses > MOST_LOSSES {
                        return Err(anyhow::Error::from(error)
                            .context("the driver cannot even run a trivial kernel"));
                    }
                }
                DeviceError::Lost(log) if losses < MOST_LOSSES => {
                    losses += 1;
                    self.pool
                        .remote
                        .iter()
                        .for_each(|remote| remote.warn(format!("work is done again, since {log}")));
                }
                DeviceError::Lost(log) => return Err(anyhow!(log)),
            }
        }
    }

    /// Gives up a process that may be damaged. If a remote worker's relay still runs, the relay
    /// starts a new process, so the place in the cluster's queue is kept.
    fn discard(&mut self) {
        let kept = self.worker.take().filter(|_| self.pool.remote.is_some());
        self.worker = kept.and_then(|worker| self.pool.starter.renew(worker).ok());
    }

    fn worker(&mut self, new: bool) -> Result<&mut Worker, DeviceError> {
        let (Pool { starter, remote, .. }, launches) = (self.pool, !self.only_compiles);
        let worker = match (self.worker.take(), remote) {
            (Some(worker), _) => worker,
            (None, None) if new => starter.start(launches)?,
            (None, None) => {
                let at_hand = self.idle().lock().pop();
                at_hand.map_or_else(|| starter.start(launches), Ok)?
            }
            (None, Some(remote)) => {
                let shared = Arc::clone(starter);
                let worker = remote.take(self.number, move || Ok(shared.start(true)?))?;
                let most = if new { 1 } else { MOST_JOBS };
                if worker.jobs_run < most { worker } else { starter.renew(worker)? }
            }
        };
        Ok(self.worker.insert(worker))
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(remote) = &self.pool.remote {
            remote.release(self.number);
        }
        self.give_back();
    }
}
