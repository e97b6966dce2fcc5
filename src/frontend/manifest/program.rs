//! Lowers a `[program.NAME]` table to a target.

use std::collections::BTreeSet;

use anyhow::Result;
use indexmap::IndexMap;

use super::checks::{check_params, comparison, judge};
use super::reader::refuse_given;
use super::schema::{CheckTable, ProgramTable};
use super::sweep::SweepKeys;
use super::{names, settings};
use crate::input::choices::Choices;
use crate::input::document::Place;
use crate::input::error::suggestion;
use crate::input::formula::Scope;
use crate::recipe::target::{Target, need};
use crate::sweep::{CheckRule, CheckSpec};
use crate::targets::program::declared::DeclaredProgram;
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
    let of_kernels = [("flush_cache", timing.flush_cache), ("energy", timing.energy)];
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
        check_params(params, &tune.params, &place.at("reference"))?;
    }
    let mut program = DeclaredProgram {
        settings: settings::lower(&keys, &common)?,
        common,
        build: table.build,
        run: table.run,
        inputs: table.inputs,
        outputs: paths_inside(&table.outputs, &place.at("outputs"))?,
        env: table.env.into_iter().collect(),
        measurements: paths_inside(table.measurements.as_slice(), &place.at("measurements"))?.pop(),
        checks: Vec::new(),
        judges: Vec::new(),
        reference,
        place,
    };
    add_checks(&mut program, &table.check)?;
    check_use(&program)?;
    Ok(Target { name, needs: needs(&program)?, recipe: Box::new(program) })
}

/// A reference checks every output that has neither a file nor a judge.
fn add_checks(program: &mut DeclaredProgram, tables: &IndexMap<String, CheckTable>) -> Result<()> {
    for (name, table) in tables {
        let (place, outputs) = (program.place.at("check").at(name), &program.outputs);
        let has_stem = |path: &&String| path.rsplit_once('.').is_some_and(|(stem, _)| stem == name);
        let output = outputs.iter().find(|path| *path == name).or(outputs.iter().find(has_stem));
        let hint = || suggestion(name, outputs.iter().map(String::as_str));
        let output =
            output.ok_or_else(|| place.error(format!("`outputs` has no `{name}`{}", hint())))?;
        if let Some(run) = &table.run {
            program.judges.push(judge(output, run, table, &place)?);
            continue;
        }
        if table.file.is_none() && program.reference.is_none() {
            return Err(place.error("a check needs `file`, which the output must equal, or `run`, a command that judges it; or give the target a `reference`"));
        }
        refuse_given(
            &[("raw", table.raw)],
            &place,
            "is for kernels; an output that is no .npy file is compared byte for byte",
        )?;
        if !output.ends_with(".npy") {
            let CheckTable { atol, rtol, equal_nan, unordered, member, .. } = table;
            let keys = [
                ("atol", atol.is_some()),
                ("rtol", rtol.is_some()),
                ("equal_nan", *equal_nan),
                ("unordered", *unordered),
                ("member", member.is_some()),
            ];
            refuse_given(
                &keys,
                &place,
                "needs a .npy output; any other is compared byte for byte, or by a command in `run`",
            )?;
        }
        let mut check = comparison(name, table, &place)?;
        check.rule.buffer.clone_from(output);
        program.checks.push(check);
    }
    if program.reference.is_some() {
        let others = program.outputs.iter().filter(|output| !program.is_checked(output));
        let rule = |output: &String| CheckRule { buffer: output.clone(), ..CheckRule::default() };
        let others =
            Vec::from_iter(others.map(|output| CheckSpec { rule: rule(output), file: None }));
        program.checks.extend(others);
        if program.checks.iter().all(|check| check.file.is_some()) {
            return Err(program
                .place
                .at("reference")
                .error("no output is left for the reference to check"));
        }
    }
    Ok(())
}

/// Refuses a parameter that reaches no command, since all its values would do the same.
fn check_use(program: &DeclaredProgram) -> Result<()> {
    let used = Vec::from_iter(program.placeholders());
    match program
        .common
        .params
        .iter()
        .map(|param| &param.name)
        .find(|name| !used.contains(&name.as_str()))
    {
        Some(name) => Err(program.place.at("tune").at("params").at(name).error(format!(
            "no command uses this parameter; write {{{name}}} in `build`, `run` or `env`{}",
            suggestion(name, used)
        ))),
        None => Ok(()),
    }
}

fn needs(program: &DeclaredProgram) -> Result<Vec<(String, Place)>> {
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
