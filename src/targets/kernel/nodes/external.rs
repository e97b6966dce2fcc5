//! What the compilers that are run as commands have in common.

use graphrun_kernels::{Compilation, Fault, Status};

/// The outcome of a compiler that has passed its limit.
pub fn too_slow(seconds: f64) -> Compilation {
    let log = format!(
        "the compiler ran for more than {seconds} s; raise `compile_timeout` if it needs longer"
    );
    Compilation(Err(Fault::new(Status::Timeout, log)))
}
