//! Sets a kernel's arguments and sizes, launches it, and explains the driver's refusal.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::ptr;

use super::driver::{
    Address, Driver, Error, Handle, LaunchAttribute, LaunchConfig, check, unless_refused,
};
use crate::model::argument::Argument;
use crate::model::fault::{DeviceError, Fault, Status};
use crate::model::job::Launch;
use crate::model::tensor_map::TensorMap;

/// The numbers of the driver's settings.
const MAX_DYNAMIC_SHARED_BYTES: c_int = 8;
const ALLOW_LARGE_CLUSTERS: c_int = 14;
const COOPERATIVE: u64 = 2;
const CLUSTER_DIMENSION: u64 = 4;
const EARLY_START: u64 = 6;
const PROMOTE_TO_128_BYTES: c_int = 2;

/// A kernel with its arguments set. Its module and its buffers must outlive it.
pub(crate) struct BoundKernel {
    pub(super) function: Handle,
    entry: String,
    grid: [u32; 3],
    block: [u32; 3],
    cluster: Option<[u32; 3]>,
    is_cooperative: bool,
    starts_early: bool,
    pub(super) shared_bytes: u32,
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
                Argument::Pointers(names) => {
                    address(&Argument::pointer_table(names))?.to_le_bytes().into()
                }
                Argument::Null => Argument::NULL_BYTES.into(),
                Argument::Local(_) => continue,
                Argument::Sampler(_) => return Err(refuse("CUDA has no samplers".into())),
            });
        }
        // The source may ask for a cluster of more than 8 blocks too. A card without clusters refuses.
        // SAFETY: the function belongs to a module that is loaded.
        unless_refused(check(unsafe {
            (driver.cuFuncSetAttribute)(function, ALLOW_LARGE_CLUSTERS, 1)
        }))?;
        Ok(Self {
            function,
            is_cooperative: launch.is_cooperative,
            starts_early: launch.starts_early,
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

    pub(super) fn enqueue(&self, driver: &Driver, stream: Handle) -> Result<(), DeviceError> {
        let Self { grid, block, shared_bytes, .. } = *self;
        let cluster = self.cluster.map(|sides| LaunchAttribute::new(CLUSTER_DIMENSION, &sides));
        let cooperative = self.is_cooperative.then(|| LaunchAttribute::new(COOPERATIVE, &[1]));
        let early = self.starts_early.then(|| LaunchAttribute::new(EARLY_START, &[1]));
        let listed = Vec::from_iter(cluster.into_iter().chain(cooperative).chain(early));
        let (attributes, attribute_count) = (listed.as_ptr(), listed.len() as u32);
        let config =
            LaunchConfig { grid, block, shared_bytes, stream, attributes, attribute_count };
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
            Error::COOPERATIVE_LAUNCH_TOO_LARGE => {
                let blocks: u64 = grid.iter().map(|side| u64::from(*side)).product();
                (Status::Skipped, format!("the device cannot run {blocks} of its blocks at once"))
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
    // The driver wants an array of strides even for one axis.
    let strides = [&map.strides[..], &[0]].concat();
    // SAFETY: each pointer is to a value for each of the map's axes, which are at most five.
    let status = unsafe {
        (driver.cuTensorMapEncodeTiled)(
            encoded.0.as_mut_ptr(),
            map.data_type as c_int,
            map.extents.len() as u32,
            buffer + map.offset,
            map.extents.as_ptr(),
            strides.as_ptr(),
            map.tile.as_ptr(),
            [1; 5].as_ptr(),
            0,
            map.swizzle as c_int,
            PROMOTE_TO_128_BYTES,
            0,
        )
    };
    check(status).map_err(|error| {
        error.explained(Status::Launch, format!("the driver refuses {map:?} ({error})"))
    })?;
    Ok(encoded.0.into())
}
