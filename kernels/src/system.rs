//! The few system calls that the standard library lacks or calls unsafe.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::process::Command;
use std::time::Duration;

/// On Linux, has a command killed when the thread that starts it ends.
pub fn end_with_parent(command: &mut Command) {
    signal_with_parent(command, libc::SIGKILL);
}

pub(crate) fn signal_with_parent(command: &mut Command, signal: libc::c_int) {
    #[cfg(target_os = "linux")]
    {
        use std::os::unix::process::CommandExt;
        let attach = move || {
            // SAFETY: `prctl` is safe to call between fork and exec, and touches no memory of ours.
            unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, signal) };
            Ok(())
        };
        // SAFETY: the closure neither allocates nor takes a lock.
        unsafe { command.pre_exec(attach) };
    }
}

/// Has SIGINT and SIGTERM end the process at once, after a line that says how to go on. Without a
/// handler, a container's first process would ignore both.
pub fn end_when_interrupted() {
    extern "C" fn end(signal: libc::c_int) {
        const LINE: &str = "\ninterrupted; finished work is kept, and the same command resumes\n";
        // SAFETY: each call is allowed in a signal handler, and the pointer is to a constant.
        unsafe {
            libc::write(libc::STDERR_FILENO, LINE.as_ptr().cast(), LINE.len());
            // A shell stops its script only if the signal itself has ended us.
            libc::raise(signal);
            libc::_exit(128 + signal)
        }
    }
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // SAFETY: all zeros are a valid `sigaction`, and it outlives the call.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = end as extern "C" fn(libc::c_int) as libc::sighandler_t;
            action.sa_flags = libc::SA_RESETHAND | libc::SA_NODEFER;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

pub(crate) fn user_id() -> u32 {
    // SAFETY: `getuid` takes nothing and cannot fail.
    unsafe { libc::getuid() }
}

/// The processor time that this thread has used, and that of the whole process.
pub(crate) fn processor_clocks() -> [Duration; 2] {
    [libc::CLOCK_THREAD_CPUTIME_ID, libc::CLOCK_PROCESS_CPUTIME_ID].map(|clock| {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a valid structure that outlives the call.
        unsafe { libc::clock_gettime(clock, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    })
}

/// Points standard output at `file`, and returns what it pointed at before.
pub(crate) fn divert_stdout(file: &File) -> io::Result<File> {
    let before = io::stdout().as_fd().try_clone_to_owned()?;
    // SAFETY: both descriptors are open, and descriptor 1 stays open for those who write to it.
    if unsafe { libc::dup2(file.as_raw_fd(), libc::STDOUT_FILENO) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(before.into())
}

/// Flushes what a driver has printed through C's streams.
pub(crate) fn flush_c_streams() {
    // SAFETY: a null stream means all of them.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// Ends the process without running the exit handlers of a driver, which would wait for its kernel.
pub(crate) fn exit_at_once() -> ! {
    // SAFETY: `_exit` touches no state of the process.
    unsafe { libc::_exit(0) }
}

/// Keeps a crashing kernel from writing gigabytes of core dump.
pub(crate) fn forbid_core_dumps() {
    // SAFETY: the pointer is to a valid structure that outlives the call.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
}

/// # Safety
/// No other thread may exist.
pub(crate) unsafe fn set_variables(variables: &[(&str, &OsStr)]) {
    for (name, value) in variables {
        // SAFETY: the caller promises that no other thread can be reading the environment.
        unsafe { std::env::set_var(name, value) };
    }
}
