//! The run node: one variant's launches on one problem.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Node};
use graphrun_kernels::worker::{Launched, Lease, Timed, Worker};
use graphrun_kernels::{
    Access, Buffer, Device, DeviceError, Fault, Job, LocalPoison, ProgramTypes, Storage, Timing,
};
use indexmap::IndexSet;

use super::build::BuiltProgram;
use super::record::{
    Inspection, InspectionOutcome, OutputFile, RunOutcome, RunOutput, needs_confirming,
};
use super::{filler, launch_key};
use crate::input::array::Array;
use crate::recipe::context::Context;
use crate::targets::kernel::model::{Data, Work};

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

/// A variant that has compiled, fits the device's limits, and takes the arguments that it is given.
pub struct Runnable<'a> {
    pub cx: &'a Context<'a>,
    /// The problem and the parameters, as messages show them.
    pub name: String,
    pub work: &'a Work,
    pub device: &'a Device,
    /// A build for each of the work's programs.
    pub builds: Vec<BuiltProgram<'a>>,
    pub job: Job,
}

impl<'a> Runnable<'a> {
    /// Builds a variant and checks that it can be launched. The inner error is the variant's own.
    pub fn prepare(
        cx: &'a Context<'a>,
        device: &'a Device,
        lease: &mut Lease,
        problem: &str,
        variant: String,
        work: &'a Work,
    ) -> Result<Result<Self, Fault>> {
        let variant = match work.programs[0].source.files().first() {
            Some((main, _)) if variant.is_empty() => main.clone(),
            _ => variant,
        };
        let mut job = work.job(Vec::new());
        if let Err(fault) = job.check_limits(device) {
            return Ok(Err(fault));
        }
        let lacks_guards = |own: &&Buffer| {
            own.storage == Storage::Global
                && !device.is_simulator
                && own.guard_zones(device).contains(&0)
        };
        for Buffer { name, .. } in job.buffers.iter().filter(lacks_guards) {
            cx.warn(format!("{name} nearly fills the device's largest buffer, so a write outside it may go unnoticed"));
        }
        let (mut builds, mut types, keep) =
            (Vec::new(), Vec::new(), Vec::from_iter(work.data_names()));
        for (position, program) in work.programs.iter().enumerate() {
            let name = if position == 0 {
                variant.clone()
            } else {
                format!("{variant} (program {})", position + 1)
            };
            let build = match BuiltProgram::demand(cx, device, lease, &name, program, &keep)? {
                Ok(build) => build,
                Err(fault) => return Ok(Err(fault)),
            };
            types.push(ProgramTypes {
                kernels: build.kernels(),
                types: build.types(device, lease)?,
            });
            job.programs.push(build.name());
            builds.push(build);
        }
        if let Err(mut fault) = job.check_signatures(&types, device) {
            let missing = job
                .launches
                .iter()
                .find(|launch| types[launch.program].kernel(&launch.entry).is_none());
            let why = missing.and_then(|launch| {
                work.programs[launch.program].why_kernel_is_hidden(&launch.entry, device)
            });
            fault.log = why.unwrap_or(fault.log);
            return Ok(Err(fault));
        }
        job.mark_writable(&types);
        Ok(Ok(Self {
            cx,
            name: format!("{problem} {variant}").trim().into(),
            work,
            device,
            builds,
            job,
        }))
    }

    /// A digest of the launches and their inputs, which does not depend on how they are timed.
    pub fn identity(&self) -> Digest {
        self.key("launch").digest()
    }

    /// Whether any of the variant's kernels has local memory.
    pub fn uses_local_memory(&self) -> bool {
        self.job.launches.iter().any(|launch| {
            let kernels = self.builds[launch.program].kernels();
            let mut own = kernels.iter().filter(|kernel| kernel.name() == launch.entry);
            launch.local_bytes() > 0 || own.any(|kernel| kernel.local_memory() > 0)
        })
    }

    /// Whether the variant might read what an earlier sample wrote. The bundled kernels never do.
    pub fn needs_poison(&self) -> bool {
        !self.builds.iter().all(|build| build.is_bundled)
    }

    /// What the compiler has said about the variant's programs.
    pub fn warnings(&self) -> String {
        let all = IndexSet::<_>::from_iter(self.builds.iter().map(BuiltProgram::warnings));
        Vec::from_iter(all).join("\n").trim().into()
    }

    /// Makes sure that the stored binaries load, as a step before the work that needs them.
    pub fn ensure_loads(&self, lease: &mut Lease) -> Result<()> {
        self.builds.iter().try_for_each(|build| build.ensure_loads(lease))
    }

    pub(super) fn key(&self, action: &str) -> Key {
        launch_key::key(action, self.work, &self.builds)
    }

    /// Demands the run node, and returns its digest with its outcome.
    pub fn run(
        &self,
        lease: &mut Lease,
        purpose: RunPurpose,
    ) -> Result<(Digest, Result<RunOutput, Fault>)> {
        let with_formats = |key: Key| {
            self.work.outputs().fold(key, |key, slot| {
                key.text(format!("format of {}", slot.buffer.name), slot.format.extension())
            })
        };
        let timed = |action, timing| with_timing(self.key(action), timing, &[self]);
        let (name, mut key) = match purpose {
            RunPurpose::Trial { timing, .. } => (self.name.clone(), timed("trial 1", timing)),
            RunPurpose::Outputs => {
                (format!("outputs of {}", self.name), with_formats(self.key("outputs 1")))
            }
            RunPurpose::Both(timing) => (self.name.clone(), with_formats(timed("run 1", timing))),
        };
        // A record of release 0.1.0 that proves unsound is followed by one under a second key.
        loop {
            let node = Node::new(&name, key.clone()).after(self.job.programs.clone());
            let outcome = self.cx.demand(&node, || {
                self.ensure_loads(lease)?;
                lease.attempt(|worker| self.execute(worker, purpose)).map(RunOutcome::from)
            })?;
            let result = match outcome {
                RunOutcome::Measured(ran, measurements, inspection) => {
                    Some(Ok(RunOutput { measurements, inspection, ..ran }))
                }
                RunOutcome::Unconfirmed(fault) if needs_confirming(&fault) => None,
                RunOutcome::Unconfirmed(fault) | RunOutcome::Failed(fault) => Some(Err(fault)),
                RunOutcome::Uninspected(ran) => match self.inspect(lease, node.digest())? {
                    Ok(Inspection { timer_is_faulty: true, .. }) => None,
                    inspection => Some(inspection.map(|inspection| {
                        let Timed { samples, measurements, .. } = ran.samples.into();
                        RunOutput { samples, measurements, inspection, ..ran }
                    })),
                },
            };
            match result {
                Some(result) => return Ok((node.digest(), result)),
                None => key = measured_again(key),
            }
        }
    }

    /// Makes the checks that the stored run `run` lacks. One sample is taken, only to test the timer.
    fn inspect(&self, lease: &mut Lease, run: Digest) -> Result<Result<Inspection, Fault>> {
        let key = Key::new(Kind::Validate, "inspect 1").content("the launch", self.identity());
        let node = Node::new(format!("memory of {}", self.name), key).after([run]);
        let InspectionOutcome(inspection) = self.cx.demand(&node, || {
            self.ensure_loads(lease)?;
            let inspection = lease.attempt(|worker| {
                let Launched { coverage, .. } = self.launch(worker, LocalPoison::NAN)?;
                let once = Timing { warmup: Some(0), repeats: Some(1), ..Timing::default() };
                let Timed { timer_is_faulty, .. } = worker.time(&once, None)?;
                Ok(Inspection { coverage, timer_is_faulty })
            });
            inspection.map(InspectionOutcome)
        })?;
        Ok(inspection)
    }

    fn execute(&self, worker: &mut Worker, purpose: RunPurpose) -> Result<RunOutput, DeviceError> {
        let Launched { printed, unwritten, coverage } = self.launch(worker, LocalPoison::NAN)?;
        let mut ran = RunOutput { printed, unwritten, ..RunOutput::default() };
        if !matches!(purpose, RunPurpose::Trial { .. }) {
            for slot in self.work.outputs() {
                let (buffer, array) = (slot.buffer.name.clone(), output(worker, &slot.buffer)?);
                let _busy = self.cx.busy()?;
                let blob = self.cx.store().put_blob(&array.encode(slot.format)?)?;
                ran.files.push(OutputFile {
                    name: format!("{buffer}.{}", slot.format.extension()),
                    buffer,
                    blob,
                });
            }
        }
        let own = |timing: &Timing| Timing { poison: self.needs_poison(), ..timing.clone() };
        let timed = match purpose {
            RunPurpose::Trial { timing, slow_ms } => {
                self.cx.phase("time", || worker.time(&own(timing), slow_ms))?
            }
            RunPurpose::Outputs => Timed::default(),
            RunPurpose::Both(timing) => {
                let job = std::slice::from_ref(&self.job);
                self.cx.phase("time", || worker.race(job, &own(timing)))?.pop().unwrap_or_default()
            }
        };
        (ran.samples, ran.measurements) = (timed.samples, timed.measurements);
        ran.inspection = Inspection { coverage, timer_is_faulty: timed.timer_is_faulty };
        self.cx.phase("store the binary", || {
            self.builds.iter().try_for_each(|build| build.refine(worker))
        })?;
        warn_about(self.cx, &timed.disturbances);
        Ok(ran)
    }

    /// Launches the variant once on fresh inputs. The worker first drops the programs and data of
    /// other variants.
    pub fn launch(&self, worker: &mut Worker, local: LocalPoison) -> Result<Launched, DeviceError> {
        worker.keep_only(self.work.data_names().chain(self.job.programs.clone()).collect())?;
        self.install(worker)?;
        self.cx.phase("launch", || worker.launch_over(&self.job, local))
    }

    /// Gives a worker the program and the inputs.
    pub fn install(&self, worker: &mut Worker) -> Result<(), DeviceError> {
        self.builds.iter().try_for_each(|build| build.install(worker))?;
        if !worker.has_filler() && self.uses_local_memory() {
            let (store, device) = (self.cx.store(), self.device);
            self.cx.phase("prepare the poison", || filler::install(store, device, worker))?;
        }
        self.work
            .buffers
            .iter()
            .filter_map(|slot| slot.data.as_ref())
            .try_for_each(|data| self.send(worker, data))
    }

    pub fn send(&self, worker: &mut Worker, data: &Data) -> Result<(), DeviceError> {
        if !worker.holds(data.id()) {
            let array = data.load(self.cx)?;
            self.cx.phase("send data", || worker.hold(data.id(), &array.element, &array.bytes))?;
        }
        Ok(())
    }
}

/// Fetches an output of a worker's last launch.
pub(super) fn output(worker: &mut Worker, buffer: &Buffer) -> Result<Array, DeviceError> {
    let bytes = worker.output(&buffer.name)?;
    Ok(Array { element: buffer.element.clone(), shape: buffer.layout.shape(), bytes })
}

pub(super) fn warn_about(cx: &Context, disturbances: &[String]) {
    for sentence in disturbances {
        cx.warn(format!("{sentence} while it was timed; --remeasure times it again"));
    }
}

/// How a key spells a number of warm-ups or of samples.
pub fn count_in_key(count: Option<u32>) -> String {
    count.map_or("adaptive".into(), |count| count.to_string())
}

/// Adds to a key how these variants are timed.
pub(super) fn with_timing(key: Key, timing: &Timing, runnables: &[&Runnable]) -> Key {
    let Timing { warmup, repeats, enqueues, host_clock, flush_cache, poison: _ } = timing;
    let key = key
        .text("warm-ups", count_in_key(*warmup))
        .text("repeats", count_in_key(*repeats))
        .text("enqueues", enqueues)
        .text("host clock", host_clock)
        .text("cache flush", flush_cache);
    // Release 0.1.0 timed a kernel on the scratch buffers that its last launch had filled.
    let poisons_scratch = |own: &&Runnable| {
        own.needs_poison() && own.job.buffers.iter().any(|buffer| buffer.access == Access::Scratch)
    };
    match runnables.iter().any(poisons_scratch) {
        true => key.text("scratch", "poisoned before each sample"),
        false => key,
    }
}

/// The key of a timing that replaces an unsound one. The unsound record stays, because a shared
/// cache never replaces a record.
pub(super) fn measured_again(key: Key) -> Key {
    key.text("a check against pauses and a faulty timer", true)
}
