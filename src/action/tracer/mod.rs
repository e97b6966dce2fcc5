//! Runs a command under ptrace, and reports each path that it or its children use.
//!
//! A seccomp filter stops the command only at the system calls that name a path, so that all others
//! run at full speed. The command is stopped before each such call, and not after it. Whoever gets
//! the path can look for itself at what the command is about to find.

#![expect(unsafe_code, reason = "rustix has no ptrace, seccomp or clone")]

mod calls;
mod events;
mod spawn;
mod tracee;

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;

use events::Listener;
pub use events::{Access, Gap};
use tracee::Tracee;

/// The signals by which something outside, such as the kernel when memory is short, ends a process.
pub const KILLS: [i32; 4] = [libc::SIGKILL, libc::SIGTERM, libc::SIGINT, libc::SIGHUP];

pub struct Traced {
    pub status: ExitStatus,
    /// Whether one of [`KILLS`] ended any of the command's processes.
    pub was_killed: bool,
    pub gap: Option<Gap>,
}

/// Whether commands can be traced here. Containers and hardened kernels may forbid it.
pub fn is_available() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        let (mut shell, mut was_seen) = (Command::new("/bin/sh"), false);
        shell.args(["-c", "test -e bin"]).current_dir("/");
        let mut listen = |_, path: &Path| was_seen |= path == Path::new("/bin");
        let traced = File::open("/dev/null").and_then(|log| run(&shell, &log, 0, &mut listen));
        traced.is_ok_and(|traced| traced.status.success()) && was_seen
    });
    *WORKS
}

/// Runs a command in this process group, with only the variables that it sets, and with its output
/// going to `log`. Processes that are still running when the command ends are killed.
pub fn run(command: &Command, log: &File, group: i32, listen: &mut Listener) -> io::Result<Traced> {
    // A new thread has no other children, so its `waitpid` sees only this command's processes.
    std::thread::scope(|threads| {
        let tracer = threads.spawn(|| follow(spawn::spawn(command, log, group)?, listen, false));
        tracer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Like [`run`], but kills the command at the first gap. The calling thread must have no other children.
pub fn run_without_gaps(
    command: &Command,
    log: &File,
    group: i32,
    listen: &mut Listener,
) -> io::Result<Traced> {
    follow(spawn::spawn(command, log, group)?, listen, true)
}

fn follow(first: i32, listen: &mut Listener, ends_at_gap: bool) -> io::Result<Traced> {
    // Each living process, with the signal by which ptrace is yet to announce it.
    let mut living = HashMap::from([(first, Some(libc::SIGTRAP))]);
    let (mut ending, mut was_killed, mut gap) = (None, false, None);
    while let Some((tracee, raw_status)) = Tracee::wait()? {
        let status = ExitStatus::from_raw(raw_status);
        let Some(signal) = status.stopped_signal() else {
            living.remove(&tracee.id());
            if ending.is_none() {
                was_killed |= status.signal().is_some_and(|signal| KILLS.contains(&signal));
            }
            if tracee.id() == first {
                ending = Some(status);
                living.keys().for_each(|&id| Tracee::kill(id));
            }
            continue;
        };
        let announcement = living.entry(tracee.id()).or_insert(Some(libc::SIGSTOP));
        let mut deliver = 0;
        match raw_status >> 16 {
            _ if ending.is_some() => Tracee::kill(tracee.id()),
            libc::PTRACE_EVENT_SECCOMP => gap = gap.or(calls::report(&tracee, listen).err()),
            // A thread that starts a program takes over its process's id.
            libc::PTRACE_EVENT_EXEC => {
                living.remove(&tracee.former_id());
                living.insert(tracee.id(), None);
            }
            0 if *announcement == Some(signal) => {
                *announcement = None;
                tracee.follow_children();
            }
            0 => deliver = signal,
            _ => {}
        }
        if ends_at_gap && gap.is_some() {
            Tracee::kill(first);
        }
        tracee.resume(deliver);
    }
    let status = ending.ok_or_else(|| io::Error::other("the command's process was lost"))?;
    Ok(Traced { status, was_killed, gap })
}
