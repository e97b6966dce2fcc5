//! The real binary, driven in temporary folders. Kernels run on the CPU's OpenCL device.

mod support;

mod audit;
mod commands;
mod compatibility;
mod docs;
mod engine;
mod examples;
mod frontends;
mod kernels;
mod projects;
mod shipping;
