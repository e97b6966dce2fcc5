//! Reads the keys that `[kernel.NAME]` and `[program.NAME]` share: problems, space and metrics.

use std::collections::BTreeMap;

use anyhow::Result;
use graphrun_kernels::{MEASUREMENTS, TIME_MS, is_measurement};
use graphrun_tune::{Parameter, Value};

use super::reader::seconds;
use super::schema::{AuditWord, TimingTable, TuneTable};
use crate::input::{
    Choices, Formula, Place, Scope, Values, check_constraints, describe, parameters,
};
use crate::sweep::{SweepSpec, TIMEOUT};

/// The shared keys of a table, and the names that they may use.
pub struct SweepKeys<'a> {
    pub vars: &'a Values,
    pub problems: Option<&'a [Values]>,
    pub timeout: Option<f64>,
    pub metrics: &'a Values,
    pub timing: &'a TimingTable,
    pub tune: &'a TuneTable,
    pub audit: &'a Option<AuditWord>,
    pub place: &'a Place,
    /// The names of the variables, in any of the problems.
    pub variables: Vec<String>,
    /// The names that any formula may use.
    pub known: Vec<String>,
    /// Whether the parameters are an operation's. They depend on the device, so the names in
    /// formulas can only be checked later.
    pub has_unlisted_params: bool,
    /// Whether a program reports measurements under names of its choice.
    pub has_unlisted_measurements: bool,
    /// The metric that an operation brings.
    pub rate: Option<&'a str>,
}

impl SweepKeys<'_> {
    pub fn formula(&self, text: &str, place: Place, known: &[String]) -> Result<Formula> {
        let formula = Formula::parse(text, place)?;
        if self.has_unlisted_params { Ok(formula) } else { formula.knowing(known) }
    }

    pub fn lower(&self, name: &str, choices: &Choices) -> Result<SweepSpec> {
        let (place, tune, mut known) = (self.place, self.place.at("tune"), self.known.clone());
        check_set(self, choices, place)?;
        let mut set: Values =
            choices.set.values().map(|(name, value)| (name.into(), value)).collect();
        check_constraints(self.tune.constraints.iter(), &tune.at("constraints"))?;
        let constraints = tune.at("constraints").items(&self.tune.constraints);
        let constraints = constraints.map(|(text, place)| self.formula(text, place, &known));
        let constraints = constraints.collect::<Result<_>>()?;
        let (params, computed_params) = params(self, &set, &known, &tune.at("params"))?;
        set.retain(|name, _| self.variables.contains(name));
        known.extend(MEASUREMENTS.map(String::from));
        if self.metrics.contains_key(TIME_MS) {
            let cause = format!("`{TIME_MS}` is the measured time; give this metric another name");
            return Err(place.at("metrics").at(TIME_MS).error(cause));
        }
        let formula = |text: &str, place, known: &[String]| match self.has_unlisted_measurements {
            true => Formula::parse(text, place),
            false => self.formula(text, place, known),
        };
        let metrics = self.metrics.iter().map(|(name, text)| {
            Ok((name.clone(), formula(&text.to_string(), place.at("metrics").at(name), &known)?))
        });
        let mut metrics = metrics.collect::<Result<Vec<_>>>()?;
        // A measurement that is the objective is reported as a metric too.
        let is_bare = |name: &&str| {
            *name != TIME_MS && is_measurement(name) && !self.metrics.contains_key(*name)
        };
        if let Some(name) = self.tune.objective.as_deref().filter(is_bare) {
            metrics.push((name.into(), Formula::parse(name, tune.at("objective"))?));
        }
        known.extend(self.metrics.keys().cloned());
        let requirements = tune.at("require").items(&self.tune.require);
        let requirements = requirements.map(|(text, place)| formula(text, place, &known));
        Ok(SweepSpec {
            name: name.into(),
            problems: problems(self, &set, place)?,
            params,
            computed_params,
            params_place: tune.at("params"),
            constraints,
            metrics,
            requirements: requirements.collect::<Result<_>>()?,
            timeout: seconds(self.timeout.unwrap_or(TIMEOUT), place.at("timeout"))?,
        })
    }
}

/// Returns the parameters. A parameter whose values depend on the problem comes back empty, and its
/// formula is returned under its position.
fn params(
    keys: &SweepKeys,
    set: &Values,
    known: &[String],
    place: &Place,
) -> Result<(Vec<Parameter>, BTreeMap<usize, Formula>)> {
    let mut computed = BTreeMap::new();
    let each = keys.tune.params.iter().enumerate().map(|(position, (name, values))| {
        let place = place.at(name);
        let values = match (set.get(name), values) {
            (Some(list @ Value::List(_)), _) | (None, list @ Value::List(_)) => list.clone(),
            (Some(value), _) => vec![value.clone()].into(),
            (None, _) => {
                let formula = Formula::of(values, place.clone())?.knowing(known)?;
                if let Some(other) = formula.names().iter().find(|other| keys.tune.params.contains_key(**other)) {
                    return Err(place.error(format!("a parameter's values cannot depend on the parameter `{other}`; list them all, and relate the two in `constraints`")));
                }
                if !formula.names().is_empty() {
                    computed.insert(position, formula);
                    return Ok(Parameter { name: name.clone(), values: Vec::new() });
                }
                formula.value(&Scope::default())?
            }
        };
        Scope::listed(name, values, &place)
    });
    Ok((parameters(each, place)?, computed))
}

/// Refuses a `--set` value that looks like a mistyped number or list. It would otherwise be taken
/// as text, which every condition treats as true.
fn check_set(keys: &SweepKeys, choices: &Choices, place: &Place) -> Result<()> {
    let is_number = |value: &Value| value.as_f64().is_some();
    for (name, value) in choices.set.values() {
        let Value::Str(text) = value else { continue };
        let tables = keys.problems.into_iter().flatten().chain([keys.vars]);
        let mut variables = tables.filter_map(|vars| vars.get(name)).peekable();
        if variables.peek().is_some() && variables.all(is_number) {
            return Err(place.at("vars").at(name).error(format!(
                "--set {name}={text} gives text in place of a number; write it as in 4096, 0.5, 1e6 or true"
            )));
        }
        let lists_numbers =
            text.contains(',') && text.split(',').all(|part| part.trim().parse::<f64>().is_ok());
        if lists_numbers && keys.tune.params.contains_key(name) {
            let cause = format!("several values go in brackets: --set '{name}=[{text}]'");
            return Err(place.at("tune").at("params").at(name).error(cause));
        }
    }
    Ok(())
}

/// Returns each problem's label and variables, with the values of `--set` applied.
fn problems(keys: &SweepKeys, set: &Values, place: &Place) -> Result<Vec<(String, Values)>> {
    let mut problems = indexmap::IndexMap::new();
    for listed in keys.problems.unwrap_or(&[Values::new()]) {
        let vars: Values =
            keys.vars.clone().into_iter().chain(listed.clone()).chain(set.clone()).collect();
        if let Some(seed) = vars.get("seed").filter(|seed| seed.as_i64().is_none()) {
            return Err(place.at("vars").at("seed").error(format!(
                "`seed` seeds random data, so it must be a whole number, and not {}",
                seed.repr()
            )));
        }
        let listed: Values = listed.keys().map(|name| (name.clone(), vars[name].clone())).collect();
        // Different problems can have one label, as `n = 1` and `n = "1"` do.
        let exact = Vec::from_iter(listed.values().map(Value::repr));
        problems.insert((describe(&listed), exact), vars);
    }
    if problems.is_empty() {
        return Err(place
            .at("problems")
            .error("list at least one problem, as in [{ n = 1024 }], or leave `problems` out"));
    }
    Ok(problems.into_iter().map(|((label, _), vars)| (label, vars)).collect())
}
