//! The worker's main loop.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use graphrun_cache::Digest;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getppid, setrlimit};

use super::checked::CheckedLaunch;
use super::compile_only::CompileOnly;
use super::energy;
use super::folder::Folder;
use super::open_device::OpenDevice;
use super::originals::Held;
use super::prepared::PreparedJobs;
use super::stopwatch::{time_race, time_trial};
use super::watchdog::Watchdog;
use crate::backend::cuda::session::Cuda;
use crate::backend::nvidia::nvml::power_settings;
use crate::backend::opencl::session::OpenCl;
use crate::backend::traits::{Backend, Session};
use crate::model::device::Device;
use crate::model::element::Element;
use crate::model::fault::DeviceError;
use crate::model::job::Job;
use crate::model::language::Language;
use crate::model::program::Program;
use crate::model::staging::Poison;
use crate::system::{self, MappedFile};
use crate::worker::protocol::{self, Incoming, Inventory, Reply, Request};
use crate::worker::timing_lock::TimingLock;
use crate::worker::waits::report_waits_of;

const NOT_LAUNCHED: &str = "nothing was launched";

/// Answers requests on standard input and output until the input closes, then ends the process.
/// Call this before any thread has been started.
pub fn serve() -> Result<()> {
    // A crashing kernel would otherwise write gigabytes of core dump.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let (folder, stdout) = Folder::enter()?;
    #[expect(unsafe_code, reason = "drivers take their settings from the environment only")]
    // SAFETY: no thread has been started yet, by this function or by its caller.
    unsafe {
        system::set_variables(
            &[OpenCl::variables(&folder.path), Cuda::variables(&folder.path)].concat(),
        );
    }
    let replies = Arc::new(Mutex::new(stdout));
    let notices = Arc::clone(&replies);
    report_waits_of(getppid(), move |notice| {
        let _ = protocol::send(&mut *notices.lock(), &Reply::Waiting(notice.into()));
    });

    let path = folder.path.clone();
    let mut requests = protocol::listen(move || leave(&path)).into_iter().peekable();
    let language = match requests.peek() {
        Some((Request::Inventory(language), _)) => *language,
        Some((Request::Open(device), _)) if !device.is_architecture() => device.language,
        _ => only_compile(folder, &replies, requests),
    };
    match language {
        Language::OpenCl => answer_all::<OpenCl>(folder, replies, requests),
        Language::Cuda => answer_all::<Cuda>(folder, replies, requests),
    }
}

fn only_compile(
    folder: Folder,
    replies: &Mutex<File>,
    mut requests: impl Iterator<Item = Incoming>,
) -> ! {
    let mut compiler = CompileOnly::default();
    let _ = requests.try_for_each(|(request, _)| {
        let reply = compiler.answer(request);
        let reply = folder.check_room().map_err(DeviceError::from).and(reply);
        protocol::send(&mut *replies.lock(), &reply.unwrap_or_else(Reply::from))
    });
    leave(&folder.path)
}

fn answer_all<B: Backend>(
    folder: Folder,
    replies: Arc<Mutex<File>>,
    requests: impl Iterator<Item = Incoming>,
) -> ! {
    let mut server = Server::<B> { folder, replies, launched: None, device: None, turn: None };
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
    launched: Option<CheckedLaunch<B::Session>>,
    device: Option<OpenDevice<B::Session>>,
    /// The lock that is held from one request to the next.
    turn: Option<TimingLock>,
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
            (Request::Inventory(_), _) => return Ok(Reply::Inventory(inventory::<B>()?)),
            (Request::Open(device), _) => {
                return Ok(self.open(Device::clone(device)).map(|()| Reply::Done)?);
            }
            (Request::Patience(patience), Some(device)) => {
                device.watchdog.set_patience(*patience);
                return Ok(Reply::Done);
            }
            (Request::ExpectLaunches, Some(device)) => {
                device.session.start_opening();
                return Ok(Reply::Done);
            }
            (_, device) => device.as_mut().context("no device is open")?,
        };
        if !matches!(
            request,
            Request::Build(..)
                | Request::Hold(..)
                | Request::Map(..)
                | Request::KeepOnly(_)
                | Request::Refine(_)
        ) {
            device.session.wait_until_open()?;
        }
        let lock = &device.session.device().lock();
        let held = match request {
            _ if self.turn.is_some() => self.turn.take(),
            Request::AwaitTurn | Request::Time(..) | Request::Race(..) | Request::Energy(_) => {
                // Opening the sensors takes long, and must not keep others from the device.
                device.sensors();
                Some(TimingLock::exclusive(lock)?)
            }
            Request::Launch(..) | Request::LoadFiller(_) | Request::Canary => {
                Some(TimingLock::shared(lock)?)
            }
            _ => device.is_host().then(|| TimingLock::shared(lock)).transpose()?,
        };
        Ok(match request {
            Request::Inventory(_)
            | Request::Architecture(_)
            | Request::Open(_)
            | Request::Patience(_)
            | Request::ExpectLaunches
            | Request::Renew => Reply::Done,
            Request::AwaitTurn => {
                self.turn = held;
                Reply::Done
            }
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
            Request::LoadFiller(stored) => Reply::Refined(device.load_filler(stored.as_ref())?),
            Request::Hold(name, element) => {
                device.data.insert(name, (element, Held::Sent(bytes)));
                Reply::Done
            }
            Request::Map(name, element, path) => {
                let file = MappedFile::open(&path)
                    .with_context(|| format!("cannot map {}", path.display()))?;
                device.data.insert(name, (element, Held::Mapped(file)));
                Reply::Done
            }
            Request::KeepOnly(names) => {
                self.launched = None;
                device.programs.retain(|name, _| names.contains(name));
                device.data.retain(|name, _| names.contains(name));
                device.originals.retain(|name| names.contains(name));
                Reply::Done
            }
            Request::Launch(job, staging) => {
                self.launched = None;
                let (launch, launched) = CheckedLaunch::new(device, &self.folder, job, &staging)?;
                self.launched = Some(launch);
                Reply::Launched(launched)
            }
            Request::Time(timing, best_ms) => {
                let launch = self.launched.as_mut().context(NOT_LAUNCHED)?;
                let mut prepared = launch.take_prepared(device)?;
                Reply::Timed(time_trial(device, &mut prepared, &timing, launch.time_ms, best_ms)?)
            }
            Request::Race(jobs, timing) => {
                self.launched = None;
                let mut prepared = PreparedJobs::new(device, &jobs, Poison::Marker)?;
                Reply::Raced(time_race(device, &mut prepared, jobs.len(), &timing)?)
            }
            Request::Resources(job) => Reply::Measured(device.resources(&job)?),
            Request::Energy(job) => {
                self.launched = None;
                let mut prepared = PreparedJobs::new(device, &[job], Poison::Marker)?;
                Reply::Measured(energy::measure(device, &mut prepared)?)
            }
            Request::Compare(expectation, reference) => {
                let launch = self.launched.as_ref().context(NOT_LAUNCHED)?;
                let comparison = launch.compare(&expectation, device.data(reference)?)?;
                // A kernel that is wrong may also have written anywhere.
                device.originals.retain(|_| comparison.mismatch.is_none());
                Reply::Compared(comparison)
            }
            Request::Output(name, range) => {
                let output = self.launched.as_ref().context(NOT_LAUNCHED)?.output(&name)?;
                let part = output.get(range).context("the output is shorter than that")?;
                Reply::Output(part.to_vec().into())
            }
            Request::Canary => {
                self.launched = None;
                run_canary(device)?;
                Reply::Done
            }
        })
    }

    fn open(&mut self, device: Device) -> Result<()> {
        let session = B::open(device)?;
        let (replies, path) = (Arc::clone(&self.replies), self.folder.path.clone());
        let watchdog = Watchdog::start(move |fault| {
            let _ = protocol::send(&mut *replies.lock(), &Reply::Fault(fault));
            leave(&path)
        });
        self.device = Some(OpenDevice::new(session, watchdog));
        Ok(())
    }
}

/// Builds and launches the back end's trivial kernel.
fn run_canary<S: Session>(device: &mut OpenDevice<S>) -> Result<(), DeviceError> {
    let source = Program::of_text("canary", S::CANARY, device.session.device().language);
    let (program, _) = device.watchdog.compiling(|| device.session.build(&source))?;
    let name = Digest::of(S::CANARY);
    device.programs.insert(name, program);
    let job = Job::of_probe(name, "canary", Element::F32, 1);
    PreparedJobs::new(device, &[job], Poison::Marker)?.run_checked(device).map(drop)
}

fn inventory<B: Backend>() -> Result<Inventory> {
    let (mut devices, files) = B::devices()?;
    let libraries = system::loaded_libraries().into_iter().chain(files).collect();
    for device in &mut devices {
        device.power_settings = device.card_id().and_then(|card| power_settings(&card));
    }
    Ok(Inventory { devices, libraries })
}
