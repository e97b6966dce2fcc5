//! Sets a kernel's arguments, enqueues it, and explains a driver's refusal.

use std::ptr;

use anyhow::anyhow;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::Device as ClDevice;
use opencl3::error_codes::{
    CL_DEVICE_NOT_AVAILABLE, CL_INVALID_WORK_GROUP_SIZE, CL_MEM_OBJECT_ALLOCATION_FAILURE,
    CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES, ClError,
};
use opencl3::event::Event;
use opencl3::kernel::{Kernel, set_kernel_arg};
use opencl3::memory::Sampler as ClSampler;
use opencl3::memory::{CL_ADDRESS_NONE, CL_FILTER_NEAREST};
use opencl3::program::Program as ClProgram;
use opencl3::types::cl_mem;

use crate::model::argument::{Argument, Sampler};
use crate::model::fault::{DeviceError, Fault, Status};
use crate::model::job::Launch;

/// A kernel with its arguments set. The buffers must outlive it.
pub(crate) struct BoundKernel {
    kernel: Kernel,
    launch: Launch,
    _samplers: Vec<ClSampler>,
}

impl BoundKernel {
    pub(super) fn new(
        context: &Context,
        program: &ClProgram,
        launch: &Launch,
        buffer_named: impl Fn(&str) -> Option<cl_mem>,
    ) -> Result<Self, DeviceError> {
        let entry = &launch.entry;
        let refuse = |reason| DeviceError::from(Fault::new(Status::Launch, reason));
        let axes = launch.global.len();
        if !(1..=3).contains(&axes)
            || launch.local.as_ref().is_some_and(|local| local.len() != axes)
        {
            return Err(refuse(format!(
                "`{entry}` needs one to three global sizes, and as many local ones"
            )));
        }
        let kernel = Kernel::create(program, entry)
            .map_err(|error| refuse(format!("cannot create kernel `{entry}`: {error}")))?;
        let mut samplers = Vec::new();
        for (argument, index) in launch.arguments.iter().zip(0..) {
            // SAFETY: the pointer is to as many bytes as the size says, which the driver copies.
            let set_bytes = |bytes: &[u8]| unsafe {
                set_kernel_arg(kernel.get(), index, bytes.len(), bytes.as_ptr().cast())
                    .map_err(ClError)
            };
            let set = match argument {
                Argument::Scalar(scalar) => set_bytes(scalar.bytes()),
                Argument::Value(_, bytes) => set_bytes(bytes),
                Argument::Null => set_bytes(&Argument::NULL_BYTES),
                Argument::TensorMap(_) | Argument::Pointers(_) => {
                    return Err(refuse("only CUDA has tensor maps and arrays of pointers".into()));
                }
                Argument::Sampler(Sampler { normalized, address, filter }) => {
                    let address = CL_ADDRESS_NONE + *address as u32;
                    let filter = CL_FILTER_NEAREST + *filter as u32;
                    ClSampler::create(context, (*normalized).into(), address, filter).and_then(
                        |sampler| {
                            // SAFETY: the value is a live sampler's handle.
                            unsafe { kernel.set_arg(index, &samplers.push_mut(sampler).get()) }
                        },
                    )
                }
                Argument::Buffer(name) => {
                    let memory = buffer_named(name)
                        .ok_or_else(|| refuse(format!("there is no buffer `{name}`")))?;
                    // SAFETY: the value is a live buffer's handle.
                    unsafe { kernel.set_arg(index, &memory) }
                }
                // SAFETY: only a size is passed, and no pointer. OpenCL refuses a size of zero.
                Argument::Local(bytes) => unsafe {
                    kernel.set_arg_local_buffer(index, (*bytes).max(1))
                },
            };
            set.map_err(|error| {
                refuse(format!(
                    "the driver refuses argument {} of kernel `{entry}` ({error}); check its type",
                    index + 1
                ))
            })?;
        }
        Ok(Self { kernel, launch: launch.clone(), _samplers: samplers })
    }

    pub(super) fn enqueue(
        &self,
        queue: &CommandQueue,
        device: ClDevice,
    ) -> Result<Event, DeviceError> {
        let Launch { global, local, .. } = &self.launch;
        let local = local.as_ref().map_or(ptr::null(), |sizes| sizes.as_ptr());
        // SAFETY: `new` has checked that both lists have as many sizes as we say. What the kernel
        // does is beyond checking, which is why this runs in a process of its own.
        let event = unsafe {
            queue.enqueue_nd_range_kernel(
                self.kernel.get(),
                global.len() as u32,
                ptr::null(),
                global.as_ptr(),
                local,
                &[],
            )
        };
        event.map_err(|error| self.explain_refusal(device, error))
    }

    fn explain_refusal(&self, device: ClDevice, error: ClError) -> DeviceError {
        let Self { kernel, launch, .. } = self;
        let Launch { entry, global, local, .. } = launch;
        let local = local.as_deref().unwrap_or_default();
        let items: usize = local.iter().product();
        let most = kernel.get_work_group_size(device.id()).unwrap_or(usize::MAX);
        let required = kernel.get_compile_work_group_size(device.id()).unwrap_or_default();
        let (status, reason) = match error.0 {
            CL_OUT_OF_HOST_MEMORY | CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_DEVICE_NOT_AVAILABLE => {
                return anyhow!("the driver failed to launch `{entry}`: {error}").into();
            }
            CL_INVALID_WORK_GROUP_SIZE
                if global.iter().zip(local).any(|(all, group)| !all.is_multiple_of(*group)) =>
            {
                (
                    Status::Launch,
                    format!(
                        "the global size {global:?} is not a multiple of the local size {local:?}"
                    ),
                )
            }
            CL_INVALID_WORK_GROUP_SIZE
                if required.iter().any(|&side| side > 0)
                    && (local.is_empty() || !required.starts_with(local)) =>
            {
                (
                    Status::Launch,
                    format!("the kernel requires the local size {required:?}, and got {local:?}"),
                )
            }
            // NVIDIA understates this limit, so it is used to explain a refusal but never to skip a
            // launch.
            CL_INVALID_WORK_GROUP_SIZE | CL_OUT_OF_RESOURCES if items > most => (
                Status::Skipped,
                format!("the device has too few registers for {items} work-items of this kernel"),
            ),
            _ => (Status::Launch, format!("global size {global:?}, local size {local:?}")),
        };
        Fault::new(status, format!("cannot launch `{entry}` ({error}): {reason}")).into()
    }
}
