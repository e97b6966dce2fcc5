//! What a worker is asked to do, as plain data.

use graphrun_cache::Digest;
use serde::{Deserialize, Serialize};

use super::argument::{Argument, Buffer};

/// One variant's launches on one problem.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// The name of a program that the worker holds.
    pub program: Digest,
    /// The buffers that the launches share.
    pub buffers: Vec<Buffer>,
    /// The launches, in order.
    pub launches: Vec<Launch>,
    /// The seconds that one launch may take.
    pub timeout: f64,
}

impl Job {
    /// The buffer of this name.
    pub fn buffer(&self, name: &str) -> Option<&Buffer> {
        self.buffers.iter().find(|buffer| buffer.name == name)
    }
}

/// How a job is timed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// The number of untimed runs before the first sample. By default, as many as fit in a few
    /// milliseconds.
    pub warmup: Option<u32>,
    /// The number of samples. By default, noisier times get more samples.
    pub repeats: Option<u32>,
    /// How many runs are enqueued back to back for one sample. The sample is their mean time.
    pub enqueues: u32,
    /// Use the host's clock around the launches instead of the device's events.
    pub host_clock: bool,
    /// Overwrite the device's cache before each sample.
    pub flush_cache: bool,
}

impl Default for Timing {
    fn default() -> Self {
        Self { warmup: None, repeats: None, enqueues: 1, host_clock: false, flush_cache: false }
    }
}

/// One launch of one kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    /// The kernel's name.
    pub entry: String,
    /// The number of work-items along each of one to three axes. If any is zero, nothing is
    /// launched.
    pub global: Vec<usize>,
    /// The work-group's size; the driver chooses if there is none.
    pub local: Option<Vec<usize>>,
    /// The arguments, in order.
    pub arguments: Vec<Argument>,
}
