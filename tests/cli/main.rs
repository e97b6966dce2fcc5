//! The real binary, driven in temporary folders. Kernels run on the CPU's OpenCL device.

mod support;

mod audit;
mod projects;
mod shipping;
mod commands;
mod compatibility;
mod docs;
mod engine;
mod examples;
mod frontends;
mod kernels;
