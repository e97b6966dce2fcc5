//! OpenCL's implementation of the back-end traits.

use std::collections::HashMap;
use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;
use std::ptr;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::Device as ClDevice;
use opencl3::error_codes::ClError;
use opencl3::event::{CL_RUNNING, Event};
use opencl3::memory::{Buffer as ClBuffer, CL_MEM_READ_WRITE};
use opencl3::program::Program as ClProgram;
use opencl3::types::CL_BLOCKING;

use super::compile::Compiler;
use super::devices;
use super::driver::{Driver, driver_error};
use super::launch::BoundKernel;
use super::private_cache::PRIVATE_CACHES;
use crate::backend::traits::{Backend, HasStarted, Session};
use crate::model::device::Device;
use crate::model::fault::DeviceError;
use crate::model::job::Launch;
use crate::model::measurement::Measurements;
use crate::model::program::{Binary, Built, Program};

/// Where a worker writes headers for the compiler, relative to its private folder.
const STAGING_FOLDER: &str = "headers";

pub(crate) struct OpenCl;

impl Backend for OpenCl {
    type Session = ClSession;

    fn variables(folder: &Path) -> Vec<(&'static str, OsString)> {
        vec![
            ("POCL_CACHE_DIR", folder.join("pocl").into()),
            ("POCL_KERNEL_CACHE", "1".into()),
            // By default PoCL unrolls a group of two work-items, and then aborts on some barriers.
            ("POCL_FULL_REPLICATION_THRESHOLD", "1".into()),
            ("CUDA_CACHE_PATH", folder.join("cuda").into()),
            ("CUDA_CACHE_DISABLE", "0".into()),
            (PRIVATE_CACHES, folder.into()),
        ]
    }

    fn devices() -> Vec<Device> {
        devices::list().into_iter().map(|(device, _)| device).collect()
    }

    fn open(index: usize) -> Result<ClSession> {
        let (device, handle) =
            devices::list().into_iter().nth(index).context("the device has disappeared")?;
        let open = || {
            let context = Context::from_device(&handle)?;
            let queue = CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE)?;
            Ok::<_, ClError>((context, queue))
        };
        let (context, queue) = open().with_context(|| format!("cannot open {}", device.name))?;
        Ok(ClSession { driver: Driver::of(&device), device, handle, queue, context })
    }
}

/// An open device. It has a context to itself, because cl3 crashes on binaries for several devices.
pub(crate) struct ClSession {
    device: Device,
    driver: Driver,
    handle: ClDevice,
    queue: CommandQueue,
    context: Context,
}

pub(crate) struct LoadedProgram {
    program: ClProgram,
    /// The source, for as long as the binary lacks the code that PoCL compiles at the first launch.
    unrefined: Option<Program>,
}

impl ClSession {
    fn compiler(&self) -> Compiler<'_> {
        Compiler { context: &self.context, handle: self.handle, device: &self.device }
    }
}

impl Session for ClSession {
    type Program = LoadedProgram;
    type Memory = ClBuffer<u8>;
    type Kernel = BoundKernel;
    type Event = Arc<Event>;

    const CANARY: &str = "__kernel void canary(__global float *out) { *out = 1; }";

    const FILL_LOCAL: &str = "
        __kernel void fill_local(__local volatile uint *memory, uint words, uint pattern,
                                 __global volatile uint *started, uint patience) {
            for (uint i = get_local_id(0); i < words; i += get_local_size(0)) memory[i] = pattern;
            if (get_local_id(0) == 0) {
                atomic_inc(started);
                while (patience-- > 0 && *started < get_num_groups(0)) {}
            }
        }";

    fn device(&self) -> &Device {
        &self.device
    }

    fn build(&self, source: &Program) -> Result<(LoadedProgram, Built), DeviceError> {
        let (program, built) = self.compiler().build(source, Path::new(STAGING_FOLDER))?;
        let unrefined = (self.driver == Driver::Pocl).then(|| source.clone());
        Ok((LoadedProgram { program, unrefined }, built))
    }

    fn load(&self, binary: &Binary) -> Option<LoadedProgram> {
        Some(LoadedProgram { program: self.compiler().load(binary)?, unrefined: None })
    }

    fn refine(&self, program: &mut LoadedProgram) -> Option<Binary> {
        // The first query fixes a program's binary, so it takes a second program to get the new
        // code. PoCL answers that second build from its cache, without compiling.
        let (_, built) = self.build(&program.unrefined.take()?).ok()?;
        Some(built.binary)
    }

    fn allocate(&self, size: usize) -> Result<ClBuffer<u8>> {
        // OpenCL has no empty buffer.
        let size = size.max(1);
        // SAFETY: no host pointer is given.
        Ok(unsafe { ClBuffer::create(&self.context, CL_MEM_READ_WRITE, size, ptr::null_mut()) }?)
    }

    fn slice(&self, memory: &ClBuffer<u8>, range: Range<usize>) -> Result<ClBuffer<u8>> {
        // SAFETY: the driver checks that the range lies within the buffer.
        Ok(unsafe { memory.create_sub_buffer(CL_MEM_READ_WRITE, range.start, range.len().max(1)) }?)
    }

    fn write(&self, to: &mut ClBuffer<u8>, offset: usize, bytes: &[u8]) -> Result<(), DeviceError> {
        if !bytes.is_empty() {
            // SAFETY: the call blocks, so `bytes` outlives it; the driver checks the range.
            unsafe { self.queue.enqueue_write_buffer(to, CL_BLOCKING, offset, bytes, &[]) }
                .map_err(driver_error("write a buffer"))?;
        }
        Ok(())
    }

    fn read(
        &self,
        from: &ClBuffer<u8>,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), DeviceError> {
        if !bytes.is_empty() {
            // SAFETY: the call blocks, so `bytes` outlives it; the driver checks the range.
            unsafe { self.queue.enqueue_read_buffer(from, CL_BLOCKING, offset, bytes, &[]) }
                .map_err(driver_error("read a buffer"))?;
        }
        Ok(())
    }

    fn copy(
        &self,
        from: &ClBuffer<u8>,
        to: &mut ClBuffer<u8>,
        size: usize,
    ) -> Result<(), DeviceError> {
        if size > 0 {
            // SAFETY: no host memory is involved, and the driver checks the range.
            unsafe { self.queue.enqueue_copy_buffer(from, to, 0, 0, size, &[]) }
                .map_err(driver_error("copy a buffer"))?;
        }
        Ok(())
    }

    fn fill(&self, to: &mut ClBuffer<u8>, pattern: &[u8], size: usize) -> Result<(), DeviceError> {
        if size > 0 {
            // SAFETY: the driver copies the pattern before it returns, and checks the range.
            unsafe { self.queue.enqueue_fill_buffer(to, pattern, 0, size, &[]) }
                .map_err(driver_error("fill a buffer"))?;
        }
        Ok(())
    }

    fn bind(
        &self,
        program: &LoadedProgram,
        launch: &Launch,
        buffers: &HashMap<&str, &ClBuffer<u8>>,
    ) -> Result<BoundKernel, DeviceError> {
        BoundKernel::new(&program.program, launch, buffers)
    }

    fn resources(&self, kernel: &BoundKernel) -> Measurements {
        kernel.resources(self.handle)
    }

    fn launch(&self, kernel: &BoundKernel) -> Result<Arc<Event>, DeviceError> {
        kernel.enqueue(&self.queue, self.handle).map(Arc::new)
    }

    fn delayed_start(&self, event: &Arc<Event>) -> Option<HasStarted> {
        let event = (self.driver == Driver::Pocl).then(|| Arc::clone(event))?;
        Some(Box::new(move || {
            event.command_execution_status().map_or(true, |status| status.0 <= CL_RUNNING)
        }))
    }

    fn wait(&self, event: &Arc<Event>) -> Result<(), DeviceError> {
        self.queue.flush().and_then(|()| event.wait()).map_err(|error| {
            DeviceError::Crashed(format!(
                "the device failed during the launch ({error}); an invalid memory access is the \
                 usual cause"
            ))
        })
    }

    fn finish(&self) -> Result<(), DeviceError> {
        let crashed = |error| DeviceError::Crashed(format!("the device failed ({error})"));
        self.queue.finish().map_err(crashed)
    }

    fn elapsed_ms(&self, first: &Arc<Event>, last: &Arc<Event>) -> f64 {
        let start = first.profiling_command_start().unwrap_or(0);
        let end = last.profiling_command_end().unwrap_or(0);
        (i128::from(end) - i128::from(start)) as f64 / 1e6
    }
}
