//! The node that runs one variant under Oclgrind or compute-sanitizer.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Node, Outcome};
use graphrun_kernels::worker::{Launcher, Worker};
use graphrun_kernels::{
    Binary, Buffer, Device, DeviceError, Element, Fault, Job, Language, Program, ProgramTypes,
    Status,
};
use serde::{Deserialize, Serialize};

use super::compute_sanitizer;
use super::log::{self, Finding, OFFSET_BITS};
use super::size::Coverage;
use crate::input::{describe, encoding, refusal};
use crate::recipe::Context;
use crate::sweep::catch_fault;
use crate::targets::kernel::model::{Variant, Work};
use crate::targets::kernel::nodes::build::{self, BuiltProgram};
use crate::targets::kernel::nodes::run::Runnable;

/// A simulated launch may take this many times the target's `timeout`.
const TIMEOUT_FACTOR: f64 = 5.0;
/// The most messages that Oclgrind prints. With its default of 1000, one fault hides all later
/// ones.
const MOST_MESSAGES: u32 = 50_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Simulation {
    pub findings: Vec<Finding>,
    /// Why the variant did not run to its end.
    pub fault: Option<Fault>,
}

impl Outcome for Simulation {
    fn failed(&self) -> bool {
        !self.findings.is_empty() || self.fault.is_some()
    }
}

pub struct Simulator {
    program: PathBuf,
    /// The device that the tool offers.
    device: Device,
    /// The user's device, less the features that Oclgrind lacks. Variants are made for this device,
    /// so that they are the ones that will really run.
    pub imitated: Device,
}

impl Simulator {
    /// The program that sanitizes kernels of a language.
    pub fn command(language: Language) -> &'static str {
        match language {
            Language::OpenCl => "oclgrind",
            Language::Cuda => "compute-sanitizer",
        }
    }

    pub fn find(cx: &Context, language: Language) -> Result<Self> {
        if !language.features().is_simulated_to_sanitize {
            let (program, _) = cx.files.program(Self::command(language))?.ok_or_else(|| {
                refusal("--sanitize needs compute-sanitizer on the PATH for a CUDA kernel; it comes with the CUDA toolkit")
            })?;
            cx.require_local("compute-sanitizer")?;
            let imitated = cx.pool(language)?.device().clone();
            let mut device = imitated.clone();
            device.is_simulator = true;
            return Ok(Self { program, device, imitated });
        }
        let (program, _) = cx.files.program(Self::command(language))?.ok_or_else(|| {
            refusal("--sanitize needs Oclgrind on the PATH: `apt install oclgrind` on Debian and Ubuntu")
        })?;
        let devices = Worker::start(&launcher(&program, &[])?)?.inventory(language)?.devices;
        let device = devices.into_iter().find(|device| device.is_simulator).ok_or_else(|| {
            refusal(format!(
                "{} offers no device; is liboclgrind-rt.so missing?",
                program.display()
            ))
        })?;
        let mut imitated = match cx.pool(language) {
            Ok(pool) => pool.device().clone(),
            Err(error) if cx.run.choices.device.as_ref().is_some_and(|name| !name.is_empty()) => {
                return Err(error);
            }
            Err(_) => device.clone(),
        };
        imitated.compute_capability = 0;
        imitated.extensions.retain(|name| device.has_extension(name));
        Ok(Self { program, device, imitated })
    }

    /// The tool's name.
    pub fn name(&self) -> &'static str {
        match self.device.language {
            Language::OpenCl => "Oclgrind",
            Language::Cuda => "compute-sanitizer",
        }
    }

    /// Demands the node that simulates a variant.
    pub fn run(
        &self,
        cx: &Context,
        problem: &str,
        variant: &Variant,
        coverage: Coverage,
    ) -> Result<Simulation> {
        let unfit = |fault| Ok(Simulation { findings: Vec::new(), fault: Some(fault) });
        let work = match &variant.work {
            Ok(work) => work,
            Err(reason) => return unfit(Fault::new(Status::Skipped, reason)),
        };
        let job = self.job(work);
        if let Err(fault) = job.check_limits(&self.imitated) {
            return unfit(fault);
        }
        let key =
            Key::new(Kind::Run, "sanitize 2").content("the launches", Digest::of_value(&job)).text(
                format!("{}'s options", self.name()),
                self.runs(&job, coverage).concat().join(" "),
            );
        let name = format!("{} {problem} {}", self.name(), describe(&variant.params));
        let seconds = TIMEOUT_FACTOR * work.timeout;
        let mut work = work.clone();
        if self.is_watching() {
            let with_lines = work.programs.iter_mut().filter(|program| !program.is_triton());
            with_lines.for_each(|program| program.options.push("-lineinfo".into()));
        }
        cx.demand(&Node::new(name.trim(), key), || self.simulate(cx, &work, coverage, seconds))
    }

    /// Runs some work under the tool, with these seconds for each launch.
    pub fn simulate(
        &self,
        cx: &Context,
        work: &Work,
        coverage: Coverage,
        seconds: f64,
    ) -> Result<Simulation> {
        let (mut job, mut binaries) = (self.job(work), Vec::new());
        // A tool that watches the real device gets binaries from the usual compiler, whichever that is.
        if self.is_watching() {
            let (lease, name) =
                (&mut cx.pool(self.device.language)?.lease(), "for the sanitizer".into());
            match catch_fault(Runnable::prepare(cx, &self.imitated, lease, "", name, work))? {
                Ok(built) => {
                    (binaries, job) =
                        (built.builds.iter().map(BuiltProgram::binary).collect(), built.job)
                }
                Err(fault) => return Ok(Simulation { findings: Vec::new(), fault: Some(fault) }),
            }
        }
        job.timeout = seconds;
        // An invalid access ends a CUDA program, so the later tools would learn nothing.
        // The barriers of a Triton function are its compiler's, so only its accesses are checked.
        let most = if work.programs.iter().all(Program::is_triton) { 1 } else { usize::MAX };
        let runs = self.runs(&job, coverage).into_iter().take(most);
        let mut outcomes = runs.map(|options| self.run_tool(cx, work, (&job, &binaries), options));
        outcomes
            .find(|outcome| outcome.as_ref().map_or(true, Simulation::failed))
            .unwrap_or(Ok(Simulation::default()))
    }

    /// Whether the tool watches the real device, and does not simulate one.
    fn is_watching(&self) -> bool {
        !self.device.language.features().is_simulated_to_sanitize
    }

    fn job(&self, work: &Work) -> Job {
        let builds = work.programs.iter().map(|program| build::node("", program, &self.device));
        work.job(builds.map(|node| node.digest()).collect())
    }

    /// The options of each run of the tool.
    fn runs(&self, job: &Job, coverage: Coverage) -> Vec<Vec<String>> {
        match self.device.language {
            Language::OpenCl => vec![self.oclgrind_options(job, coverage)],
            Language::Cuda => compute_sanitizer::TOOLS.map(compute_sanitizer::options).into(),
        }
    }

    fn oclgrind_options(&self, job: &Job, coverage: Coverage) -> Vec<String> {
        let Device { local_memory, max_work_group_size, .. } = self.imitated;
        let largest = job.buffers.iter().map(Buffer::size).fold(1 << 20, usize::max);
        let mode = match coverage {
            Coverage::Whole => "--data-races",
            Coverage::Ends => "--data-races --quick",
            Coverage::EndsWithoutRaces => "--quick",
        };
        // One thread finds faults in a fixed order. The optimiser would drop some of them, and
        // merge the lines of others.
        let options = format!(
            "{mode} --num-threads 1 --build-options -cl-opt-disable --max-errors {MOST_MESSAGES} \
             --local-mem-size {local_memory} --max-wgsize {max_work_group_size} \
             --global-mem-size {largest} --constant-mem-size {largest}"
        );
        options.split(' ').map(String::from).collect()
    }

    /// A worker serves one variant, since Oclgrind counts its messages for the whole process.
    fn run_tool(
        &self,
        cx: &Context,
        work: &Work,
        (job, binaries): (&Job, &[Option<Binary>]),
        mut options: Vec<String>,
    ) -> Result<Simulation> {
        let folder = cx.store().scratch()?;
        let path = folder.path().join("log");
        let is_watched = self.is_watching();
        options.extend([
            if is_watched { "--log-file" } else { "--log" }.into(),
            path.to_string_lossy().into_owned(),
        ]);
        let cannot_run = |cause: &str| refusal(format!("{} cannot run here: {cause}", self.name()));
        let mut worker = Worker::start(&launcher(&self.program, &options)?)?;
        worker
            .open(&self.device)
            .map_err(|error| cannot_run(&anyhow::Error::from(error).to_string()))?;
        let mut first = 0;
        let mut launch = || {
            // Asking about types would launch a probe, and change the numbers of the buffers.
            let mut types = Vec::new();
            for (name, binary) in job.programs.iter().zip(binaries) {
                worker.load(
                    *name,
                    binary.clone().context("a binary has vanished from the store; run again")?,
                )?;
            }
            for (name, program) in job.programs.iter().zip(&work.programs).filter(|_| !is_watched) {
                types.push(ProgramTypes {
                    kernels: worker.build(*name, program)?.kernels,
                    ..Default::default()
                });
            }
            if !is_watched {
                job.check_signatures(&types, &self.imitated)?;
                first = next_buffer(&mut worker)?;
            }
            for data in work.buffers.iter().filter_map(|slot| slot.data.as_ref()) {
                let array = data.load(cx)?;
                worker.hold(data.id(), &array.element, &array.bytes)?;
            }
            worker.launch(job)
        };
        let trouble = launch().err();
        let stderr = worker.stop_and_read_stderr();
        let text =
            fs::read(&path).with_context(|| format!("{} wrote no log{stderr}", self.name()))?;
        let text = encoding::decode(&text);
        let (fatal, findings) = match is_watched {
            true => (compute_sanitizer::fatal(&text), compute_sanitizer::findings(&text)),
            false => (
                log::fatal(&text).or_else(|| log::fatal(&stderr)),
                log::findings(&text, &job.buffers, first),
            ),
        };
        let fault = match (fatal, trouble) {
            (Some(cause), _) if is_watched => return Err(cannot_run(&cause)),
            (Some(cause), _) => {
                Some(Fault::new(Status::Launch, format!("Oclgrind cannot simulate it: {cause}")))
            }
            (None, None) => None,
            (None, Some(DeviceError::Variant(fault))) => Some(fault),
            (None, Some(DeviceError::Crashed(log))) => Some(Fault::new(Status::Crash, log)),
            (None, Some(trouble)) if is_watched => {
                return Err(cannot_run(&anyhow::Error::from(trouble).to_string()));
            }
            (None, Some(trouble)) => return Err(trouble.into()),
        };
        Ok(Simulation { findings, fault })
    }
}

/// Starts workers under a tool. Oclgrind preloads its library, which has no effect on a
/// worker because workers load OpenCL at run time. So the library is named in a variable too.
fn launcher(tool: &Path, options: &[String]) -> Result<Launcher> {
    let mut launcher = Launcher::local()?;
    let prefix = std::iter::once(tool.into()).chain(options.iter().map(Into::into));
    launcher.command.splice(..0, prefix);
    launcher.variables.push(("OPENCL_DYLIB_PATH".into(), "liboclgrind-rt.so".into()));
    Ok(launcher)
}

/// Finds the number that Oclgrind will give the next buffer. It cannot be predicted, because a
/// program's constants take the first numbers.
fn next_buffer(worker: &mut Worker) -> Result<u64, DeviceError> {
    let text = "__kernel void address(__global ulong *out) { *out = (ulong)out; }";
    let name = Digest::of(text);
    worker.build(name, &Program::of_text("address", text, Language::OpenCl))?;
    worker.launch(&Job::of_probe(name, "address", Element::U64, 1))?;
    let address = worker.output("out")?.try_into().map_or(0, u64::from_ne_bytes);
    Ok(address >> OFFSET_BITS)
}
