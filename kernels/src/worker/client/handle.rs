//! The scheduler's end of one worker process.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use graphrun_cache::Digest;
use parking_lot::Mutex;
use rustix::process::Signal;

use super::ship::ship;
use crate::backend::variables::secrets_with_driver_prefix;
use crate::model::compare::{Comparison, Expectation};
use crate::model::data_type::DataType;
use crate::model::device::Device;
use crate::model::fault::{DeviceChanged, DeviceError};
use crate::model::job::{Job, Timing};
use crate::model::language::Language;
use crate::model::measurement::{Measurements, Timed};
use crate::model::program::{Binary, Built, Program};
use crate::model::staging::Staging;
use crate::system;
use crate::worker::protocol::{self, Inventory, Launched, Patience, Reply, Request};
use crate::worker::waits;

/// The signals that mean that a process crashed, and was not killed from outside.
const CRASHES: [(Signal, &str); 6] = [
    (Signal::SEGV, "SIGSEGV (an invalid memory access)"),
    (Signal::BUS, "SIGBUS (an invalid memory access)"),
    (Signal::ABORT, "SIGABRT"),
    (Signal::ILL, "SIGILL"),
    (Signal::FPE, "SIGFPE"),
    (Signal::TRAP, "SIGTRAP"),
];
const STDERR_LINES: usize = 12;
/// How many programs a worker keeps. A sweep tries the same programs on one problem after another,
/// and loading a program can take longer than a trial.
const KEPT_PROGRAMS: usize = 128;
/// An output is fetched in pieces of this many bytes, so that neither side needs a second copy of it.
const OUTPUT_PIECE: usize = 8 << 20;

/// How to start a worker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launcher {
    /// The program and arguments of a process that calls [`serve`](crate::worker::serve).
    pub command: Vec<OsString>,
    /// Variables to add to the command's environment.
    pub variables: Vec<(OsString, OsString)>,
    /// Whether the command instead gives a shell on another machine, as `ssh board sh` does.
    pub remote: bool,
}

impl Launcher {
    /// Runs this very executable, with the argument `worker`.
    pub fn local() -> Result<Self> {
        let program = std::env::current_exe().context("cannot find graphrun's own executable")?;
        Ok(Self {
            command: vec![program.into(), "worker".into()],
            variables: Vec::new(),
            remote: false,
        })
    }
}

/// A running worker. Dropping it ends the process.
pub struct Worker {
    process: Child,
    requests: Option<ChildStdin>,
    replies: BufReader<ChildStdout>,
    stderr: Arc<Mutex<VecDeque<String>>>,
    remote: bool,
    /// The names of the programs and data that the worker holds.
    held: HashSet<Digest>,
    /// The data that the worker has mapped, and so may have on the device.
    pub(super) mapped: HashSet<Digest>,
    /// The names of the programs that the worker holds, the newest last.
    programs: Vec<Digest>,
    /// The job whose outputs the worker still has, and how it was launched.
    launched: Option<(Job, Staging)>,
    /// Whether [`Worker::load_filler`] has been called.
    has_filler: bool,
    patience: Patience,
    /// How many jobs the process has run. Any of them may have corrupted it.
    pub(super) jobs_run: usize,
    /// Counts a remote worker towards the limit on their number, for as long as it lives.
    pub(super) slot: Option<Arc<()>>,
}

/// Sends a request and takes the one kind of reply that answers it.
macro_rules! ask {
    ($worker:expr, $request:expr, $reply:pat => $value:expr) => {
        match $worker.call(&$request, None)? {
            $reply => Ok($value),
            _ => Err(DeviceError::from(anyhow!("a worker gave a reply that was not asked for"))),
        }
    };
}

impl Worker {
    /// Starts a worker, with no device open.
    pub fn start(launcher: &Launcher) -> Result<Self> {
        let (program, arguments) =
            launcher.command.split_first().context("the worker's command is empty")?;
        let mut command = Command::new(program);
        command.args(arguments).envs(launcher.variables.iter().cloned());
        // A command that reaches another machine may need the credentials.
        for name in secrets_with_driver_prefix().filter(|_| !launcher.remote) {
            command.env_remove(name);
        }
        // The worker gets its own process group, since dying of Ctrl-C would look like a variant's
        // fault. It ends when its input closes.
        command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        if launcher.remote {
            // `srun` reads no input while it waits in the queue, so it would not notice that
            // graphrun has ended. This signal makes it withdraw its job.
            system::signal_with_parent(&mut command, Signal::TERM);
        }
        let stderr = Arc::new(Mutex::new(VecDeque::new()));
        let mut process = spawn(command, Arc::clone(&stderr))
            .with_context(|| format!("cannot start a worker with {}", program.display()))?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (mut requests, replies) = pipes.context("a worker has no pipes")?;
        let mut replies = BufReader::new(replies);
        let shipped = launcher.remote.then(|| ship(&mut requests, &mut replies));
        let mut worker = Self {
            requests: Some(requests),
            process,
            replies,
            stderr,
            remote: launcher.remote,
            held: HashSet::new(),
            mapped: HashSet::new(),
            programs: Vec::new(),
            launched: None,
            has_filler: false,
            patience: Patience::default(),
            jobs_run: 0,
            slot: None,
        };
        match shipped {
            Some(Err(error)) => {
                let said = Some(worker.stop_and_read_stderr()).filter(|said| !said.is_empty());
                let said = said.unwrap_or_else(|| format!(" {error}"));
                bail!("cannot start a worker with {}:{said}", program.display())
            }
            _ => Ok(worker),
        }
    }

    /// Makes a relay replace its worker process. The new one has no device open.
    pub(super) fn renew(&mut self) -> Result<(), DeviceError> {
        (self.held, self.launched, self.jobs_run) = (HashSet::new(), None, 0);
        (self.has_filler, self.patience) = (false, Patience::default());
        ask!(self, Request::Renew, Reply::Done => ())
    }

    pub(super) fn set_patience(&mut self, patience: Patience) -> Result<(), DeviceError> {
        match std::mem::replace(&mut self.patience, patience) == patience {
            true => Ok(()),
            false => ask!(self, Request::Patience(patience), Reply::Done => ()),
        }
    }

    /// The devices that a back end reaches on the worker's machine.
    pub fn inventory(&mut self, language: Language) -> Result<Inventory, DeviceError> {
        ask!(self, Request::Inventory(language), Reply::Inventory(inventory) => inventory)
    }

    /// The stand-in for the CUDA cards of a compute capability, which needs a compiler but no driver.
    pub fn architecture(&mut self, compute_capability: u32) -> Result<Inventory, DeviceError> {
        ask!(self, Request::Architecture(compute_capability), Reply::Inventory(inventory) => inventory)
    }

    /// Opens a device of the worker's machine.
    pub fn open(&mut self, device: &Device) -> Result<(), DeviceError> {
        ask!(self, Request::Open(device.clone().into()), Reply::Done => ())
    }

    /// Has the worker get its device ready while it does other things.
    pub(super) fn expect_launches(&mut self) -> Result<(), DeviceError> {
        ask!(self, Request::ExpectLaunches, Reply::Done => ())
    }

    /// Whether the worker holds the program or data of this name.
    pub fn holds(&self, name: Digest) -> bool {
        self.held.contains(&name)
    }

    /// Compiles a program, which the worker then holds under `name`.
    pub fn build(&mut self, name: Digest, program: &Program) -> Result<Built, DeviceError> {
        let built =
            ask!(self, Request::Build(name, program.clone()), Reply::Built(built) => built)?;
        self.held.insert(name);
        self.programs.push(name);
        Ok(built)
    }

    /// Loads a binary, which the worker then holds under `name`. Returns `false` if the driver
    /// refuses it.
    pub fn load(&mut self, name: Digest, binary: Binary) -> Result<bool, DeviceError> {
        let loaded = ask!(self, Request::Load(name, binary), Reply::Loaded(loaded) => loaded)?;
        self.held.extend(loaded.then_some(name));
        self.programs.extend(loaded.then_some(name));
        Ok(loaded)
    }

    /// A better binary than the build gave, if a launch has compiled more of the program.
    pub fn refine(&mut self, name: Digest) -> Result<Option<Binary>, DeviceError> {
        ask!(self, Request::Refine(name), Reply::Refined(binary) => binary)
    }

    /// Whether the worker has been given the kernel that fills local memory.
    pub fn has_filler(&self) -> bool {
        self.has_filler
    }

    /// Spares the worker from compiling the kernel that fills local memory. If there is no stored
    /// binary or the driver refuses it, the worker compiles the kernel, and its binary is returned.
    pub fn load_filler(&mut self, stored: Option<Binary>) -> Result<Option<Binary>, DeviceError> {
        self.has_filler = true;
        ask!(self, Request::LoadFiller(stored), Reply::Refined(binary) => binary)
    }

    /// Gives the worker data to hold under `name`.
    pub fn hold(&mut self, name: Digest, kind: &DataType, bytes: &[u8]) -> Result<(), DeviceError> {
        self.call(&Request::Hold(name, kind.clone()), Some(bytes))?;
        self.held.insert(name);
        Ok(())
    }

    /// Has the worker hold the bytes of a file that never changes, without a copy. On a GPU it
    /// keeps them there between jobs. Returns `false` if the worker is on another machine.
    pub fn map(&mut self, name: Digest, kind: &DataType, file: &Path) -> Result<bool, DeviceError> {
        if !self.remote {
            self.call(&Request::Map(name, kind.clone(), file.into()), None)?;
            self.held.insert(name);
            self.mapped.insert(name);
        }
        Ok(!self.remote)
    }

    /// Makes the worker drop everything that it holds, except these names and its newest programs.
    pub fn keep_only(&mut self, mut names: Vec<Digest>) -> Result<(), DeviceError> {
        self.programs.drain(..self.programs.len().saturating_sub(KEPT_PROGRAMS));
        names.extend(&self.programs);
        self.held.retain(|name| names.contains(name));
        self.mapped.retain(|name| names.contains(name));
        self.launched = None;
        ask!(self, Request::KeepOnly(names), Reply::Done => ())
    }

    /// Before a large job, makes the worker drop the data that the jobs do not start from, such as
    /// their references.
    fn make_room(&mut self, jobs: &[Job]) -> Result<(), DeviceError> {
        if !jobs.iter().any(Job::is_large) {
            return Ok(());
        }
        let contents = jobs.iter().flat_map(|job| &job.buffers).filter_map(|buffer| buffer.content);
        self.keep_only(contents.chain(jobs.iter().flat_map(|job| job.programs.clone())).collect())
    }

    /// Runs a job once on fresh inputs and poisoned memory, and checks the guard zones and the
    /// constant inputs.
    pub fn launch(&mut self, job: &Job) -> Result<Launched, DeviceError> {
        self.launch_staged(job, &Staging::default())
    }

    /// Like [`Worker::launch`], under other circumstances.
    pub fn launch_staged(&mut self, job: &Job, staging: &Staging) -> Result<Launched, DeviceError> {
        if !matches!(staging, Staging::After(_)) {
            self.make_room(std::slice::from_ref(job))?;
        }
        self.jobs_run += 1;
        self.launched = None;
        let request = Request::Launch(job.clone(), staging.clone());
        let launched = ask!(self, request, Reply::Launched(launched) => launched)?;
        self.launched = Some((job.clone(), staging.clone()));
        Ok(launched)
    }

    /// Whether the worker still has the outputs of such a launch of this job.
    pub fn has_launched(&self, job: &Job, staging: &Staging) -> bool {
        self.launched.as_ref().is_some_and(|last| last.0 == *job && last.1 == *staging)
    }

    /// Times the job that was launched last, while no other work runs on the device. Sampling may
    /// stop early if the job is clearly behind `best_ms`, which is asked for after the wait for the
    /// device, since other variants are timed meanwhile. The outputs of a large job are lost.
    pub fn time(
        &mut self,
        timing: &Timing,
        best_ms: impl FnOnce() -> Option<f64>,
    ) -> Result<Timed, DeviceError> {
        self.launched.take_if(|(job, _)| job.is_large());
        ask!(self, Request::AwaitTurn, Reply::Done => ())?;
        ask!(self, Request::Time(timing.clone(), best_ms()), Reply::Timed(timed) => timed)
    }

    /// Compares an output of the last launch with a reference that the worker holds.
    pub fn compare(
        &mut self,
        rule: &Expectation,
        reference: Digest,
    ) -> Result<Comparison, DeviceError> {
        ask!(self, Request::Compare(rule.clone(), reference), Reply::Compared(comparison) => comparison)
    }

    /// An output of the last launch, in row-major order without gaps.
    pub fn output(&mut self, name: &str) -> Result<Vec<u8>, DeviceError> {
        let buffer = self.launched.as_ref().and_then(|(job, _)| job.buffer(name));
        let buffer = buffer.with_context(|| format!("there is no output `{name}`"))?;
        let size = buffer.layout.count() * buffer.element.size();
        let mut bytes = Vec::with_capacity(size);
        for start in (0..size).step_by(OUTPUT_PIECE) {
            let request = Request::Output(name.into(), start..size.min(start + OUTPUT_PIECE));
            ask!(self, request, Reply::Output(piece) => bytes.extend_from_slice(&piece))?;
        }
        Ok(bytes)
    }

    /// Times several jobs, taking their samples in turn.
    pub fn race(&mut self, jobs: &[Job], timing: &Timing) -> Result<Vec<Timed>, DeviceError> {
        self.make_room(jobs)?;
        self.jobs_run += jobs.len();
        self.launched = None;
        ask!(self, Request::Race(jobs.to_vec(), timing.clone()), Reply::Raced(all) => all)
    }

    /// What a job's kernels take of the device. Nothing is launched.
    pub fn resources(&mut self, job: &Job) -> Result<Measurements, DeviceError> {
        ask!(self, Request::Resources(job.clone()), Reply::Measured(resources) => resources)
    }

    /// Runs a job for a second or more, and returns the energy of one run and the mean power.
    pub fn energy(&mut self, job: &Job) -> Result<Measurements, DeviceError> {
        self.jobs_run += 1;
        self.launched = None;
        ask!(self, Request::Energy(job.clone()), Reply::Measured(energy) => energy)
    }

    /// Builds and launches a trivial kernel. If that fails, the driver is broken.
    pub(super) fn run_canary(&mut self) -> Result<(), DeviceError> {
        self.launched = None;
        ask!(self, Request::Canary, Reply::Done => ())
    }

    /// Sends a request, followed by `bytes` if there are any, and waits for the reply.
    pub(super) fn call(
        &mut self,
        request: &Request,
        bytes: Option<&[u8]>,
    ) -> Result<Reply, DeviceError> {
        self.stderr.lock().clear();
        let mut exchange = || {
            let requests = self.requests.as_mut().ok_or(ErrorKind::BrokenPipe)?;
            protocol::send(requests, request)?;
            bytes.map(|bytes| protocol::send_bytes(requests, bytes)).transpose()?;
            loop {
                match protocol::receive(&mut self.replies) {
                    Ok(Reply::Waiting(notice)) => waits::report(&notice),
                    reply => return reply,
                }
            }
        };
        match exchange() {
            Ok(Reply::Fault(fault)) => Err(fault.into()),
            Ok(Reply::Crashed(log)) => Err(DeviceError::Crashed(log)),
            Ok(Reply::Lost(log)) => Err(DeviceError::Lost(log)),
            Ok(Reply::Environment(message)) => Err(anyhow!(message).into()),
            Ok(Reply::DeviceChanged(difference)) => Err(anyhow!(DeviceChanged(difference)).into()),
            Ok(reply) => Ok(reply),
            Err(error) => Err(self.diagnose(&error)),
        }
    }

    /// Ends the worker, and returns what it wrote to standard error during the last request.
    pub fn stop_and_read_stderr(&mut self) -> String {
        self.stop();
        // The thread that reads standard error drops its reference when it has read everything.
        wait_for(Duration::from_millis(500), || Arc::strong_count(&self.stderr) == 1);
        self.stderr.lock().iter().map(|line| format!("\n{line}")).collect()
    }

    /// Ends a worker whose stream has broken, and tells whether a variant may have caused that.
    fn diagnose(&mut self, error: &io::Error) -> DeviceError {
        let (status, said) = (self.stop(), self.stop_and_read_stderr());
        let Some(status) = status.filter(|_| error.kind() != ErrorKind::InvalidData) else {
            return DeviceError::Lost(format!("a worker stopped making sense: {error}{said}"));
        };
        let signal = CRASHES.iter().find(|(signal, _)| Some(signal.as_raw()) == status.signal());
        let crash =
            signal.map(|(_, name)| name.to_string()).or(status.code().map(|_| status.to_string()));
        // A relay reports a crash of its worker in a reply. So if the relay itself ends, no variant
        // caused that.
        match crash.filter(|_| !self.remote) {
            Some(cause) => DeviceError::Crashed(format!("the process ended with {cause}{said}")),
            None => DeviceError::Lost(format!("a worker was lost ({status}){said}")),
        }
    }

    /// Closes the worker's input, which tells it to end.
    pub(super) fn close_input(&mut self) {
        self.requests = None;
    }

    /// Ends the process. Returns its exit status, unless it had to be killed.
    fn stop(&mut self) -> Option<ExitStatus> {
        self.close_input();
        wait_for(Duration::from_secs(10), || !matches!(self.process.try_wait(), Ok(None)));
        let status = self.process.try_wait().ok().flatten();
        if status.is_none() {
            let _ = self.process.kill().and_then(|()| self.process.wait());
        }
        status
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Starts a process, and collects its last lines of standard error in `kept`. The reading thread
/// also spawns the process, because a parent-death signal is sent when the spawning thread ends,
/// and this thread lives as long as the process.
fn spawn(mut command: Command, kept: Arc<Mutex<VecDeque<String>>>) -> io::Result<Child> {
    let (sender, spawned) = mpsc::channel();
    std::thread::spawn(move || {
        let mut process = command.spawn();
        let stderr = process.as_mut().ok().and_then(|process| process.stderr.take());
        let _ = sender.send(process);
        let lines = stderr.into_iter().flat_map(|stderr| BufReader::new(stderr).split(b'\n'));
        for line in lines.map_while(Result::ok) {
            let mut kept = kept.lock();
            if kept.len() == STDERR_LINES {
                kept.pop_front();
            }
            kept.push_back(String::from_utf8_lossy(&line).into_owned());
        }
    });
    spawned.recv().map_err(io::Error::other)?
}

fn wait_for(limit: Duration, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() && start.elapsed() < limit {
        std::thread::sleep(Duration::from_millis(1));
    }
}
