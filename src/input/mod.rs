//! Reads what the user wrote: documents, formulas, arrays, paths and options.
//!
//! An error about any of them names its place in the user's file.

pub mod array;
pub mod budget;
pub mod choices;
pub mod document;
pub mod encoding;
pub mod error;
pub mod file_names;
pub mod formula;
pub mod operation;
pub mod parse_limit;
pub mod paths;
pub mod values;
