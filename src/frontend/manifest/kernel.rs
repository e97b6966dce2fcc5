//! Lowers a `[kernel.NAME]` table to a target.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::reader::{KernelReader, language_of, refuse_given, seconds, source_files};
use super::schema::{ArgTable, KernelTable};
use super::{baselines, names, operation, spec};
use crate::input::{Choices, Formula, Place, suggestion};
use crate::recipe::{Target, need};
use crate::sweep::{ArrayFile, FileName};
use crate::targets::kernel::{
    Baseline, DeclaredKernel, KernelSource, KernelSpec, KernelTarget, RegistryFolders, SEED,
    Workload,
};

/// Adds to `settable` the names that `--set` may have.
pub fn lower(
    name: String,
    table: KernelTable,
    place: &Place,
    choices: &Choices,
    (registry, packs): (&Arc<RegistryFolders>, &[FileName]),
    settable: &mut BTreeSet<String>,
) -> Result<Target> {
    let source = source_files(table.source.as_ref(), place)?;
    let language = language_of(table.language, &source).unwrap_or_default();
    settable.extend(names::settable(&table, language));
    let (common, mut settings) = spec::lower(&name, &table, language, place, choices)?;
    settings.compile_seconds =
        table.compile_timeout.map(|time| seconds(time, place.at("compile_timeout"))).transpose()?;
    settings.packs = packs.iter().map(|pack| pack.path.clone().into()).collect();
    let of_file = |file: &FileName| need(&file.path, || file.place.clone());
    let include =
        common.build.include.iter().filter_map(|folder| need(folder, || place.at("include")));
    let mut needs = Vec::from_iter(include.chain(source.iter().chain(packs).filter_map(of_file)));
    let workload: Box<dyn Workload> = match table.operation {
        Some(operation) => {
            let kernel = operation::lower(operation, &table, common, source, place, &choices.set)?;
            let answer = kernel.check.iter().flat_map(|check| &check.file);
            needs.extend(needs_of(&kernel.common, kernel.inputs.iter().chain(answer)));
            needs.extend(
                kernel
                    .baselines
                    .iter()
                    .filter_map(Baseline::script)
                    .flat_map(|script| script.needs()),
            );
            Box::new(kernel)
        }
        None if source.is_empty()
            && table.global.is_none()
            && table.grid.is_none()
            && table.launches.is_empty() =>
        {
            return Err(place.error(
                "a kernel needs `source`, its .cl file, or `use`, an operation of the library; one that is found by name needs `global` and `args`",
            ));
        }
        None => {
            let source = match source.is_empty() {
                true => {
                    needs.extend(registry.needs());
                    KernelSource::Registry(Arc::clone(registry), place.at("entry"))
                }
                false => KernelSource::Files(source),
            };
            let (known, names_read) = (names::known_names(&table), &Default::default());
            let reader = KernelReader { table: &table, place, language, known, names_read };
            let kernel = declared(&reader, common, source)?;
            check_problems(&table, &kernel, place)?;
            needs.extend(needs_of(&kernel.common, kernel.arrays()));
            needs.extend(kernel.further_sources().flatten().filter_map(of_file));
            needs.extend(kernel.scripts().flat_map(|script| script.needs()));
            Box::new(Arc::new(kernel))
        }
    };
    Ok(Target {
        name,
        needs,
        recipe: Box::new(KernelTarget { place: place.clone(), workload, settings }),
    })
}

/// The targets that publish these arrays, for any of the problems.
fn needs_of<'a>(
    common: &KernelSpec,
    arrays: impl Iterator<Item = &'a ArrayFile>,
) -> Vec<(String, Place)> {
    let of_array = |ArrayFile { file, .. }: &'a ArrayFile| {
        let paths = common.sweep.problems.iter().map(|(_, vars)| file.resolve(vars));
        paths.filter_map(|path| need(path, || file.place.clone()))
    };
    arrays.flat_map(of_array).collect()
}

fn declared(
    reader: &KernelReader,
    common: KernelSpec,
    source: KernelSource,
) -> Result<DeclaredKernel> {
    let KernelReader { table, place, .. } = reader;
    let cause = "goes with `use`; give a kernel of your own its files in `args`";
    refuse_given(&[("inputs", !table.inputs.is_empty())], place, cause)?;
    let (args, steps) = (reader.arguments()?, reader.target_steps(&common.sweep.name)?);
    let (checks, judges) = reader.checks(&args)?;
    let reference = table.reference.as_ref().map(|table| {
        refuse_given(
            &baselines::own_keys(table),
            &place.at("reference"),
            "is for a baseline; a tolerance goes in `check`",
        )?;
        reader.reference(table, &common, place.at("reference"))
    });
    let baselines = baselines::read(table, &common, place)?;
    let baseline_kernels = reader.baseline_kernels(&baselines, &common)?;
    let (reference, names_read) = (reference.transpose()?, reader.names_read.take());
    let given_checks = Vec::new();
    Ok(DeclaredKernel {
        common,
        source,
        args,
        steps,
        checks,
        given_checks,
        judges,
        reference,
        baselines,
        baseline_kernels,
        names_read,
        is_manifest: true,
    })
}

/// Refuses a problem's variable that nothing reads, since the same problem would be measured under
/// several names.
fn check_problems(table: &KernelTable, kernel: &DeclaredKernel, place: &Place) -> Result<()> {
    let mut read = Vec::from_iter(kernel.common.formulas().flat_map(Formula::names));
    read.extend(kernel.names_read.iter().map(String::as_str));
    read.extend(table.args.iter().any(ArgTable::is_random).then_some(SEED));
    let in_path =
        |name: &str| kernel.arrays().any(|array| array.file.path.contains(&format!("{{{name}}}")));
    for (index, problem) in table.problems.iter().flatten().enumerate() {
        if let Some(name) =
            problem.keys().find(|name| !read.contains(&name.as_str()) && !in_path(name))
        {
            let hint = suggestion(name, read.iter().copied());
            return Err(place.at("problems").at(index).at(name).error(format!(
                "no expression or path reads `{name}`, and a variable is no macro, so it changes nothing{}",
                if hint.is_empty() { "; use it in a size or an argument, or drop it" } else { &hint }
            )));
        }
    }
    Ok(())
}
