//! Reads the keys of `[kernel.NAME]` that apply both to a user's kernel and to an operation of the
//! library.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use graphrun_kernels::{Language, MEASUREMENTS, TIME_MS, is_measurement};
use graphrun_tune::{Parameter, Value};

use super::names::{check_names, known_names, variables};
use super::schema::KernelTable;
use super::settings::seconds;
use crate::frontend::options::compiler_options;
use crate::input::choices::Choices;
use crate::input::document::Place;
use crate::input::formula::{Formula, Scope, check_constraints, parameters};
use crate::input::values::{Values, describe};
use crate::targets::kernel::TIMEOUT;
use crate::targets::kernel::declared::{Conditional, KernelSpec, ProgramSpec};

pub fn lower(
    name: &str,
    table: &KernelTable,
    language: Language,
    place: &Place,
    choices: &Choices,
) -> Result<KernelSpec> {
    check_names(table, place)?;
    check_set(table, choices, place)?;
    let set = |names: &dyn Fn(&str) -> bool| -> Values {
        choices
            .set
            .values()
            .filter(|(name, _)| names(name))
            .map(|(name, value)| (name.into(), value))
            .collect()
    };
    let problems =
        problems(table, &set(&|name| variables(table).any(|variable| variable == name)), place)?;
    let mut program = ProgramSpec {
        include: table.include.iter().map(PathBuf::from).collect(),
        defines: table.defines.clone(),
        ..ProgramSpec::default()
    };
    program.defines.extend(set(&|name| table.defines.contains_key(name)));
    program.options =
        compiler_options(&table.options, &place.at("options"), Some(&mut program.include))?;

    // An operation's parameters depend on the device, so the names in its formulas can only be
    // checked later.
    let (mut known, checked) =
        (known_names(table), table.operation.is_none() || !table.tune.params.is_empty());
    let formula = |text: &str, place, known: &[String]| {
        Formula::parse(text, place)
            .and_then(|formula| if checked { formula.knowing(known) } else { Ok(formula) })
    };
    for (index, when) in table.when.iter().enumerate() {
        let place = place.at("when").at(index);
        let (condition, options) = (
            formula(&when.condition, place.at("if"), &known)?,
            compiler_options(&when.options, &place.at("options"), None)?,
        );
        program.conditionals.push(Conditional {
            condition,
            options,
            defines: when.defines.clone(),
        });
    }
    for (name, text) in &table.computed {
        let computed = formula(&text.to_string(), place.at("computed").at(name), &known)?;
        program.computed.push((name.clone(), computed));
    }
    let (tune, constraints) = (place.at("tune"), table.tune.constraints.iter().enumerate());
    check_constraints(table.tune.constraints.iter(), &tune.at("constraints"))?;
    let constraints = constraints
        .map(|(index, text)| formula(text, tune.at("constraints").at(index), &known))
        .collect::<Result<_>>()?;
    let (params, computed_params) = params(table, &set(&|_| true), &known, &tune.at("params"))?;
    known.extend(MEASUREMENTS.map(String::from));
    if table.metrics.contains_key(TIME_MS) {
        return Err(place
            .at("metrics")
            .at(TIME_MS)
            .error(format!("`{TIME_MS}` is the measured time; give this metric another name")));
    }
    let formula = |text: &str, place, known: &[String]| match table.has_own_measurements {
        true => Formula::parse(text, place),
        false => formula(text, place, known),
    };
    let metrics = table.metrics.iter().map(|(name, text)| {
        Ok((name.clone(), formula(&text.to_string(), place.at("metrics").at(name), &known)?))
    });
    let mut metrics = metrics.collect::<Result<Vec<_>>>()?;
    // A measurement that is the objective is reported as a metric too.
    let is_bare = |name: &&str| {
        *name != TIME_MS && is_measurement(name) && !table.metrics.contains_key(*name)
    };
    if let Some(name) = table.tune.objective.as_deref().filter(is_bare) {
        metrics.push((name.into(), Formula::parse(name, tune.at("objective"))?));
    }
    known.extend(table.metrics.keys().cloned());
    let requirements = table.tune.require.iter().enumerate();
    let requirements =
        requirements.map(|(index, text)| formula(text, tune.at("require").at(index), &known));
    let timeout = seconds(table.timeout.unwrap_or(TIMEOUT), place.at("timeout"))?;
    Ok(KernelSpec {
        name: name.into(),
        problems,
        program,
        params,
        computed_params,
        params_place: tune.at("params"),
        constraints,
        metrics,
        requirements: requirements.collect::<Result<_>>()?,
        language,
        timeout,
    })
}

/// Returns the parameters. A parameter whose values depend on the problem comes back empty, and its
/// formula is returned under its position.
fn params(
    table: &KernelTable,
    set: &Values,
    known: &[String],
    place: &Place,
) -> Result<(Vec<Parameter>, BTreeMap<usize, Formula>)> {
    let mut computed = BTreeMap::new();
    let each = table.tune.params.iter().enumerate().map(|(position, (name, values))| {
        let place = place.at(name);
        let values = match (set.get(name), values) {
            (Some(list @ Value::List(_)), _) | (None, list @ Value::List(_)) => list.clone(),
            (Some(value), _) => vec![value.clone()].into(),
            (None, _) => {
                let formula = Formula::of(values, place.clone())?.knowing(known)?;
                if let Some(other) = formula.names().iter().find(|other| table.tune.params.contains_key(**other)) {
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
fn check_set(table: &KernelTable, choices: &Choices, place: &Place) -> Result<()> {
    let is_number = |value: &Value| value.as_f64().is_some();
    for (name, value) in choices.set.values() {
        let Value::Str(text) = value else { continue };
        let mut variables = table
            .problems
            .iter()
            .flatten()
            .chain([&table.vars])
            .filter_map(|vars| vars.get(name))
            .peekable();
        if variables.peek().is_some() && variables.all(is_number) {
            return Err(place.at("vars").at(name).error(format!(
                "--set {name}={text} gives text in place of a number; write it as in 4096, 0.5, 1e6 or true"
            )));
        }
        let lists_numbers =
            text.contains(',') && text.split(',').all(|part| part.trim().parse::<f64>().is_ok());
        if lists_numbers && table.tune.params.contains_key(name) {
            return Err(place
                .at("tune")
                .at("params")
                .at(name)
                .error(format!("several values go in brackets: --set '{name}=[{text}]'")));
        }
    }
    Ok(())
}

/// Returns each problem's label and variables, with the values of `--set` applied.
fn problems(table: &KernelTable, set: &Values, place: &Place) -> Result<Vec<(String, Values)>> {
    let mut problems = indexmap::IndexMap::new();
    for own in table.problems.as_deref().unwrap_or(&[Values::new()]) {
        let vars: Values =
            table.vars.clone().into_iter().chain(own.clone()).chain(set.clone()).collect();
        if let Some(seed) = vars.get("seed").filter(|seed| seed.as_i64().is_none()) {
            return Err(place.at("vars").at("seed").error(format!(
                "`seed` seeds random data, so it must be a whole number, and not {}",
                seed.repr()
            )));
        }
        let own: Values = own.keys().map(|name| (name.clone(), vars[name].clone())).collect();
        // Different problems can have one label, as `n = 1` and `n = "1"` do.
        let exact = Vec::from_iter(own.values().map(Value::repr));
        problems.insert((describe(&own), exact), vars);
    }
    if problems.is_empty() {
        return Err(place
            .at("problems")
            .error("list at least one problem, as in [{ n = 1024 }], or leave `problems` out"));
    }
    Ok(problems.into_iter().map(|((label, _), vars)| (label, vars)).collect())
}
