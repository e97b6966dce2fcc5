//! The files through which graphrun talks to a reference script or a judge.

use anyhow::Result;
use graphrun_graph::Key;

use crate::action::Tree;
use crate::input::{Array, Format};
use crate::recipe::Context;
use crate::targets::kernel::model::ScriptInput;

/// Where a script finds, or must write, the output of this name.
pub(super) fn output_path(name: &str) -> String {
    format!("out/{name}.npy")
}

/// Adds a script's arguments to its key.
pub(super) fn with_inputs(key: Key, inputs: &[&ScriptInput]) -> Key {
    inputs.iter().fold(key, |key, ScriptInput { name, shape, data, .. }| {
        key.content(format!("input {name}"), data.id())
            .text(format!("shape of {name}"), format!("{shape:?}"))
    })
}

/// Puts these arguments into `in/`, beside an empty folder `out/`.
pub(super) fn add_inputs(cx: &Context, tree: &mut Tree, inputs: &[&ScriptInput]) -> Result<()> {
    tree.folders.extend(["in", "out"].map(String::from));
    for ScriptInput { name, shape, data, .. } in inputs {
        let array = Array { shape: shape.clone(), ..Array::clone(&*data.load(cx)?) };
        tree.add_bytes(format!("in/{name}.npy"), array.encode(Format::Npy)?, false);
    }
    Ok(())
}
