//! Reads what the user wrote: documents, formulas, arrays, paths and options.
//!
//! An error about any of them names its place in the user's file.

mod array;
mod budget;
mod choices;
mod definition;
mod document;
mod error;
mod file_names;
mod formula;
mod node;
mod operation;
mod parse_limit;
pub mod paths;
pub mod pattern;
mod resolved_key;
pub mod secrets;
mod unquoted;
mod values;

pub use array::{Array, ArrayType, FileKind, Format, Member};
pub use budget::Budget;
pub use choices::{Assignments, Choices, CkOptions, SearchOptions, options, shell_line};
pub use definition::Definition;
pub use document::{Document, Place};
pub use error::{Exit, mask_credentials, refusal, suggestion};
pub use file_names::{name_to_text, on_disk};
pub use formula::{
    Formula, Misfit, Scope, check_constraints, check_macro_name, device_values, parameters,
};
pub use graphrun_kernels::encoding;
pub use node::{Form, Node, Scalar, Table};
pub use operation::OperationName;
pub use resolved_key::{Lists, ResolvedKey};
pub use values::{Values, describe, problem_name};
