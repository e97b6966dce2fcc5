//! The files of Collective Knowledge (CK): manifests, repositories, datasets and the shell text in them.

mod dataset;
mod dependency;
mod meta;
mod query;
mod repository;
mod shell;
mod value;

pub use dataset::Dataset;
pub use dependency::{Dependency, dependencies};
pub use meta::{Command, Meta, PostProcessing, Reference, Script};
pub use query::{Query, admits_linux, split};
pub use repository::{Entry, MODULES, Repositories, is_uid};
pub use shell::{Mark, Meaning, expand, quoted, value_word};
pub use value::{Variables, finite, or, positive, text};
