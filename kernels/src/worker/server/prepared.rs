//! Jobs that are set up on the device. Every run of a job starts from the same state, so that
//! nothing that an earlier launch left behind can help it.

use std::collections::{BTreeSet, HashMap};

use anyhow::Context;

use super::batch::{Elapsed, MOST_JOINED, Stretch, run_kernels, runs_in_batch};
use super::guarded::GuardedBuffer;
use super::local_memory::LocalFiller;
use super::open_device::OpenDevice;
use super::originals::Content;
use crate::backend::traits::Session;
use crate::model::argument::{Access, Argument, Buffer, Layout, Storage};
use crate::model::element::Element;
use crate::model::fault::{DeviceError, Fault, Status};
use crate::model::job::Job;
use crate::model::measurement::{LOCAL_BYTES, Measurements};
use crate::model::staging::Poison;

struct BoundJob<S: Session> {
    job: Job,
    /// The job's launches, except those of size zero.
    stretches: Vec<Stretch<S::Kernel>>,
    /// The positions of the job's buffers in [`PreparedJobs::buffers`].
    buffers: Vec<usize>,
    /// Poisons the local memory that the kernels use, if they use any.
    filler: Option<LocalFiller<S>>,
    resources: Measurements,
    /// Whether [`PreparedJobs::note_overwritten`] has seen a run of the job.
    examined: bool,
}

/// Several runs of a job, with one kernel for each of the job's stretches.
pub(super) struct Batch<S: Session> {
    pub runs: usize,
    stretches: Vec<Stretch<S::Kernel>>,
}

/// One job for a trial, or several for a race, with their buffers on the device.
pub(super) struct PreparedJobs<S: Session> {
    jobs: Vec<BoundJob<S>>,
    /// Jobs share the buffers that they declare alike, so a race needs the memory of only one job.
    buffers: Vec<GuardedBuffer<S>>,
    /// The arrays of pointers, each with its content.
    tables: Vec<(GuardedBuffer<S>, Vec<u8>)>,
    /// The positions of the writable inputs that a job has written to.
    overwritten: BTreeSet<usize>,
}

impl<S: Session> PreparedJobs<S> {
    /// Allocates the jobs' buffers, gives each its content or poison, and sets the kernels'
    /// arguments.
    pub fn new(device: &OpenDevice<S>, jobs: &[Job], poison: Poison) -> Result<Self, DeviceError> {
        let (buffers, tables, overwritten) = Default::default();
        let mut prepared = Self { jobs: Vec::new(), buffers, tables, overwritten };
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
                Some(content) => buffer.set(&device.session, &content)?,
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
                let pattern = (poison, self.buffers.len());
                self.buffers.push(GuardedBuffer::new(session, spec, pattern, &programs)?);
            }
        }
        let stretches = self.bind(device, job, &buffers, |_| 0)?;
        let resources = device.resources(job)?;
        let local_bytes = resources.get(LOCAL_BYTES).map_or(0, |bytes| *bytes as u64);
        // A simulator finds reads of unwritten local memory itself.
        let filler = (local_bytes > 0 && !session.device().is_simulator)
            .then(|| LocalFiller::new(session, device.filler()?, local_bytes, poison))
            .transpose()?;
        self.jobs.push(BoundJob {
            job: job.clone(),
            stretches,
            buffers,
            filler,
            resources,
            examined: false,
        });
        Ok(())
    }

    /// Sets the arguments of a job's kernels. `copy` chooses a copy of the buffer at each position.
    fn bind(
        &mut self,
        device: &OpenDevice<S>,
        job: &Job,
        positions: &[usize],
        copy: impl Fn(usize) -> usize,
    ) -> Result<Vec<Stretch<S::Kernel>>, DeviceError> {
        let (session, first_table) = (&device.session, self.tables.len());
        let memory =
            |&at: &usize| (&*self.buffers[at].spec.name, self.buffers[at].memory(copy(at)));
        let mut by_name = HashMap::from_iter(positions.iter().map(memory));
        let arguments = job.launches.iter().flat_map(|launch| &launch.arguments);
        let lists = arguments.filter_map(|argument| match argument {
            Argument::Pointers(names) => Some(names),
            _ => None,
        });
        for names in BTreeSet::from_iter(lists) {
            let address =
                |name: &String| Some(session.address(by_name.get(&**name)?)?.to_le_bytes());
            let addresses = names.iter().map(address).collect::<Option<Vec<_>>>();
            let content = addresses.context("the device has no arrays of pointers")?.concat();
            let layout = Layout::dense(&[names.len()]);
            let spec =
                Buffer::new(&Argument::pointer_table(names), Element::U64, layout, Access::In);
            let mut table = GuardedBuffer::new(session, &spec, (Poison::Marker, 0), &[])?;
            table.set(session, &Content { bytes: &content, on_device: None })?;
            self.tables.push((table, content));
        }
        by_name.extend(
            self.tables[first_table..]
                .iter()
                .map(|(table, _)| (&*table.spec.name, table.memory(0))),
        );
        let mut kernels = Vec::new();
        for launch in &job.launches {
            let kernel =
                session.bind(device.program(job.programs[launch.program])?, launch, &by_name)?;
            kernels.extend((!launch.global.contains(&0)).then_some((kernel, launch.is_timed)));
        }
        Ok(Stretch::split(kernels))
    }

    /// The batch for a job that takes about this long, unless it is best launched as it is. A batch is
    /// `cold` if no run finds its data in the cache because of an earlier one.
    pub fn batch(
        &mut self,
        device: &OpenDevice<S>,
        job: usize,
        time_ms: f64,
        is_cold: bool,
    ) -> Result<Option<Batch<S>>, DeviceError> {
        let (session, launches) = (&device.session, self.launches(job));
        let BoundJob { job, buffers, .. } = &self.jobs[job];
        let (job, buffers) = (job.clone(), buffers.clone());
        let has_untimed = job.launches.iter().any(|launch| !launch.is_timed);
        let must_be_own = |at: &usize| match self.buffers[*at].spec.access {
            Access::In | Access::Writable => self.overwritten.contains(at),
            Access::InOut => true,
            Access::Out | Access::Scratch => has_untimed,
        };
        let is_global = |at: &usize| self.buffers[*at].spec.storage == Storage::Global;
        let own = Vec::from_iter(
            buffers.iter().copied().filter(|at| must_be_own(at) || (is_cold && is_global(at))),
        );
        let bytes = own.iter().map(|at| self.buffers[*at].spec.size()).sum();
        let most = if own.iter().all(is_global) { MOST_JOINED / launches.max(1) } else { 1 };
        let runs = runs_in_batch(time_ms, bytes, is_cold, session.device()).min(most);
        if !session.can_join() || runs * launches < 2 {
            return Ok(None);
        }
        for &at in &own {
            if !self.buffers[at].make_copies(session, runs)? {
                return Ok(None);
            }
        }
        let each = (0..runs).map(|run| {
            self.bind(device, &job, &buffers, |at| if own.contains(&at) { run } else { 0 })
        });
        let (each, mut stretches) = (each.collect::<Result<Vec<_>, _>>()?, Vec::new());
        for (at, Stretch { is_timed, .. }) in each[0].iter().enumerate() {
            let kernels = Vec::from_iter(each.iter().flat_map(|run| &run[at].kernels));
            let Some(joined) = session.join(&kernels) else { return Ok(None) };
            stretches.push(Stretch { is_timed: *is_timed, kernels: vec![joined] });
        }
        Ok(Some(Batch { runs, stretches }))
    }

    /// Frees the memory of all batches, none of which may be launched afterwards.
    pub fn end_batches(&mut self) {
        self.buffers.iter_mut().for_each(GuardedBuffer::drop_copies);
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
        self.jobs[job].stretches.iter().map(|stretch| stretch.kernels.len()).sum()
    }

    /// What a job's kernels take of the device.
    pub fn resources(&self, job: usize) -> Measurements {
        self.jobs[job].resources.clone()
    }

    /// The names of the writable inputs that a job has written to.
    pub fn overwritten(&self) -> Vec<String> {
        self.overwritten.iter().map(|at| self.buffers[*at].spec.name.clone()).collect()
    }

    /// Whether a run leaves some buffer with other content than it needs at its start.
    pub fn changes_inputs(&self) -> bool {
        !self.overwritten.is_empty()
            || self.buffers.iter().any(|buffer| buffer.spec.access == Access::InOut)
    }

    /// Runs the only job for its answer, with local memory poisoned before each of its kernels.
    /// Returns about how many milliseconds the kernels took.
    pub fn run_checked(&mut self, device: &OpenDevice<S>) -> Result<f64, DeviceError> {
        let BoundJob { stretches, filler, job, .. } = &mut self.jobs[0];
        let mut elapsed = Elapsed::default();
        for kernel in stretches.iter().flat_map(|stretch| &stretch.kernels) {
            if let Some(filler) = filler {
                filler.enqueue(&device.session)?;
                device.session.finish()?;
            }
            elapsed += run_kernels(device, [kernel], job.timeout)?;
        }
        device.session.finish()?;
        self.check_memory(device)?;
        self.note_overwritten(device, 0)?;
        Ok(elapsed.device_ms.unwrap_or(0.0))
    }

    /// Runs the only job `times` in a row, and returns the milliseconds of all its kernels.
    pub fn run(&self, device: &OpenDevice<S>, times: u32) -> Result<f64, DeviceError> {
        let BoundJob { stretches, job, .. } = &self.jobs[0];
        let kernels = (0..times).flat_map(|_| stretches).flat_map(|stretch| &stretch.kernels);
        Ok(run_kernels(device, kernels, job.timeout)?.device_ms.unwrap_or(0.0))
    }

    /// The launches of a sample, which are a batch's if there is one, and the seconds that each may take.
    pub fn stretches<'a>(
        &'a self,
        job: usize,
        batch: Option<&'a Batch<S>>,
    ) -> (&'a [Stretch<S::Kernel>], f64) {
        let BoundJob { stretches, job: Job { timeout, .. }, .. } = &self.jobs[job];
        match batch {
            Some(batch) => (&batch.stretches, timeout * self.launches(job) as f64),
            None => (stretches, *timeout),
        }
    }

    /// Undoes what earlier runs did to the memory that a job uses.
    pub fn reset(&mut self, device: &OpenDevice<S>, job: usize) -> Result<(), DeviceError> {
        let (session, BoundJob { filler, buffers, .. }) = (&device.session, &mut self.jobs[job]);
        filler.as_mut().map(|filler| filler.enqueue(session)).transpose()?;
        for &position in buffers.iter() {
            let buffer = &mut self.buffers[position];
            if buffer.spec.content.is_none() {
                buffer.poison(session, Poison::Marker)?;
            }
        }
        self.restore_inputs(device, job)
    }

    /// Gives the buffers that a job changes their first content.
    pub fn restore_inputs(
        &mut self,
        device: &OpenDevice<S>,
        job: usize,
    ) -> Result<(), DeviceError> {
        for position in &self.jobs[job].buffers {
            let buffer = &mut self.buffers[*position];
            let is_stale =
                buffer.spec.access == Access::InOut || self.overwritten.contains(position);
            if let Some(content) = device.content(&buffer.spec)?.filter(|_| is_stale) {
                buffer.set(&device.session, &content)?;
            }
        }
        device.session.finish()
    }

    /// Blames the variant if it has written to a guard zone or to a constant input.
    pub fn check_memory(&self, device: &OpenDevice<S>) -> Result<(), DeviceError> {
        let session = &device.session;
        let check = |buffer: &GuardedBuffer<S>, content: Option<Content<S>>| {
            buffer.check_guards(session)?;
            if let (Access::In, Some(content)) = (buffer.spec.access, content)
                && let Some(index) = buffer.first_change(session, &content)?
            {
                let name = &buffer.spec.name;
                let log = format!("it changed its const input {name}, first at index {index}");
                return Err(Fault::new(Status::Wrong, log).into());
            }
            Ok(())
        };
        // A simulator reports invalid accesses itself, with their lines.
        for buffer in self.buffers.iter().filter(|_| !session.device().is_simulator) {
            check(buffer, device.content(&buffer.spec)?)?;
        }
        self.tables
            .iter()
            .try_for_each(|(table, bytes)| check(table, Some(Content { bytes, on_device: None })))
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
                && buffer.first_change(&device.session, &content)?.is_some()
            {
                self.overwritten.insert(position);
            }
        }
        Ok(())
    }
}
