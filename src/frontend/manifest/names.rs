//! The names that a `[kernel.NAME]` table defines: its variables, defines and parameters.

use anyhow::Result;
use graphrun_kernels::{Device, Language};

use super::schema::{ArgTable, KernelTable};
use crate::input::{Place, Scope, Values, check_macro_name, suggestion};
use crate::targets::kernel::SEED;

/// The names that `vars` and `problems` give values to.
pub fn listed_variables(vars: &Values, problems: &Option<Vec<Values>>) -> Vec<String> {
    vars.keys().chain(problems.iter().flatten().flat_map(Values::keys)).cloned().collect()
}

/// The names of the target's variables, in any of its problems.
pub fn variables(table: &KernelTable) -> impl Iterator<Item = String> {
    // Random data brings the variable `seed`, unless a define or a parameter has that name.
    let seeded = table.args.iter().any(ArgTable::is_random)
        && !table.defines.contains_key(SEED)
        && !table.tune.params.contains_key(SEED);
    listed_variables(&table.vars, &table.problems)
        .into_iter()
        .chain(seeded.then(|| SEED.into()))
        .chain(table.operation.iter().flat_map(|operation| operation.variables()).map(String::from))
}

/// The variables, defines and parameters that the table itself has.
fn declared(table: &KernelTable) -> impl Iterator<Item = String> {
    variables(table).chain(table.defines.keys().chain(table.tune.params.keys()).cloned())
}

/// The parameters of the target's operation that the table does not name itself.
pub fn operation_params(table: &KernelTable, language: Language) -> Vec<String> {
    let Some(operation) = table.operation else { return Vec::new() };
    let mut names = operation.parameters(language);
    names.retain(|name| declared(table).all(|taken| taken != *name));
    names
}

/// The names that `--set` can change in a target.
pub fn settable(table: &KernelTable, language: Language) -> impl Iterator<Item = String> {
    declared(table).chain(operation_params(table, language))
}

/// The names that a target's formulas may use.
pub fn known_names(table: &KernelTable) -> Vec<String> {
    let conditional = table.when.iter().flat_map(|when| when.defines.keys().cloned());
    let of_device = Scope::of_device(&Device::typical_gpu()).fixed.into_keys();
    let macros = conditional.chain(table.computed.keys().cloned());
    declared(table).chain(macros).chain(of_device).collect()
}

/// The parameters that `macros` leaves out.
pub fn params_without_macros(table: &KernelTable) -> impl Iterator<Item = &String> {
    let is_left_out = |name: &&String| table.macros.as_ref().is_some_and(|all| !all.contains(name));
    table.tune.params.keys().filter(is_left_out)
}

/// Checks that each of these macros or parameters has a valid name, which no variable has.
pub fn check_macros(macros: &Values, variables: &[String], place: &Place) -> Result<()> {
    for name in macros.keys() {
        check_macro_name(name, &place.at(name))?;
        if variables.contains(name) {
            return Err(place.at(name).error(format!("`{name}` is a variable too; expressions see defines and parameters, so drop the variable")));
        }
    }
    Ok(())
}

/// Checks that each macro has a valid name, and that no name is defined in two ways.
pub fn check_names(table: &KernelTable, place: &Place) -> Result<()> {
    let conditional = place.at("when").items(&table.when);
    let conditional = conditional.map(|(when, place)| (place.at("defines"), &when.defines));
    for (place, macros) in [
        (place.at("defines"), &table.defines),
        (place.at("tune").at("params"), &table.tune.params),
        (place.at("computed"), &table.computed),
    ]
    .into_iter()
    .chain(conditional.clone())
    {
        check_macros(macros, &Vec::from_iter(variables(table)), &place)?;
    }
    let is_given =
        |name: &&String| table.defines.contains_key(*name) || table.tune.params.contains_key(*name);
    if let Some(name) = table.computed.keys().find(is_given) {
        let cause = format!("`{name}` is a define or a tuning parameter too; drop one of them");
        return Err(place.at("computed").at(name).error(cause));
    }
    let is_macro = |name: &String| {
        let conditional = table.when.iter().map(|when| &when.defines);
        conditional
            .chain([&table.defines, &table.tune.params, &table.computed])
            .any(|macros| macros.contains_key(name))
    };
    let macros = table.macros.as_deref().unwrap_or_default();
    for (key, names) in [("override", &table.overrides[..]), ("macros", macros)] {
        if let Some(at) = names.iter().position(|name| !is_macro(name)) {
            let (name, known) = (&names[at], table.tune.params.keys().map(String::as_str));
            let cause = format!(
                "the target has no parameter or define `{name}`{}",
                suggestion(name, known)
            );
            return Err(place.at(key).at(at).error(cause));
        }
    }
    if let Some(name) = params_without_macros(table).find(|name| table.overrides.contains(name)) {
        let cause =
            format!("`override` needs `{name}` to be a macro; add it here, or drop it there");
        return Err(place.at("macros").error(cause));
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
