//! Softmax of each row of a matrix.

mod cuda;
mod opencl;
mod operation;
pub(super) mod problem;
