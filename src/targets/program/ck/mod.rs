//! The files of Collective Knowledge (CK): manifests, repositories and datasets.

pub mod dataset;
pub mod dependency;
pub mod meta;
pub mod query;
pub mod repository;
pub mod value;
