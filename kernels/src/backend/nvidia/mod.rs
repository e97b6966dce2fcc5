//! What NVIDIA's OpenCL and CUDA have in common: the form of their machine code, the assembler's
//! report, the card's sensors, and a kernel that only waits.

pub(crate) mod cubin;
pub(crate) mod nvml;

use std::ffi::CStr;

/// The PTX of a kernel named `pause`, which keeps the device busy for some 100 microseconds.
pub(crate) const PAUSE: &CStr =
    c".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry pause() {
    .reg .u64 end, now; .reg .pred waits;
    mov.u64 end, %clock64; add.u64 end, end, 180000;
    again: mov.u64 now, %clock64; setp.lt.u64 waits, now, end; @waits bra again;
    ret;
}";
