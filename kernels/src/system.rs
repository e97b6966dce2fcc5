//! Calls into the operating system, most of which need `unsafe`.
#![expect(unsafe_code, reason = "these calls have no safe wrapper")]

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{io, ptr, slice};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::process::Signal;

/// The bytes of a file, which all processes that map it share.
pub struct MappedFile {
    start: *mut std::ffi::c_void,
    size: usize,
}

impl MappedFile {
    /// Maps a file that is not empty, and that its owner never changes.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let size = file.metadata()?.len() as usize;
        // SAFETY: the system chooses the address, so no other memory is replaced.
        let start =
            unsafe { mmap(ptr::null_mut(), size, ProtFlags::READ, MapFlags::SHARED, file, 0) }?;
        Ok(Self { start, size })
    }
}

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the mapping lasts as long as `self`, and nothing writes to the file.
        unsafe { slice::from_raw_parts(self.start.cast(), self.size) }
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no borrow of it is left.
        let _ = unsafe { munmap(self.start, self.size) };
    }
}

/// On Linux, makes the system kill a command when the thread that started it ends.
pub fn end_with_parent(command: &mut Command) {
    signal_with_parent(command, Signal::KILL);
}

/// On Linux, makes the system send a command this signal when the thread that started it ends.
pub(crate) fn signal_with_parent(command: &mut Command, signal: Signal) {
    #[cfg(target_os = "linux")]
    {
        use std::os::unix::process::CommandExt;
        let attach = move || {
            let _ = rustix::process::set_parent_process_death_signal(Some(signal));
            Ok(())
        };
        // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(attach) };
    }
}

/// Makes SIGINT and SIGTERM end the process at once, after printing a line that says how to resume.
/// Without a handler, the first process of a container would ignore both signals.
pub fn end_when_interrupted() {
    extern "C" fn end(signal: libc::c_int) {
        const LINE: &str = "\ninterrupted; finished work is kept, and the same command resumes\n";
        // SAFETY: each call is allowed in a signal handler, and the pointer is to a constant.
        unsafe {
            libc::write(libc::STDERR_FILENO, LINE.as_ptr().cast(), LINE.len());
            // A shell stops its script only if the command died of the signal itself.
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
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

/// The files of the shared libraries that this process has loaded.
pub(crate) fn loaded_libraries() -> BTreeSet<PathBuf> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let mapped = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    mapped.filter(|path| path.contains(".so")).map(PathBuf::from).collect()
}

/// Flushes what a driver has printed through C's streams.
pub(crate) fn flush_c_streams() {
    // SAFETY: `fflush` accepts a null pointer, and then flushes every stream.
    unsafe { libc::fflush(ptr::null_mut()) };
}

/// Ends the process without running exit handlers. A driver's handler would wait for a hung kernel.
pub(crate) fn exit_at_once() -> ! {
    // SAFETY: `_exit` touches no state of the process.
    unsafe { libc::_exit(0) }
}

/// Sets environment variables of this process.
///
/// # Safety
/// No other thread may exist.
pub(crate) unsafe fn set_variables(variables: &[(&str, OsString)]) {
    for (name, value) in variables {
        // SAFETY: the caller promises that no other thread can be reading the environment.
        unsafe { std::env::set_var(name, value) };
    }
}
