//! The file formats that graphrun reads, and its errors about them.

mod ck;
mod ck_references;
mod ck_tuning;
mod ck_with;
mod damaged;
mod errors;
mod limits;
mod programs;
mod real_files;
mod recognition;
mod t1;
mod tensile;
mod tensile_corpus;
