//! Jobs set up on the device: launches them on fresh inputs, inspects what they did, and times them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use graphrun_cache::Digest;
use opencl3::program::Program as ClProgram;

use super::processor::Meter;
use super::watchdog::Watchdog;
use crate::compare::coordinates;
use crate::driver::{Bound, Memory, Session};
use crate::{Access, Buffer, DeviceKind, Element, Fault, Job, Layout, Status, Timing, Trouble};

/// An open device and what the scheduler has sent for it.
pub(super) struct Stock {
    pub session: Session,
    pub watchdog: Watchdog,
    pub programs: HashMap<Digest, ClProgram>,
    pub data: HashMap<Digest, (Element, Vec<u8>)>,
}

impl Stock {
    pub fn data(&self, name: Digest) -> anyhow::Result<&(Element, Vec<u8>)> {
        self.data.get(&name).context("the worker was not sent some data")
    }
}

/// One output of a launch, without gaps.
pub(super) struct Output {
    pub spec: Buffer,
    pub bytes: Vec<u8>,
    /// A sentence on the elements that were never written, if there are any.
    pub unwritten: Option<String>,
}

#[derive(Default)]
pub(super) struct Bench {
    /// For each job, its kernels and the time limit of each.
    jobs: Vec<(Vec<Bound>, f64)>,
    /// Equal buffers of different jobs are one, so that a race needs the memory of one job.
    memories: Vec<Memory>,
    /// Written over to push everything else out of the cache.
    flusher: Option<Memory>,
    /// The jobs after which the inputs have been looked at.
    examined: HashSet<usize>,
    /// The inputs that a job has written to, with their proper content.
    overwritten: HashMap<usize, Digest>,
}

impl Bench {
    /// Allocates, fills and binds.
    pub fn set_up(stock: &Stock, jobs: &[Job]) -> Result<Self, Trouble> {
        let mut bench = Self::default();
        for job in jobs {
            for spec in &job.buffers {
                if !bench.memories.iter().any(|memory| memory.spec == *spec) {
                    bench.memories.push(stock.session.allocate(spec, bench.memories.len())?);
                }
            }
            let program =
                stock.programs.get(&job.program).context("the worker was not sent a program")?;
            let buffers: Vec<_> =
                bench.memories.iter().filter(|memory| job.buffers.contains(&memory.spec)).collect();
            let kernels =
                job.launches.iter().map(|launch| stock.session.bind(program, launch, &buffers));
            bench.jobs.push((kernels.collect::<Result<_, _>>()?, job.timeout));
        }
        bench.reset(stock, false)?;
        Ok(bench)
    }

    fn reset(&mut self, stock: &Stock, second_poison: bool) -> Result<(), Trouble> {
        for memory in &mut self.memories {
            match memory.spec.content {
                Some(content) => stock.session.upload(memory, &stock.data(content)?.1)?,
                None => stock.session.fill(memory, &memory.poison(second_poison))?,
            }
        }
        stock.session.finish()
    }

    /// Runs a job `times` in a row. Gives milliseconds by the device's clock, from the start of the
    /// first kernel to the end of the last, if there was any kernel.
    fn run(&self, stock: &Stock, job: usize, times: u32) -> Result<Option<f64>, Trouble> {
        let Stock { session, watchdog, .. } = stock;
        let (kernels, timeout) = &self.jobs[job];
        let enqueued = (0..times)
            .flat_map(|_| kernels)
            .filter_map(|kernel| session.enqueue(kernel).transpose());
        let events = watchdog.compiling(|| {
            enqueued.map(|event| event.map(Arc::new)).collect::<Result<Vec<_>, _>>()
        })?;
        for event in &events {
            let unstarted = session.device.is_pocl().then(|| Arc::clone(event));
            watchdog.launching(*timeout, unstarted, || session.wait(event))?;
        }
        let Some((first, last)) = events.first().zip(events.last()) else { return Ok(None) };
        let (start, end) = (
            first.profiling_command_start().unwrap_or(0),
            last.profiling_command_end().unwrap_or(0),
        );
        Ok(Some((i128::from(end) - i128::from(start)) as f64 / 1e6))
    }

    /// Runs the one job on its fresh inputs. Gives its time and its outputs.
    pub fn launch(&mut self, stock: &Stock) -> Result<(f64, Vec<Output>), Trouble> {
        let time = self.run(stock, 0, 1)?.unwrap_or(0.0);
        stock.session.finish()?;
        self.memories.iter().try_for_each(|memory| stock.session.check_guards(memory))?;
        self.examine_inputs(stock, 0)?;
        let outputs = self.memories.iter().filter(|memory| memory.spec.is_output()).map(|memory| {
            let bytes = dense_output(stock, memory, false)?;
            Ok(Output { spec: memory.spec.clone(), bytes, unwritten: None })
        });
        Ok((time, outputs.collect::<Result<_, Trouble>>()?))
    }

    /// After a job's first run, notes the inputs that it wrote to. Else its later runs, and its
    /// rivals', would be timed on other data than was validated. Restoring all inputs regardless
    /// would disturb the caches.
    fn examine_inputs(&mut self, stock: &Stock, job: usize) -> Result<(), Trouble> {
        if !self.examined.insert(job) {
            return Ok(());
        }
        for (index, memory) in self.memories.iter().enumerate() {
            if let (Access::Writable, Some(content)) = (memory.spec.access, memory.spec.content)
                && stock.session.download(memory)? != stock.data(content)?.1
            {
                self.overwritten.insert(index, content);
            }
        }
        Ok(())
    }

    /// Finds the elements that still hold poison. An integer may do so by right, so the job runs
    /// again over another poison if one does.
    pub fn find_unwritten(&mut self, stock: &Stock, outputs: &mut [Output]) -> Result<(), Trouble> {
        let mut ran_again = false;
        for output in outputs.iter_mut().filter(|output| output.spec.content.is_none()) {
            let Some(index) = self.memories.iter().position(|memory| memory.spec == output.spec)
            else {
                continue;
            };
            let mut suspects = positions_of(&self.memories[index].poison(false), &output.bytes);
            if !suspects.is_empty() && !output.spec.element.is_float() {
                if !std::mem::replace(&mut ran_again, true) {
                    self.reset(stock, true)?;
                    self.run(stock, 0, 1)?;
                }
                let (again, poison) = (
                    dense_output(stock, &self.memories[index], true)?,
                    self.memories[index].poison(true),
                );
                suspects.retain(|&element| again[element * poison.len()..].starts_with(&poison));
            }
            let Buffer { name, layout, .. } = &output.spec;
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

    /// One sample of a job, in milliseconds.
    pub fn sample(
        &mut self,
        stock: &Stock,
        job: usize,
        timing: &Timing,
        meter: &mut Meter,
    ) -> Result<f64, Trouble> {
        self.memories.iter_mut().try_for_each(|memory| stock.session.restore(memory))?;
        for (&index, &content) in &self.overwritten {
            stock.session.upload(&mut self.memories[index], &stock.data(content)?.1)?;
        }
        if timing.flush_cache {
            self.flush_cache(stock)?;
        }
        stock.session.finish()?;
        let (times, start) = (timing.enqueues.max(1), Instant::now());
        let on_device = meter
            .charge(job, times, || self.run(stock, job, times))?
            .filter(|_| !timing.host_clock);
        let time_ms = on_device.unwrap_or_else(|| start.elapsed().as_secs_f64() * 1e3);
        self.examine_inputs(stock, job)?;
        Ok(time_ms / f64::from(times))
    }

    fn flush_cache(&mut self, stock: &Stock) -> Result<(), Trouble> {
        let flusher = match &mut self.flusher {
            Some(flusher) => flusher,
            none => {
                let device = &stock.session.device;
                // GPUs report their first-level caches, and the last level is far larger.
                let least = if device.kind == DeviceKind::Cpu { 1 << 20 } else { 256 << 20 };
                let size =
                    (2 * device.cache_size).max(least).min(device.max_allocation / 2) as usize;
                let layout = Layout::dense(&[size / 8]);
                let spec = Buffer {
                    name: "the cache flush".into(),
                    element: Element::U64,
                    layout,
                    access: Access::Scratch,
                    content: None,
                };
                none.insert(stock.session.allocate(&spec, 0)?)
            }
        };
        stock.session.fill(flusher, &[0x5a; 8])
    }
}

/// An output's elements. A write to a gap between them is out of bounds.
fn dense_output(stock: &Stock, memory: &Memory, second_poison: bool) -> Result<Vec<u8>, Trouble> {
    let Buffer { name, element, layout, content, .. } = &memory.spec;
    let bytes = stock.session.download(memory)?;
    if !layout.is_dense() {
        let size = element.size();
        let mut expected = match content {
            Some(content) => stock.data(*content)?.1.clone(),
            None => memory.poison(second_poison).repeat(layout.span()),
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
