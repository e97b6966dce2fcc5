//! Expressions in a subset of Python, constrained spaces of parameters, and searches over them.
//!
//! `plan` and `replay` need these without a device. The language is that of T1 files, which tuners'
//! users know. Each expression is compiled once, because a constraint may be evaluated millions of times.

mod error;
mod expr;
mod search;
mod space;
mod term;
mod value;

pub use error::Error;
pub use expr::Expr;
pub use search::{Search, Strategy};
pub use space::{Parameter, Space};
pub use term::{Operator, Term};
pub use value::Value;
