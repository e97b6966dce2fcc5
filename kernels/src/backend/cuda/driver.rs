//! The functions of the CUDA driver that graphrun calls, and the handles that it must give back.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt;
use std::sync::OnceLock;

use anyhow::{Result, anyhow};

use crate::backend::foreign::foreign_library;
use crate::model::fault::{DeviceError, Fault, Status};

pub(super) const FILE: &str = "libcuda.so.1";

/// A context, a module, a function, a stream or an event.
pub(super) type Handle = usize;
/// An address in the device's memory.
pub(super) type Address = u64;
/// The stream that orders all of a worker's work.
pub(super) const STREAM: Handle = 0;

#[repr(C)]
pub(crate) struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: u32,
}

#[repr(C)]
pub(crate) struct LaunchAttribute {
    pub id: u64,
    pub value: [u32; 16],
}

impl LaunchAttribute {
    pub fn new(id: u64, words: &[u32]) -> Self {
        Self { id, value: std::array::from_fn(|at| words.get(at).copied().unwrap_or(0)) }
    }
}

foreign_library!(Driver {
    cuInit(u32);
    cuDriverGetVersion(*mut c_int);
    cuGetErrorName(c_int, *mut *const c_char);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGetName(*mut u8, c_int, c_int);
    cuDeviceGetUuid_v2(*mut [u8; 16], c_int);
    cuDeviceTotalMem_v2(*mut u64, c_int);
    cuDeviceGetAttribute(*mut c_int, c_int, c_int);
    cuDevicePrimaryCtxRetain(*mut Handle, c_int);
    cuCtxSetCurrent(Handle);
    cuCtxSynchronize();
    cuModuleLoadData(*mut Handle, *const u8);
    cuModuleUnload(Handle);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuModuleGetGlobal_v2(*mut Address, *mut usize, Handle, *const c_char);
    cuFuncSetAttribute(Handle, c_int, c_int);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(*mut c_int, Handle, c_int, usize);
    cuMemAlloc_v2(*mut Address, usize);
    cuMemFree_v2(Address);
    cuMemcpyHtoD_v2(Address, *const u8, usize);
    cuMemcpyDtoH_v2(*mut u8, Address, usize);
    cuMemcpyDtoDAsync_v2(Address, Address, usize, Handle);
    cuMemsetD8Async(Address, u8, usize, Handle);
    cuMemsetD16Async(Address, u16, usize, Handle);
    cuMemsetD32Async(Address, u32, usize, Handle);
    cuTensorMapEncodeTiled(
        *mut u8, c_int, u32, Address, *const u64, *const u64, *const u32, *const u32, c_int, c_int,
        c_int, c_int
    );
    cuLaunchKernelEx(*const LaunchConfig, Handle, *const *const c_void, *const c_void);
    cuEventCreate(*mut Handle, u32);
    cuEventRecord(Handle, Handle);
    cuEventSynchronize(Handle);
    cuEventElapsedTime(*mut f32, Handle, Handle);
    cuEventDestroy_v2(Handle);
});

/// Loads the driver's library. That is quick, unlike `cuInit`.
pub(super) fn driver() -> Result<&'static Driver> {
    static DRIVER: OnceLock<Result<Driver, String>> = OnceLock::new();
    let opened = DRIVER.get_or_init(|| Driver::open(FILE).map_err(|error| error.to_string()));
    opened.as_ref().map_err(|error| {
        anyhow!(
            "CUDA kernels need NVIDIA's driver, version 525 or later, and none was found ({error})"
        )
    })
}

/// A status of the driver other than success.
#[derive(Clone, Copy, Debug)]
pub(super) struct Error(pub c_int);

impl Error {
    pub const OUT_OF_RESOURCES: c_int = 701;
    pub const COOPERATIVE_LAUNCH_TOO_LARGE: c_int = 720;

    /// Whether a kernel has ruined the context, as an illegal address does. Every later call then
    /// fails with the same status.
    pub fn is_crash(self) -> bool {
        matches!(self.0, 700 | 702 | 710 | 714..=719 | 721)
    }

    /// Whether the driver refuses what it was asked for, and would do so again: a value, a name, a
    /// feature, or the size of a launch. Any status that is neither this nor a crash may be the
    /// machine's, such as a failed memory chip or memory that other programs hold.
    pub fn is_refusal(self) -> bool {
        matches!(self.0, 1 | 225 | 500 | 701 | 703 | 720 | 801 | 811 | 812 | 912)
    }

    /// Blames the variant for a refusal, with this explanation.
    pub fn explained(self, status: Status, log: String) -> DeviceError {
        if self.is_refusal() { Fault::new(status, log).into() } else { self.into() }
    }
}

/// Gives `None` for a refusal, and keeps any other error.
pub(super) fn unless_refused<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_refusal() => Ok(None),
        other => other.map(Some),
    }
}

pub(super) fn check(status: c_int) -> Result<(), Error> {
    if status == 0 { Ok(()) } else { Err(Error(status)) }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut name = std::ptr::null();
        // SAFETY: on success the driver sets the pointer to a constant string.
        let name = driver().ok().and_then(|driver| unsafe {
            ((driver.cuGetErrorName)(self.0, &mut name) == 0).then(|| CStr::from_ptr(name))
        });
        match name {
            Some(name) => f.write_str(&name.to_string_lossy()),
            None => write!(f, "CUDA error {}", self.0),
        }
    }
}

impl std::error::Error for Error {}

impl From<Error> for DeviceError {
    fn from(error: Error) -> Self {
        match error.is_crash() {
            true => Self::Crashed(format!("the device failed during the launch ({error})")),
            false => Self::Environment(anyhow!(
                "the CUDA driver failed ({error}), and no variant is blamed; check the GPU with \
                 `nvidia-smi`, and run again"
            )),
        }
    }
}

/// A handle or an address, which is given back to the driver when it is dropped.
pub(super) struct Owned<T: Copy> {
    pub value: T,
    release: unsafe extern "C" fn(T) -> c_int,
}

impl<T: Copy + Default> Owned<T> {
    /// Calls `create`, which must fill in a value that `release` takes back.
    pub fn new(
        create: impl FnOnce(&mut T) -> c_int,
        release: unsafe extern "C" fn(T) -> c_int,
    ) -> Result<Self, Error> {
        let mut value = T::default();
        check(create(&mut value)).map(|()| Self { value, release })
    }
}

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the value came from the driver, and is released only here.
        unsafe { (self.release)(self.value) };
    }
}
