//! The bundled operations. Each has a kernel source, a tuning space and a reference on the host.

mod contraction;
mod dilate;
mod extent;
mod gemm;
mod operation;
mod parameters;
mod softmax;
#[cfg(test)]
mod tests;

pub use contraction::format::NumberFormat;
pub use contraction::problem::{Contraction, Tensor, ZeroPad};
pub use dilate::{Dilate, Shape};
pub use extent::{Extent, Traced, trace};
pub use gemm::problem::{Gemm, ScaleFactors, Strides};
pub use operation::{Operand, Operation, Params, Plan, Tuning};
pub use parameters::MOST_EXTENT;
pub use softmax::problem::Softmax;

pub use crate::source::bundled::SOURCES;
