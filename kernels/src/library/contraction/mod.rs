//! Tensor contractions, and products in the types that GEMM's own kernel does not read.
//!
//! A contraction runs on the tuned GEMM. One launch gathers each factor into a dense matrix of real
//! numbers, GEMM multiplies the two, and a last launch scales the sums and scatters them into D.

pub(super) mod format;
mod operation;
mod plan;
pub(super) mod problem;
mod reference;
#[cfg(test)]
mod tests;
