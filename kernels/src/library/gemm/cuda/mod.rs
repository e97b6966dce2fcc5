//! GEMM in CUDA, for NVIDIA GPUs from compute capability 8.0 on. `kernels/cuda/gemm.cu` describes
//! the kernel and its parameters.

mod model;
mod operands;
mod plan;
mod space;
mod variant;

pub(super) use plan::plan;
pub(super) use space::tuning;

pub(super) fn parameter_names() -> Vec<String> {
    variant::Variant::names()
}
