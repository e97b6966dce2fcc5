//! Workers on one kind of device: started when needed, reused while sound, replaced when not.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, anyhow};
use graphrun_cache::Digest;
use parking_lot::Mutex;

use super::crew::Crew;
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
    post: Arc<Post>,
    /// The local workers that no lease has.
    idle: Mutex<Vec<Worker>>,
    crew: Option<Arc<Crew>>,
    leases: AtomicUsize,
}

/// What a worker is wanted for.
struct Post {
    launcher: Launcher,
    selector: Option<String>,
    device: Device,
}

impl Pool {
    /// A pool whose workers all open a device like `device`, preferably the one that `selector` means.
    pub fn new(launcher: Launcher, selector: Option<String>, device: Device) -> Self {
        Self::of_at_most(usize::MAX, launcher, selector, device)
    }

    /// The same, with a limit on remote workers. Local ones are as many as the leases in use.
    pub fn of_at_most(
        workers: usize,
        launcher: Launcher,
        selector: Option<String>,
        device: Device,
    ) -> Self {
        let crew = launcher.remote.then(|| Crew::new(workers));
        let post = Arc::new(Post { launcher, selector, device });
        Self { post, idle: Mutex::default(), crew, leases: AtomicUsize::new(0) }
    }

    /// The device.
    pub fn device(&self) -> &Device {
        &self.post.device
    }

    /// Takes in a worker that has been started already, if it can open the device.
    pub fn adopt(&self, worker: Worker) {
        match (self.post.open(worker), &self.crew) {
            (Ok(worker), Some(crew)) => crew.put(worker, None),
            (opened, _) => self.idle.lock().extend(opened),
        }
    }

    /// The right to one worker, which is found or started on first use.
    pub fn lease(&self) -> Lease<'_> {
        Lease { pool: self, number: self.leases.fetch_add(1, Ordering::Relaxed), worker: None }
    }

    /// What has gone wrong with remote workers since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        self.crew.iter().flat_map(|crew| crew.take_warnings()).collect()
    }
}

impl Post {
    fn start(&self) -> Result<Worker, Trouble> {
        self.open(Worker::start(&self.launcher)?)
    }

    /// Puts a new process behind a remote worker's relay.
    fn renew(&self, mut worker: Worker) -> Result<Worker, Trouble> {
        worker.renew()?;
        self.open(worker)
    }

    fn open(&self, mut worker: Worker) -> Result<Worker, Trouble> {
        let mut open = || {
            let devices = worker.inventory()?.devices;
            let alike = |index: &usize| devices[*index].identity() == self.device.identity();
            let selected = Device::select(&devices, self.selector.as_deref()).ok();
            let Some(index) = selected.into_iter().chain(0..devices.len()).find(alike) else {
                let offered = selected.map(|index| devices[index].identity());
                let mut parts = offered.into_iter().flatten().zip(self.device.identity());
                let difference = match parts.find(|(its, ours)| its != ours) {
                    Some(((label, its), (_, ours))) => {
                        format!("the {label} `{its}`, and not `{ours}`")
                    }
                    None => format!("no {}", self.device.name),
                };
                return Err(Trouble::Lost(format!(
                    "a worker has {difference}; timings of unlike devices are never pooled"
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
    number: usize,
    worker: Option<Worker>,
}

impl Lease<'_> {
    /// Does `work`, which must be safe to repeat, and decides who is to blame if it fails. The
    /// inner error is the variant's own fault; the outer one says nothing about the variant.
    pub fn attempt<T>(
        &mut self,
        work: impl FnMut(&mut Worker) -> Result<T, Trouble>,
    ) -> Result<Result<T, Fault>> {
        let result = self.persist(work);
        // Remote workers may be fewer than the leases, so none is held between pieces of work.
        if let Some(crew) = &self.pool.crew {
            self.worker.take().into_iter().for_each(|worker| crew.put(worker, Some(self.number)));
        }
        result
    }

    fn persist<T>(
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
            self.discard();
            match trouble {
                Trouble::Variant(fault) => return Ok(Err(fault)),
                Trouble::Environment(error) => return Err(error),
                // An earlier variant may have left the damage.
                Trouble::Crashed(_) if !pristine => needs_new_worker = true,
                Trouble::Crashed(log) => {
                    let Err(trouble) = self.worker(true).and_then(run_canary) else {
                        return Ok(Err(Fault::new(Status::Crash, log)));
                    };
                    self.discard();
                    losses += 1;
                    if !matches!(trouble, Trouble::Lost(_)) || losses > MOST_LOSSES {
                        return Err(anyhow::Error::from(trouble)
                            .context("the driver cannot even run a trivial kernel"));
                    }
                }
                Trouble::Lost(log) if losses < MOST_LOSSES => {
                    losses += 1;
                    self.pool
                        .crew
                        .iter()
                        .for_each(|crew| crew.warn(format!("work is done again, since {log}")));
                }
                Trouble::Lost(log) => return Err(anyhow!(log)),
            }
        }
    }

    /// Gives up a process that may be damaged. A remote worker keeps its place if its relay lives.
    fn discard(&mut self) {
        let remote = self.worker.take().filter(|_| self.pool.crew.is_some());
        self.worker = remote.and_then(|worker| self.pool.post.renew(worker).ok());
    }

    fn worker(&mut self, new: bool) -> Result<&mut Worker, Trouble> {
        let Pool { post, idle, crew, .. } = self.pool;
        let worker = match (self.worker.take(), crew) {
            (Some(worker), _) => worker,
            (None, None) if new => post.start()?,
            (None, None) => {
                let at_hand = idle.lock().pop();
                at_hand.map_or_else(|| post.start(), Ok)?
            }
            (None, Some(crew)) => {
                let shared = Arc::clone(post);
                let worker = crew.take(self.number, move || Ok(shared.start()?))?;
                let most = if new { 1 } else { MOST_JOBS };
                if worker.jobs_run < most { worker } else { post.renew(worker)? }
            }
        };
        Ok(self.worker.insert(worker))
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(crew) = &self.pool.crew {
            crew.release(self.number);
        }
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
