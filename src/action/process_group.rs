//! Ends commands, and whatever they have started, when graphrun ends in any way.
//!
//! No handler runs on SIGKILL, so another process must do this: a shell leads the commands' process
//! group, waits until graphrun's end of a pipe closes, and then kills the group.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

const SCRIPT: &str = "trap '' HUP INT TERM TTIN TTOU; read -r line; kill -s KILL 0";

/// A time limit is counted in steps of this length, so that a pause of the process costs only one.
const STEP: Duration = Duration::from_millis(50);

static GROUP_LEADER: LazyLock<io::Result<Child>> = LazyLock::new(start_leader);

/// Starts a group, which is killed when the leader's input is closed.
pub fn start_leader() -> io::Result<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT]).env_clear().current_dir("/").process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

/// Calls `run` with the id of a process group that cannot outlive this process, and so cannot read
/// from the terminal. With a `limit` in seconds, that is a new group, which ends with `run` or at
/// the limit. Also returns whether the limit was reached.
pub fn with_group<T>(
    limit: Option<f64>,
    run: impl FnOnce(i32) -> io::Result<T>,
) -> io::Result<(T, bool)> {
    let Some(limit) = limit else {
        let failure = |error| io::Error::other(format!("cannot run /bin/sh: {error}"));
        return Ok((run(GROUP_LEADER.as_ref().map_err(failure)?.id().cast_signed())?, false));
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
    let result = run(leader.id().cast_signed());
    drop(running);
    let timed_out = watchdog.join().unwrap_or(false);
    leader.wait()?;
    Ok((result?, timed_out))
}
