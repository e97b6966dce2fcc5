//! Jobs that are set up on the device: launches them on fresh inputs, inspects what they did, and
//! takes samples of their time.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use anyhow::anyhow;
use graphrun_cache::Digest;

use super::guarded::{GuardedBuffer, Poison};
use super::open_device::OpenDevice;
use super::processor::ProcessorMeter;
use crate::backend::traits::Session;
use crate::model::argument::{Access, Buffer};
use crate::model::compare::coordinates;
use crate::model::device::DeviceKind;
use crate::model::fault::{DeviceError, Fault, Status};
use crate::model::job::{Job, Timing};
use crate::model::measurement::Measurements;

/// One output of a launch, without gaps between its elements.
pub(super) struct Output {
    pub spec: Buffer,
    pub bytes: Vec<u8>,
    /// A sentence about the elements that were never written, if there are any.
    pub unwritten: Option<String>,
}

struct BoundJob<S: Session> {
    /// The job's launches, except those of size zero.
    kernels: Vec<S::Kernel>,
    /// The seconds that each launch may take.
    timeout: f64,
}

/// One job for a trial, or several for a race, with their buffers on the device.
pub(super) struct PreparedJobs<S: Session> {
    jobs: Vec<BoundJob<S>>,
    /// Jobs share the buffers that they declare alike, so a race needs the memory of only one job.
    buffers: Vec<GuardedBuffer<S>>,
    /// Memory that is written to push everything else out of the device's cache.
    flusher: Option<S::Memory>,
    /// The jobs that [`Self::examine_inputs`] has seen.
    examined: HashSet<usize>,
    /// The positions of the inputs that a job has written to, with their proper content.
    overwritten: HashMap<usize, Digest>,
}

impl<S: Session> PreparedJobs<S> {
    /// Allocates and fills the jobs' buffers, and sets their kernels' arguments.
    pub fn new(device: &OpenDevice<S>, jobs: &[Job]) -> Result<Self, DeviceError> {
        let (mut bound, mut buffers) = (Vec::new(), Vec::<GuardedBuffer<S>>::new());
        for job in jobs {
            for spec in &job.buffers {
                if !buffers.iter().any(|buffer| buffer.spec == *spec) {
                    buffers.push(GuardedBuffer::new(&device.session, spec, buffers.len())?);
                }
            }
            let own = buffers.iter().filter(|buffer| job.buffers.contains(&buffer.spec));
            let by_name = own.map(|buffer| (buffer.spec.name.as_str(), &buffer.inner)).collect();
            let mut kernels = Vec::new();
            for launch in &job.launches {
                let kernel = device.session.bind(device.program(job.program)?, launch, &by_name)?;
                kernels.extend((!launch.global.contains(&0)).then_some(kernel));
            }
            bound.push(BoundJob { kernels, timeout: job.timeout });
        }
        let (examined, overwritten) = Default::default();
        let mut prepared = Self { jobs: bound, buffers, flusher: None, examined, overwritten };
        prepared.reset(device, Poison::First)?;
        Ok(prepared)
    }

    /// Gives every buffer its content, or poison if it has none.
    fn reset(&mut self, device: &OpenDevice<S>, poison: Poison) -> Result<(), DeviceError> {
        for buffer in &mut self.buffers {
            match buffer.spec.content {
                Some(content) => buffer.upload(&device.session, device.data(content)?.bytes)?,
                None => buffer.poison(&device.session, poison)?,
            }
        }
        device.session.finish()
    }

    /// For each resource that the back end reports, the most that any kernel of a job uses.
    pub fn resources(&self, device: &OpenDevice<S>, job: usize) -> Measurements {
        let mut most = Measurements::new();
        let kernels = self.jobs[job].kernels.iter();
        for (name, used) in kernels.flat_map(|kernel| device.session.resources(kernel)) {
            most.entry(name).and_modify(|most| *most = most.max(used)).or_insert(used);
        }
        most
    }

    /// Runs a job `times` in a row. Returns the milliseconds from the start of the first kernel to
    /// the end of the last by the device's clock, or `None` if the job launches nothing.
    fn run(
        &self,
        device: &OpenDevice<S>,
        job: usize,
        times: u32,
    ) -> Result<Option<f64>, DeviceError> {
        let OpenDevice { session, watchdog, .. } = device;
        let BoundJob { kernels, timeout } = &self.jobs[job];
        let enqueued = (0..times).flat_map(|_| kernels).map(|kernel| session.launch(kernel));
        let events = watchdog.compiling(|| enqueued.collect::<Result<Vec<_>, _>>())?;
        for event in &events {
            watchdog.launching(*timeout, session.delayed_start(event), || session.wait(event))?;
        }
        Ok(events.first().zip(events.last()).map(|(first, last)| session.elapsed_ms(first, last)))
    }

    /// Runs the only job on its fresh inputs. Returns its milliseconds and its outputs.
    pub fn launch(&mut self, device: &OpenDevice<S>) -> Result<(f64, Vec<Output>), DeviceError> {
        let time = self.run(device, 0, 1)?.unwrap_or(0.0);
        device.session.finish()?;
        self.buffers.iter().try_for_each(|buffer| buffer.check_guards(&device.session))?;
        self.examine_inputs(device, 0)?;
        let outputs = self.buffers.iter().filter(|buffer| buffer.spec.is_output()).map(|buffer| {
            let bytes = dense_output(device, buffer, Poison::First)?;
            Ok(Output { spec: buffer.spec.clone(), bytes, unwritten: None })
        });
        Ok((time, outputs.collect::<Result<_, DeviceError>>()?))
    }

    /// After a job's first run, notes which inputs it wrote to, so that those are restored before
    /// each sample. Otherwise later samples would run on other data than was validated. Restoring
    /// every input regardless would disturb the caches.
    fn examine_inputs(&mut self, device: &OpenDevice<S>, job: usize) -> Result<(), DeviceError> {
        if !self.examined.insert(job) {
            return Ok(());
        }
        for (index, buffer) in self.buffers.iter().enumerate() {
            if let (Access::Writable, Some(content)) = (buffer.spec.access, buffer.spec.content)
                && buffer.download(&device.session)? != device.data(content)?.bytes
            {
                self.overwritten.insert(index, content);
            }
        }
        Ok(())
    }

    /// Finds the elements that still hold poison. The right answer for an integer may equal the
    /// poison, so if an integer does, the job runs again over the other poison.
    pub fn find_unwritten(
        &mut self,
        device: &OpenDevice<S>,
        outputs: &mut [Output],
    ) -> Result<(), DeviceError> {
        let mut ran_again = false;
        for output in outputs.iter_mut().filter(|output| output.spec.content.is_none()) {
            let Some(index) = self.buffers.iter().position(|buffer| buffer.spec == output.spec)
            else {
                continue;
            };
            let Buffer { name, element, layout, .. } = &output.spec;
            let mut suspects = positions_of(&Poison::First.bytes(*element), &output.bytes);
            if !suspects.is_empty() && !element.is_float() {
                if !std::mem::replace(&mut ran_again, true) {
                    self.reset(device, Poison::Second)?;
                    self.run(device, 0, 1)?;
                }
                let again = dense_output(device, &self.buffers[index], Poison::Second)?;
                let poison = Poison::Second.bytes(*element);
                suspects.retain(|&element| again[element * poison.len()..].starts_with(&poison));
            }
            let places: Vec<_> = suspects
                .iter()
                .take(4)
                .map(|&i| format!("{name}{:?}", coordinates(i, &layout.shape())))
                .collect();
            output.unwritten = (!suspects.is_empty()).then(|| {
                format!(
                    "{} of {} elements of {name} were never written, first {}",
                    suspects.len(),
                    layout.count(),
                    places.join(", ")
                )
            });
        }
        Ok(())
    }

    /// Takes one sample of a job's time, in milliseconds.
    pub fn sample(
        &mut self,
        device: &OpenDevice<S>,
        job: usize,
        timing: &Timing,
        meter: &mut ProcessorMeter,
    ) -> Result<f64, DeviceError> {
        self.buffers.iter_mut().try_for_each(|buffer| buffer.restore(&device.session))?;
        for (&index, &content) in &self.overwritten {
            self.buffers[index].upload(&device.session, device.data(content)?.bytes)?;
        }
        if timing.flush_cache {
            self.flush_cache(&device.session)?;
        }
        device.session.finish()?;
        let (times, start) = (timing.enqueues.max(1), Instant::now());
        let on_device = meter
            .measure(job, times, || self.run(device, job, times))?
            .filter(|_| !timing.host_clock);
        let time_ms = on_device.unwrap_or_else(|| start.elapsed().as_secs_f64() * 1e3);
        self.examine_inputs(device, job)?;
        Ok(time_ms / f64::from(times))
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

/// An output's elements, without the gaps between them. A write to a gap is out of bounds.
fn dense_output<S: Session>(
    device: &OpenDevice<S>,
    buffer: &GuardedBuffer<S>,
    poison: Poison,
) -> Result<Vec<u8>, DeviceError> {
    let Buffer { name, element, layout, content, .. } = &buffer.spec;
    let bytes = buffer.download(&device.session)?;
    if !layout.is_dense() {
        let size = element.size();
        let mut expected = match content {
            Some(content) => device.data(*content)?.bytes.to_vec(),
            None => poison.bytes(*element).repeat(layout.span()),
        };
        layout.positions().for_each(|at| {
            expected[at * size..][..size].copy_from_slice(&bytes[at * size..][..size])
        });
        if let Some(byte) = expected.iter().zip(&bytes).position(|(before, now)| before != now) {
            let log = format!("it wrote to the padding of {name}, first at index {}", byte / size);
            return Err(Fault::new(Status::Bounds, log).into());
        }
    }
    Ok(layout.gather(*element, bytes))
}

/// The indices of the elements that equal `pattern`.
fn positions_of(pattern: &[u8], bytes: &[u8]) -> Vec<usize> {
    fn of_size<const SIZE: usize>(pattern: &[u8], bytes: &[u8]) -> Vec<usize> {
        let pattern = pattern.as_chunks::<SIZE>().0[0];
        let elements = bytes.as_chunks::<SIZE>().0.iter().enumerate();
        elements.filter(|(_, element)| **element == pattern).map(|(index, _)| index).collect()
    }
    match pattern.len() {
        1 => of_size::<1>(pattern, bytes),
        2 => of_size::<2>(pattern, bytes),
        4 => of_size::<4>(pattern, bytes),
        _ => of_size::<8>(pattern, bytes),
    }
}
