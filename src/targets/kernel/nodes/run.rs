//! The run node: one variant's launches on one problem.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Node, Outcome};
use graphrun_kernels::worker::{Launched, Lease, Samples, Timed, Worker};
use graphrun_kernels::{Argument, Device, DeviceError, Fault, Job, Measurements, Timing};
use serde::{Deserialize, Serialize};

use super::build::{self, BuiltProgram};
use crate::input::array::Array;
use crate::recipe::context::Context;
use crate::targets::kernel::model::{Data, Work, WorkBuffer};

/// What a run is for.
#[derive(Clone, Copy)]
pub enum RunPurpose<'a> {
    /// Times a trial. Sampling may stop early if the variant takes longer than `slow_ms`, which is
    /// not part of the key.
    Trial { timing: &'a Timing, slow_ms: Option<f64> },
    /// Stores the winner's outputs, without timing it.
    Outputs,
    /// Times the kernel and stores its outputs in one go, because a kernel without parameters is
    /// its own winner.
    Both(&'a Timing),
}

/// What a run that did not fail has produced.
#[derive(Default, Serialize, Deserialize)]
pub struct RunOutput {
    pub samples: Samples,
    pub printed: String,
    /// The name of each output that was not written in full, with a sentence that says which
    /// elements are missing.
    pub unwritten: Vec<(String, String)>,
    pub files: Vec<OutputFile>,
    /// The median time and whatever else the back end measured. [`RunOutcome`] stores this map.
    #[serde(skip)]
    pub measurements: Measurements,
}

#[derive(Serialize, Deserialize)]
pub struct OutputFile {
    pub buffer: String,
    pub name: String,
    pub blob: Digest,
}

/// A run as the store keeps it. Records are positional, so a new form needs a new last variant.
#[derive(Serialize, Deserialize)]
enum RunOutcome {
    /// The form of release 0.1.0, whose only measurement is the median of the samples.
    Sampled(RunOutput),
    Failed(Fault),
    Measured(RunOutput, Measurements),
}

impl RunOutcome {
    fn new(result: Result<RunOutput, Fault>) -> Self {
        result.map_or_else(Self::Failed, |mut ran| {
            let measurements = std::mem::take(&mut ran.measurements);
            Self::Measured(ran, measurements)
        })
    }

    fn into_result(self) -> Result<RunOutput, Fault> {
        match self {
            Self::Sampled(ran) => {
                let Timed { samples, measurements } = ran.samples.into();
                Ok(RunOutput { samples, measurements, ..ran })
            }
            Self::Failed(fault) => Err(fault),
            Self::Measured(ran, measurements) => Ok(RunOutput { measurements, ..ran }),
        }
    }
}

impl Outcome for RunOutcome {
    fn blobs(&self) -> Vec<Digest> {
        match self {
            Self::Sampled(ran) | Self::Measured(ran, _) => {
                ran.files.iter().map(|file| file.blob).collect()
            }
            Self::Failed(_) => Vec::new(),
        }
    }

    fn failed(&self) -> bool {
        matches!(self, Self::Failed(_))
    }
}

/// A variant that has compiled, fits the device's limits, and takes the arguments that it is given.
pub struct Runnable<'a> {
    pub cx: &'a Context<'a>,
    /// The problem and the parameters, as messages show them.
    pub name: String,
    pub work: &'a Work,
    pub build: BuiltProgram<'a>,
    pub job: Job,
}

impl<'a> Runnable<'a> {
    /// Builds a variant and checks that it can be launched. The inner error is the variant's own.
    pub fn prepare(
        cx: &'a Context<'a>,
        device: &Device,
        lease: &mut Lease,
        problem: &str,
        variant: String,
        work: &'a Work,
    ) -> Result<Result<Self, Fault>> {
        let variant = match work.program.source.files().first() {
            Some((main, _)) if variant.is_empty() => main.clone(),
            _ => variant,
        };
        let node = build::node(&variant, &work.program, device);
        let mut job = work.job(node.digest());
        if let Err(fault) = job.check_limits(device) {
            return Ok(Err(fault));
        }
        let build = BuiltProgram::demand(
            cx,
            lease,
            node,
            &work.program,
            &Vec::from_iter(work.data_names()),
        )?;
        Ok(build.and_then(|build| {
            job.check_signatures(&build.kernels(), device)?;
            job.mark_writable(&build.kernels());
            Ok(Self { cx, name: format!("{problem} {variant}").trim().into(), work, build, job })
        }))
    }

    /// A digest of the launches and their inputs, which does not depend on how they are timed.
    pub fn identity(&self) -> Digest {
        self.key("launch").digest()
    }

    fn key(&self, action: &str) -> Key {
        let kernels = self.build.kernels();
        let mut key = Key::new(Kind::Run, action).content("the program", self.job.program);
        for (position, launch) in self.job.launches.iter().enumerate() {
            let prefix =
                if position == 0 { String::new() } else { format!("launch {} ", position + 1) };
            let local = launch.local.as_ref().map(|local| format!("{local:?}")).unwrap_or_default();
            key = key
                .text(format!("{prefix}entry"), &launch.entry)
                .text(format!("{prefix}global size"), format!("{:?}", launch.global));
            key = key.text(format!("{prefix}local size"), local);
            let kernel = kernels.iter().find(|kernel| kernel.name() == launch.entry);
            for (index, argument) in launch.arguments.iter().enumerate() {
                let name = kernel
                    .and_then(|kernel| kernel.parameter_name(index))
                    .map_or_else(|| (index + 1).to_string(), String::from);
                let value = match argument {
                    Argument::Scalar(scalar) => format!("{scalar} ({})", scalar.element()),
                    Argument::Buffer(name) => format!("buffer {name}"),
                    Argument::Local(bytes) => format!("{bytes} local bytes"),
                };
                key = key.text(format!("{prefix}argument {name}"), value);
            }
        }
        for WorkBuffer { buffer, .. } in &self.work.buffers {
            let (name, layout) = (&buffer.name, &buffer.layout);
            let gaps = if layout.is_dense() {
                String::new()
            } else {
                format!(" at {} in {:?}", layout.offset, layout.axes)
            };
            key = key.text(
                format!("buffer {name}"),
                format!("{:?} {} {:?}{gaps}", buffer.access, buffer.element, layout.shape())
                    .to_lowercase(),
            );
            if let Some(content) = buffer.content {
                key = key.content(format!("input {name}"), content);
            }
        }
        key.text("timeout", self.job.timeout)
    }

    /// Demands the run node, and returns its digest with its outcome.
    pub fn run(
        &self,
        lease: &mut Lease,
        purpose: RunPurpose,
    ) -> Result<(Digest, Result<RunOutput, Fault>)> {
        let with_formats = |key: Key| {
            let outputs = self.work.buffers.iter().filter(|slot| slot.buffer.is_output());
            outputs.fold(key, |key, slot| {
                key.text(format!("format of {}", slot.buffer.name), slot.format.extension())
            })
        };
        let node = match purpose {
            RunPurpose::Trial { timing, .. } => {
                Node::new(&self.name, with_timing(self.key("trial 1"), timing))
            }
            RunPurpose::Outputs => {
                Node::new(format!("outputs of {}", self.name), with_formats(self.key("outputs 1")))
            }
            RunPurpose::Both(timing) => {
                Node::new(&self.name, with_formats(with_timing(self.key("run 1"), timing)))
            }
        };
        let node = node.after([self.job.program]);
        let outcome = self.cx.demand(&node, || {
            self.build.ensure_loads(lease)?;
            lease.attempt(|worker| self.execute(worker, purpose)).map(RunOutcome::new)
        })?;
        Ok((node.digest(), outcome.into_result()))
    }

    fn execute(&self, worker: &mut Worker, purpose: RunPurpose) -> Result<RunOutput, DeviceError> {
        let Launched { printed, unwritten } = self.launch(worker)?;
        let mut ran = RunOutput { printed, unwritten, ..RunOutput::default() };
        if !matches!(purpose, RunPurpose::Trial { .. }) {
            for slot in self.work.buffers.iter().filter(|slot| slot.buffer.is_output()) {
                let buffer = slot.buffer.name.clone();
                let array = Array {
                    element: slot.buffer.element,
                    shape: slot.buffer.layout.shape(),
                    bytes: worker.output(&buffer)?,
                };
                let _busy = self.cx.busy()?;
                let blob = self.cx.store().put_blob(&array.encode(slot.format)?)?;
                ran.files.push(OutputFile {
                    name: format!("{buffer}.{}", slot.format.extension()),
                    buffer,
                    blob,
                });
            }
        }
        let timed = match purpose {
            RunPurpose::Trial { timing, slow_ms } => {
                self.cx.phase("time", || worker.time(timing, slow_ms))?
            }
            RunPurpose::Outputs => Timed::default(),
            RunPurpose::Both(timing) => {
                let job = std::slice::from_ref(&self.job);
                self.cx.phase("time", || worker.race(job, timing))?.pop().unwrap_or_default()
            }
        };
        (ran.samples, ran.measurements) = (timed.samples, timed.measurements);
        self.cx.phase("store the binary", || self.build.refine(worker))?;
        Ok(ran)
    }

    /// Launches the variant once on fresh inputs. The worker first drops the programs and data of
    /// other variants.
    pub fn launch(&self, worker: &mut Worker) -> Result<Launched, DeviceError> {
        worker.keep_only(self.work.data_names().chain([self.job.program]).collect())?;
        self.install(worker)?;
        self.cx.phase("launch", || worker.launch(&self.job))
    }

    /// Gives a worker the program and the inputs.
    pub fn install(&self, worker: &mut Worker) -> Result<(), DeviceError> {
        self.build.install(worker)?;
        self.work
            .buffers
            .iter()
            .filter_map(|slot| slot.data.as_ref())
            .try_for_each(|data| self.send(worker, data))
    }

    pub fn send(&self, worker: &mut Worker, data: &Data) -> Result<(), DeviceError> {
        if !worker.holds(data.id()) {
            let array = data.load(self.cx)?;
            self.cx.phase("send data", || worker.hold(data.id(), array.element, &array.bytes))?;
        }
        Ok(())
    }
}

/// Adds the timing settings to a key.
pub fn with_timing(key: Key, timing: &Timing) -> Key {
    let Timing { warmup, repeats, enqueues, host_clock, flush_cache } = timing;
    let count = |count: &Option<u32>| count.map_or("adaptive".into(), |count| count.to_string());
    let key = key
        .text("warm-ups", count(warmup))
        .text("repeats", count(repeats))
        .text("enqueues", enqueues);
    key.text("host clock", host_clock).text("cache flush", flush_cache)
}
