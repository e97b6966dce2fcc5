//! Reads a `[kernel.NAME]` table that has `use`, and so runs an operation of the library.

use anyhow::Result;

use super::schema::KernelTable;
use super::tolerance;
use crate::input::document::Place;
use crate::input::error::suggestion;
use crate::input::operation::OperationName;
use crate::targets::kernel::declared::{FileName, KernelSpec};
use crate::targets::kernel::operation::{LibraryKernel, OutputCheck};

pub fn lower(
    operation: OperationName,
    table: &KernelTable,
    common: KernelSpec,
    source: Option<FileName>,
    place: &Place,
) -> Result<LibraryKernel> {
    let brought = [
        ("entry", table.entry.is_some()),
        ("global", table.global.is_some()),
        ("local", table.local.is_some()),
        ("launches", !table.launches.is_empty()),
        ("args", !table.args.is_empty()),
        ("include", source.is_none() && !common.program.include.is_empty()),
    ];
    if let Some((key, _)) = brought.into_iter().find(|(_, given)| *given) {
        return Err(place
            .at(key)
            .error(format!("the operation brings its own `{key}`; drop this, or drop `use`")));
    }
    check_variables(operation, &common, place)?;
    let mut inputs = Vec::new();
    for (name, path) in &table.inputs {
        let place = place.at("inputs").at(name);
        if !operation.inputs().contains(&name.as_str()) {
            return Err(place.error(format!(
                "the operation has no input `{name}`; it takes: {}",
                operation.inputs().join(", ")
            )));
        }
        inputs.push((name.clone(), FileName { path: path.clone(), place }));
    }
    let mut check = OutputCheck::default();
    for (name, table) in &table.check {
        let place = place.at("check").at(name);
        if name != operation.output() {
            return Err(place.error(format!("the operation's output is `{}`", operation.output())));
        }
        check = OutputCheck {
            tolerance: tolerance::stated(table, &place)?,
            file: table.file.clone().map(|path| FileName { path, place: place.at("file") }),
        };
    }
    Ok(LibraryKernel { common, place: place.clone(), operation, source, inputs, check })
}

/// Refuses a variable that neither the operation, a formula nor a path uses, since it is probably
/// misspelt.
fn check_variables(operation: OperationName, common: &KernelSpec, place: &Place) -> Result<()> {
    let (own, named): (_, Vec<_>) =
        (operation.variables(), common.formulas().flat_map(|formula| formula.names()).collect());
    let mut given = common.problems.iter().flat_map(|(_, vars)| vars.keys()).map(String::as_str);
    match given.find(|name| {
        !own.contains(name)
            && !named.contains(name)
            && !place.document().text.contains(&format!("{{{name}}}"))
    }) {
        Some(name) => {
            Err(place.at("vars").at(name).error(match suggestion(name, own.iter().copied()) {
                hint if hint.is_empty() => {
                    format!("the operation has no variable `{name}`; it has: {}", own.join(", "))
                }
                hint => format!("the operation has no variable `{name}`{hint}"),
            }))
        }
        None => Ok(()),
    }
}
