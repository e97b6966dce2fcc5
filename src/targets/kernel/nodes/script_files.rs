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

/// Adds a script's arguments to its key. `folder` is empty, or ends with a slash.
pub(super) fn with_inputs(key: Key, folder: &str, inputs: &[&ScriptInput]) -> Key {
    inputs.iter().fold(key, |key, ScriptInput { name, shape, data, .. }| {
        key.content(format!("input {folder}{name}"), data.id())
            .text(format!("shape of {folder}{name}"), format!("{shape:?}"))
    })
}

/// Puts these arguments into the folder's `in/`, beside an empty `out/`.
pub(super) fn add_inputs(
    cx: &Context,
    tree: &mut Tree,
    folder: &str,
    inputs: &[&ScriptInput],
) -> Result<()> {
    tree.folders.extend(["in", "out"].map(|name| format!("{folder}{name}")));
    for ScriptInput { name, shape, data, .. } in inputs {
        let array = Array { shape: shape.clone(), ..Array::clone(&*data.load(cx)?) };
        tree.add_bytes(format!("{folder}in/{name}.npy"), array.encode(Format::Npy)?, false);
    }
    Ok(())
}
