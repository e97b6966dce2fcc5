//! What a worker needs from a driver API, such as OpenCL.
//!
//! A back end only passes calls on and classifies their errors. Guard zones, poison, sampling and
//! time limits are written once, in the worker, on top of these traits.

use std::collections::HashMap;
use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::model::argument::ImageFormat;
use crate::model::device::Device;
use crate::model::fault::DeviceError;
use crate::model::job::Launch;
use crate::model::measurement::Measurements;
use crate::model::program::{Binary, Built, Program};

/// Tells from another thread whether a launch has started on the device.
pub(crate) type HasStarted = Box<dyn Fn() -> bool + Send>;

/// Finds and opens the devices of one driver API.
pub(crate) trait Backend {
    type Session: Session;

    /// The environment variables that a worker sets before it loads a driver. They keep the
    /// driver's own caches in `folder`, which no other process uses.
    fn variables(folder: &Path) -> Vec<(&'static str, OsString)>;

    /// Every usable device, and the files besides libraries that the list depends on. An error says
    /// what must be installed.
    fn devices() -> Result<(Vec<Device>, Vec<PathBuf>)>;

    /// Opens a device that [`Backend::devices`] has listed on this machine.
    fn open(device: Device) -> Result<Self::Session>;
}

/// An open device with one queue, which does its work in the order given.
pub(crate) trait Session {
    /// A compiled program that is ready to launch.
    type Program;
    /// A range of the device's global memory.
    type Memory;
    /// A kernel with its arguments and sizes set.
    type Kernel;
    /// One enqueued launch.
    type Event;

    /// The source of a kernel named `canary`, which writes to the one `float` that its only argument
    /// points to. If even this kernel fails, the driver is broken and no variant is to blame.
    const CANARY: &str;

    /// The source of a kernel `fill_local(memory, words, pattern, started, patience)`, whose numbers
    /// are all 32 bits wide. Each work-group stores `pattern` in the `words` of its local `memory`,
    /// and adds one to the buffer `started`. It then reads that buffer up to `patience` times, until
    /// it shows that every group has started.
    const FILL_LOCAL: &str;

    fn device(&self) -> &Device;

    /// Starts to open the device, for a back end that compiles without it.
    fn start_opening(&self) {}

    /// Waits until the device can be used. Only [`Session::build`] may be called before this.
    fn wait_until_open(&self) -> Result<()> {
        Ok(())
    }

    /// Compiles a program from its source.
    fn build(&self, program: &Program) -> Result<(Self::Program, Built), DeviceError>;

    /// Loads a binary from an earlier build. Returns `None` if the driver refuses it.
    fn load(&self, binary: &Binary) -> Option<Self::Program>;

    /// A better binary than the build gave, if the driver compiled more of the program to launch it.
    fn refine(&self, _program: &mut Self::Program) -> Option<Binary> {
        None
    }

    /// Allocates `size` bytes, whose content is undefined. The size may be zero.
    fn allocate(&self, size: usize) -> Result<Self::Memory>;

    /// A part of an allocation, which kernels see as a buffer of its own. The range starts at a
    /// multiple of 4 KiB, and the allocation must outlive the part.
    fn slice(&self, memory: &Self::Memory, range: Range<usize>) -> Result<Self::Memory>;

    /// Allocates an image, which can only be written, read and filled as a whole.
    fn allocate_image(&self, _format: &ImageFormat) -> Result<Self::Memory> {
        bail!("its back end has no images")
    }

    /// The memory and the size of a program's variable. The program must outlive the memory.
    fn variable(
        &self,
        _program: &Self::Program,
        _name: &str,
    ) -> Result<Option<(Self::Memory, usize)>, DeviceError> {
        Ok(None)
    }

    /// Copies from the host to the device, and waits until the copy is done.
    fn write(&self, to: &mut Self::Memory, offset: usize, bytes: &[u8]) -> Result<(), DeviceError>;

    /// Copies from the device to the host, and waits until the copy is done.
    fn read(&self, from: &Self::Memory, offset: usize, bytes: &mut [u8])
    -> Result<(), DeviceError>;

    /// Enqueues a copy of the first `size` bytes within the device.
    fn copy(
        &self,
        from: &Self::Memory,
        to: &mut Self::Memory,
        size: usize,
    ) -> Result<(), DeviceError>;

    /// Whether the device itself finds the first `size` bytes equal. One that cannot tell says no.
    fn are_surely_equal(
        &self,
        _: &Self::Memory,
        _: &Self::Memory,
        _size: usize,
    ) -> Result<bool, DeviceError> {
        Ok(false)
    }

    /// Enqueues repeating a pattern of 1, 2, 4 or 8 bytes over the first `size` bytes.
    fn fill(&self, to: &mut Self::Memory, pattern: &[u8], size: usize) -> Result<(), DeviceError>;

    /// Sets a kernel's arguments, taking buffers by name. The buffers must outlive the kernel.
    fn bind(
        &self,
        program: &Self::Program,
        launch: &Launch,
        buffers: &HashMap<&str, &Self::Memory>,
    ) -> Result<Self::Kernel, DeviceError>;

    /// The address by which kernels know some memory, if the back end has such addresses.
    fn address(&self, _memory: &Self::Memory) -> Option<u64> {
        None
    }

    /// Whether [`Session::join`] can succeed.
    fn can_join(&self) -> bool {
        false
    }

    /// One kernel that launches these in order, with nothing between them. It does not need them afterwards.
    fn join(&self, _kernels: &[&Self::Kernel]) -> Option<Self::Kernel> {
        None
    }

    /// What a launch takes of the device, as far as the driver tells, such as `local_bytes`.
    fn resources(&self, program: &Self::Program, launch: &Launch) -> Result<Measurements>;

    /// Keeps the device busy for a moment, if the back end can. The host meanwhile enqueues the
    /// launches that are to be timed, so that the gaps between them hold none of the host's delays.
    fn pause(&self) -> Result<(), DeviceError>;

    /// Enqueues a kernel. None of its global sizes is zero.
    fn launch(&self, kernel: &Self::Kernel) -> Result<Self::Event, DeviceError>;

    /// For a driver that compiles between the enqueue and the start of a launch, a way to tell when
    /// the launch starts. The time limit counts from then.
    fn delayed_start(&self, _event: &Self::Event) -> Option<HasStarted> {
        None
    }

    /// Waits for a launch. A GPU reports an invalid memory access here.
    fn wait(&self, event: &Self::Event) -> Result<(), DeviceError>;

    /// Waits for everything that has been enqueued.
    fn finish(&self) -> Result<(), DeviceError>;

    /// The milliseconds from the start of one finished launch to the end of another, by the
    /// device's clock. A faulty clock may give zero or less.
    fn elapsed_ms(&self, first: &Self::Event, last: &Self::Event) -> Result<f64, DeviceError>;
}
