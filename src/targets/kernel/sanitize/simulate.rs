//! The node that runs one variant under Oclgrind.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Node, Outcome};
use graphrun_kernels::worker::{Launcher, Worker};
use graphrun_kernels::{
    Access, Argument, Buffer, Device, DeviceError, Element, Fault, Job, Launch, Layout, Program,
    Source, Status,
};
use serde::{Deserialize, Serialize};

use super::log::{self, Finding, OFFSET_BITS};
use super::size::Coverage;
use crate::input::error::refusal;
use crate::input::values::describe;
use crate::recipe::context::Context;
use crate::targets::kernel::model::{Variant, Work};
use crate::targets::kernel::nodes::build;

/// How much longer than its `timeout` a simulated launch may take.
const PATIENCE: f64 = 5.0;
/// Oclgrind's default of 1000 lets one fault hide all later ones.
const MOST_MESSAGES: u32 = 50_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Simulation {
    pub findings: Vec<Finding>,
    /// Why it did not run to its end.
    pub fault: Option<Fault>,
}

impl Outcome for Simulation {
    fn failed(&self) -> bool {
        !self.findings.is_empty() || self.fault.is_some()
    }
}

pub struct Simulator {
    program: PathBuf,
    itself: Device,
    /// The chosen device, so that the variants are those that will really run, without the
    /// features that the simulator lacks.
    pub imitated: Device,
}

impl Simulator {
    pub fn find(cx: &Context) -> Result<Self> {
        let (program, _) = cx.files.program("oclgrind")?.ok_or_else(|| {
            refusal("--sanitize needs Oclgrind on the PATH: `apt install oclgrind` on Debian and Ubuntu")
        })?;
        let devices = Worker::start(&launcher(&program, &[])?)?.inventory()?.devices;
        let itself = devices.into_iter().find(|device| device.is_simulator).ok_or_else(|| {
            refusal(format!(
                "{} offers no device; is liboclgrind-rt.so missing?",
                program.display()
            ))
        })?;
        let mut imitated = match cx.pool() {
            Ok(pool) => pool.device().clone(),
            Err(error) if cx.run.choices.device.as_ref().is_some_and(|name| !name.is_empty()) => {
                return Err(error);
            }
            Err(_) => itself.clone(),
        };
        imitated.compute_capability = 0;
        imitated.extensions.retain(|name| itself.has_extension(name));
        Ok(Self { program, itself, imitated })
    }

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
        let mut job = work.job(build::node("", &work.program, &self.itself).digest());
        job.timeout *= PATIENCE;
        if let Err(fault) = job.check_limits(&self.imitated) {
            return unfit(fault);
        }
        let options = self.options(&job, coverage);
        let key = Key::new(Kind::Run, "sanitize 1")
            .content("the launches", Digest::of_value(&job))
            .text("Oclgrind's options", options.join(" "));
        let name = format!("Oclgrind {problem} {}", describe(&variant.params));
        cx.demand(&Node::new(name.trim(), key), || self.simulate(cx, work, &job, options))
    }

    fn options(&self, job: &Job, coverage: Coverage) -> Vec<String> {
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
    fn simulate(
        &self,
        cx: &Context,
        work: &Work,
        job: &Job,
        mut options: Vec<String>,
    ) -> Result<Simulation> {
        let folder = cx.store().scratch()?;
        let path = folder.path().join("log");
        options.extend(["--log".into(), path.to_string_lossy().into_owned()]);
        let mut worker = Worker::start(&launcher(&self.program, &options)?)?;
        worker.open(0)?;
        let mut first = 0;
        let mut launch = || {
            let built = worker.build(job.program, &work.program)?;
            job.check_signatures(&built.kernels, &self.imitated)?;
            first = next_buffer(&mut worker)?;
            for data in work.buffers.iter().filter_map(|slot| slot.data.as_ref()) {
                let array = data.load(cx)?;
                worker.hold(data.id(), array.element, &array.bytes)?;
            }
            worker.launch(job)
        };
        let trouble = launch().err();
        let last_words =
            if trouble.is_some() { worker.stop_and_read_stderr() } else { String::new() };
        let text = fs::read(&path).context("Oclgrind wrote no log")?;
        let text = String::from_utf8_lossy(&text);
        let fault = match (log::fatal(&text).or_else(|| log::fatal(&last_words)), trouble) {
            (Some(cause), _) => {
                Some(Fault::new(Status::Launch, format!("Oclgrind cannot simulate it: {cause}")))
            }
            (None, None) => None,
            (None, Some(DeviceError::Variant(fault))) => Some(fault),
            (None, Some(DeviceError::Crashed(log))) => Some(Fault::new(Status::Crash, log)),
            (None, Some(trouble)) => return Err(trouble.into()),
        };
        Ok(Simulation { findings: log::findings(&text, &job.buffers, first), fault })
    }
}

/// `oclgrind` puts its library on the search path, but its preloading does not reach a program
/// that loads OpenCL by name.
fn launcher(oclgrind: &Path, options: &[String]) -> Result<Launcher> {
    let mut launcher = Launcher::local()?;
    let prefix = std::iter::once(oclgrind.into()).chain(options.iter().map(Into::into));
    launcher.command.splice(..0, prefix);
    launcher.variables.push(("OPENCL_DYLIB_PATH".into(), "liboclgrind-rt.so".into()));
    Ok(launcher)
}

/// The number that the next buffer will get. A program's constants take the first ones.
fn next_buffer(worker: &mut Worker) -> Result<u64, DeviceError> {
    let text = "__kernel void address(__global ulong *out) { *out = (ulong)out; }";
    let (name, source) = (Digest::of(text), Arc::new(Source::of_text("address.cl", text)));
    worker.build(name, &Program { source, options: Vec::new(), defines: Vec::new() })?;
    let (layout, access) = (Layout::dense(&[1]), Access::Out);
    let out = Buffer { name: "out".into(), element: Element::U64, layout, access, content: None };
    let arguments = vec![Argument::Buffer("out".into())];
    let launch = Launch { entry: "address".into(), global: vec![1], local: None, arguments };
    worker.launch(&Job {
        program: name,
        buffers: vec![out],
        launches: vec![launch],
        timeout: 60.0,
    })?;
    let address = worker.output("out")?.try_into().map_or(0, u64::from_ne_bytes);
    Ok(address >> OFFSET_BITS)
}
