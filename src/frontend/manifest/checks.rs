//! Reads the `check` tables of a kernel or a program, and a kernel's `reference`.

use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::Tolerance;
use indexmap::IndexMap;

use super::arguments::array_file;
use super::launches::launch_keys;
use super::reader::{KernelReader, given, language_of, refuse_given, seconds, source_files};
use super::schema::{CheckTable, LaunchTable, ReferenceTable};
use crate::input::{Place, Values, suggestion};
use crate::sweep::{CheckRule, CheckSpec, Conversion, SweepSpec};
use crate::targets::judge::Judge;
use crate::targets::kernel::{Arg, KernelSpec, ReferenceKernel, ReferenceScript, ReferenceSpec};
use crate::targets::script::Script;

/// The tolerance that a table states, if it states one. Where only one of `atol` and `rtol` is
/// given, the other is 0.
pub fn tolerance(atol: Option<f64>, rtol: Option<f64>, place: &Place) -> Result<Option<Tolerance>> {
    let part = |key, value: Option<f64>| {
        Some(value.unwrap_or(0.0))
            .filter(|value| *value >= 0.0 && value.is_finite())
            .ok_or_else(|| place.at(key).error("a tolerance is a finite number, 0 or more"))
    };
    let tolerance = Tolerance::Close { atol: part("atol", atol)?, rtol: part("rtol", rtol)? };
    Ok(atol.or(rtol).map(|_| tolerance))
}

/// Reads a check that compares the output `name` with a file or a reference.
pub fn comparison(name: &str, table: &CheckTable, place: &Place) -> Result<CheckSpec> {
    let CheckTable { atol, rtol, equal_nan, unordered, raw, .. } = *table;
    refuse_given(&[("inputs", !table.inputs.is_empty())], place, "goes with `run`")?;
    if table.file.is_none() {
        let keys = [("member", table.member.is_some()), ("raw", raw)];
        refuse_given(&keys, place, "goes with `file`")?;
    }
    let read = |path| array_file(path, name, (&table.member, raw), Conversion::Keep, place);
    let file = table.file.as_deref().map(read);
    let rule = CheckRule {
        buffer: name.into(),
        tolerance: tolerance(atol, rtol, place)?,
        equal_nan,
        unordered,
    };
    Ok(CheckSpec { rule, file: file.transpose()? })
}

/// The keys that say how arrays are compared, each with whether the table has it.
pub fn array_keys(table: &CheckTable) -> [(&'static str, bool); 6] {
    [
        ("member", table.member.is_some()),
        ("raw", table.raw),
        ("equal_nan", table.equal_nan),
        ("unordered", table.unordered),
        ("atol", table.atol.is_some()),
        ("rtol", table.rtol.is_some()),
    ]
}

/// Reads a check in which the command `run` judges the output `name`.
fn judge(name: &str, run: &[String], table: &CheckTable, place: &Place) -> Result<Judge> {
    let keys = [&[("file", table.file.is_some())][..], &array_keys(table)].concat();
    refuse_given(&keys, place, "does not go with `run`, since the command alone decides")?;
    Ok(Judge { buffer: name.into(), script: script(run, &table.inputs, place)? })
}

/// Reads a target's `check` tables. `output_of` finds the one of `outputs` that a table is about.
/// A reference checks every output that has neither a file nor a judge.
pub fn read(
    tables: &IndexMap<String, CheckTable>,
    mut outputs: Vec<&String>,
    has_reference: bool,
    target: &Place,
    output_of: impl Fn(&String, &CheckTable, &Place) -> Result<String>,
) -> Result<(Vec<CheckSpec>, Vec<Judge>)> {
    let (mut checks, mut judges) = (Vec::new(), Vec::new());
    for (name, table) in tables {
        let place = target.at("check").at(name);
        let output = output_of(name, table, &place)?;
        outputs.retain(|other| **other != output);
        match &table.run {
            Some(run) => judges.push(judge(&output, run, table, &place)?),
            None if table.file.is_none() && !has_reference => {
                return Err(place.error("a check needs `file`, which the output must equal, or `run`, a command that judges it; or give the target a `reference`"));
            }
            None => {
                let CheckSpec { rule, file } = comparison(name, table, &place)?;
                checks.push(CheckSpec { rule: CheckRule { buffer: output, ..rule }, file });
            }
        }
    }
    if has_reference {
        leave_to_reference(outputs, None, &mut checks, &target.at("reference"))?;
    }
    Ok((checks, judges))
}

/// Has the reference at `place` check these outputs too. It must then check at least one.
pub fn leave_to_reference(
    outputs: Vec<&String>,
    tolerance: Option<Tolerance>,
    checks: &mut Vec<CheckSpec>,
    place: &Place,
) -> Result<()> {
    for output in outputs {
        let rule = CheckRule { buffer: output.clone(), tolerance, ..CheckRule::default() };
        checks.push(CheckSpec { rule, file: None });
    }
    if checks.iter().all(|check| check.file.is_some()) {
        return Err(place.error("no output is left for the reference to check"));
    }
    Ok(())
}

/// Refuses a reference that gives a value to something that is no parameter.
pub fn check_params(given: &Values, sweep: &SweepSpec, place: &Place) -> Result<()> {
    let names = || sweep.params.iter().map(|param| param.name.as_str());
    if let Some(name) = given.keys().find(|name| names().all(|known| known != *name)) {
        let cause = format!("the target has no parameter `{name}`{}", suggestion(name, names()));
        return Err(place.at("params").at(name).error(cause));
    }
    Ok(())
}

/// Reads a reference's `run` or `python`, if it has one of them.
pub fn command(
    run: &Option<Vec<String>>,
    python: &Option<String>,
    inputs: &[String],
    place: &Place,
) -> Result<Option<ReferenceScript>> {
    let Some(function) = python else {
        let script = run.as_ref().map(|run| script(run, inputs, place)).transpose()?;
        return Ok(script.map(|script| ReferenceScript { script, variables: None }));
    };
    refuse_given(&[("run", run.is_some())], place, "does not go with `python`; drop one of them")?;
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let (file, name) =
        function.rsplit_once(':').filter(|(_, name)| is_name(name)).ok_or_else(|| {
            place
                .at("python")
                .error("this is a file and a function in it, as in \"reference.py:blur\"")
        })?;
    let script = Script::calling(ReferenceScript::CALLER, (file, name), inputs, place.clone())?;
    Ok(Some(ReferenceScript { script: script.into(), variables: Some(Values::new()) }))
}

fn script(run: &[String], inputs: &[String], place: &Place) -> Result<Arc<Script>> {
    Script::new(run.into(), inputs, Default::default(), place.clone()).map(Arc::new)
}

impl KernelReader<'_> {
    pub fn checks(&self, args: &[Arg]) -> Result<(Vec<CheckSpec>, Vec<Judge>)> {
        let outputs = args.iter().filter(|arg| arg.is_output()).map(|arg| &arg.name).collect();
        let has_reference = self.table.reference.is_some();
        read(&self.table.check, outputs, has_reference, self.place, |name, _, place| {
            let cause = format!("`{name}` is no output; give it access = \"out\" or \"inout\"");
            let is_output = args[self.position(name, place)?].is_output();
            is_output.then(|| name.clone()).ok_or_else(|| place.error(cause))
        })
    }

    pub fn reference(
        &self,
        table: &ReferenceTable,
        common: &KernelSpec,
        place: Place,
    ) -> Result<ReferenceSpec> {
        let launch = LaunchTable {
            entry: table.entry.clone(),
            global: table.global.clone(),
            grid: table.grid.clone(),
            local: table.local.clone(),
            shared_bytes: table.shared_bytes.clone(),
            args: table.args.clone(),
            options: table.options.clone(),
            defines: table.defines.clone(),
            computed: table.computed.clone(),
            ..LaunchTable::default()
        };
        let others = given!(table: source, launches, params);
        let kernel_keys = [&launch_keys(&launch)[..], &others].concat();
        if let Some(command) = command(&table.run, &table.python, &table.inputs, &place)? {
            let keys = [&kernel_keys[..], &given!(table: language, timeout)];
            let cause = "is for a kernel, and this reference is a command or a function";
            refuse_given(&keys.concat(), &place, cause)?;
            return Ok(ReferenceSpec::Script(command));
        }
        refuse_given(
            &[("inputs", !table.inputs.is_empty())],
            &place,
            "goes with `python` or `run`",
        )?;
        if kernel_keys.iter().all(|(_, is_given)| !is_given) {
            return Err(place.error("a reference needs `python`, `entry`, `source`, `params` or `run`, or it would be the kernel itself"));
        }
        check_params(&table.params, &common.sweep, &place)?;
        let source = source_files(table.source.as_ref(), &place)?;
        let reader = Self {
            language: language_of(table.language, &source).unwrap_or(self.language),
            ..self.clone()
        };
        let steps = if !table.launches.is_empty() {
            refuse_given(&launch_keys(&launch), &place, "goes in each of the `launches`")?;
            reader.steps(&table.launches, &place)?
        } else if launch_keys(&launch).iter().any(|(_, is_given)| *is_given) {
            vec![reader.step(&inheriting(launch, self.only_launch(&common.sweep.name)), &place)?]
        } else {
            Vec::new()
        };
        let timeout = table
            .timeout
            .map_or(Ok(common.sweep.timeout), |time| seconds(time, place.at("timeout")))?;
        Ok(ReferenceSpec::Kernel(ReferenceKernel {
            params: table.params.clone(),
            source,
            language: reader.language,
            steps,
            timeout,
            place,
        }))
    }
}

/// A reference's launch, with the target's entry and sizes where it has none of its own.
fn inheriting(mut launch: LaunchTable, target: LaunchTable) -> LaunchTable {
    launch.entry = launch.entry.or(target.entry);
    if launch.global.is_none() && launch.grid.is_none() {
        (launch.global, launch.grid, launch.cluster) = (target.global, target.grid, target.cluster);
        launch.cooperative = target.cooperative;
        (launch.local, launch.shared_bytes) =
            (launch.local.or(target.local), launch.shared_bytes.or(target.shared_bytes));
    }
    launch
}
