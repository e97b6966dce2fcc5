//! The system calls that name a path: the filter that stops at them, and what each one means.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use libc::sock_filter;

use super::events::{Access, Gap, Listener};
use super::tracee::Tracee;

/// Which arguments of a call name the path.
#[derive(Clone, Copy)]
enum Place {
    Path(usize),
    /// A folder's descriptor, followed by a path from that folder.
    At(usize),
    Descriptor,
}

#[derive(Clone, Copy)]
enum Meaning {
    Is(Access),
    /// The flags after the path decide.
    Open,
    /// The flags in the struct after the path decide.
    OpenHow,
    /// The mode after the path decides.
    MakeFolder,
    Unseen(Gap),
}

use Access::{Enter, Execute, List, Move, Read, Stat, Temporary, Test, Write};
use Meaning::{Is, MakeFolder, Open, OpenHow, Unseen};
use Place::{At, Descriptor};

/// A call with two paths has two rows.
const CALLS: &[(i64, Place, Meaning)] = &[
    (libc::SYS_openat, At(0), Open),
    (libc::SYS_openat2, At(0), OpenHow),
    (libc::SYS_newfstatat, At(0), Is(Stat)),
    (libc::SYS_statx, At(0), Is(Stat)),
    (libc::SYS_faccessat, At(0), Is(Test)),
    (libc::SYS_faccessat2, At(0), Is(Test)),
    (libc::SYS_readlinkat, At(0), Is(Test)),
    (libc::SYS_execve, Place::Path(0), Is(Execute)),
    (libc::SYS_execveat, At(0), Is(Execute)),
    (libc::SYS_getdents64, Descriptor, Is(List)),
    (libc::SYS_chdir, Place::Path(0), Is(Enter)),
    (libc::SYS_statfs, Place::Path(0), Is(Test)),
    (libc::SYS_truncate, Place::Path(0), Is(Write)),
    (libc::SYS_fchmodat, At(0), Is(Read)),
    (libc::SYS_mkdirat, At(0), MakeFolder),
    (libc::SYS_mknodat, At(0), Is(Write)),
    (libc::SYS_unlinkat, At(0), Is(Write)),
    (libc::SYS_symlinkat, At(1), Is(Write)),
    (libc::SYS_linkat, At(0), Is(Read)),
    (libc::SYS_linkat, At(2), Is(Write)),
    (RENAMEAT, At(0), Is(Move)),
    (RENAMEAT, At(2), Is(Write)),
    (libc::SYS_renameat2, At(0), Is(Move)),
    (libc::SYS_renameat2, At(2), Is(Write)),
    (libc::SYS_ptrace, Descriptor, Unseen(Gap::Debugger)),
    (libc::SYS_clone, Descriptor, Unseen(Gap::Debugger)),
    (libc::SYS_io_uring_setup, Descriptor, Unseen(Gap::IoUring)),
];

/// The calls that newer architectures have dropped.
const OLD_CALLS: &[(i64, Place, Meaning)] = cfg_select! {
    target_arch = "x86_64" => { &[
        (libc::SYS_open, Place::Path(0), Open),
        (libc::SYS_creat, Place::Path(0), Is(Write)),
        (libc::SYS_stat, Place::Path(0), Is(Stat)),
        (libc::SYS_lstat, Place::Path(0), Is(Stat)),
        (libc::SYS_access, Place::Path(0), Is(Test)),
        (libc::SYS_readlink, Place::Path(0), Is(Test)),
        (libc::SYS_getdents, Descriptor, Is(List)),
        (libc::SYS_chmod, Place::Path(0), Is(Read)),
        (libc::SYS_mkdir, Place::Path(0), MakeFolder),
        (libc::SYS_rmdir, Place::Path(0), Is(Write)),
        (libc::SYS_unlink, Place::Path(0), Is(Write)),
        (libc::SYS_symlink, Place::Path(1), Is(Write)),
        (libc::SYS_link, Place::Path(0), Is(Read)),
        (libc::SYS_link, Place::Path(1), Is(Write)),
        (libc::SYS_rename, Place::Path(0), Is(Move)),
        (libc::SYS_rename, Place::Path(1), Is(Write)),
    ] }
    _ => { &[] }
};
const RENAMEAT: i64 = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
/// How seccomp names this architecture.
const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xC000_003E } else { 0xC000_00B7 };

/// The fourth argument of the `execve` that starts the command, which the filter lets pass. It
/// comes before the tracer is ready, and `execve` itself has only three arguments.
pub const FIRST_EXEC: u32 = 0x6772_7068;

/// The seccomp program that stops a process at each of the calls.
pub fn filter() -> Vec<sock_filter> {
    let code = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| code(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let unless = |test, value, skipped| code(libc::BPF_JMP | test, value, 0, skipped);
    let allow = code(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);
    let stop = code(libc::BPF_RET, libc::SECCOMP_RET_TRACE, 0, 0);
    let (number, architecture, argument) = (0, 4, |index: u32| 16 + 8 * index);
    let if_ours = code(libc::BPF_JMP | libc::BPF_JEQ, ARCHITECTURE, 1, 0);
    let mut program = vec![load(architecture), if_ours, stop, load(number)];
    let empty_path = libc::AT_EMPTY_PATH as u32;
    for (call, index, test, value, [then, otherwise]) in [
        // With an empty path, these two calls ask about a file that is already open.
        (libc::SYS_newfstatat, 3, libc::BPF_JSET, empty_path, [allow, stop]),
        (libc::SYS_statx, 2, libc::BPF_JSET, empty_path, [allow, stop]),
        (libc::SYS_execve, 3, libc::BPF_JEQ, FIRST_EXEC, [allow, stop]),
        // LeakSanitizer starts a thread that no tracer can follow.
        (libc::SYS_clone, 0, libc::BPF_JSET, libc::CLONE_UNTRACED as u32, [stop, allow]),
    ] {
        let is_call = unless(libc::BPF_JEQ, call as u32, 4);
        program.extend([is_call, load(argument(index)), unless(test, value, 1), then, otherwise]);
    }
    for (call, ..) in CALLS.iter().chain(OLD_CALLS) {
        program.extend([unless(libc::BPF_JEQ, *call as u32, 1), stop]);
    }
    program.push(allow);
    program
}

/// Tells the listener what the stopped process is about to do.
pub fn report(tracee: &Tracee, listen: &mut Listener) -> Result<(), Gap> {
    match decode(tracee, listen) {
        Ok(seen) => seen,
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(Gap::Foreign),
        // The process has been killed, or its arguments are invalid and the call will fail.
        Err(_) => Ok(()),
    }
}

fn decode(tracee: &Tracee, listen: &mut Listener) -> io::Result<Result<(), Gap>> {
    let Some(call) = tracee.call()? else { return Ok(Err(Gap::Foreign)) };
    for &(_, place, meaning) in CALLS.iter().chain(OLD_CALLS).filter(|row| row.0 == call.number) {
        if let Unseen(gap) = meaning {
            return Ok(Err(gap));
        }
        let (folder, rest) = match place {
            Place::Path(index) => (libc::AT_FDCWD, &call.arguments[index..]),
            At(index) => (call.arguments[index] as i32, &call.arguments[index + 1..]),
            Descriptor => (call.arguments[0] as i32, &[][..]),
        };
        let written = rest.first().map_or(Ok(Vec::new()), |&address| tracee.read_path(address))?;
        let path = absolute(tracee.id(), folder, Path::new(OsStr::from_bytes(&written)))?;
        let accesses = match meaning {
            Is(Execute) if gains_privileges(&path) => return Ok(Err(Gap::SetUserId)),
            Is(ref access) => std::slice::from_ref(access),
            Open => opening(rest[1] as i32),
            OpenHow => {
                let mut flags = [0; 8];
                tracee.read(rest[1], &mut flags)?;
                opening(u64::from_ne_bytes(flags) as i32)
            }
            MakeFolder if rest[1] & 0o777 == 0o700 => &[Temporary],
            MakeFolder | Unseen(_) => &[Write],
        };
        accesses.iter().filter(|_| path.is_absolute()).for_each(|&access| listen(access, &path));
    }
    Ok(Ok(()))
}

fn opening(flags: i32) -> &'static [Access] {
    let has = |flag| flags & flag != 0;
    match flags & libc::O_ACCMODE {
        _ if has(libc::O_PATH) => &[Stat],
        _ if has(libc::O_CREAT) && has(libc::O_EXCL) => &[Temporary],
        libc::O_RDONLY if !has(libc::O_CREAT) => &[Read],
        mode if mode == libc::O_WRONLY || has(libc::O_TRUNC) => &[Write],
        _ => &[Read, Write],
    }
}

/// Whether a program would run as another user, which a traced one cannot.
fn gains_privileges(program: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    fs::metadata(program).is_ok_and(|file| file.mode() & libc::S_ISUID != 0 && file.uid() != user)
}

/// Completes a path as the process means it. A descriptor of a pipe or socket gives a relative one.
fn absolute(process: i32, folder: i32, path: &Path) -> io::Result<PathBuf> {
    let through = |link: &str, rest: &Path| -> io::Result<PathBuf> {
        let start = fs::read_link(format!("/proc/{process}/{link}"))?;
        Ok(start.components().chain(rest.components()).collect())
    };
    match path.strip_prefix("/proc/self/cwd") {
        Ok(rest) => through("cwd", rest),
        Err(_) if path.is_absolute() => Ok(path.components().collect()),
        Err(_) if folder == libc::AT_FDCWD => through("cwd", path),
        Err(_) => through(&format!("fd/{folder}"), path),
    }
}
