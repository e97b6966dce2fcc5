//! The files of Collective Knowledge (CK): manifests, repositories, datasets and the shell text in them.

pub mod dataset;
pub mod dependency;
pub mod meta;
pub mod query;
pub mod repository;
pub mod shell;
pub mod value;
