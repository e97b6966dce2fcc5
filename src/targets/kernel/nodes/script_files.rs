//! The files through which graphrun talks to a reference script or a judge.

use std::fs;

use anyhow::Result;
use graphrun_graph::Key;

use crate::input::array::{Array, Format};
use crate::recipe::context::Context;
use crate::recipe::sandbox::Sandbox;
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

/// A sandbox that has these arguments in `in/`, and an empty folder `out/`.
pub(super) fn sandbox<'a>(cx: &'a Context, inputs: &[&ScriptInput]) -> Result<Sandbox<'a>> {
    let sandbox = Sandbox::new(cx)?;
    ["in", "out"].iter().try_for_each(|name| fs::create_dir(sandbox.folder().join(name)))?;
    for ScriptInput { name, shape, data, .. } in inputs {
        let array = Array { shape: shape.clone(), ..Array::clone(&*data.load(cx)?) };
        fs::write(sandbox.folder().join(format!("in/{name}.npy")), array.encode(Format::Npy)?)?;
    }
    Ok(sandbox)
}
