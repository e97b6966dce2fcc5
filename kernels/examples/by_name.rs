//! Takes a kernel by name and launches it. Only the first run compiles.
//!
//!     cargo run -p graphrun-kernels --example by_name -- kernels/examples/cl [PACK ...]
#![expect(unsafe_code, reason = "opencl3 marks launches and buffers as unsafe")]

use anyhow::{Context, Result, ensure};
use graphrun_kernels::opencl3::command_queue::CommandQueue;
use graphrun_kernels::opencl3::kernel::ExecuteKernel;
use graphrun_kernels::opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR};
use graphrun_kernels::opencl3::types::CL_BLOCKING;
use graphrun_kernels::{BuildOptions, Registry, RegistryBuilder, default_context};

const LENGTH: usize = 1024;
const UNROLL: usize = 4;

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let folder = arguments.next().context("usage: by_name FOLDER [PACK ...]")?;
    let builder = arguments.fold(Registry::builder().folder(folder), RegistryBuilder::pack);
    let registry = builder.open(default_context()?)?;

    let kernel = registry.kernel("saxpy", &BuildOptions::new().define("UNROLL", UNROLL))?;
    for warning in registry.take_warnings() {
        eprintln!("warning: {warning}");
    }

    let context = registry.context();
    let queue = CommandQueue::create_default(context, 0)?;
    let mut values: Vec<f32> = (0..LENGTH).map(|index| index as f32).collect();
    let host = values.as_mut_ptr().cast();
    // SAFETY: both buffers copy `LENGTH` floats, the arguments are those that the kernel declares,
    // it stays within the buffers, and the read blocks.
    unsafe {
        let x = Buffer::<f32>::create(context, CL_MEM_COPY_HOST_PTR, LENGTH, host)?;
        let y = Buffer::<f32>::create(context, CL_MEM_COPY_HOST_PTR, LENGTH, host)?;
        ExecuteKernel::new(&kernel)
            .set_arg(&2.0_f32)
            .set_arg(&x)
            .set_arg(&y)
            .set_global_work_size(LENGTH / UNROLL)
            .enqueue_nd_range(&queue)?;
        queue.enqueue_read_buffer(&y, CL_BLOCKING, 0, &mut values, &[])?;
    }

    let is_right = values.iter().enumerate().all(|(index, y)| *y == 3.0 * index as f32);
    ensure!(is_right, "saxpy gave a wrong answer");
    println!("saxpy is right; programs compiled: {}", registry.compilations());
    Ok(())
}
