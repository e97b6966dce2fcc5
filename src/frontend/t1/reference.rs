//! `--reference`, which checks a T1 file's variants without an edit to the file.

use anyhow::Result;
use graphrun_tune::Value;
use serde::Deserialize;

use crate::frontend::manifest::checks::{check_params, command, leave_to_reference, tolerance};
use crate::input::{Document, Formula, Place, Values};
use crate::sweep::{FileName, SweepSpec, TIMEOUT};
use crate::targets::kernel::{DeclaredKernel, LaunchSpec, ReferenceKernel, ReferenceSpec};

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
    python: Option<String>,
    inputs: Vec<String>,
    atol: Option<f64>,
    rtol: Option<f64>,
}

/// The reference that the option describes. What it leaves out is as in the T1 file.
pub struct ReferenceOption(Table, Place);

impl ReferenceOption {
    /// Reads a kernel's name, or a TOML table.
    pub fn parse(text: &str, sweep: &SweepSpec) -> Result<Self> {
        let table = match text.trim_start().starts_with('{') {
            true => text.into(),
            false => format!("{{ entry = {} }}", serde_json::json!(text)),
        };
        let document = Document::new("--reference.toml".as_ref(), format!("reference = {table}"))?;
        let (Wrapper { reference }, place) =
            (document.parse_toml_or_json()?, document.root().at("reference"));
        let Table { entry, source, params, global, run, python, inputs, .. } = &reference;
        check_params(params, sweep, &place)?;
        let is_kernel = entry.is_some() || source.is_some() || !params.is_empty();
        if is_kernel == (run.is_some() || python.is_some())
            || (is_kernel && !inputs.is_empty())
            || (!is_kernel && global.is_some())
        {
            return Err(place.error("give a kernel, with `entry`, `source` or `params`, a function, with `python`, or a command, with `run`"));
        }
        Ok(Self(reference, place))
    }

    /// Has the reference check the outputs that the file does not. `launch` is the kernel's own.
    pub fn add_to(&self, kernel: &mut DeclaredKernel, mut launch: LaunchSpec) -> Result<()> {
        let Self(Table { entry, source, params, global, run, python, inputs, atol, rtol }, place) =
            self;
        let outputs = kernel.args.iter().filter(|arg| arg.is_output()).map(|arg| &arg.name);
        let is_free =
            |name: &&String| kernel.given_checks.iter().all(|check| check.rule.buffer != **name);
        let (outputs, tolerance) =
            (outputs.filter(is_free).collect(), tolerance(*atol, *rtol, place)?);
        leave_to_reference(outputs, tolerance, &mut kernel.checks, place)?;
        launch.entry = entry.clone().unwrap_or(launch.entry);
        if let Some(sizes) = global {
            let sizes = sizes.iter().map(|size| Formula::of(size, place.at("global")));
            (launch.size, launch.local) = (sizes.collect::<Result<_>>()?, None);
        }
        let file = |path| FileName { path, place: place.at("source") };
        kernel.reference = Some(match command(run, python, inputs, place)? {
            Some(command) => ReferenceSpec::Script(command),
            None => ReferenceSpec::Kernel(ReferenceKernel {
                params: params.clone(),
                source: Vec::from_iter(source.clone().map(file)),
                language: kernel.common.language,
                steps: vec![launch.into()],
                timeout: TIMEOUT,
                place: place.clone(),
            }),
        });
        Ok(())
    }
}
