//! Reads the keys of `[kernel.NAME]` that apply both to a user's kernel and to an operation of the
//! library.

use anyhow::Result;
use graphrun_kernels::Language;

use super::names::{check_names, known_names, params_without_macros, variables};
use super::schema::{CudaCompiler, KernelTable};
use super::sweep::SweepKeys;
use crate::frontend::options::compiler_options;
use crate::input::paths::from_folder;
use crate::input::{Choices, Place};
use crate::sweep::Settings;
use crate::targets::kernel::{BuildSpec, Conditional, KernelSpec};

pub fn lower(
    name: &str,
    table: &KernelTable,
    language: Language,
    place: &Place,
    choices: &Choices,
) -> Result<(KernelSpec, Settings)> {
    check_names(table, place)?;
    let KernelTable { vars, problems, metrics, timing, tune, .. } = table;
    let keys = SweepKeys {
        vars,
        problems: problems.as_deref(),
        timeout: table.timeout,
        metrics,
        timing,
        tune,
        audit: &table.audit,
        place,
        variables: variables(table).collect(),
        known: known_names(table),
        has_unlisted_params: table.operation.is_some() && tune.params.is_empty(),
        has_unlisted_measurements: false,
        rate: table.operation.map(|operation| operation.rate()),
    };
    let mut build = BuildSpec {
        include: table
            .include
            .iter()
            .map(|folder| place.at("include").path(folder).into())
            .collect(),
        defines: table.defines.clone(),
        overrides: table.overrides.clone(),
        not_macros: params_without_macros(table).cloned().collect(),
        ..BuildSpec::default()
    };
    let set = choices.set.values().filter(|(name, _)| table.defines.contains_key(*name));
    build.defines.extend(set.map(|(name, value)| (name.into(), value)));
    let (options, mut folders) = (place.at("options"), Vec::new());
    build.options = compiler_options(&table.options, language, &options, Some(&mut folders))?;
    if table.compiler.is_some() && language != Language::Cuda {
        return Err(place
            .at("compiler")
            .error("`compiler` is for CUDA; set language = \"cuda\", or drop it"));
    }
    build.options.extend(table.compiler.map(|compiler| match compiler {
        CudaCompiler::Nvcc => graphrun_kernels::USE_NVCC.into(),
        CudaCompiler::Nvrtc => graphrun_kernels::USE_NVRTC.into(),
    }));
    build.include.extend(folders.iter().map(|folder| from_folder(options.folder(), folder)));
    for (index, when) in table.when.iter().enumerate() {
        let place = place.at("when").at(index);
        build.conditionals.push(Conditional {
            condition: keys.formula(&when.condition, place.at("if"), &keys.known)?,
            options: compiler_options(&when.options, language, &place.at("options"), None)?,
            defines: when.defines.clone(),
        });
    }
    for (name, text) in &table.computed {
        let computed =
            keys.formula(&text.to_string(), place.at("computed").at(name), &keys.known)?;
        build.computed.push((name.clone(), computed));
    }
    let sweep = keys.lower(name, choices)?;
    let settings = super::settings::lower(&keys, &sweep)?;
    Ok((KernelSpec { sweep, language, build }, settings))
}
