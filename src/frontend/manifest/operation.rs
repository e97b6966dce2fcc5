//! Reads a `[kernel.NAME]` table that has `use`, and so runs an operation of the library.

use anyhow::Result;
use graphrun_kernels::Language;

use super::baselines;
use super::checks::comparison;
use super::names::operation_params;
use super::reader::{file_name, given, refuse_given};
use super::schema::KernelTable;
use crate::input::{Assignments, OperationName, Place, suggestion};
use crate::sweep::{ArrayFile, FileName};
use crate::targets::kernel::{FixedParams, KernelSpec, LibraryKernel};

pub fn lower(
    operation: OperationName,
    table: &KernelTable,
    common: KernelSpec,
    source: Vec<FileName>,
    place: &Place,
    set: &Assignments,
) -> Result<LibraryKernel> {
    let brought = given!(table: entry, global, grid, shared_bytes, cluster, cooperative, reference, local, launches, args);
    let include = ("include", source.is_empty() && !common.build.include.is_empty());
    let macros = [("override", !table.overrides.is_empty()), ("macros", table.macros.is_some())];
    let brought = [&brought[..], &[include], &macros].concat();
    refuse_given(&brought, place, "comes with the operation; drop this, or drop `use`")?;
    if common.language != Language::OpenCl && operation == OperationName::Dilate {
        return Err(place.at("language").error("dilate has no CUDA form; drop `language`"));
    }
    check_variables(operation, table, &common, place)?;
    let mut inputs = Vec::new();
    for (name, path) in &table.inputs {
        let place = place.at("inputs").at(name);
        if !operation.inputs().contains(&name.as_str()) {
            return Err(place.error(format!(
                "the operation has no input `{name}`; it takes: {}",
                operation.inputs().join(", ")
            )));
        }
        inputs.push(ArrayFile::plain(file_name(path, place), name));
    }
    let mut check = None;
    for (name, table) in &table.check {
        let place = place.at("check").at(name);
        if name != operation.output() {
            return Err(place.error(format!("the operation's output is `{}`", operation.output())));
        }
        let keys =
            [("run", table.run.is_some()), ("unordered", table.unordered), ("raw", table.raw)];
        refuse_given(&keys, &place, "is for a kernel of your own")?;
        check = Some(comparison(name, table, &place)?);
    }
    let baselines = baselines::read(table, &common, place)?;
    let fixed = FixedParams::new(set, &operation_params(table, common.language))?;
    Ok(LibraryKernel {
        baselines,
        fixed,
        common,
        place: place.clone(),
        operation,
        source,
        inputs,
        check,
    })
}

/// Refuses a variable that neither the operation, a formula nor a path uses, since it is probably
/// misspelt.
fn check_variables(
    operation: OperationName,
    table: &KernelTable,
    common: &KernelSpec,
    place: &Place,
) -> Result<()> {
    let (variables, named): (_, Vec<_>) =
        (operation.variables(), common.formulas().flat_map(|formula| formula.names()).collect());
    let paths = table.inputs.values().chain(table.check.values().flat_map(|check| &check.file));
    for name in common.sweep.problems.iter().flat_map(|(_, vars)| vars.keys()).map(String::as_str) {
        if !variables.contains(&name)
            && !named.contains(&name)
            && !paths.clone().any(|path| path.contains(&format!("{{{name}}}")))
        {
            let mut hint = suggestion(name, variables.iter().copied());
            if hint.is_empty() {
                hint = format!("; it has: {}", variables.join(", "));
            }
            let cause = format!("the operation has no variable `{name}`{hint}");
            return Err(place.at("vars").at(name).error(cause));
        }
    }
    Ok(())
}
