//! Measures how fast a device copies its own memory. This is done once for each device, and is no
//! node, since no target asks for it.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_kernels::worker::Pool;
use graphrun_kernels::{
    Access, Argument, Buffer, Element, Job, Language, Launch, Layout, Program, Timing,
};

use crate::recipe::{Context, SideRecord};

/// The metric that shows that a target counts its bytes.
pub const RATE: &str = "GB/s";

/// The gigabytes that a plain copy reads and writes in a second, at best.
pub fn of_device(cx: &Context, pool: &Pool) -> Result<Option<f64>> {
    let (device, name) = (pool.device(), Digest::of("copy"));
    let record = SideRecord::new("bandwidth 1", Digest::of_value(&device.identity()));
    if let Some(known) =
        record.get(cx).or((cx.run.policy.dry_run || cx.run.winners.is_some()).then_some(None))
    {
        return Ok(known);
    }
    let text = match device.language {
        Language::OpenCl => {
            "kernel void copy(global const uint4 *a, global uint4 *b) { b[get_global_id(0)] = a[get_global_id(0)]; }"
        }
        Language::Cuda => {
            "__global__ void copy(const uint4 *a, uint4 *b) { int i = blockIdx.x * blockDim.x + threadIdx.x; b[i] = a[i]; }"
        }
    };
    // The buffers are larger than the cache, as far as a quick measurement allows.
    let bytes = (4 * device.cache_size)
        .next_power_of_two()
        .clamp(32 << 20, if device.compute_capability > 0 { 256 << 20 } else { 64 << 20 })
        as usize;
    let buffers = ["a", "b"]
        .map(|name| Buffer::new(name, Element::U32, Layout::dense(&[bytes / 4]), Access::Scratch));
    let arguments = buffers.iter().map(|buffer| Argument::Buffer(buffer.name.clone())).collect();
    let launch = Launch::new("copy", vec![bytes / 16], None, arguments);
    let job = Job {
        programs: vec![name],
        buffers: buffers.into(),
        launches: vec![launch],
        timeout: 60.0,
    };
    let timing = Timing { warmup: Some(1), repeats: Some(5), ..Timing::default() };
    let timed = cx.phase("measure the bandwidth", || {
        pool.lease().attempt(|worker| {
            worker.build(name, &Program::of_text("copy", text, device.language))?;
            worker.race(std::slice::from_ref(&job), &timing)
        })
    })?;
    let least_ms =
        timed.into_iter().flatten().flat_map(|timed| timed.samples.times_ms).min_by(f64::total_cmp);
    let rate = least_ms.map(|time_ms| 2.0 * bytes as f64 / time_ms / 1e6);
    record.set(cx, &rate).map(|()| rate)
}
