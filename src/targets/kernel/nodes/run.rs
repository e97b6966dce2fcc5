//! The run node: one variant's launches on one problem.

use anyhow::{Context as _, Error, Result};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Node, Outcome};
use graphrun_kernels::worker::{Launched, Lease, Timed, Worker};
use graphrun_kernels::{
    Buffer, Device, DeviceError, Fault, Job, Launch, Program, ProgramTypes, Staging, Storage,
    Timing, triton,
};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::build::BuiltProgram;
use super::{filler, launch_key};
use crate::input::Array;
use crate::recipe::Context;
use crate::sweep::{BestMs, Data, OutputFile, with_counts};
use crate::targets::kernel::model::{Work, WorkBuffer};

/// What a run that did not fail has produced.
#[derive(Serialize, Deserialize)]
pub struct RunOutput {
    pub launched: Launched,
    pub timed: Timed,
    pub files: Vec<OutputFile>,
}

impl Outcome for RunOutput {
    fn blobs(&self) -> Vec<Digest> {
        self.files.iter().map(|file| file.blob).collect()
    }
}

/// What a run is for.
#[derive(Clone, Copy)]
pub enum RunPurpose<'a> {
    /// Times a trial. Sampling may stop early if the variant is clearly behind `best_ms`, which is
    /// not part of the key.
    Trial { timing: &'a Timing, best_ms: BestMs<'a> },
    /// Only launches the variant, so that its outputs can be checked.
    Check,
    /// Stores the winner's outputs, without timing it.
    Outputs,
    /// Times the kernel and stores its outputs in one go, because a kernel without parameters is
    /// its own winner.
    Both(&'a Timing),
}

/// How the audit launches a variant.
pub struct Probing {
    /// What follows the variant's name in the names of its nodes.
    pub name: String,
    pub staging: Staging,
    /// The inputs of the launch that comes first, if the staging has one.
    pub earlier: Vec<WorkBuffer>,
}

impl Probing {
    pub fn new(name: String, staging: Staging) -> Self {
        Self { name, staging, earlier: Vec::new() }
    }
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
    probing: Option<Probing>,
}

impl<'a> Runnable<'a> {
    /// Builds a variant and checks that it can be launched.
    pub fn prepare(
        cx: &'a Context<'a>,
        device: &'a Device,
        lease: &mut Lease,
        problem: &str,
        variant: String,
        work: &'a Work,
    ) -> Result<Self> {
        let variant = match work.programs[0].source.files().first() {
            Some((main, _)) if variant.is_empty() => main.clone(),
            _ => variant,
        };
        let mut job = work.job(Vec::new());
        job.check_limits(device).map_err(Error::msg)?;
        let lacks_guards = |buffer: &&Buffer| {
            buffer.storage == Storage::Global
                && !device.is_simulator
                && buffer.guard_zones(device).contains(&0)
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
            let build = BuiltProgram::demand(cx, device, lease, &name, program, &keep)?;
            let build = build.map_err(Error::msg)?;
            let (kernels, declared) = (build.kernels(), build.types(device, lease)?);
            types.push(ProgramTypes { kernels, types: declared });
            job.programs.push(build.name());
            builds.push(build);
        }
        if let Err(mut fault) = job.check_signatures(&types, device) {
            let mut launches = job.launches.iter();
            let missing = launches.find(|at| types[at.program].kernel(&at.entry).is_none());
            let why = missing.and_then(|launch| {
                work.programs[launch.program].why_kernel_is_hidden(&launch.entry, device)
            });
            fault.log = why.unwrap_or(fault.log);
            return Err(Error::msg(fault));
        }
        job.mark_writable(&types);
        for launch in
            job.launches.iter_mut().filter(|launch| work.programs[launch.program].is_triton())
        {
            triton::complete(
                launch,
                &builds[launch.program]
                    .binary()
                    .context("a binary has vanished from the store; run again")?,
                &mut job.buffers,
            )?;
        }
        let name = format!("{problem} {variant}").trim().into();
        Ok(Self { cx, name, work, device, builds, job, probing: None })
    }

    /// Makes the variant's nodes those of the audit, if there is a probing.
    pub fn under(mut self, probing: Option<Probing>) -> Self {
        self.name.extend(probing.iter().map(|probing| format!(" {}", probing.name)));
        Self { probing, ..self }
    }

    /// The kind of a node that outside the audit has the `usual` one.
    pub(super) fn kind(&self, usual: Kind) -> Kind {
        if self.probing.is_some() { Kind::Audit } else { usual }
    }

    fn staging(&self) -> Staging {
        self.probing.as_ref().map(|probing| probing.staging.clone()).unwrap_or_default()
    }

    /// A digest of the launches and their inputs, which does not depend on how they are timed.
    pub fn identity(&self) -> Digest {
        self.key("launch").digest()
    }

    /// Whether any of the variant's kernels has local memory.
    fn uses_local_memory(&self) -> bool {
        self.job.launches.iter().any(|launch| {
            let kernels = self.builds[launch.program].kernels();
            let mut launched = kernels.iter().filter(|kernel| kernel.name() == launch.entry);
            launch.local_bytes() > 0 || launched.any(|kernel| kernel.local_memory() > 0)
        })
    }

    /// Whether all the code is the library's own, which needs only a brief audit.
    pub fn is_bundled(&self) -> bool {
        self.builds.iter().all(|build| build.is_bundled)
    }

    /// The names that a launch's kernel gives to its parameters, as far as they are known.
    pub fn parameter_names(&self, launch: &Launch) -> Vec<String> {
        let kernels = self.builds[launch.program].kernels();
        let kernel = kernels.iter().find(|kernel| kernel.name() == launch.entry);
        let told = (0..).map_while(|at| Some(kernel?.parameter_name(at)?.to_owned()));
        Some(Vec::from_iter(told)).filter(|names| !names.is_empty()).unwrap_or_else(|| {
            self.work.programs[launch.program].source.parameter_names(&launch.entry)
        })
    }

    /// What the compiler has said about the variant's programs.
    pub fn warnings(&self) -> String {
        let all = IndexSet::<_>::from_iter(self.builds.iter().map(BuiltProgram::warnings));
        Vec::from_iter(all).join("\n").trim().into()
    }

    /// Chooses a worker and makes sure that it loads the stored binaries, as a step before the work
    /// that needs them.
    pub fn ensure_loads(&self, lease: &mut Lease) -> Result<()> {
        let inputs = self.work.inputs().into_iter().map(|input| input.data);
        let shared = inputs.filter(|data| data.as_shared().is_some());
        lease.prefer(&Vec::from_iter(shared.map(Data::id)));
        self.builds.iter().try_for_each(|build| build.ensure_loads(lease))
    }

    /// Does `work` in a worker that can load the variant. The inner error is the variant's own.
    pub(super) fn attempt<T>(
        &self,
        lease: &mut Lease,
        work: impl FnMut(&mut Worker) -> Result<T, DeviceError>,
    ) -> Result<Result<T, Fault>> {
        self.ensure_loads(lease)?;
        lease.attempt(work)
    }

    /// Lets `read` look at the variant's outputs in a worker. The store keeps no trial's buffers, so
    /// a variant whose run came from the store is first launched again, without timing.
    pub(super) fn with_outputs<T>(
        &self,
        lease: &mut Lease,
        read: impl Fn(&mut Worker) -> Result<T, DeviceError>,
    ) -> Result<Result<T, Fault>> {
        if !lease.current().is_some_and(|worker| worker.has_launched(&self.job, &self.staging())) {
            self.start_afresh(lease);
        }
        self.attempt(lease, |worker| {
            if !worker.has_launched(&self.job, &self.staging()) {
                self.launch(worker)?;
            }
            read(worker)
        })
    }

    /// What a program's variables keep between launches shows only from its very first launch.
    fn start_afresh(&self, lease: &mut Lease) {
        let has_none = self.is_bundled() || self.work.programs.iter().all(Program::is_triton);
        if !matches!(self.staging(), Staging::Once(_)) && !has_none {
            lease.renew();
        }
    }

    pub(super) fn key(&self, action: &str) -> Key {
        let key = launch_key::add(Key::new(self.kind(Kind::Run), action), self.work, &self.builds);
        let staged = |key: Key, probing: &Probing| {
            key.content("staging", Digest::of_value(&probing.staging))
        };
        self.probing.iter().fold(key, staged)
    }

    /// Demands the run node, and returns its digest with its outcome.
    pub fn run(
        &self,
        lease: &mut Lease,
        purpose: RunPurpose,
    ) -> Result<(Digest, Result<RunOutput>)> {
        let with_formats = |key: Key| {
            self.work.outputs().fold(key, |key, slot| {
                key.text(format!("format of {}", slot.buffer.name), slot.format.extension())
            })
        };
        let timed = |action, timing| with_timing(self.key(action), timing, self.device);
        let (name, key) = match purpose {
            RunPurpose::Trial { timing, .. } => (self.name.clone(), timed("trial 3", timing)),
            RunPurpose::Check => (self.name.clone(), self.key("check 2")),
            RunPurpose::Outputs => {
                (format!("outputs of {}", self.name), with_formats(self.key("outputs 3")))
            }
            RunPurpose::Both(timing) => (self.name.clone(), with_formats(timed("run 3", timing))),
        };
        let node = Node::new(name, key).after(self.job.programs.clone());
        let attempt = || {
            self.start_afresh(lease);
            self.attempt(lease, |worker| self.execute(worker, purpose))
        };
        Ok((node.digest(), self.cx.demand(&node, attempt)?.map_err(Error::msg)))
    }

    fn execute(&self, worker: &mut Worker, purpose: RunPurpose) -> Result<RunOutput, DeviceError> {
        let launched = self.launch(worker)?;
        let mut files = Vec::new();
        if matches!(purpose, RunPurpose::Outputs | RunPurpose::Both(_)) {
            for slot in self.work.outputs() {
                let (buffer, array) = (slot.buffer.name.clone(), output(worker, &slot.buffer)?);
                let _busy = self.cx.busy()?;
                let blob = self.cx.store().put_blob(&array.encode(slot.format)?)?;
                let name = format!("{buffer}.{}", slot.format.extension());
                files.push(OutputFile { name, buffer, blob });
            }
        }
        let timed = match purpose {
            RunPurpose::Trial { timing, best_ms } => {
                self.cx.phase("time", || worker.time(timing, best_ms))?
            }
            RunPurpose::Check | RunPurpose::Outputs => Timed::default(),
            RunPurpose::Both(timing) => {
                let job = std::slice::from_ref(&self.job);
                let timing = Timing { is_final: true, ..timing.clone() };
                let mut timed = self.cx.phase("time", || worker.race(job, &timing))?;
                timed.pop().unwrap_or_default()
            }
        };
        self.cx.phase("store the binary", || {
            self.builds.iter().try_for_each(|build| build.refine(worker))
        })?;
        if matches!(purpose, RunPurpose::Both(_)) {
            warn_about(self.cx, &timed.disturbances);
        }
        Ok(RunOutput { launched, timed, files })
    }

    /// Launches the variant on fresh inputs. The worker first drops the data of other variants.
    fn launch(&self, worker: &mut Worker) -> Result<Launched, DeviceError> {
        worker.keep_only(self.work.data_names().chain(self.job.programs.clone()).collect())?;
        self.install(worker)?;
        let earlier = self.probing.iter().flat_map(|probing| &probing.earlier);
        earlier.flat_map(|slot| &slot.data).try_for_each(|data| self.send(worker, data))?;
        self.cx.phase("launch", || worker.launch_staged(&self.job, &self.staging()))
    }

    /// Gives a worker the program and the inputs.
    pub fn install(&self, worker: &mut Worker) -> Result<(), DeviceError> {
        self.builds.iter().try_for_each(|build| build.install(worker))?;
        if !worker.has_filler() && self.uses_local_memory() {
            let (store, device) = (self.cx.store(), self.device);
            self.cx.phase("prepare the poison", || filler::install(store, device, worker))?;
        }
        let mut inputs = self.work.buffers.iter().filter_map(|slot| slot.data.as_ref());
        inputs.try_for_each(|data| self.send(worker, data))
    }

    pub fn send(&self, worker: &mut Worker, data: &Data) -> Result<(), DeviceError> {
        if worker.holds(data.id()) {
            return Ok(());
        }
        if let Some((file, kind)) = data.as_shared()
            && worker.map(data.id(), kind, file)?
        {
            return Ok(());
        }
        let array = data.load(self.cx)?;
        self.cx.phase("send data", || worker.hold(data.id(), &array.element, &array.bytes))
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

/// Adds to a key how its variants are timed.
pub(super) fn with_timing(key: Key, timing: &Timing, device: &Device) -> Key {
    with_counts(key, timing).text("timed with", timing.method(device))
}
