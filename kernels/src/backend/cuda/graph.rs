//! Joins launches into a CUDA graph, between whose kernels the device loses the least time.

use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::LazyLock;

use super::driver::{Driver, FILE, Handle, Owned, STREAM, check};
use super::launch::{BoundKernel, allow_shared};
use crate::backend::foreign::foreign_library;
use crate::model::fault::DeviceError;

foreign_library!(Library {
    cuStreamCreate(*mut Handle, u32);
    cuStreamDestroy_v2(Handle);
    cuStreamBeginCapture_v2(Handle, c_int);
    cuStreamEndCapture(Handle, *mut Handle);
    cuGraphDestroy(Handle);
    cuGraphInstantiateWithFlags(*mut Handle, Handle, u64);
    cuGraphExecDestroy(Handle);
    cuGraphUpload(Handle, Handle);
    cuGraphLaunch(Handle, Handle);
});

static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| Library::open(FILE).ok());

const NON_BLOCKING: u32 = 1;
const RELAXED_CAPTURE: c_int = 2;

/// The modules and the buffers of its kernels must outlive a graph.
pub(crate) struct Graph {
    library: &'static Library,
    executable: Owned<Handle>,
    /// The most dynamic shared memory that each function is launched with.
    shared_bytes: HashMap<Handle, u32>,
}

impl Graph {
    pub(super) fn is_supported() -> bool {
        LIBRARY.is_some()
    }

    /// Returns `None` if the driver does not take these launches as a graph.
    pub(super) fn of(driver: &Driver, kernels: &[&BoundKernel]) -> Option<Self> {
        let (library, mut shared_bytes) = (LIBRARY.as_ref()?, HashMap::new());
        for kernel in kernels {
            let most = shared_bytes.entry(kernel.function).or_default();
            *most = kernel.shared_bytes.max(*most);
        }
        allow_all(driver, &shared_bytes).ok()?;
        // SAFETY: each pointer outlives its call, and each handle comes from the call before.
        let executable = unsafe {
            let create = |stream: &mut Handle| (library.cuStreamCreate)(stream, NON_BLOCKING);
            let stream = Owned::new(create, library.cuStreamDestroy_v2).ok()?;
            check((library.cuStreamBeginCapture_v2)(stream.value, RELAXED_CAPTURE)).ok()?;
            let enqueued =
                kernels.iter().try_for_each(|kernel| kernel.enqueue(driver, stream.value));
            let end = |graph: &mut Handle| (library.cuStreamEndCapture)(stream.value, graph);
            let graph =
                Owned::new(end, library.cuGraphDestroy).ok().filter(|_| enqueued.is_ok())?;
            let instantiate =
                |new: &mut Handle| (library.cuGraphInstantiateWithFlags)(new, graph.value, 0);
            let executable = Owned::new(instantiate, library.cuGraphExecDestroy).ok()?;
            check((library.cuGraphUpload)(executable.value, STREAM)).ok()?;
            executable
        };
        Some(Self { library, executable, shared_bytes })
    }

    /// Makes the settings that the launches need. Other launches may have changed them.
    pub(super) fn prepare(&self, driver: &Driver) -> Result<(), DeviceError> {
        allow_all(driver, &self.shared_bytes)
    }

    pub(super) fn enqueue(&self) -> Result<(), DeviceError> {
        // SAFETY: the handle is that of a live graph.
        Ok(check(unsafe { (self.library.cuGraphLaunch)(self.executable.value, STREAM) })?)
    }
}

fn allow_all(driver: &Driver, shared_bytes: &HashMap<Handle, u32>) -> Result<(), DeviceError> {
    let mut needed = shared_bytes.iter().filter(|(_, bytes)| **bytes > 0);
    Ok(needed.try_for_each(|(function, bytes)| allow_shared(driver, *function, *bytes))?)
}
