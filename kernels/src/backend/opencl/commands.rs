//! Enqueues a shipped variant's commands on an application's own queue.

use std::collections::HashMap;
use std::ptr;

use anyhow::{Context as _, Result, bail};
use opencl3::command_queue::{
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CommandQueue, enqueue_copy_buffer, enqueue_fill_buffer,
};
use opencl3::context::Context;
use opencl3::device::Device as ClDevice;
use opencl3::error_codes::ClError;
use opencl3::event::Event;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program as ClProgram;
use opencl3::types::cl_mem;

use super::launch::BoundKernel;
use crate::model::steps::Command;

/// `buffers` has the application's own, which the caller has found large enough.
pub(crate) fn enqueue<'a>(
    context: &Context,
    queue: &CommandQueue,
    programs: &[Option<ClProgram>],
    mut buffers: HashMap<&'a str, cl_mem>,
    commands: &'a [Command],
) -> Result<()> {
    let is_out_of_order = queue.properties()? & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0;
    let keep_order = || {
        // SAFETY: the list of events is empty.
        is_out_of_order.then(|| unsafe { queue.enqueue_barrier_with_wait_list(&[]) }).transpose()
    };
    // The driver keeps a released buffer until the launches that use it have ended.
    let mut scratch = Vec::new();
    for command in commands {
        keep_order()?;
        let named = |name: &str| {
            buffers.get(name).copied().with_context(|| format!("there is no buffer `{name}`"))
        };
        match command {
            Command::Scratch { buffer, bytes } => {
                // SAFETY: no memory of the host is passed.
                let memory = unsafe {
                    Buffer::<u8>::create(
                        context,
                        CL_MEM_READ_WRITE,
                        (*bytes).max(1),
                        ptr::null_mut(),
                    )
                };
                buffers.insert(buffer, scratch.push_mut(memory?).get());
            }
            Command::Fill { bytes: 0, .. } | Command::Copy { bytes: 0, .. } => {}
            Command::Fill { buffer, bytes, pattern } => {
                let (to, start) = (named(buffer)?, pattern.as_ptr().cast());
                // SAFETY: the driver copies the pattern, whose length it is given, and checks the size.
                let event = unsafe {
                    enqueue_fill_buffer(
                        queue.get(),
                        to,
                        start,
                        pattern.len(),
                        0,
                        *bytes,
                        0,
                        ptr::null(),
                    )
                };
                drop(Event::new(event.map_err(ClError)?));
            }
            Command::Copy { from, to, bytes } => {
                let (from, to) = (named(from)?, named(to)?);
                // SAFETY: both handles are live, and the driver checks the size.
                let event = unsafe {
                    enqueue_copy_buffer(queue.get(), from, to, 0, 0, *bytes, 0, ptr::null())
                };
                drop(Event::new(event.map_err(ClError)?));
            }
            Command::ForCuda => bail!("OpenCL has neither symbols nor arrays of pointers"),
            Command::Launch(launch) => {
                let program =
                    programs[launch.program].as_ref().context("a program has not been built")?;
                let kernel = BoundKernel::new(context, program, launch, |name| named(name).ok())?;
                kernel.enqueue(queue, ClDevice::new(context.default_device()))?;
            }
        }
    }
    Ok(keep_order().map(drop)?)
}
