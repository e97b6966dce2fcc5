//! The run variables in which CK's programs describe the problems of the operations.

use crate::frontend::ck::program::{CkProgram, THRESHOLD};
use crate::input::OperationName;

pub const SEED: &str = "CK_SEED";
pub const GEMM: [&str; 5] =
    ["CK_GEMM_M", "CK_GEMM_N", "CK_GEMM_K", "CK_GEMM_ALPHA", "CK_GEMM_BETA"];
/// The two ways in which softmax manifests give their sizes.
pub const PLANES: [&str; 3] = ["CK_BSIZE", "CK_HEIGHT", "CK_WIDTH"];
pub const TENSOR: [&str; 4] = ["CK_IN_SHAPE_N", "CK_IN_SHAPE_C", "CK_IN_SHAPE_H", "CK_IN_SHAPE_W"];

/// The variables that an operation reads, and those among them that have no default.
pub fn of(
    program: &CkProgram,
    operation: OperationName,
) -> (Vec<&'static str>, &'static [&'static str]) {
    let (sizes, needed): (&[_], &[_]) = match operation {
        OperationName::Gemm => (&GEMM, &GEMM[..3]),
        OperationName::Softmax if program.meta.run_vars.contains_key(PLANES[2]) => {
            (&PLANES, &PLANES[1..])
        }
        OperationName::Softmax => (&TENSOR, &TENSOR[1..2]),
        OperationName::Dilate => return (vec![THRESHOLD], &[]),
    };
    ([sizes, &[SEED, THRESHOLD]].concat(), needed)
}
