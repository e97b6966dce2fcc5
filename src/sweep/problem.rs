//! A target's problems, each with its space of variants.

use std::sync::Arc;

use anyhow::Result;
use graphrun_tune::{Space, Value};

use crate::input::Values;

/// How many variants lend their parameters to a reference, in case some do not compile.
const REFERENCE_CANDIDATES: u64 = 8;

/// A target's problems. Each is created only when its turn comes, because there may be millions.
pub struct ProblemsOf<'a, V> {
    pub count: u64,
    pub each: Box<dyn Iterator<Item = Result<ProblemOf<V>>> + 'a>,
}

impl<'a, V: 'a> ProblemsOf<'a, V> {
    pub fn one(problem: ProblemOf<V>) -> Self {
        Self { count: 1, each: Box::new(std::iter::once(Ok(problem))) }
    }
}

/// One problem size, with the variants that can be tried on it.
pub struct ProblemOf<V> {
    /// The name of the problem's sweep, if the target has several sweeps.
    pub sweep: Option<String>,
    /// Distinguishes the problem from the target's others, and names the folder of its outputs. The
    /// label is empty if the target has only one problem.
    pub label: String,
    pub values: Values,
    pub space: Arc<Space>,
    /// The points of the space that the search tries first.
    pub starts: Vec<u64>,
    /// The number of trials, unless the user gives a budget.
    pub budget: Option<u64>,
    pub variants: V,
}

impl<V> ProblemOf<V> {
    /// A problem that belongs to no named sweep, and gives the search no hints.
    pub fn new(label: String, values: Values, space: Arc<Space>, variants: V) -> Self {
        Self { sweep: None, label, values, space, starts: Vec::new(), budget: None, variants }
    }

    pub fn map<W>(self, wrap: impl FnOnce(V) -> W) -> ProblemOf<W> {
        let Self { sweep, label, values, space, starts, budget, variants } = self;
        ProblemOf { sweep, label, values, space, starts, budget, variants: wrap(variants) }
    }

    /// The parameters' names and values at a point of the space.
    pub fn params(&self, point: u64) -> Values {
        params_at(&self.space, point)
    }

    /// A variant's name after the problem's label. Either may be empty.
    pub fn full_name(&self, variant: &str) -> String {
        format!("{} {variant}", self.label).trim().into()
    }

    /// The point with these values, if there is one.
    pub fn point(&self, params: &Values) -> Option<u64> {
        let values: Option<Vec<Value>> =
            self.space.params().iter().map(|param| params.get(&param.name).cloned()).collect();
        self.space.position(&values?)
    }
}

fn params_at(space: &Space, point: u64) -> Values {
    space.params().iter().map(|param| param.name.clone()).zip(space.point(point)).collect()
}

/// The parameters with which a reference may be built: those that are `given`, and for the
/// others the values of a few variants.
pub fn reference_params(space: &Space, given: &Values) -> Vec<Values> {
    let step = space.len().div_ceil(REFERENCE_CANDIDATES).max(1) as usize;
    let of_point =
        |point| Values::from_iter(params_at(space, point).into_iter().chain(given.clone()));
    let mut candidates = Vec::from_iter((0..space.len()).step_by(step).map(of_point));
    candidates.dedup();
    candidates
}
