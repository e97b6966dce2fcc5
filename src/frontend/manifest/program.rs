//! Lowers a `[program.NAME]` table to a target.

use std::collections::BTreeSet;

use anyhow::Result;
use indexmap::IndexMap;

use super::checks::{self, check_params};
use super::reader::refuse_given;
use super::schema::{CheckTable, ProgramTable};
use super::sweep::SweepKeys;
use super::{names, settings};
use crate::input::{Choices, Place, Scope, suggestion};
use crate::recipe::{Target, need};
use crate::sweep::Settings;
use crate::targets::program::declared::WholeProgram;
use crate::targets::script::paths_inside;

/// Also adds the names that `--set` can change to `settable`.
pub fn lower(
    name: String,
    table: ProgramTable,
    place: Place,
    choices: &Choices,
    settable: &mut BTreeSet<String>,
) -> Result<Target> {
    let ProgramTable { ref vars, ref problems, ref metrics, ref timing, ref tune, .. } = table;
    let of_kernels = [("flush_cache", timing.flush_cache == Some(true)), ("energy", timing.energy)];
    refuse_given(&of_kernels, &place.at("timing"), "is for kernels, and this is a program")?;
    let variables = names::listed_variables(vars, problems);
    names::check_macros(&tune.params, &variables, &place.at("tune").at("params"))?;
    let keys = SweepKeys {
        vars,
        problems: problems.as_deref(),
        timeout: table.timeout,
        metrics,
        timing,
        tune,
        audit: &table.audit,
        place: &place,
        known: variables.iter().chain(tune.params.keys()).cloned().collect(),
        variables,
        has_unlisted_params: false,
        has_unlisted_measurements: table.measurements.is_some(),
        rate: None,
    };
    settable.extend(keys.known.clone());
    let common = keys.lower(&name, choices)?;
    let reference = table.reference.map(|reference| reference.params);
    if let Some(params) = &reference {
        check_params(params, &common, &place.at("reference"))?;
    }
    let baselines = IndexMap::from_iter(
        table.baseline.into_iter().map(|(name, variant)| (name, variant.params)),
    );
    for (name, params) in &baselines {
        check_params(params, &common, &place.at("baseline").at(name))?;
    }
    let outputs = paths_inside(&table.outputs, &place.at("outputs"))?;
    let (checks, judges) = checks::read(
        &table.check,
        outputs.iter().collect(),
        reference.is_some(),
        &place,
        |name, table, place| checked_output(&outputs, name, table, place),
    )?;
    let program = WholeProgram {
        // A second single sample would decide no better than the first.
        settings: Settings {
            no_finals: timing.repeats == Some(1),
            ..settings::lower(&keys, &common)?
        },
        common,
        build: table.build,
        run: table.run,
        inputs: table.inputs,
        outputs,
        env: table.env.into_iter().collect(),
        measurements: paths_inside(table.measurements.as_slice(), &place.at("measurements"))?.pop(),
        checks,
        judges,
        reference,
        baselines,
        place,
    };
    check_use(&program)?;
    Ok(Target { name, needs: needs(&program)?, recipe: Box::new(program) })
}

/// Finds the output that the check `name` is about, and refuses the keys that do not apply to it.
fn checked_output(
    outputs: &[String],
    name: &str,
    table: &CheckTable,
    place: &Place,
) -> Result<String> {
    let has_stem = |path: &&String| path.rsplit_once('.').is_some_and(|(stem, _)| stem == name);
    let output = outputs.iter().find(|path| *path == name).or(outputs.iter().find(has_stem));
    let hint = || suggestion(name, outputs.iter().map(String::as_str));
    let output =
        output.ok_or_else(|| place.error(format!("`outputs` has no `{name}`{}", hint())))?;
    let cause = "is for kernels; an output that is no .npy file is compared byte for byte";
    refuse_given(&[("raw", table.raw)], place, cause)?;
    if table.run.is_none() && !output.ends_with(".npy") {
        let cause =
            "needs a .npy output; any other is compared byte for byte, or by a command in `run`";
        refuse_given(&checks::array_keys(table), place, cause)?;
    }
    Ok(output.clone())
}

/// Refuses a parameter that reaches no command, since all its values would do the same.
fn check_use(program: &WholeProgram) -> Result<()> {
    let used = Vec::from_iter(program.placeholders());
    let mut params = program.common.params.iter().map(|param| param.name.as_str());
    match params.find(|name| !used.contains(name)) {
        Some(name) => Err(program.place.at("tune").at("params").at(name).error(format!(
            "no command uses this parameter; write {{{name}}} in `build`, `run` or `env`{}",
            suggestion(name, used)
        ))),
        None => Ok(()),
    }
}

fn needs(program: &WholeProgram) -> Result<Vec<(String, Place)>> {
    let mut needs = Vec::from_iter(program.judges.iter().flat_map(|judge| judge.script.needs()));
    for (_, vars) in &program.common.problems {
        let scope = Scope::default().with(vars);
        needs.extend(program.build_script(&scope)?.iter().flat_map(|script| script.needs()));
        needs.extend(program.run_script(&scope)?.needs());
        let files = program.checks.iter().filter_map(|check| Some(&check.file.as_ref()?.file));
        needs.extend(files.filter_map(|file| need(file.resolve(vars), || file.place.clone())));
    }
    Ok(needs)
}
