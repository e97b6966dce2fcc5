//! Lowers a `[step.NAME]` table to a target.

use anyhow::Result;

use super::schema::StepTable;
use crate::input::document::Place;
use crate::input::paths::{RESULTS, confined};
use crate::recipe::target::{Target, need};
use crate::targets::step::Step;

pub fn lower(name: String, table: StepTable, place: Place) -> Result<Target> {
    let inside = |list: &str, index: usize, path: &str| {
        let cause = "a step runs in a folder of its own, so this path must be relative and stay inside it; a symbolic link can bring in a file from elsewhere";
        confined(path).ok_or_else(|| place.at(list).at(index).error(cause))
    };
    let all_inside = |list, paths: &[String]| {
        paths
            .iter()
            .enumerate()
            .map(|(index, path)| inside(list, index, path))
            .collect::<Result<Vec<_>>>()
    };
    let (inputs, outputs) =
        (all_inside("inputs", &table.inputs)?, all_inside("outputs", &table.outputs)?);
    if let Some(index) = inputs.iter().position(|input| input == RESULTS) {
        return Err(place.at("inputs").at(index).error(
            "name the targets that the step reads, as in results/NAME, so that they are made first",
        ));
    }
    let is_odd = |name: &&String| name.is_empty() || name.contains(['=', '\0']);
    if let Some(name) = table.env.keys().find(is_odd) {
        return Err(place.at("env").at(name).error(format!(
            "{name:?} cannot be a variable's name; write env = {{ NAME = \"value\" }}"
        )));
    }
    let own_program = match table.run.first() {
        None => {
            return Err(place.at("run").error(
                "`run` is the program and its arguments, as in [\"python3\", \"plot.py\"]",
            ));
        }
        Some(program) if program.contains('/') && !program.starts_with('/') => {
            Some(inside("run", 0, program)?)
        }
        Some(_) => None,
    };
    let mut needs: Vec<_> = inputs
        .iter()
        .enumerate()
        .filter_map(|(index, path)| need(path, || place.at("inputs").at(index)))
        .collect();
    needs.extend(own_program.iter().filter_map(|path| need(path, || place.at("run"))));
    let step = Step {
        place,
        run: table.run,
        inputs,
        own_program,
        outputs,
        env: table.env.into_iter().collect(),
    };
    Ok(Target { name, needs, recipe: Box::new(step) })
}
