//! Lowers a `[step.NAME]` table to a target.

use anyhow::Result;

use super::schema::StepTable;
use crate::input::Place;
use crate::recipe::Target;
use crate::targets::script::{Script, paths_inside};
use crate::targets::step::Step;

pub fn lower(name: String, table: StepTable, place: Place) -> Result<Target> {
    let outputs = paths_inside(&table.outputs, &place.at("outputs"))?;
    let script = Script::new(table.run, &table.inputs, table.env.into_iter().collect(), place)?;
    Ok(Target { name, needs: script.needs().collect(), recipe: Box::new(Step { script, outputs }) })
}
