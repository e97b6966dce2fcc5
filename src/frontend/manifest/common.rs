//! The keys of `[kernel.NAME]` that serve a user's kernel and the library's alike.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use graphrun_kernels::{Device, TIME_MS, Timing, Tolerance, reads_files};
use graphrun_tune::{Parameter, Value};

use super::schema::{ArgTable, CheckTable, KernelTable};
use crate::input::budget::Budget;
use crate::input::choices::Choices;
use crate::input::document::Place;
use crate::input::error::suggestion;
use crate::input::formula::{Formula, Scope, check_constraints, check_macro_name, parameters};
use crate::input::values::{Values, describe};
use crate::results::{Goal, Objective};
use crate::targets::kernel::declared::{Conditional, KernelSpec, ProgramSpec, SEED};
use crate::targets::kernel::{Settings, TIMEOUT};

const MOST_REPEATS: u32 = 1_000_000;

fn variables(table: &KernelTable) -> impl Iterator<Item = String> {
    let own =
        table.vars.keys().chain(table.problems.iter().flatten().flat_map(Values::keys)).cloned();
    // Random data has a seed whether or not the manifest names it, unless a macro takes its place.
    let seeded = table.args.iter().any(ArgTable::is_random)
        && !table.defines.contains_key(SEED)
        && !table.tune.params.contains_key(SEED);
    own.chain(seeded.then(|| SEED.into()))
        .chain(table.usage.iter().flat_map(|usage| usage.variables()).map(String::from))
}

/// The names that `--set` can change in a target.
pub fn settable(table: &KernelTable) -> impl Iterator<Item = String> {
    variables(table).chain(table.defines.keys().chain(table.tune.params.keys()).cloned())
}

/// The names that a target's formulas may use.
pub fn known_names(table: &KernelTable) -> Vec<String> {
    let conditional = table.when.iter().flat_map(|when| when.defines.keys().cloned());
    settable(table)
        .chain(conditional)
        .chain(table.computed.keys().cloned())
        .chain(Scope::of_device(&Device::typical_gpu()).fixed.into_keys())
        .collect()
}

pub fn lower(
    name: &str,
    table: &KernelTable,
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
    program.options = options(&table.options, &place.at("options"), Some(&mut program.include))?;

    // The bundled parameters depend on the device, so formulas over them are checked later.
    let (mut known, checked) =
        (known_names(table), table.usage.is_none() || !table.tune.params.is_empty());
    let formula = |text: &str, place, known: &[String]| {
        Formula::parse(text, place)
            .and_then(|formula| if checked { formula.knowing(known) } else { Ok(formula) })
    };
    for (index, when) in table.when.iter().enumerate() {
        let place = place.at("when").at(index);
        let (condition, options) = (
            formula(&when.condition, place.at("if"), &known)?,
            options(&when.options, &place.at("options"), None)?,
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
    known.push(TIME_MS.into());
    if table.metrics.contains_key(TIME_MS) {
        return Err(place
            .at("metrics")
            .at(TIME_MS)
            .error(format!("`{TIME_MS}` is the measured time; give this metric another name")));
    }
    let metrics = table.metrics.iter().map(|(name, text)| {
        Ok((name.clone(), formula(&text.to_string(), place.at("metrics").at(name), &known)?))
    });
    let timeout = seconds(table.timeout.unwrap_or(TIMEOUT), place.at("timeout"))?;
    Ok(KernelSpec {
        name: name.into(),
        problems,
        program,
        params,
        computed_params,
        params_place: tune.at("params"),
        constraints,
        metrics: metrics.collect::<Result<_>>()?,
        timeout,
    })
}

/// The parameters, and the formulas of those that have no values before a problem is chosen.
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

/// A `--set` value that was meant as a number must not pass for text, which is always true.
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

fn check_names(table: &KernelTable, place: &Place) -> Result<()> {
    let conditional = table
        .when
        .iter()
        .enumerate()
        .map(|(index, when)| (place.at("when").at(index).at("defines"), &when.defines));
    for (place, macros) in [
        (place.at("defines"), &table.defines),
        (place.at("tune").at("params"), &table.tune.params),
        (place.at("computed"), &table.computed),
    ]
    .into_iter()
    .chain(conditional.clone())
    {
        for name in macros.keys() {
            check_macro_name(name, &place.at(name))?;
            if variables(table).any(|variable| variable == *name) {
                return Err(place.at(name).error(format!("`{name}` is a variable too; expressions see defines and parameters, so drop the variable")));
            }
        }
    }
    let is_given =
        |name: &&String| table.defines.contains_key(*name) || table.tune.params.contains_key(*name);
    if let Some(name) = table.computed.keys().find(is_given) {
        return Err(place
            .at("computed")
            .at(name)
            .error(format!("`{name}` is a define or a tuning parameter too; drop one of them")));
    }
    for (place, macros) in conditional.chain([(place.at("defines"), &table.defines)]) {
        if let Some(name) = macros.keys().find(|name| table.tune.params.contains_key(*name)) {
            return Err(place.at(name).error(format!(
                "`{name}` is a tuning parameter too, which defines it; drop one of them"
            )));
        }
    }
    Ok(())
}

/// Each problem's label and variables.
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
        problems.insert(
            describe(&own.keys().map(|name| (name.clone(), vars[name].clone())).collect()),
            vars,
        );
    }
    if problems.is_empty() {
        return Err(place
            .at("problems")
            .error("list at least one problem, as in [{ n = 1024 }], or leave `problems` out"));
    }
    Ok(problems.into_iter().collect())
}

/// Moves `-I` folders to `include`, since graphrun resolves every include itself.
pub fn options(
    options: &[String],
    place: &Place,
    mut include: Option<&mut Vec<PathBuf>>,
) -> Result<Vec<String>> {
    let mut words = options.iter().flat_map(|option| option.split_whitespace());
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        match (word.strip_prefix("-I"), &mut include) {
            (Some(""), Some(include)) => include.push(words.next().ok_or_else(|| place.error("`-I` needs a folder after it"))?.into()),
            (Some(folder), Some(include)) => include.push(folder.into()),
            (None, _) if !reads_files(word) => kept.push(word.to_owned()),
            _ => return Err(place.error(format!("with `{word}` here, a header's edit would go unnoticed; name the folder in `include`, and #include the file"))),
        }
    }
    Ok(kept)
}

fn seconds(seconds: f64, place: Place) -> Result<f64> {
    /// A year.
    const MOST: f64 = 3.2e7;
    if seconds > 0.0 && seconds <= MOST {
        Ok(seconds)
    } else {
        Err(place.error("this is a number of seconds, above 0 and at most a year"))
    }
}

/// `None` if the table gives no tolerance. Where it gives one part, the other is 0.
pub fn tolerance(check: &CheckTable, place: &Place) -> Result<Option<Tolerance>> {
    let part = |key, value: Option<f64>| {
        Some(value.unwrap_or(0.0))
            .filter(|value| *value >= 0.0 && value.is_finite())
            .ok_or_else(|| place.at(key).error("a tolerance is a finite number, 0 or more"))
    };
    let tolerance =
        Tolerance::Close { atol: part("atol", check.atol)?, rtol: part("rtol", check.rtol)? };
    Ok(check.atol.or(check.rtol).map(|_| tolerance))
}

/// `rate` is the name of the metric that an operation brings.
pub fn settings(table: &KernelTable, place: &Place, rate: Option<&str>) -> Result<Settings> {
    let (tune, timing, at) = (&table.tune, &table.timing, place.at("tune"));
    let budget = match (tune.budget, tune.seconds) {
        (Some(_), Some(_)) => {
            return Err(at.at("seconds").error("give `budget` or `seconds`, and not both"));
        }
        (Some(0), _) => return Err(at.at("budget").error("a budget is at least 1 evaluation")),
        (Some(count), _) => Some(Budget::Evaluations(count)),
        (_, time) => {
            time.map(|time| seconds(time, at.at("seconds"))).transpose()?.map(Budget::Seconds)
        }
    };
    if timing.repeats.is_some_and(|repeats| !(1..=MOST_REPEATS).contains(&repeats))
        || timing.warmup > Some(MOST_REPEATS)
    {
        return Err(place
            .at("timing")
            .error(format!("`repeats` is 1 to {MOST_REPEATS}, and `warmup` at most that")));
    }
    let name = tune.objective.as_deref().unwrap_or(TIME_MS);
    let objectives = || table.metrics.keys().map(String::as_str).chain(rate).chain([TIME_MS]);
    if !objectives().any(|objective| objective == name) {
        return Err(at.at("objective").error(format!(
            "the objective is `{TIME_MS}` or a name in `metrics`{}",
            suggestion(name, objectives())
        )));
    }
    let objective = Objective {
        name: name.into(),
        goal: tune.goal.unwrap_or(if name == TIME_MS { Goal::Min } else { Goal::Max }),
    };
    let timing = Timing {
        warmup: timing.warmup,
        repeats: timing.repeats,
        flush_cache: timing.flush_cache,
        ..Timing::default()
    };
    Ok(Settings {
        strategy: tune.strategy,
        budget,
        seed: tune.seed,
        timing,
        objective,
        ..Settings::default()
    })
}
