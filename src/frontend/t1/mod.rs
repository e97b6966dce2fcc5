//! The front end for T1, the format in which autotuners exchange a tuning problem. A file becomes
//! one kernel target, which is translated into a declared kernel like those of a manifest.

mod arguments;
mod fill;
mod grid;
mod locate;
mod reference;
mod schema;
mod search;
mod workload;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::Language;
use graphrun_tune::Value;
use serde::de::IgnoredAny;

use crate::input::paths::check_target_name;
use crate::input::{
    Choices, Document, Formula, Place, Scope, Values, check_constraints, check_macro_name,
    parameters, refusal, suggestion,
};
use crate::recipe::Target;
use crate::sweep::{SweepSpec, TIMEOUT};
use crate::targets::kernel::KernelTarget;
use reference::ReferenceOption;
use schema::{ConfigurationSpace, File, PROBLEM_SIZE};
use workload::T1Workload;

pub fn recognises(document: &Document) -> bool {
    const KEYS: [&str; 2] = ["ConfigurationSpace", "KernelSpecification"];
    match serde_json::from_str::<HashMap<String, IgnoredAny>>(&document.text) {
        Ok(keys) => KEYS.iter().any(|key| keys.contains_key(*key)),
        // A T1 file with a syntax error is still recognised, so that the error is reported as such.
        Err(_) => {
            document.text.trim_start().starts_with('{')
                && KEYS.iter().all(|key| document.text.contains(key))
        }
    }
}

/// Lowers a T1 file to a target. Only the space is resolved here, so that `plan` also works on the
/// many published files whose kernel is misdescribed or is in another language.
pub fn lower(document: &Arc<Document>, choices: &Choices) -> Result<Vec<Target>> {
    let (file, root): (File, _) = (document.parse_json()?, document.root());
    let name = document.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    check_target_name(&name).map_err(refusal)?;

    let mut problem = Values::from_iter(
        file.kernel_specification.problem_size.clone().map(|size| (PROBLEM_SIZE.into(), size)),
    );
    let mut set = Values::new();
    for (name, value) in choices.set.values() {
        let params =
            || file.configuration_space.tuning_parameters.iter().map(|param| param.name.as_str());
        let list =
            if let Value::List(_) = value { value.clone() } else { vec![value.clone()].into() };
        match problem.get_mut(name) {
            Some(size @ Value::List(_)) => *size = list,
            Some(size) => *size = value,
            None if params().any(|param| param == name) => drop(set.insert(name.into(), list)),
            None => {
                let hint = suggestion(name, params().chain(problem.keys().map(String::as_str)));
                return Err(refusal(format!("--set {name}: the file has no such parameter{hint}")));
            }
        }
    }
    let sweep =
        sweep(&name, &file.configuration_space, problem, &set, &root.at("ConfigurationSpace"))?;
    let space = Arc::new(sweep.space(&Scope::default().with(&sweep.problems[0].1))?);

    let reference = choices.reference.as_ref().filter(|_| !choices.unchecked);
    let reference = reference.map(|text| ReferenceOption::parse(text, &sweep)).transpose()?;
    let mut notes = unused_keys(&file);
    let settings = search::settings(&file, space.len(), &root, &mut notes)?;
    let (place, folder) =
        (root.at("KernelSpecification"), document.path.parent().unwrap_or(Path::new("")).into());
    let kernel = file.kernel_specification;
    let workload =
        T1Workload { sweep, space, kernel, place: place.clone(), folder, notes, reference };
    Ok(vec![Target {
        name,
        needs: Vec::new(),
        recipe: Box::new(KernelTarget { place, workload: Box::new(workload), settings }),
    }])
}

/// Reads the space. The values in `set`, from `--set`, replace those of the file.
fn sweep(
    name: &str,
    stated: &ConfigurationSpace,
    problem: Values,
    set: &Values,
    place: &Place,
) -> Result<SweepSpec> {
    let (list, scope) = (place.at("TuningParameters"), Scope::default().with(&problem));
    let params = stated.tuning_parameters.iter().enumerate().map(|(index, param)| {
        let (name, place) = (&param.name, list.at(index));
        check_macro_name(name, &place.at("Name"))?;
        let values = match (set.get(name), &param.values) {
            (Some(values), _) => values.clone(),
            (None, Value::Str(text)) => Formula::parse(text, place.at("Values"))?.value(&scope)?,
            (None, values) => values.clone(),
        };
        Scope::listed(name, values, &place.at("Values"))
    });
    let (texts, at) =
        (stated.conditions.iter().map(|condition| &condition.expression), place.at("Conditions"));
    check_constraints(texts.clone(), &at)?;
    let constraint =
        |(index, text): (usize, &String)| Formula::parse(text, at.at(index).at("Expression"));
    Ok(SweepSpec {
        name: name.into(),
        problems: vec![(String::new(), problem)],
        params: parameters(params, &list)?,
        computed_params: Default::default(),
        params_place: list.clone(),
        constraints: texts.enumerate().map(constraint).collect::<Result<_>>()?,
        metrics: Vec::new(),
        requirements: Vec::new(),
        timeout: TIMEOUT,
    })
}

fn unused_keys(file: &File) -> Vec<String> {
    let kernel = &file.kernel_specification;
    let keys = [
        (kernel.device.is_some(), "`Device` is not used; --device chooses one"),
        (
            kernel.shared_memory > Some(0.0) && kernel.language() == Some(Language::OpenCl),
            "`SharedMemory` is not used; OpenCL takes local memory as an argument",
        ),
        (kernel.profiling == Some(true), "`Profiling` is not used"),
        (
            kernel.simulation_input.is_some(),
            "`SimulationInput` is not used; `graphrun replay` searches recorded results",
        ),
        (
            file.general.output_file.is_some(),
            "`OutputFile` is not used; the T4 results are published as results.t4.json",
        ),
    ];
    keys.into_iter().filter(|(present, _)| *present).map(|(_, note)| note.into()).collect()
}
