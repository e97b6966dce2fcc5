//! A space: the points of a cross product that pass its constraints, numbered but never listed.
//!
//! Parameters that no constraint links fall into separate groups, and each group is one decision
//! diagram. A point's number is its place in the order of nested loops over the parameters.

mod conditions;
mod diagram;
mod enumerate;
mod integers;
mod parameter;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use diagram::Diagram;
pub use parameter::Parameter;

use crate::error::{Error, Result};
use crate::expr::{Expr, equal};
use crate::value::Value;

const MAX_PARAMETERS: usize = 256;

/// The valid combinations of some parameters' values.
#[derive(Clone, Debug)]
pub struct Space {
    params: Vec<Parameter>,
    /// For each parameter, the diagram that holds it.
    group_of: Vec<usize>,
    diagrams: Vec<Diagram>,
    permutations: u128,
    len: u64,
    test: Option<Test>,
}

#[derive(Clone)]
struct Test(Arc<Predicate>);
type Predicate = dyn Fn(&[Value]) -> bool + Send + Sync;

impl fmt::Debug for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Test")
    }
}

impl Space {
    /// The points that make every constraint true. A name in a constraint is a parameter or else
    /// one of the `constants`. A constraint that cannot be evaluated at some point is an error,
    /// unless another one excludes that point.
    pub fn new(
        params: Vec<Parameter>,
        constraints: &[Expr],
        constants: &dyn Fn(&str) -> Option<Value>,
    ) -> Result<Self> {
        let (params, permutations) = checked(params)?;
        let (group_of, diagrams) = enumerate::diagrams(&params, constraints, constants)?;
        Self::assemble(params, group_of, diagrams, permutations)
    }

    /// The space of just these points, each with one value for each of the `names`. A parameter's
    /// numbers come in ascending order, and its other values after them, in order of their text.
    pub fn from_points(names: &[String], points: &[Vec<Value>]) -> Result<Self> {
        if points.iter().any(|point| point.len() != names.len()) {
            return Err(Error::new("every point needs one value for each parameter"));
        }
        let column = |(position, name): (usize, &String)| Parameter {
            name: name.clone(),
            values: points.iter().map(|point| point[position].clone()).collect(),
        };
        let (mut params, permutations) = checked(names.iter().enumerate().map(column).collect())?;
        params.iter_mut().for_each(|param| param.values.sort_by(ascending));
        let locate = |(param, value): (&Parameter, &Value)| {
            param.values.partition_point(|other| ascending(other, value).is_lt()) as u32
        };
        let mut rows: Vec<Vec<u32>> =
            points.iter().map(|point| params.iter().zip(point).map(locate).collect()).collect();
        rows.sort_unstable();
        rows.dedup();
        Self::assemble(params, vec![0; names.len()], vec![Diagram::of_rows(&rows)], permutations)
    }

    fn assemble(
        params: Vec<Parameter>,
        group_of: Vec<usize>,
        diagrams: Vec<Diagram>,
        permutations: u128,
    ) -> Result<Self> {
        let count = diagrams
            .iter()
            .fold(1, |n: u64, diagram| n.saturating_mul(diagram.count(diagram.root)));
        if count == u64::MAX {
            return Err(Error::new(
                "the space has more than 2^64 valid points; tune fewer parameters at once",
            ));
        }
        Ok(Self { params, group_of, diagrams, permutations, len: count, test: None })
    }

    /// Adds a condition that is no expression. It changes neither the points' numbers nor their
    /// count: a search asks it about each point that it is about to propose.
    #[must_use]
    pub fn with_test(self, test: impl Fn(&[Value]) -> bool + Send + Sync + 'static) -> Self {
        Self { test: Some(Test(Arc::new(test))), ..self }
    }

    pub(crate) fn passes_test(&self, index: u64) -> bool {
        self.test.as_ref().is_none_or(|Test(test)| test(&self.point(index)))
    }

    /// The parameters, without repeated values.
    pub fn params(&self) -> &[Parameter] {
        &self.params
    }

    /// The size of the cross product, before constraints.
    pub fn permutations(&self) -> u128 {
        self.permutations
    }

    /// The number of valid points.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether no point is valid.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The values of a point. The last parameter varies fastest. Panics unless `index < len()`.
    pub fn point(&self, index: u64) -> Vec<Value> {
        let choices = self.params.iter().zip(self.coordinates(index));
        choices.map(|(param, choice)| param.values[choice as usize].clone()).collect()
    }

    /// The index of the point with these values, if it is valid.
    pub fn position(&self, values: &[Value]) -> Option<u64> {
        if values.len() != self.params.len() {
            return None;
        }
        let locate = |(param, value): (&Parameter, &Value)| {
            let same = param.values.iter().position(|other| other == value);
            same.or_else(|| param.values.iter().position(|other| equal(other, value)))
                .map(|at| at as u32)
        };
        self.index(&self.params.iter().zip(values).map(locate).collect::<Option<Vec<_>>>()?)
    }

    /// For each parameter, the position of a point's value among its values.
    pub(crate) fn coordinates(&self, mut index: u64) -> Vec<u32> {
        assert!(index < self.len, "point {index} of a space of {}", self.len);
        let mut walk = Walk::new(self);
        let choose = |&group: &usize| {
            let others = walk.others(group);
            let edge = self.diagrams[group].edge_holding(walk.at[group], index / others);
            index -= edge.before * others;
            walk.follow(group, edge.target, others);
            edge.choice
        };
        self.group_of.iter().map(choose).collect()
    }

    /// The inverse of [`Self::coordinates`].
    pub(crate) fn index(&self, coordinates: &[u32]) -> Option<u64> {
        if self.is_empty() {
            return None;
        }
        let mut walk = Walk::new(self);
        let mut index = 0;
        for (&group, &choice) in self.group_of.iter().zip(coordinates) {
            let edge = self.diagrams[group].edge_for(walk.at[group], choice)?;
            let others = walk.others(group);
            index += edge.before * others;
            walk.follow(group, edge.target, others);
        }
        Some(index)
    }
}

/// A walk down all the diagrams at once, in the order of the parameters.
struct Walk<'a> {
    diagrams: &'a [Diagram],
    at: Vec<u32>,
    /// The number of points that agree with the choices so far.
    remaining: u64,
}

impl<'a> Walk<'a> {
    fn new(space: &'a Space) -> Self {
        let at = space.diagrams.iter().map(|diagram| diagram.root).collect();
        Self { diagrams: &space.diagrams, at, remaining: space.len }
    }

    /// The number of ways to choose the remaining parameters of all other groups.
    fn others(&self, group: usize) -> u64 {
        self.remaining / self.diagrams[group].count(self.at[group])
    }

    fn follow(&mut self, group: usize, target: u32, others: u64) {
        self.at[group] = target;
        self.remaining = others * self.diagrams[group].count(target);
    }
}

/// Orders numbers by size, and after them all other values by their text.
pub(crate) fn ascending(a: &Value, b: &Value) -> std::cmp::Ordering {
    let size = |value: &Value| value.as_f64().unwrap_or(f64::INFINITY);
    let by_text = || if a == b { std::cmp::Ordering::Equal } else { a.repr().cmp(&b.repr()) };
    size(a).total_cmp(&size(b)).then_with(by_text)
}

/// Checks the parameters and removes repeated values. Also returns the size of their cross product.
fn checked(mut params: Vec<Parameter>) -> Result<(Vec<Parameter>, u128)> {
    if params.len() > MAX_PARAMETERS {
        let count = params.len();
        return Err(Error::new(format!(
            "the space has {count} parameters; the limit is {MAX_PARAMETERS}"
        )));
    }
    let mut names = HashSet::new();
    let mut permutations: u128 = 1;
    for Parameter { name, values } in &mut params {
        if !names.insert(name.clone()) {
            return Err(Error::new(format!("the parameter `{name}` is declared twice")));
        }
        if values.is_empty() {
            return Err(Error::new(format!("the parameter `{name}` has no values")));
        }
        let mut seen = HashSet::new();
        values.retain(|value| {
            let mut key = Vec::new();
            value.encode(&mut key);
            seen.insert(key)
        });
        permutations = permutations.checked_mul(values.len() as u128).ok_or_else(|| {
            Error::new("the space has more than 2^128 combinations; tune fewer parameters at once")
        })?;
    }
    Ok((params, permutations))
}
