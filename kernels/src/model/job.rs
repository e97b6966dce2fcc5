//! What a worker is asked to do, as plain data.

use graphrun_cache::Digest;
use serde::{Deserialize, Serialize};

use super::argument::{Access, Argument, Buffer, Layout};
use super::device::Device;
use super::element::Element;

/// A job with more bytes of buffers than this is large.
const LARGE: usize = 1 << 30;

/// One variant's launches on one problem.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// The names of the programs that the launches use, which the worker holds.
    pub programs: Vec<Digest>,
    /// The buffers that the launches share.
    pub buffers: Vec<Buffer>,
    /// The launches, in order.
    pub launches: Vec<Launch>,
    /// The seconds that one launch may take.
    pub timeout: f64,
}

impl Job {
    /// One launch of one of graphrun's own small kernels. Its only argument is the output `out`,
    /// which has an element for each work-item.
    pub fn of_probe(program: Digest, entry: &str, element: Element, items: usize) -> Self {
        let out = Buffer::new("out", element, Layout::dense(&[items]), Access::Out);
        let launch = Launch::new(entry, vec![items], None, vec![Argument::Buffer("out".into())]);
        Self { programs: vec![program], buffers: vec![out], launches: vec![launch], timeout: 60.0 }
    }

    /// The buffer of this name.
    pub fn buffer(&self, name: &str) -> Option<&Buffer> {
        self.buffers.iter().find(|buffer| buffer.name == name)
    }

    /// Whether the job's buffers are so large that a worker should never hold them all on the
    /// device together with copies of the outputs or their references. It then works more slowly.
    pub fn is_large(&self) -> bool {
        self.buffers.iter().map(Buffer::size).fold(0, usize::saturating_add) > LARGE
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
    /// Whether to overwrite the device's cache before each sample. See [`Timing::is_cold`].
    pub flush_cache: Option<bool>,
    /// Whether a race is between finalists. After a cold race, each gets its time with a warm cache.
    pub is_final: bool,
    /// Whether a job that is beaten drops out of a race.
    pub drops_beaten: bool,
}

impl Default for Timing {
    fn default() -> Self {
        let (warmup, repeats, host_clock, flush_cache, is_final, drops_beaten) = Default::default();
        Self { warmup, repeats, enqueues: 1, host_clock, flush_cache, is_final, drops_beaten }
    }
}

impl Timing {
    /// Whether each sample starts with nothing in the device's cache. That is the default on a GPU,
    /// where an application's kernels seldom find their data there.
    pub fn is_cold(&self, device: &Device) -> bool {
        self.flush_cache.unwrap_or(device.is_gpu())
    }

    /// The method in words, without the numbers of samples. Only times by one method can be compared.
    pub fn method(&self, device: &Device) -> String {
        let cache = if self.is_cold(device) { "a cold cache" } else { "a warm cache" };
        let enqueues =
            (self.enqueues > 1).then(|| format!("{} launches in a sample", self.enqueues));
        let clock = self.host_clock.then(|| "the host's clock".into());
        let parts = [cache.into()]
            .into_iter()
            .chain(enqueues)
            .chain(clock)
            .chain(device.power_settings.clone());
        Vec::from_iter(parts).join(", ")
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
    /// The arguments, in order. CUDA does not pass local memory, but adds it up to the launch's
    /// dynamic shared memory.
    pub arguments: Vec<Argument>,
    /// The position of the kernel's program among the job's.
    pub program: usize,
    /// In CUDA, the blocks in a cluster along each axis.
    pub cluster: Option<Vec<usize>>,
    /// In CUDA, whether all blocks must run at once, so that they can wait for each other.
    pub is_cooperative: bool,
    /// In CUDA, whether the kernel may start before the one ahead of it has ended. It must then wait
    /// for that one itself, with `griddepcontrol.wait`.
    pub starts_early: bool,
    /// A launch that only prepares data is left out of the job's time.
    pub is_timed: bool,
}

impl Launch {
    /// The most threads in a CUDA block whose size the user leaves open.
    pub const USUAL_BLOCK: usize = 256;

    /// A launch of a kernel in the job's first program.
    pub fn new(
        entry: &str,
        global: Vec<usize>,
        local: Option<Vec<usize>>,
        arguments: Vec<Argument>,
    ) -> Self {
        let (entry, (program, cluster, is_cooperative, starts_early)) =
            (entry.into(), Default::default());
        Self {
            entry,
            global,
            local,
            arguments,
            program,
            cluster,
            is_cooperative,
            starts_early,
            is_timed: true,
        }
    }

    /// The launch's block in CUDA. If it names none, this is the largest usual one that divides the
    /// first axis.
    pub fn block(&self) -> Vec<usize> {
        let side = |(axis, all): (usize, &usize)| {
            let most = if axis == 0 { Self::USUAL_BLOCK } else { 1 };
            (1..=most).rfind(|side| all.is_multiple_of(*side)).unwrap_or(1)
        };
        self.local.clone().unwrap_or_else(|| self.global.iter().enumerate().map(side).collect())
    }

    /// The bytes of local memory that the arguments ask for.
    pub fn local_bytes(&self) -> u64 {
        let sizes = self.arguments.iter().map(|argument| match argument {
            Argument::Local(bytes) => *bytes as u64,
            _ => 0,
        });
        sizes.fold(0, u64::saturating_add)
    }
}
