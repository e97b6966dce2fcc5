//! Matrix multiplication: `D = alpha op(A) op(B) + beta C`, column-major as in BLAS.

mod cuda;
mod gpu;
mod operation;
mod plan;
pub(super) mod problem;
pub(super) mod reference;
mod space;
mod starts;
#[cfg(test)]
mod tests;
mod thin;
mod variant;
