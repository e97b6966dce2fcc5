//! The space of a call from Python, whose restrictions may be beyond graphrun's own expressions.

use std::path::Path;

use anyhow::Result;
use graphrun_tune::{Expr, Parameter, Search, Space, Strategy, Value};
use serde_json::json;

use super::caller::ask;
use super::request::RequestSpace;

/// How many random points the package tests, to estimate how many pass.
const SAMPLE: usize = 2048;
/// If at most about this many points pass, the package lists them. They may be too rare to hit.
const MOST_LISTED: u64 = 20_000;

/// Returns the space, and how many of its points are allowed. That is an estimate if the package
/// tests the points one by one, as the search comes to them.
pub fn of_request(socket: &Path, given: &RequestSpace) -> Result<(Space, u64)> {
    let param = |(name, values): &(String, Vec<Value>)| Parameter {
        name: name.clone(),
        values: values.clone(),
    };
    let params = Vec::from_iter(given.params.iter().map(param));
    let names = Vec::from_iter(params.iter().map(|param| param.name.clone()));
    let is_closed =
        |expr: &Expr| expr.names().iter().all(|name| names.iter().any(|own| own == name));
    let parsed = given.constraints.iter().filter_map(|text| Expr::parse(text).ok());
    let constraints = Vec::from_iter(parsed.filter(is_closed));
    let (space, applied) = match Space::new(params.clone(), &constraints, &|_| None) {
        Ok(space) => (space, constraints.len()),
        // Python may evaluate what we cannot, and otherwise raises the error that its user expects.
        Err(_) => (Space::new(params, &[], &|_| None)?, 0),
    };
    let mut size = space.len();
    if size > 0 && applied == given.constraints.len() && !given.has_tests {
        return Ok((space, size));
    }
    if size > MOST_LISTED {
        let mut search = Search::new(&space, Strategy::Random, 0, &[]);
        let sample = std::iter::repeat_with(|| search.propose()).flatten().take(SAMPLE);
        let sample = Vec::from_iter(sample.map(|index| space.point(index)));
        let allowed: u64 = ask(socket, &json!({ "count_allowed": sample }))?;
        size = (allowed as f64 / SAMPLE as f64 * size as f64) as u64;
    }
    if size <= MOST_LISTED {
        let points: Vec<Vec<Value>> = ask(socket, &json!({ "list_allowed": true }))?;
        return Ok((Space::from_points(&names, &points)?, points.len() as u64));
    }
    // If the package is gone, the question about the point's variant reports that.
    let socket = socket.to_owned();
    let is_allowed = move |point: &[Value]| {
        ask(&socket, &json!({ "count_allowed": [point] })).map_or(true, |count: u64| count == 1)
    };
    Ok((space.with_test(is_allowed), size))
}
