//! The crate's public behaviour, in one binary.

mod expressions;
mod fuzz;
mod recorded;
mod search;
mod spaces;

use graphrun_tune::{Error, Expr, Parameter, Space, Value};

fn eval(text: &str) -> Result<Value, Error> {
    Expr::parse(text)?.eval(&constant)
}

fn constant(name: &str) -> Option<Value> {
    match name {
        "n" => Some(Value::Int(12)),
        "device.local_memory" => Some(Value::Int(49152)),
        "device.type" => Some("gpu".into()),
        "device.extensions" => Some(vec!["cl_khr_fp16".into(), "cl_khr_fp64".into()].into()),
        _ => None,
    }
}

/// A space whose parameters' values are given as expressions.
fn space(params: &[(&str, &str)], constraints: &[&str]) -> Result<Space, Error> {
    let parameter = |(name, values): &(&str, &str)| match eval(values).unwrap() {
        Value::List(values) => Parameter { name: (*name).into(), values: values.to_vec() },
        other => panic!("{other} is not a list"),
    };
    let constraints: Vec<_> = constraints.iter().map(|text| Expr::parse(text).unwrap()).collect();
    Space::new(params.iter().map(parameter).collect(), &constraints, &constant)
}
