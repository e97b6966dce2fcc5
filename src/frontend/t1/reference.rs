//! `--reference`, which checks a T1 file's variants without an edit to the file.

use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::Tolerance;
use graphrun_tune::{Space, Value};
use serde::Deserialize;

use crate::frontend::manifest::checks::tolerance;
use crate::input::document::{Document, Place};
use crate::input::error::suggestion;
use crate::input::formula::{Formula, Scope};
use crate::input::values::Values;
use crate::targets::script::Script;

#[derive(Deserialize)]
struct Wrapper {
    reference: Table,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    entry: Option<String>,
    source: Option<String>,
    params: Values,
    global: Option<Vec<Value>>,
    run: Option<Vec<String>>,
    inputs: Vec<String>,
    atol: Option<f64>,
    rtol: Option<f64>,
}

/// The reference that the option describes. What it leaves out is as in the T1 file.
pub struct ReferenceOption {
    pub entry: Option<String>,
    pub source: Option<String>,
    pub params: Values,
    global: Option<Vec<Formula>>,
    /// A script, in place of a kernel.
    pub script: Option<Arc<Script>>,
    pub tolerance: Option<Tolerance>,
    pub place: Place,
}

impl ReferenceOption {
    /// Reads a kernel's name, or a TOML table.
    pub fn parse(text: &str, space: &Space) -> Result<Self> {
        let table = match text.trim_start().starts_with('{') {
            true => text.into(),
            false => format!("{{ entry = {} }}", serde_json::json!(text)),
        };
        let document = Document::new("--reference.toml".as_ref(), format!("reference = {table}"))?;
        let (Wrapper { reference }, place) =
            (document.parse_toml_or_json()?, document.root().at("reference"));
        let Table { entry, source, params, global, run, inputs, atol, rtol } = reference;
        let names = || space.params().iter().map(|param| param.name.as_str());
        if let Some(name) = params.keys().find(|name| names().all(|own| own != *name)) {
            return Err(place.at("params").error(format!(
                "the file has no parameter `{name}`{}",
                suggestion(name, names())
            )));
        }
        let is_kernel = entry.is_some() || source.is_some() || !params.is_empty();
        if is_kernel == run.is_some()
            || (is_kernel && !inputs.is_empty())
            || (!is_kernel && global.is_some())
        {
            return Err(place.error("give a kernel, with `entry`, `source` or `params`, or else a command, with `run` and `inputs`"));
        }
        let formulas = |sizes: Vec<Value>| {
            sizes.iter().map(|size| Formula::of(size, place.at("global"))).collect()
        };
        let script = run
            .map(|run| Script::new(run, &inputs, Default::default(), place.clone()).map(Arc::new));
        let (global, script) = (global.map(formulas).transpose()?, script.transpose()?);
        Ok(Self {
            entry,
            source,
            params,
            global,
            script,
            tolerance: tolerance(atol, rtol, &place)?,
            place,
        })
    }

    /// The reference's own number of work-items along each axis, if it has one.
    pub fn global(&self, scope: &Scope) -> Result<Option<Vec<usize>>> {
        self.global
            .as_ref()
            .map(|sizes| sizes.iter().map(|size| size.size(scope)).collect())
            .transpose()
    }
}
