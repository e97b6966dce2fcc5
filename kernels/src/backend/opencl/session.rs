//! OpenCL's implementation of the back-end traits.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::Device as ClDevice;
use opencl3::error_codes::ClError;
use opencl3::event::{CL_RUNNING, Event};
use opencl3::kernel::Kernel;
use opencl3::program::Program as ClProgram;

use super::compile::Compiler;
use super::devices;
use super::driver::Driver;
use super::launch::BoundKernel;
use super::memory::Memory;
use super::private_cache::PRIVATE_CACHES;
use crate::backend::nvidia::{PAUSE, cubin};
use crate::backend::traits::{Backend, HasStarted, Session};
use crate::model::argument::ImageFormat;
use crate::model::device::Device;
use crate::model::encoding;
use crate::model::fault::DeviceError;
use crate::model::job::Launch;
use crate::model::measurement::{LOCAL_BYTES, Measurements};
use crate::model::program::{Binary, Built, Program};
use crate::source::stage::STAGING_FOLDER;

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

    fn devices() -> Result<(Vec<Device>, Vec<PathBuf>)> {
        Ok((devices::list().into_iter().map(|(device, _)| device).collect(), Vec::new()))
    }

    fn open(wanted: Device) -> Result<ClSession> {
        let found =
            devices::list().into_iter().find(|(listed, _)| listed.position == wanted.position);
        let (device, handle) = found.context("the device has disappeared")?;
        let open = || {
            let context = Context::from_device(&handle)?;
            let queue = CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE)?;
            Ok::<_, ClError>((context, queue))
        };
        let (context, queue) = open().with_context(|| format!("cannot open {}", device.name))?;
        let (driver, pause) = (Driver::of(&device), OnceCell::new());
        Ok(ClSession { driver, device, handle, pause, queue, context })
    }
}

/// An open device. It has a context to itself, because cl3 crashes on binaries for several devices.
pub(crate) struct ClSession {
    device: Device,
    driver: Driver,
    handle: ClDevice,
    /// The kernel of [`PAUSE`], if the driver takes it.
    pause: OnceCell<Option<BoundKernel>>,
    queue: CommandQueue,
    context: Context,
}

pub(crate) struct LoadedProgram {
    program: ClProgram,
    /// The source, for as long as the binary lacks the code that PoCL compiles at the first launch.
    unrefined: Option<Program>,
    /// On NVIDIA's driver, the assembler's report.
    report: String,
}

fn report_in(binary: &Binary) -> String {
    encoding::decode(cubin::split(&binary.0[1]).unwrap_or_default().1)
}

impl ClSession {
    fn compiler(&self) -> Compiler<'_> {
        Compiler { context: &self.context, handle: self.handle, device: &self.device }
    }

    fn load_pause(&self) -> Option<BoundKernel> {
        let code = (self.driver == Driver::Nvidia).then(|| PAUSE.to_bytes_with_nul())?;
        let program = ClProgram::create_and_build_from_binary(&self.context, &[code], "").ok()?;
        let launch = Launch::new("pause", vec![1], None, Vec::new());
        BoundKernel::new(&self.context, &program, &launch, |_| None).ok()
    }
}

impl Session for ClSession {
    type Program = LoadedProgram;
    type Memory = Memory;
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
        Ok((LoadedProgram { program, unrefined, report: report_in(&built.binary) }, built))
    }

    fn load(&self, binary: &Binary) -> Option<LoadedProgram> {
        Some(LoadedProgram {
            program: self.compiler().load(binary)?,
            unrefined: None,
            report: report_in(binary),
        })
    }

    fn refine(&self, program: &mut LoadedProgram) -> Option<Binary> {
        // The first query fixes a program's binary, so it takes a second program to get the new
        // code. PoCL answers that second build from its cache, without compiling.
        let (_, built) = self.build(&program.unrefined.take()?).ok()?;
        Some(built.binary)
    }

    fn allocate(&self, size: usize) -> Result<Memory> {
        Memory::buffer(&self.context, size)
    }

    fn allocate_image(&self, format: &ImageFormat) -> Result<Memory> {
        Memory::image(&self.context, format)
    }

    fn slice(&self, memory: &Memory, range: Range<usize>) -> Result<Memory> {
        memory.slice(range)
    }

    fn write(&self, to: &mut Memory, offset: usize, bytes: &[u8]) -> Result<(), DeviceError> {
        to.write(&self.queue, offset, bytes)
    }

    fn read(&self, from: &Memory, offset: usize, bytes: &mut [u8]) -> Result<(), DeviceError> {
        from.read(&self.queue, offset, bytes)
    }

    fn copy(&self, from: &Memory, to: &mut Memory, size: usize) -> Result<(), DeviceError> {
        from.copy(&self.queue, to, size)
    }

    fn fill(&self, to: &mut Memory, pattern: &[u8], size: usize) -> Result<(), DeviceError> {
        to.fill(&self.queue, pattern, size)
    }

    fn bind(
        &self,
        program: &LoadedProgram,
        launch: &Launch,
        buffers: &HashMap<&str, &Memory>,
    ) -> Result<BoundKernel, DeviceError> {
        BoundKernel::new(&self.context, &program.program, launch, |name| {
            Some(buffers.get(name)?.handle())
        })
    }

    fn resources(&self, program: &LoadedProgram, launch: &Launch) -> Result<Measurements> {
        let mut resources = cubin::resources(&program.report, &launch.entry);
        let kernel = Kernel::create(&program.program, &launch.entry);
        let declared = kernel.and_then(|kernel| kernel.get_local_mem_size(self.handle.id()));
        let local_bytes = declared.unwrap_or(0).saturating_add(launch.local_bytes());
        resources.insert(LOCAL_BYTES.into(), local_bytes as f64);
        Ok(resources)
    }

    fn pause(&self) -> Result<(), DeviceError> {
        let pause = self.pause.get_or_init(|| self.load_pause());
        pause.iter().try_for_each(|kernel| self.launch(kernel).map(drop))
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

    fn elapsed_ms(&self, first: &Arc<Event>, last: &Arc<Event>) -> Result<f64, DeviceError> {
        let start = first.profiling_command_start().unwrap_or(0);
        let end = last.profiling_command_end().unwrap_or(0);
        Ok((i128::from(end) - i128::from(start)) as f64 / 1e6)
    }
}
