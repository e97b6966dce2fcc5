//! Jobs that are set up on the device. Every run of a job starts from the same state, so that
//! nothing that an earlier launch left behind can help it.

use std::collections::HashSet;

use anyhow::anyhow;

use super::guarded::GuardedBuffer;
use super::local_memory::LocalFiller;
use super::open_device::OpenDevice;
use crate::backend::traits::Session;
use crate::model::argument::{Access, Buffer, Storage};
use crate::model::device::DeviceKind;
use crate::model::fault::{DeviceError, Fault, Status};
use crate::model::job::{Job, Timing};
use crate::model::measurement::{LOCAL_BYTES, Measurements};
use crate::model::staging::Poison;

struct BoundJob<S: Session> {
    /// The job's launches, except those of size zero.
    kernels: Vec<S::Kernel>,
    /// The positions of the job's buffers in [`PreparedJobs::buffers`].
    buffers: Vec<usize>,
    /// Poisons the local memory that the kernels use, if they use any.
    filler: Option<LocalFiller<S>>,
    resources: Measurements,
    /// The seconds that each launch may take.
    timeout: f64,
    /// Whether [`PreparedJobs::note_overwritten`] has seen a run of the job.
    examined: bool,
}

/// One job for a trial, or several for a race, with their buffers on the device.
pub(super) struct PreparedJobs<S: Session> {
    jobs: Vec<BoundJob<S>>,
    /// Jobs share the buffers that they declare alike, so a race needs the memory of only one job.
    buffers: Vec<GuardedBuffer<S>>,
    /// Memory that is written to push everything else out of the device's cache.
    flusher: Option<S::Memory>,
    /// The positions of the writable inputs that a job has written to.
    overwritten: HashSet<usize>,
}

impl<S: Session> PreparedJobs<S> {
    /// Allocates the jobs' buffers, gives each its content or poison, and sets the kernels'
    /// arguments.
    pub fn new(device: &OpenDevice<S>, jobs: &[Job], poison: Poison) -> Result<Self, DeviceError> {
        let (flusher, overwritten) = Default::default();
        let mut prepared = Self { jobs: Vec::new(), buffers: Vec::new(), flusher, overwritten };
        for job in jobs {
            prepared.add(device, job, poison)?;
        }
        prepared.fill(device, &[], poison)?;
        Ok(prepared)
    }

    /// Gives each buffer its content or poison. A buffer of the same name in `others` lends its content.
    pub fn fill(
        &mut self,
        device: &OpenDevice<S>,
        others: &[Buffer],
        poison: Poison,
    ) -> Result<(), DeviceError> {
        for buffer in &mut self.buffers {
            let other = others.iter().find(|other| other.name == buffer.spec.name);
            match device.content(other.unwrap_or(&buffer.spec))? {
                Some(content) => buffer.upload(&device.session, content)?,
                None => buffer.poison(&device.session, poison)?,
            }
        }
        device.session.finish()
    }

    fn add(
        &mut self,
        device: &OpenDevice<S>,
        job: &Job,
        poison: Poison,
    ) -> Result<(), DeviceError> {
        let session = &device.session;
        let programs = job.programs.iter().map(|name| device.program(*name));
        let programs = programs.collect::<Result<Vec<_>, _>>()?;
        let mut buffers = Vec::new();
        for spec in &job.buffers {
            // A variable belongs to one program, so jobs cannot share it.
            let is_shared = |buffer: &GuardedBuffer<S>| {
                buffer.spec == *spec && spec.storage != Storage::Variable
            };
            let shared = self.buffers.iter().position(is_shared);
            buffers.push(shared.unwrap_or(self.buffers.len()));
            if shared.is_none() {
                self.buffers.push(GuardedBuffer::new(
                    session,
                    spec,
                    (poison, self.buffers.len()),
                    &programs,
                )?);
            }
        }
        let used = buffers.iter().map(|&position| &self.buffers[position]);
        let by_name = used.map(|buffer| (buffer.spec.name.as_str(), &buffer.inner)).collect();
        let mut kernels = Vec::new();
        for launch in &job.launches {
            let kernel = session.bind(programs[launch.program], launch, &by_name)?;
            kernels.extend((!launch.global.contains(&0)).then_some(kernel));
        }
        let resources = device.resources(job)?;
        let local_bytes = resources.get(LOCAL_BYTES).map_or(0, |bytes| *bytes as u64);
        // A simulator finds reads of unwritten local memory itself.
        let filler = (local_bytes > 0 && !session.device().is_simulator)
            .then(|| LocalFiller::new(session, device.filler()?, local_bytes, poison))
            .transpose()?;
        self.jobs.push(BoundJob {
            kernels,
            buffers,
            filler,
            resources,
            timeout: job.timeout,
            examined: false,
        });
        Ok(())
    }

    /// The buffers that hold results.
    pub fn outputs(&self) -> impl Iterator<Item = &GuardedBuffer<S>> {
        self.buffers.iter().filter(|buffer| buffer.spec.is_output())
    }

    /// Frees everything on the device but the buffers that hold results.
    pub fn into_outputs(self) -> Vec<GuardedBuffer<S>> {
        drop(self.jobs);
        self.buffers.into_iter().filter(|buffer| buffer.spec.is_output()).collect()
    }

    /// The number of kernels that one run of a job launches.
    pub fn launches(&self, job: usize) -> usize {
        self.jobs[job].kernels.len()
    }

    /// What a job's kernels take of the device.
    pub fn resources(&self, job: usize) -> Measurements {
        self.jobs[job].resources.clone()
    }

    /// Whether a run leaves some buffer with other content than it needs at its start.
    pub fn changes_inputs(&self) -> bool {
        !self.overwritten.is_empty()
            || self.buffers.iter().any(|buffer| buffer.spec.access == Access::InOut)
    }

    /// Runs the only job for its answer, with local memory poisoned before each of its kernels.
    /// Returns about how many milliseconds the kernels took.
    pub fn run_checked(&mut self, device: &OpenDevice<S>) -> Result<f64, DeviceError> {
        let BoundJob { kernels, filler, timeout, .. } = &mut self.jobs[0];
        let mut time_ms = 0.0;
        for kernel in kernels.iter() {
            if let Some(filler) = filler {
                filler.enqueue(&device.session)?;
                device.session.finish()?;
            }
            time_ms += run_kernels(device, [kernel], *timeout)?.unwrap_or(0.0);
        }
        device.session.finish()?;
        self.check_memory(device)?;
        self.note_overwritten(device, 0)?;
        Ok(time_ms)
    }

    /// Runs a job `times` in a row. Returns the milliseconds from the start of the first kernel to
    /// the end of the last by the device's clock, or `None` if the job launches nothing.
    pub fn run(
        &self,
        device: &OpenDevice<S>,
        job: usize,
        times: u32,
    ) -> Result<Option<f64>, DeviceError> {
        let BoundJob { kernels, timeout, .. } = &self.jobs[job];
        run_kernels(device, (0..times).flat_map(|_| kernels), *timeout)
    }

    /// Undoes what earlier runs did to the memory that a job uses.
    pub fn reset(
        &mut self,
        device: &OpenDevice<S>,
        job: usize,
        timing: &Timing,
    ) -> Result<(), DeviceError> {
        let (session, job) = (&device.session, &mut self.jobs[job]);
        if let Some(filler) = job.filler.as_mut().filter(|_| timing.poison) {
            filler.enqueue(session)?;
        }
        for position in &job.buffers {
            let buffer = &mut self.buffers[*position];
            let is_stale = match buffer.spec.access {
                Access::In | Access::Writable => self.overwritten.contains(position),
                Access::InOut => true,
                Access::Out | Access::Scratch => timing.poison,
            };
            match device.content(&buffer.spec)? {
                _ if !is_stale => {}
                Some(content) => buffer.restore(session, content)?,
                None => buffer.poison(session, Poison::Marker)?,
            }
        }
        if timing.flush_cache {
            self.flush_cache(session)?;
        }
        session.finish()
    }

    /// Blames the variant if it has written to a guard zone or to a constant input.
    pub fn check_memory(&self, device: &OpenDevice<S>) -> Result<(), DeviceError> {
        let session = &device.session;
        // A simulator reports invalid accesses itself, with their lines.
        for buffer in self.buffers.iter().filter(|_| !session.device().is_simulator) {
            buffer.check_guards(session)?;
            if let (Access::In, Some(content)) = (buffer.spec.access, device.content(&buffer.spec)?)
                && let Some(index) = buffer.first_change(session, content)?
            {
                let name = &buffer.spec.name;
                let log = format!("it changed its const input {name}, first at index {index}");
                return Err(Fault::new(Status::Wrong, log).into());
            }
        }
        Ok(())
    }

    /// After a job's first run, notes which writable inputs it wrote to, so that [`Self::reset`]
    /// restores those. Restoring every input regardless would disturb the caches.
    pub fn note_overwritten(
        &mut self,
        device: &OpenDevice<S>,
        job: usize,
    ) -> Result<(), DeviceError> {
        let job = &mut self.jobs[job];
        if std::mem::replace(&mut job.examined, true) {
            return Ok(());
        }
        for &position in &job.buffers {
            let buffer = &self.buffers[position];
            if let (Access::Writable, Some(content)) =
                (buffer.spec.access, device.content(&buffer.spec)?)
                && buffer.first_change(&device.session, content)?.is_some()
            {
                self.overwritten.insert(position);
            }
        }
        Ok(())
    }

    fn flush_cache(&mut self, session: &S) -> Result<(), DeviceError> {
        let device = session.device();
        // GPUs report the size of their first-level caches, and the last level is far larger.
        let least = if device.kind == DeviceKind::Cpu { 1 << 20 } else { 256 << 20 };
        let size =
            (2 * device.cache_size).max(least).min(device.max_allocation / 2) as usize / 8 * 8;
        let flusher = match &mut self.flusher {
            Some(flusher) => flusher,
            none => none.insert(session.allocate(size).map_err(|error| {
                anyhow!("the device has no room for the {size} bytes of the cache flush: {error}")
            })?),
        };
        session.fill(flusher, &[0x5a; 8], size)
    }
}

/// Enqueues kernels back to back, and waits up to `timeout` seconds for each. Returns the
/// milliseconds that they span by the device's clock, or `None` if there are no kernels.
fn run_kernels<'k, S: Session<Kernel: 'k>>(
    OpenDevice { session, watchdog, .. }: &OpenDevice<S>,
    kernels: impl IntoIterator<Item = &'k S::Kernel>,
    timeout: f64,
) -> Result<Option<f64>, DeviceError> {
    let enqueued = kernels.into_iter().map(|kernel| session.launch(kernel));
    let events = watchdog.compiling(|| enqueued.collect::<Result<Vec<_>, _>>())?;
    for event in &events {
        watchdog.launching(timeout, session.delayed_start(event), || session.wait(event))?;
    }
    let ends = events.first().zip(events.last());
    ends.map(|(first, last)| session.elapsed_ms(first, last)).transpose()
}
