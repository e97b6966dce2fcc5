//! What a manifest says about the sweep of a kernel or a program: problems, space and metrics.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::{Measurements, TIME_MS, is_measurement};
use graphrun_tune::{Parameter, Space};

use crate::input::{Formula, Misfit, Place, Scope, Values, parameters};
use crate::recipe::Plan;
use crate::results::{Metrics, figure};

#[derive(Clone)]
pub struct SweepSpec {
    pub name: String,
    /// Each problem's label and variables. There is at least one problem.
    pub problems: Vec<(String, Values)>,
    pub params: Vec<Parameter>,
    /// The parameters whose values depend on the problem: each one's position, and its formula.
    pub computed_params: BTreeMap<usize, Formula>,
    /// Where the user's file lists the parameters.
    pub params_place: Place,
    pub constraints: Vec<Formula>,
    pub metrics: Vec<(String, Formula)>,
    /// What a variant's measurements must meet for it to win.
    pub requirements: Vec<Formula>,
    pub timeout: f64,
}

impl SweepSpec {
    /// The parameters, with their values for one problem on one device.
    pub fn params_in(&self, scope: &Scope) -> Result<Vec<Parameter>> {
        let each = self.params.iter().enumerate().map(|(position, param)| {
            let Some(formula) = self.computed_params.get(&position) else {
                return Ok(param.clone());
            };
            Scope::listed(&param.name, formula.value(scope)?, &self.params_place.at(&param.name))
        });
        parameters(each, &self.params_place)
    }

    pub fn space(&self, scope: &Scope) -> Result<Space> {
        scope.space(self.params_in(scope)?, &self.constraints, &self.params_place)
    }

    /// A line that tells the user of an unchecked sweep how to add a check.
    pub fn how_to_check(&self) -> Option<String> {
        let first = |param: &Parameter| {
            Some(format!("{} = {}", param.name, serde_json::to_string(param.values.first()?).ok()?))
        };
        let params = Vec::from_iter(self.params.iter().filter_map(first)).join(", ");
        Some(format!(
            "to check the variants against one that you trust, add: reference = {{ params = {{ {params} }} }}"
        ))
    }

    /// Adds the size of the sweep to a plan. `scope` has the names that all problems share.
    pub fn outline(&self, scope: &Scope, plan: &mut Plan) -> Result<()> {
        let mut largest: Option<Space> = None;
        for (_, vars) in &self.problems {
            let space = self.space(&scope.clone().with(vars))?;
            largest = largest.into_iter().chain([space]).max_by_key(Space::len);
        }
        if let Some(space) = largest {
            plan.add_sweep(&self.name, &space, self.problems.len());
            plan.spaces.extend((self.problems.len() == 1).then(|| Arc::new(space)));
        }
        Ok(())
    }

    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        let metrics = self.metrics.iter().map(|(_, formula)| formula);
        let conditions = self.constraints.iter().chain(&self.requirements);
        conditions.chain(metrics).chain(self.computed_params.values())
    }

    /// Evaluates the metrics over a variant's scope and measurements. A metric is left out if it has
    /// no finite value, or needs something that was not measured.
    pub fn metrics(&self, scope: &Scope, measurements: &Measurements) -> Result<Metrics> {
        let (scope, mut metrics) = (with_measurements(scope, measurements), Metrics::new());
        let is_unmeasured = |name: &str| is_measurement(name) && scope.get(name).is_none();
        for (name, formula) in &self.metrics {
            match formula.number(&scope) {
                Ok(value) if value.is_finite() => _ = metrics.insert(name.clone(), value),
                Err(error)
                    if !error.is::<Misfit>() && !formula.names().into_iter().any(is_unmeasured) =>
                {
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(metrics)
    }

    /// A sentence about each requirement that a variant's measurements fail. Until `is_complete`, a
    /// requirement on something that has not been measured yet is passed over.
    pub fn unmet(
        &self,
        scope: &Scope,
        measurements: &Measurements,
        is_complete: bool,
    ) -> Result<Vec<String>> {
        if self.requirements.is_empty() {
            return Ok(Vec::new());
        }
        let metrics = self.metrics(scope, measurements)?.into_iter();
        let measured: Measurements = measurements.clone().into_iter().chain(metrics).collect();
        let (scope, mut unmet) = (with_measurements(scope, &measured), Vec::new());
        for requirement in &self.requirements {
            let (names, text) = (requirement.names(), requirement.text());
            match names.iter().find(|name| scope.get(name).is_none()) {
                Some(_) if !is_complete => {}
                Some(name) if is_measurement(name) => {
                    let cause = format!("`{name}` is not measured for this target on this device");
                    return Err(requirement.place().error(cause));
                }
                Some(name) => {
                    unmet.push(format!("`{text}` is not met: {name} has no finite value"))
                }
                None if requirement.value(&scope)?.is_true() => {}
                None => {
                    let shown =
                        |name: &&str| Some(format!("{name} = {}", figure(*measured.get(*name)?)));
                    let values = Vec::from_iter(names.iter().filter_map(shown)).join(", ");
                    unmet.push(format!("`{text}` is not met: {values}"));
                }
            }
        }
        Ok(unmet)
    }
}

/// Adds a variant's measurements to its scope. A name of the user's hides any but the time.
fn with_measurements(scope: &Scope, measurements: &Measurements) -> Scope {
    let mut scope = scope.clone();
    scope.params.shift_remove(TIME_MS);
    for (name, &value) in measurements {
        if name == TIME_MS || !scope.fixed.contains_key(name) {
            scope.fixed.insert(name.clone(), value.into());
        }
    }
    scope
}
