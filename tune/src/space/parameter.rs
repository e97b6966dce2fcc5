//! The parameters that span a space.

use crate::value::Value;

/// A tunable parameter.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    /// The parameter's name in constraints.
    pub name: String,
    /// The values that the parameter may take.
    pub values: Vec<Value>,
}
