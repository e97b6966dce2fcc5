//! Where the workers run: on this machine, or behind a command such as `srun` or `ssh`.

use anyhow::Result;
use graphrun_kernels::worker::Launcher;

#[derive(Clone, Debug, Default)]
pub enum Executor {
    #[default]
    Local,
    Remote {
        /// The command that runs its further arguments on the other machine. It is never empty.
        prefix: Vec<String>,
        /// How many workers may run at once.
        workers: usize,
    },
}

impl Executor {
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Remote { .. })
    }

    /// Returns how many remote workers may run at once, which is 0 for the local executor.
    pub fn workers(&self) -> usize {
        match self {
            Self::Local => 0,
            Self::Remote { workers, .. } => *workers,
        }
    }

    pub fn launcher(&self) -> Result<Launcher> {
        let Self::Remote { prefix, .. } = self else { return Launcher::local() };
        let command = prefix.iter().map(Into::into).chain(["sh".into()]).collect();
        Ok(Launcher { command, variables: Vec::new(), remote: true })
    }
}
