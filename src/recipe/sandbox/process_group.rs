//! Ends commands, and whatever they have started, when graphrun ends in any way.
//!
//! No handler runs on SIGKILL, so another process must do this: a shell leads the commands' process
//! group, waits until graphrun's end of a pipe closes, and then kills the group.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

const SCRIPT: &str = "trap '' HUP INT TERM TTIN TTOU; read -r line; kill -s KILL 0";

/// A time limit is counted in steps of this length, so that a pause of the process costs only one.
const STEP: Duration = Duration::from_millis(50);

static GROUP_LEADER: LazyLock<io::Result<Child>> = LazyLock::new(start_leader);

fn start_leader() -> io::Result<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT]).env_clear().current_dir("/").process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

pub struct Ending {
    pub status: ExitStatus,
    pub seconds: f64,
    pub timed_out: bool,
}

/// Runs a command that cannot outlive this process, and so cannot read from the terminal. With a
/// `limit` in seconds, the command gets a group of its own, which ends with it or at the limit.
pub fn run(command: &mut Command, limit: Option<f64>) -> io::Result<Ending> {
    let mut run_under = |leader: &Child| {
        let start = Instant::now();
        let status = command.process_group(leader.id().cast_signed()).status()?;
        Ok(Ending { status, seconds: start.elapsed().as_secs_f64(), timed_out: false })
    };
    let Some(limit) = limit else {
        let failure = |error| io::Error::other(format!("cannot run /bin/sh: {error}"));
        return run_under(GROUP_LEADER.as_ref().map_err(failure)?);
    };
    let mut leader = start_leader()?;
    let (pipe, (running, ended)) = (leader.stdin.take(), mpsc::channel::<()>());
    let watchdog = std::thread::spawn(move || {
        let steps = (limit / STEP.as_secs_f64()).ceil() as u64;
        let timed_out =
            (0..steps).all(|_| ended.recv_timeout(STEP) == Err(RecvTimeoutError::Timeout));
        drop(pipe);
        timed_out
    });
    let ending = run_under(&leader);
    drop(running);
    let timed_out = watchdog.join().unwrap_or(false);
    leader.wait()?;
    ending.map(|ending| Ending { timed_out: timed_out && !ending.status.success(), ..ending })
}
