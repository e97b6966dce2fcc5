//! The scheduler's end of one worker process.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use graphrun_cache::Digest;
use parking_lot::Mutex;

use super::protocol::{self, Inventory, Launched, Reply, Request, Samples};
use super::relay;
use crate::{Binary, Built, Element, Expectation, Job, Program, Timing, Trouble, Verdict, system};

/// The signals with which a process ends itself.
const CRASHES: [(i32, &str); 6] = [
    (libc::SIGSEGV, "SIGSEGV (an invalid memory access)"),
    (libc::SIGBUS, "SIGBUS (an invalid memory access)"),
    (libc::SIGABRT, "SIGABRT"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGTRAP, "SIGTRAP"),
];
const STDERR_LINES: usize = 12;
/// A sweep tries the same programs on problem after problem, and loading one can take longer than a trial.
const KEPT_PROGRAMS: usize = 128;

/// How to start a worker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launcher {
    /// The program and arguments of a process that calls [`serve`](super::serve).
    pub command: Vec<OsString>,
    /// Variables to add to its environment.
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
    /// The programs and data that it has.
    held: HashSet<Digest>,
    /// The programs among them, the latest last.
    programs: Vec<Digest>,
    /// The job whose outputs it has.
    launched: Option<Job>,
    /// How many jobs have had the chance to corrupt it.
    pub(super) jobs_run: usize,
    /// Counts it among the remote workers.
    pub(super) seat: Option<Arc<()>>,
}

/// Sends a request and takes the one kind of reply that answers it.
macro_rules! ask {
    ($worker:expr, $request:expr, $reply:pat => $value:expr) => {
        match $worker.call(&$request, None)? {
            $reply => Ok($value),
            _ => Err(Trouble::from(anyhow!("a worker gave a reply that was not asked for"))),
        }
    };
}

impl Worker {
    /// Starts one, with no device open.
    pub fn start(launcher: &Launcher) -> Result<Self> {
        let (program, arguments) =
            launcher.command.split_first().context("the worker's command is empty")?;
        let mut command = Command::new(program);
        command.args(arguments).envs(launcher.variables.iter().cloned());
        // Out of reach of Ctrl-C, which would look like a fault. It leaves when its input closes.
        command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        if launcher.remote {
            // `srun` reads no input while it waits in the queue, and withdraws its job on this signal.
            system::signal_with_parent(&mut command, libc::SIGTERM);
        }
        let stderr = Arc::new(Mutex::new(VecDeque::new()));
        let mut process = spawn(command, Arc::clone(&stderr))
            .with_context(|| format!("cannot start a worker with {}", program.display()))?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (mut requests, replies) = pipes.context("a worker has no pipes")?;
        let mut replies = BufReader::new(replies);
        let shipped = launcher.remote.then(|| relay::ship(&mut requests, &mut replies));
        let mut worker = Self {
            requests: Some(requests),
            process,
            replies,
            stderr,
            remote: launcher.remote,
            held: HashSet::new(),
            programs: Vec::new(),
            launched: None,
            jobs_run: 0,
            seat: None,
        };
        match shipped {
            Some(Err(error)) => {
                let said = Some(worker.last_words()).filter(|said| !said.is_empty());
                let said = said.unwrap_or_else(|| format!(" {error}"));
                bail!("cannot start a worker with {}:{said}", program.display())
            }
            _ => Ok(worker),
        }
    }

    /// Has a relay put a new worker in its place, with no device open.
    pub(super) fn renew(&mut self) -> Result<(), Trouble> {
        (self.held, self.launched, self.jobs_run) = (HashSet::new(), None, 0);
        ask!(self, Request::Renew, Reply::Done => ())
    }

    /// The devices of its machine.
    pub fn inventory(&mut self) -> Result<Inventory, Trouble> {
        ask!(self, Request::Inventory, Reply::Inventory(inventory) => inventory)
    }

    /// Opens the device at this position in its inventory.
    pub fn open(&mut self, index: usize) -> Result<(), Trouble> {
        ask!(self, Request::Open(index), Reply::Done => ())
    }

    /// Whether it has the program or data of this name.
    pub fn holds(&self, name: Digest) -> bool {
        self.held.contains(&name)
    }

    /// Compiles a program, and holds it under `name`.
    pub fn build(&mut self, name: Digest, program: &Program) -> Result<Built, Trouble> {
        let built =
            ask!(self, Request::Build(name, program.clone()), Reply::Built(built) => built)?;
        self.held.insert(name);
        self.programs.push(name);
        Ok(built)
    }

    /// Holds the program in a binary under `name`; `false` if the driver refuses it.
    pub fn load(&mut self, name: Digest, binary: Binary) -> Result<bool, Trouble> {
        let loaded = ask!(self, Request::Load(name, binary), Reply::Loaded(loaded) => loaded)?;
        self.held.extend(loaded.then_some(name));
        self.programs.extend(loaded.then_some(name));
        Ok(loaded)
    }

    /// A better binary than the build gave, if a launch has compiled more of the program.
    pub fn refine(&mut self, name: Digest) -> Result<Option<Binary>, Trouble> {
        ask!(self, Request::Refine(name), Reply::Refined(binary) => binary)
    }

    /// Gives it data to hold under `name`.
    pub fn hold(&mut self, name: Digest, element: Element, bytes: &[u8]) -> Result<(), Trouble> {
        self.call(&Request::Hold(name, element), Some(bytes))?;
        self.held.insert(name);
        Ok(())
    }

    /// Makes it drop everything else that it holds, but for its latest programs.
    pub fn keep_only(&mut self, mut names: Vec<Digest>) -> Result<(), Trouble> {
        self.programs.drain(..self.programs.len().saturating_sub(KEPT_PROGRAMS));
        names.extend(&self.programs);
        self.held.retain(|name| names.contains(name));
        self.launched = None;
        ask!(self, Request::KeepOnly(names), Reply::Done => ())
    }

    /// Runs a job once on fresh inputs and poisoned outputs, and checks the guard zones.
    pub fn launch(&mut self, job: &Job) -> Result<Launched, Trouble> {
        self.jobs_run += 1;
        self.launched = None;
        let launched =
            ask!(self, Request::Launch(job.clone()), Reply::Launched(launched) => launched)?;
        self.launched = Some(job.clone());
        Ok(launched)
    }

    /// Whether it still has the outputs of a launch of this job.
    pub fn has_launched(&self, job: &Job) -> bool {
        self.launched.as_ref() == Some(job)
    }

    /// Times the job that was launched last, with the device to itself. Sampling may stop early if
    /// the job takes more than `slow_ms`.
    pub fn time(&mut self, timing: &Timing, slow_ms: Option<f64>) -> Result<Samples, Trouble> {
        ask!(self, Request::Time(timing.clone(), slow_ms), Reply::Timed(samples) => samples)
    }

    /// Compares an output of the last launch with a reference that it holds.
    pub fn judge(&mut self, expectation: &Expectation) -> Result<Verdict, Trouble> {
        ask!(self, Request::Judge(expectation.clone()), Reply::Judged(verdict) => verdict)
    }

    /// An output of the last launch, in row-major order without gaps.
    pub fn output(&mut self, name: &str) -> Result<Vec<u8>, Trouble> {
        ask!(self, Request::Output(name.into()), Reply::Output(bytes) => bytes.into_vec())
    }

    /// Times several jobs, interleaved.
    pub fn race(&mut self, jobs: &[Job], timing: &Timing) -> Result<Vec<Samples>, Trouble> {
        self.jobs_run += jobs.len();
        self.launched = None;
        ask!(self, Request::Race(jobs.to_vec(), timing.clone()), Reply::Raced(all) => all)
    }

    pub(super) fn call(
        &mut self,
        request: &Request,
        bytes: Option<&[u8]>,
    ) -> Result<Reply, Trouble> {
        self.stderr.lock().clear();
        let mut exchange = || {
            let requests = self.requests.as_mut().ok_or(ErrorKind::BrokenPipe)?;
            protocol::send(requests, request)?;
            bytes.map(|bytes| protocol::send_bytes(requests, bytes)).transpose()?;
            protocol::receive(&mut self.replies)
        };
        match exchange() {
            Ok(Reply::Fault(fault)) => Err(fault.into()),
            Ok(Reply::Crashed(log)) => Err(Trouble::Crashed(log)),
            Ok(Reply::Lost(log)) => Err(Trouble::Lost(log)),
            Ok(Reply::Environment(message)) => Err(anyhow!(message).into()),
            Ok(reply) => Ok(reply),
            Err(error) => Err(self.post_mortem(&error)),
        }
    }

    /// Ends it, and gives what it wrote to standard error during the last request.
    pub fn last_words(&mut self) -> String {
        self.stop();
        // The thread that reads them lets go of them when it has them all.
        wait_for(Duration::from_millis(500), || Arc::strong_count(&self.stderr) == 1);
        self.stderr.lock().iter().map(|line| format!("\n{line}")).collect()
    }

    fn post_mortem(&mut self, error: &io::Error) -> Trouble {
        let (status, said) = (self.stop(), self.last_words());
        let Some(status) = status.filter(|_| error.kind() != ErrorKind::InvalidData) else {
            return Trouble::Lost(format!("a worker stopped making sense: {error}{said}"));
        };
        let signal = CRASHES.iter().find(|(number, _)| Some(*number) == status.signal());
        let crash =
            signal.map(|(_, name)| name.to_string()).or(status.code().map(|_| status.to_string()));
        // A relay reports its worker's crash, so its own end is never a variant's doing.
        match crash.filter(|_| !self.remote) {
            Some(cause) => Trouble::Crashed(format!("the process ended with {cause}{said}")),
            None => Trouble::Lost(format!("a worker was lost ({status}){said}")),
        }
    }

    /// Closes its input, which tells it to leave.
    pub(super) fn dismiss(&mut self) {
        self.requests = None;
    }

    /// Ends the process. Gives its status, unless it had to be killed.
    fn stop(&mut self) -> Option<ExitStatus> {
        self.dismiss();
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

/// Starts a process, and keeps its last lines of standard error. The thread that reads them is also
/// the parent, because it lives exactly as long as the process.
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

fn wait_for(patience: Duration, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() && start.elapsed() < patience {
        std::thread::sleep(Duration::from_millis(1));
    }
}
