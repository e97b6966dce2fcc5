//! The worker's main loop.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use graphrun_cache::Digest;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, setrlimit};

use super::folder::Folder;
use super::open_device::OpenDevice;
use super::prepared::{Output, PreparedJobs};
use super::processor::ProcessorMeter;
use super::sampling;
use super::watchdog::Watchdog;
use crate::backend::opencl::session::OpenCl;
use crate::backend::traits::{Backend, Session};
use crate::model::argument::{Access, Argument, Buffer, Layout};
use crate::model::compare::Values;
use crate::model::device::DeviceKind;
use crate::model::element::Element;
use crate::model::fault::DeviceError;
use crate::model::job::{Job, Launch, Timing};
use crate::model::measurement::{Samples, Timed};
use crate::model::program::Program;
use crate::model::source::Source;
use crate::system;
use crate::worker::protocol::{self, Inventory, Launched, Reply, Request};
use crate::worker::timing_lock::TimingLock;

/// Answers requests on standard input and output until the input closes, then ends the process.
/// Call this before any thread has been started.
pub fn serve() -> Result<()> {
    serve_backend::<OpenCl>()
}

fn serve_backend<B: Backend>() -> Result<()> {
    // A crashing kernel would otherwise write gigabytes of core dump.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let (folder, stdout) = Folder::enter()?;
    #[expect(unsafe_code, reason = "drivers take their settings from the environment only")]
    // SAFETY: no thread has been started yet, by this function or by its caller.
    unsafe {
        system::set_variables(&B::variables(&folder.path));
    }
    let replies = Arc::new(Mutex::new(stdout));

    let path = folder.path.clone();
    let requests = protocol::listen(move || leave(&path));

    let mut server = Server::<B> { folder, replies, launched: None, device: None };
    for (request, bytes) in requests {
        let reply =
            server.answer_if_room(request, bytes.unwrap_or_default()).unwrap_or_else(Reply::from);
        if protocol::send(&mut *server.replies.lock(), &reply).is_err() {
            break;
        }
    }
    leave(&server.folder.path)
}

fn leave(folder: &Path) -> ! {
    let _ = fs::remove_dir_all(folder);
    system::exit_at_once()
}

struct Server<B: Backend> {
    folder: Folder,
    replies: Arc<Mutex<File>>,
    launched: Option<LastLaunch<B::Session>>,
    device: Option<OpenDevice<B::Session>>,
}

/// The job that was launched last.
struct LastLaunch<S: Session> {
    /// The job's buffers on the device, which are freed once it has been timed.
    prepared: Option<PreparedJobs<S>>,
    time_ms: f64,
    outputs: Vec<Output>,
}

impl<B: Backend> Server<B> {
    /// Answers a request, but believes no binary and no fault that came about on a full disk.
    fn answer_if_room(&mut self, request: Request, bytes: Vec<u8>) -> Result<Reply, DeviceError> {
        let opens = matches!(request, Request::Open(_));
        let reply = self.answer(request, bytes);
        if opens || matches!(reply, Err(_) | Ok(Reply::Built(_) | Reply::Refined(Some(_)))) {
            self.folder.check_room()?;
        }
        reply
    }

    fn answer(&mut self, request: Request, bytes: Vec<u8>) -> Result<Reply, DeviceError> {
        let device = match (&request, &mut self.device) {
            (Request::Inventory, _) => return Ok(Reply::Inventory(inventory::<B>())),
            (Request::Open(index), _) => return Ok(self.open(*index).map(|()| Reply::Done)?),
            (_, device) => device.as_mut().context("no device is open")?,
        };
        let lock = &device.session.device().lock;
        let _lock = match request {
            Request::Time(..) | Request::Race(..) => Some(TimingLock::exclusive(lock)?),
            Request::Launch(_) | Request::Canary => Some(TimingLock::shared(lock)?),
            _ => is_host(device).then(|| TimingLock::shared(lock)).transpose()?,
        };
        Ok(match request {
            Request::Inventory | Request::Open(_) | Request::Renew => Reply::Done,
            Request::Build(name, source) => {
                let (program, built) =
                    device.watchdog.compiling(|| device.session.build(&source))?;
                device.programs.insert(name, program);
                Reply::Built(built)
            }
            Request::Load(name, binary) => {
                let program = device.watchdog.compiling(|| device.session.load(&binary));
                Reply::Loaded(
                    program.map(|program| device.programs.insert(name, program)).is_some(),
                )
            }
            Request::Refine(name) => {
                Reply::Refined(device.programs.get_mut(&name).and_then(|program| {
                    device.watchdog.compiling(|| device.session.refine(program))
                }))
            }
            Request::Hold(name, element) => {
                device.data.insert(name, (element, bytes));
                Reply::Done
            }
            Request::KeepOnly(names) => {
                self.launched = None;
                device.programs.retain(|name, _| names.contains(name));
                device.data.retain(|name, _| names.contains(name));
                Reply::Done
            }
            Request::Launch(job) => {
                self.launched = None;
                let (last, launched) = launch(device, &self.folder, job)?;
                self.launched = Some(last);
                Reply::Launched(launched)
            }
            Request::Time(timing, slow_ms) => {
                let last = self.launched.as_mut().context("nothing was launched")?;
                Reply::Timed(time(device, last, &timing, slow_ms)?)
            }
            Request::Race(jobs, timing) => {
                self.launched = None;
                Reply::Raced(race(device, &jobs, &timing)?)
            }
            Request::Compare(expectation) => {
                let Output { spec, bytes, .. } = output(&self.launched, &expectation.buffer)?;
                let got = Values { element: spec.element, bytes };
                let want = device.data(expectation.reference)?;
                Reply::Compared(expectation.compare(&spec.layout.shape(), got, want))
            }
            Request::Output(name) => {
                Reply::Output(output(&self.launched, &name)?.bytes.clone().into())
            }
            Request::Canary => {
                self.launched = None;
                run_canary(device)?;
                Reply::Done
            }
        })
    }

    fn open(&mut self, index: usize) -> Result<()> {
        let session = B::open(index)?;
        let (replies, path) = (Arc::clone(&self.replies), self.folder.path.clone());
        let watchdog = Watchdog::start(move |fault| {
            let _ = protocol::send(&mut *replies.lock(), &Reply::Fault(fault));
            leave(&path)
        });
        self.device = Some(OpenDevice::new(session, watchdog));
        Ok(())
    }
}

/// Whether the device is the host's own processor, which compiling and comparing use too.
fn is_host<S: Session>(device: &OpenDevice<S>) -> bool {
    device.session.device().kind == DeviceKind::Cpu
}

fn launch<S: Session>(
    device: &OpenDevice<S>,
    folder: &Folder,
    job: Job,
) -> Result<(LastLaunch<S>, Launched), DeviceError> {
    let mut prepared = PreparedJobs::new(device, &[job])?;
    folder.take_printed()?;
    let launched = prepared.launch(device);
    let printed = folder.take_printed()?;
    let (time_ms, mut outputs) = launched.map_err(|mut error| {
        if let DeviceError::Variant(fault) = &mut error
            && !printed.is_empty()
        {
            fault.log += &format!("\nit printed:\n{printed}");
        }
        error
    })?;
    prepared.find_unwritten(device, &mut outputs)?;
    let unwritten = outputs
        .iter_mut()
        .filter_map(|output| Some((output.spec.name.clone(), output.unwritten.take()?)))
        .collect();
    Ok((LastLaunch { prepared: Some(prepared), time_ms, outputs }, Launched { printed, unwritten }))
}

fn time<S: Session>(
    device: &OpenDevice<S>,
    last: &mut LastLaunch<S>,
    timing: &Timing,
    slow_ms: Option<f64>,
) -> Result<Timed, DeviceError> {
    let mut prepared = last.prepared.take().context("the job was timed already")?;
    let mut meter = ProcessorMeter::new(1, is_host(device));
    let mut samples = sampling::trial(timing, last.time_ms, slow_ms, &mut |job| {
        prepared.sample(device, job, timing, &mut meter)
    })?;
    meter.annotate(std::slice::from_mut(&mut samples));
    Ok(with_measurements(device, &prepared, 0, samples))
}

fn race<S: Session>(
    device: &OpenDevice<S>,
    jobs: &[Job],
    timing: &Timing,
) -> Result<Vec<Timed>, DeviceError> {
    let mut prepared = PreparedJobs::new(device, jobs)?;
    let mut meter = ProcessorMeter::new(jobs.len(), is_host(device));
    let mut all = sampling::race(jobs.len(), timing, &mut |job| {
        prepared.sample(device, job, timing, &mut meter)
    })?;
    if timing.repeats.is_none() && meter.is_busy() {
        sampling::prolong(&mut all, &mut |job| prepared.sample(device, job, timing, &mut meter))?;
    }
    meter.annotate(&mut all);
    let timed = |(job, samples)| with_measurements(device, &prepared, job, samples);
    Ok(all.into_iter().enumerate().map(timed).collect())
}

fn with_measurements<S: Session>(
    device: &OpenDevice<S>,
    prepared: &PreparedJobs<S>,
    job: usize,
    samples: Samples,
) -> Timed {
    let mut timed = Timed::from(samples);
    timed.measurements.extend(prepared.resources(device, job));
    timed
}

/// Builds and launches the back end's trivial kernel.
fn run_canary<S: Session>(device: &mut OpenDevice<S>) -> Result<(), DeviceError> {
    let source = Arc::new(Source::of_text("canary", S::CANARY));
    let source = Program { source, options: Vec::new(), defines: Vec::new() };
    let (program, _) = device.watchdog.compiling(|| device.session.build(&source))?;
    let name = Digest::of(S::CANARY);
    device.programs.insert(name, program);

    let (layout, access) = (Layout::dense(&[1]), Access::Out);
    let out = Buffer { name: "out".into(), element: Element::F32, layout, access, content: None };
    let arguments = vec![Argument::Buffer("out".into())];
    let launch = Launch { entry: "canary".into(), global: vec![1], local: None, arguments };
    let job = Job { program: name, buffers: vec![out], launches: vec![launch], timeout: 60.0 };
    PreparedJobs::new(device, &[job])?.launch(device).map(drop)
}

fn output<'a, S: Session>(launched: &'a Option<LastLaunch<S>>, name: &str) -> Result<&'a Output> {
    let mut outputs = launched.iter().flat_map(|last| &last.outputs);
    outputs
        .find(|output| output.spec.name == name)
        .with_context(|| format!("there is no output `{name}`"))
}

fn inventory<B: Backend>() -> Inventory {
    let devices = B::devices();
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let mapped = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    let libraries: BTreeSet<_> =
        mapped.filter(|path| path.contains(".so")).map(PathBuf::from).collect();
    Inventory { devices, libraries: libraries.into_iter().collect() }
}
