//! The ptrace calls on one stopped process.
//!
//! A process can be killed while it is stopped. Any call on it may therefore fail, and its end is
//! then reported by the next [`Tracee::wait`].

use std::io;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use libc::{c_void, iovec};

pub struct Tracee(i32);

/// A system call that is about to be made.
pub struct Call {
    pub number: i64,
    pub arguments: [u64; 5],
}

impl Tracee {
    /// Waits until a process that this thread traces stops or ends, and returns its raw status.
    /// Returns `None` once there is no such process.
    pub fn wait() -> io::Result<Option<(Self, i32)>> {
        /// Stops come in bursts, and waking a sleeping thread costs several times as much as a stop.
        const POLLING: Duration = Duration::from_millis(1);
        let start = Instant::now();
        loop {
            let (mut status, polls) =
                (0, if start.elapsed() < POLLING { libc::WNOHANG } else { 0 });
            // SAFETY: `status` is a valid place for the result.
            let id =
                unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD | polls) };
            if id > 0 {
                return Ok(Some((Self(id), status)));
            }
            let error = io::Error::last_os_error();
            match error.raw_os_error() {
                _ if id == 0 => std::thread::yield_now(),
                Some(libc::EINTR) => {}
                Some(libc::ECHILD) => return Ok(None),
                _ => return Err(error),
            }
        }
    }

    /// Kills a traced process. Its id cannot have been reused, since its end is still unreported.
    pub fn kill(id: i32) {
        if let Some(process) = rustix::process::Pid::from_raw(id) {
            let _ = rustix::process::kill_process(process, rustix::process::Signal::KILL);
        }
    }

    pub fn id(&self) -> i32 {
        self.0
    }

    /// Lets the process go on, with this signal unless it is 0.
    pub fn resume(self, signal: i32) {
        // SAFETY: this request takes no pointer.
        unsafe { libc::ptrace(libc::PTRACE_CONT, self.0, null_mut::<c_void>(), signal as usize) };
    }

    /// Traces the process's children too, and has them all killed if graphrun ends.
    pub fn follow_children(&self) {
        let options = (libc::PTRACE_O_TRACESECCOMP
            | libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEEXEC
            | libc::PTRACE_O_EXITKILL) as usize;
        // SAFETY: this request takes no pointer.
        unsafe { libc::ptrace(libc::PTRACE_SETOPTIONS, self.0, null_mut::<c_void>(), options) };
    }

    /// The id that the thread had before it started a program.
    pub fn former_id(&self) -> i32 {
        let mut id = self.0 as libc::c_ulong;
        // SAFETY: this request writes one `c_ulong`.
        unsafe {
            libc::ptrace(libc::PTRACE_GETEVENTMSG, self.0, null_mut::<c_void>(), &raw mut id)
        };
        id as i32
    }

    /// The call at which the process has stopped. Returns `None` for a 32-bit process.
    pub fn call(&self) -> io::Result<Option<Call>> {
        let mut registers = MaybeUninit::<libc::user_regs_struct>::zeroed();
        let size = size_of_val(&registers);
        let mut place = iovec { iov_base: registers.as_mut_ptr().cast(), iov_len: size };
        let general = libc::NT_PRSTATUS as usize;
        // SAFETY: this request writes at most `iov_len` bytes to `registers`.
        if unsafe { libc::ptrace(libc::PTRACE_GETREGSET, self.0, general, &raw mut place) } < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the struct holds only integers, and was zeroed.
        let registers = unsafe { registers.assume_init() };
        #[cfg(target_arch = "x86_64")]
        let libc::user_regs_struct {
            orig_rax: number, rdi: a, rsi: b, rdx: c, r10: d, r8: e, ..
        } = registers;
        #[cfg(target_arch = "aarch64")]
        let [a, b, c, d, e, _, _, _, number, ..] = registers.regs;
        let call = Call { number: number as i64, arguments: [a, b, c, d, e] };
        Ok((place.iov_len == size).then_some(call))
    }

    /// Fills `bytes` from the process's memory.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        let here = iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        let there = iovec { iov_base: address as *mut c_void, iov_len: bytes.len() };
        // SAFETY: `here` describes `bytes`, and the kernel checks the other process's address.
        match unsafe { libc::process_vm_readv(self.0, &here, 1, &there, 1, 0) } {
            ..0 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// Reads a path that ends with a zero byte from the process's memory.
    pub fn read_path(&self, address: u64) -> io::Result<Vec<u8>> {
        /// A piece ends at a multiple of this size, so that it never reaches into the next page.
        const PIECE: usize = 256;
        let mut path = Vec::new();
        while path.len() < libc::PATH_MAX as usize {
            let next = address.wrapping_add(path.len() as u64);
            let piece = &mut [0; PIECE][next as usize % PIECE..];
            self.read(next, piece)?;
            let end = piece.iter().position(|&byte| byte == 0);
            path.extend(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                break;
            }
        }
        Ok(path)
    }
}
