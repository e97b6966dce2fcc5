//! `[kernel.NAME]` with `use`.

use anyhow::Result;

use super::common;
use super::schema::KernelTable;
use crate::input::document::Place;
use crate::input::error::suggestion;
use crate::input::operation::OperationName;
use crate::targets::kernel::declared::{FileName, KernelSpec};
use crate::targets::kernel::operation::{LibraryKernel, OutputCheck};

pub fn lower(
    usage: OperationName,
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
    check_variables(usage, &common, place)?;
    let mut inputs = Vec::new();
    for (name, path) in &table.inputs {
        let place = place.at("inputs").at(name);
        if !usage.inputs().contains(&name.as_str()) {
            return Err(place.error(format!(
                "the operation has no input `{name}`; it takes: {}",
                usage.inputs().join(", ")
            )));
        }
        inputs.push((name.clone(), FileName { path: path.clone(), place }));
    }
    let mut check = OutputCheck::default();
    for (name, table) in &table.check {
        let place = place.at("check").at(name);
        if name != usage.output() {
            return Err(place.error(format!("the operation's output is `{}`", usage.output())));
        }
        check = OutputCheck {
            tolerance: common::tolerance(table, &place)?,
            file: table.file.clone().map(|path| FileName { path, place: place.at("file") }),
        };
    }
    Ok(LibraryKernel { common, place: place.clone(), operation: usage, source, inputs, check })
}

/// A variable that nothing reads is a misspelling, unless it is there for a path.
fn check_variables(usage: OperationName, common: &KernelSpec, place: &Place) -> Result<()> {
    let (own, named): (_, Vec<_>) =
        (usage.variables(), common.formulas().flat_map(|formula| formula.names()).collect());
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
