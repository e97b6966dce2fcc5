//! The workload of an operation of the library, which brings its own source, search space and
//! reference.

mod arguments;
mod fixed;
mod gemm;
mod problem;
mod reference;
mod sources;
mod tracing;
mod variables;
mod workload;

pub use fixed::FixedParams;
pub use problem::OperationProblem;
pub use tracing::{Numbers, Plain, Product, traced_plan};
pub use workload::LibraryKernel;
