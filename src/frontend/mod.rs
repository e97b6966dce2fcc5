//! The front ends. Each reads one file format and lowers it to targets.

pub mod ck;
pub mod manifest;
mod options;
pub mod python;
pub mod t1;
pub mod tensile;
