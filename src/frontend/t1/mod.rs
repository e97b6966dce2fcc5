//! The front end for T1, the format in which autotuners exchange a tuning problem. A file becomes
//! one kernel target.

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
use graphrun_tune::{Parameter, Space, Value};
use serde::de::IgnoredAny;

use crate::input::choices::Choices;
use crate::input::document::{Document, Place};
use crate::input::error::{refusal, suggestion};
use crate::input::formula::{Formula, Scope, check_constraints, check_macro_name, parameters};
use crate::input::paths::check_target_name;
use crate::input::values::Values;
use crate::recipe::target::Target;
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
        match problem.get_mut(name) {
            Some(Value::List(_)) if !matches!(value, Value::List(_)) => {
                problem[name] = vec![value].into()
            }
            Some(size) => *size = value,
            None if params().any(|param| param == name) => drop(set.insert(name.into(), value)),
            None => {
                let hint = suggestion(name, params().chain(problem.keys().map(String::as_str)));
                return Err(refusal(format!("--set {name}: the file has no such parameter{hint}")));
            }
        }
    }
    let space = space(
        &file.configuration_space,
        &set,
        &Scope::default().with(&problem),
        &root.at("ConfigurationSpace"),
    )?;

    let reference = choices.reference.as_ref().filter(|_| !choices.unchecked);
    let reference = reference.map(|text| ReferenceOption::parse(text, &space)).transpose()?;
    let mut notes = unused_keys(&file);
    let settings = search::settings(&file, space.len(), &root, &mut notes)?;
    let (place, folder) =
        (root.at("KernelSpecification"), document.path.parent().unwrap_or(Path::new("")).into());
    let workload = T1Workload {
        name: name.clone(),
        kernel: file.kernel_specification,
        place: place.clone(),
        folder,
        problem,
        space: Arc::new(space),
        notes,
        reference,
    };
    Ok(vec![Target {
        name,
        needs: Vec::new(),
        recipe: Box::new(KernelTarget { place, workload: Box::new(workload), settings }),
    }])
}

/// Builds the space. The values in `set`, from `--set`, replace those of the file.
fn space(stated: &ConfigurationSpace, set: &Values, scope: &Scope, place: &Place) -> Result<Space> {
    let list = place.at("TuningParameters");
    let params = stated.tuning_parameters.iter().enumerate().map(|(index, param)| {
        let (name, place) = (&param.name, list.at(index));
        check_macro_name(name, &place.at("Name"))?;
        match set.get(name) {
            Some(Value::List(values)) => {
                Ok(Parameter { name: name.clone(), values: values.to_vec() })
            }
            Some(value) => Ok(Parameter { name: name.clone(), values: vec![value.clone()] }),
            None => scope.parameter(name, &param.values, place.at("Values")),
        }
    });
    let params = parameters(params, &list)?;
    check_constraints(
        stated.conditions.iter().map(|condition| &condition.expression),
        &place.at("Conditions"),
    )?;
    let conditions = stated.conditions.iter().enumerate();
    let conditions = conditions.map(|(index, condition)| {
        Formula::parse(&condition.expression, place.at("Conditions").at(index).at("Expression"))
    });
    scope.space(params, &conditions.collect::<Result<Vec<_>>>()?, &list)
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
