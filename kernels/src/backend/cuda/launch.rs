//! Sets a kernel's arguments and sizes, launches it, and explains the driver's refusal.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::ptr;

use super::driver::{Address, Driver, Error, Handle, LaunchAttribute, LaunchConfig, STREAM, check};
use crate::model::argument::{Argument, TensorMap};
use crate::model::fault::{DeviceError, Fault, Status};
use crate::model::job::Launch;

/// The numbers of the driver's settings.
const MAX_DYNAMIC_SHARED_BYTES: c_int = 8;
const CLUSTER_DIMENSION: u64 = 4;
const SWIZZLE_128_BYTES: c_int = 3;
const PROMOTE_TO_256_BYTES: c_int = 3;

/// A kernel with its arguments set. Its module and its buffers must outlive it.
pub(crate) struct BoundKernel {
    function: Handle,
    entry: String,
    grid: [u32; 3],
    block: [u32; 3],
    cluster: Option<[u32; 3]>,
    shared_bytes: u32,
    arguments: Vec<Vec<u8>>,
}

fn refuse(reason: String) -> DeviceError {
    Fault::new(Status::Launch, reason).into()
}

/// Lets a function have this much dynamic shared memory. By default it may have 48 KiB.
pub(super) fn allow_shared(driver: &Driver, function: Handle, bytes: u32) -> Result<(), Error> {
    // SAFETY: the function belongs to a module that is loaded.
    check(unsafe {
        (driver.cuFuncSetAttribute)(function, MAX_DYNAMIC_SHARED_BYTES, bytes as c_int)
    })
}

impl BoundKernel {
    pub(super) fn new(
        driver: &Driver,
        function: Handle,
        launch: &Launch,
        addresses: &HashMap<&str, Address>,
    ) -> Result<Self, DeviceError> {
        let Launch { entry, global, .. } = launch;
        let sides = |sizes: &[usize]| [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1));
        let narrow = |sizes: [usize; 3]| sizes.map(|size| size.try_into().unwrap_or(u32::MAX));
        let (all, local) = (sides(global), launch.block());
        let block = sides(&local);
        if (0..3).any(|axis| !all[axis].is_multiple_of(block[axis])) {
            return Err(refuse(format!(
                "cannot launch `{entry}`: the global size {global:?} is not a multiple of the local \
                 size {local:?}; `global` counts threads, and `grid` counts blocks"
            )));
        }
        let address = |name: &String| {
            addresses
                .get(&**name)
                .copied()
                .ok_or_else(|| refuse(format!("there is no buffer `{name}`")))
        };
        let mut arguments = Vec::new();
        for argument in &launch.arguments {
            arguments.push(match argument {
                Argument::Scalar(scalar) => scalar.bytes().into(),
                Argument::Value(_, bytes) => bytes.clone(),
                Argument::Buffer(name) => address(name)?.to_le_bytes().into(),
                Argument::TensorMap(map) => encode(driver, map, address(&map.buffer)?)?,
                Argument::Null => Argument::NULL_BYTES.into(),
                Argument::Local(_) => continue,
                Argument::Sampler(_) => return Err(refuse("CUDA has no samplers".into())),
            });
        }
        Ok(Self {
            function,
            entry: entry.clone(),
            grid: narrow([0, 1, 2].map(|axis| all[axis] / block[axis].max(1))),
            block: narrow(block),
            cluster: launch.cluster.as_deref().map(|cluster| narrow(sides(cluster))),
            shared_bytes: launch.local_bytes() as u32,
            arguments,
        })
    }

    /// Makes the settings that the launch needs. Other launches of the function may have changed them.
    pub(super) fn prepare(&self, driver: &Driver) -> Result<(), DeviceError> {
        match self.shared_bytes {
            0 => Ok(()),
            bytes => {
                allow_shared(driver, self.function, bytes).map_err(|error| self.explain(error))
            }
        }
    }

    pub(super) fn enqueue(&self, driver: &Driver) -> Result<(), DeviceError> {
        let Self { grid, block, shared_bytes, .. } = *self;
        let mut cluster = LaunchAttribute { id: CLUSTER_DIMENSION, value: [0; 16] };
        cluster.value[..3].copy_from_slice(&self.cluster.unwrap_or_default());
        let (attributes, attribute_count) = (&raw const cluster, self.cluster.is_some().into());
        let config =
            LaunchConfig { grid, block, shared_bytes, stream: STREAM, attributes, attribute_count };
        let arguments =
            Vec::from_iter(self.arguments.iter().map(|bytes| bytes.as_ptr().cast::<c_void>()));
        // SAFETY: the scheduler has compared the arguments' number and sizes with the signature. What
        // the kernel does is beyond checking, which is why this runs in a process of its own.
        check(unsafe {
            (driver.cuLaunchKernelEx)(&config, self.function, arguments.as_ptr(), ptr::null())
        })
        .map_err(|error| self.explain(error))
    }

    fn explain(&self, error: Error) -> DeviceError {
        let Self { entry, grid, block, shared_bytes, cluster, .. } = self;
        let (status, reason) = match error.0 {
            Error::OUT_OF_RESOURCES => {
                let threads: u32 = block.iter().product();
                (
                    Status::Skipped,
                    format!(
                        "the device has too few registers for {threads} threads of this kernel"
                    ),
                )
            }
            _ => {
                let cluster =
                    cluster.map(|cluster| format!(", cluster {cluster:?}")).unwrap_or_default();
                (
                    Status::Launch,
                    format!("grid {grid:?}, block {block:?}{cluster}, {shared_bytes} shared bytes"),
                )
            }
        };
        error.explained(status, format!("cannot launch `{entry}` ({error}): {reason}"))
    }
}

fn encode(driver: &Driver, map: &TensorMap, buffer: Address) -> Result<Vec<u8>, DeviceError> {
    #[repr(align(64))]
    struct Aligned([u8; TensorMap::BYTES]);
    let mut encoded = Aligned([0; TensorMap::BYTES]);
    // Copies only move bits, so any type of the right size will do.
    let kind = [1, 2, 4, 0, 8].iter().position(|size| *size == map.element_size).unwrap_or(0);
    // SAFETY: each pointer is to as many values as a map of three axes has.
    let status = unsafe {
        (driver.cuTensorMapEncodeTiled)(
            encoded.0.as_mut_ptr(),
            kind as c_int,
            3,
            buffer + map.offset,
            map.extents.as_ptr(),
            map.strides.as_ptr(),
            map.tile.as_ptr(),
            [1; 3].as_ptr(),
            0,
            SWIZZLE_128_BYTES,
            PROMOTE_TO_256_BYTES,
            0,
        )
    };
    check(status).map_err(|error| {
        error.explained(Status::Launch, format!("the driver refuses {map:?} ({error})"))
    })?;
    Ok(encoded.0.into())
}
