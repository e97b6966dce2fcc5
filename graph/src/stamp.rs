//! Stamps: the metadata that shows, without reading a file, that its content has not changed.

use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// The metadata that shows whether a file has changed. It includes the change time (ctime), which
/// no program can set, and which so reveals an edit that keeps the size and the modification time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            size: metadata.size(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// Returns the file's stamp if every later edit will change it. Call this before reading the
    /// file.
    pub fn reliable(path: &Path, metadata: &Metadata) -> Option<Self> {
        let stamp = Self::of(metadata);
        (!stamp.is_recent() && shows_mapped_writes(&File::open(path).ok()?)).then_some(stamp)
    }

    /// Whether the file changed so recently that another edit could get the same time.
    fn is_recent(&self) -> bool {
        let (seconds, nanoseconds) = self.changed;
        // A time in whole seconds suggests a file system whose clock steps by one or two seconds.
        let granularity = if nanoseconds == 0 { 2.1 } else { 0.025 };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        now - (seconds as f64 + nanoseconds as f64 * 1e-9) <= granularity
    }
}

/// Makes sure that the next write through a memory map will update the file's times, and returns
/// false where that is impossible.
///
/// Linux updates the times only at the first write to a mapped page, and then not again until the
/// page has been written to disk. So a file that may be mapped is flushed. On tmpfs there is no
/// disk, and a mapped write may never update the times.
fn shows_mapped_writes(file: &File) -> bool {
    let is_in_memory = rustix::fs::fstatfs(file).is_ok_and(|fs| fs.f_type == libc::TMPFS_MAGIC);
    // Flushing every file would take milliseconds for each. A read-only image cannot be flushed.
    !is_in_memory && (has_no_writer(file) || file.sync_data().is_ok() || is_read_only(file))
}

fn is_read_only(file: &File) -> bool {
    rustix::fs::fstatvfs(file)
        .is_ok_and(|fs| fs.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY))
}

/// Whether it is certain that no process has the file open or mapped for writing. Linux grants a
/// read lease only then, and only to the file's owner.
#[expect(unsafe_code, reason = "rustix has no call for leases")]
fn has_no_writer(file: &File) -> bool {
    /// The command that chooses a lease's signal, which the libc crate does not define.
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: the descriptor is open, and each of these commands takes only an integer.
    let fcntl =
        |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) };
    // A writer that arrives during the lease causes a signal. The default, SIGIO, would end this
    // process, whereas SIGURG is ignored.
    fcntl(F_SETSIG, libc::SIGURG) == 0
        && fcntl(libc::F_SETLEASE, libc::F_RDLCK) == 0
        && fcntl(libc::F_SETLEASE, libc::F_UNLCK) == 0
}
