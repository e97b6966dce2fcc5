//! Starts a process that is traced from its first instruction.
//!
//! `Command::pre_exec` would make the standard library fork, which copies the page tables of
//! graphrun's arrays. The child here shares graphrun's memory until it starts the program, as
//! `posix_spawn`'s does.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::ptr::{null, null_mut};

use libc::{c_char, c_int, c_void};

use super::calls::{FIRST_EXEC, filter};

const STACK_BYTES: usize = 64 << 10;

/// All that the child needs, since it must not allocate.
struct Start {
    arguments: Vec<*const c_char>,
    variables: Vec<*const c_char>,
    folder: CString,
    input: c_int,
    log: c_int,
    group: c_int,
    filter: libc::sock_fprog,
    /// The child sets this if it cannot start the program.
    error: Option<io::Error>,
}

/// Starts the command as a tracee of this thread, and returns its process's id. The process stops
/// with SIGTRAP before it has done anything.
pub fn spawn(command: &Command, log: &File, group: i32) -> io::Result<i32> {
    let text = |word: &OsStr| CString::new(word.as_bytes());
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let arguments = words.map(text).collect::<Result<Vec<_>, _>>()?;
    let variables = command.get_envs().filter_map(|(name, value)| Some([name, value?]));
    let variables = variables.map(|pair| text(&pair.join(OsStr::new("="))));
    let variables = variables.collect::<Result<Vec<_>, _>>()?;
    let pointers = |all: &[CString]| all.iter().map(|text| text.as_ptr()).chain([null()]).collect();
    let (input, mut filter) = (File::open("/dev/null")?, filter());
    let mut start = Start {
        arguments: pointers(&arguments),
        variables: pointers(&variables),
        folder: text(command.get_current_dir().map_or(".".as_ref(), |path| path.as_os_str()))?,
        input: input.as_raw_fd(),
        log: log.as_raw_fd(),
        group,
        filter: libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() },
        error: None,
    };
    let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / size_of::<u128>());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end.cast();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the child has a stack of its own. CLONE_VFORK suspends this thread until the child
    // has started the program or ended, so `start` and all that it points to outlive their use.
    let id = unsafe { libc::clone(child, top, flags, (&raw mut start).cast()) };
    if id < 0 {
        return Err(io::Error::last_os_error());
    }
    let Some(error) = start.error else { return Ok(id) };
    // SAFETY: `waitpid` accepts a null pointer for the status.
    unsafe { libc::waitpid(id, null_mut(), 0) };
    Err(error)
}

extern "C" fn child(start: *mut c_void) -> c_int {
    // SAFETY: `spawn` passes its `Start`, and does not touch it until this process has left.
    let start = unsafe { &mut *start.cast::<Start>() };
    let (arguments, variables) = (start.arguments.as_ptr(), start.variables.as_ptr());
    let (none, first) = (0usize, FIRST_EXEC as usize);
    // SAFETY: these are plain system calls, which take no lock that another thread could hold. Each
    // pointer leads to a live value of the type that its call expects, and both lists end with null.
    let _ = unsafe {
        // Rust ignores SIGPIPE, and a program would inherit that.
        libc::signal(libc::SIGPIPE, libc::SIG_DFL) != libc::SIG_ERR
            && libc::setpgid(0, start.group) == 0
            && libc::dup2(start.input, 0) == 0
            && libc::dup2(start.log, 1) == 1
            && libc::dup2(start.log, 2) == 2
            && libc::chdir(start.folder.as_ptr()) == 0
            && libc::ptrace(libc::PTRACE_TRACEME, 0, none, none) == 0
            && libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, none, none, none) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &start.filter) == 0
            && libc::syscall(libc::SYS_execve, *arguments, arguments, variables, first) == 0
    };
    start.error = Some(io::Error::last_os_error());
    127
}
