//! The real binary, driven in temporary folders. Kernels run on the CPU's OpenCL device.

mod fixture;

mod commands;
mod replay;
mod t1;
