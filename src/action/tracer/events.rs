//! What the tracer reports.

use std::path::Path;

use serde::{Deserialize, Serialize};

/// Receives each use of an absolute path, while the process that uses it waits.
pub type Listener<'a> = dyn FnMut(Access, &Path) + Send + 'a;

/// What a process does with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    Execute,
    /// It asks for a file's size and times, as `make` does.
    Stat,
    /// It asks whether the path exists, or where a link leads.
    Test,
    List,
    /// It makes the folder its current one.
    Enter,
    /// It writes, creates or removes what is at the path.
    Write,
    /// It creates a file or folder that must be new, as `mkstemp` and `mkdtemp` do.
    Temporary,
    /// It moves what is at the path, which may be a whole folder.
    Move,
}

/// Why a command may have used files that the tracer did not see.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Gap {
    Refused,
    Debugger,
    SetUserId,
    IoUring,
    Foreign,
}

impl Gap {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Refused => "this system does not allow ptrace with a seccomp filter",
            Self::Debugger => "a command uses ptrace itself, as debuggers and sanitizers do",
            Self::SetUserId => "a command starts a set-user-ID program",
            Self::IoUring => "a command uses io_uring",
            Self::Foreign => "a command starts a 32-bit or unreadable program",
        }
    }

    /// Whether being traced may make the command fail.
    pub fn is_harmful(self) -> bool {
        matches!(self, Self::Debugger | Self::SetUserId)
    }
}
