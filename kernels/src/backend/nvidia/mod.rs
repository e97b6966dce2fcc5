//! What NVIDIA's OpenCL and CUDA have in common: the form of their machine code, the assembler's
//! report, and the card's sensors.

pub(crate) mod cubin;
pub(crate) mod nvml;
