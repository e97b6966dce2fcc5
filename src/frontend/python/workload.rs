//! The one problem of a call from Python.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use graphrun_kernels::{
    Access, Argument, Buffer, Device, Expectation, Language, Launch, Layout, Measurements, Program,
    Scaling, Source, Storage, TIME_MS, Tolerance,
};
use graphrun_tune::Space;
use parking_lot::Mutex;
use serde_json::json;

use super::arrays::Arrays;
use super::caller::ask;
use super::request::{ArgKind, Description, Request, RequestArg};
use crate::input::{Place, Values};
use crate::recipe::{Context, Files, Plan};
use crate::results::Metrics;
use crate::sweep::{Check, TIMEOUT};
use crate::targets::judge::Judge;
use crate::targets::kernel::{Problem, Problems, Variant, Variants, Work, WorkBuffer, Workload};
use crate::targets::script::Script;

/// Kernel Tuner's default tolerances, which are those of NumPy's `allclose` but for `atol`.
const ATOL: f64 = 1e-6;
const RTOL: f64 = 1e-5;

pub struct PythonWorkload {
    pub request: Request,
    pub space: Arc<Space>,
    pub place: Place,
}

struct PythonVariants<'a> {
    cx: &'a Context<'a>,
    request: &'a Request,
    place: &'a Place,
    arrays: Arrays<'a>,
    sources: Mutex<HashMap<PathBuf, Arc<Source>>>,
}

impl Workload for PythonWorkload {
    fn language(&self) -> Language {
        self.request.language
    }

    fn outline(&self, _: &Files, plan: &mut Plan) -> Result<()> {
        plan.add_sweep(&self.request.name, &self.space, 1);
        Ok(())
    }

    fn problems<'a>(&'a self, cx: &'a Context<'a>, _: &'a Device) -> Result<Problems<'a>> {
        let Self { request, space, place } = self;
        let arrays = Arrays::new(cx, &request.python_call, place);
        let variants = PythonVariants { cx, request, place, arrays, sources: Mutex::default() };
        let starts = request.starts.iter().filter_map(|point| space.position(point)).collect();
        let (values, space) = (request.problem.clone(), Arc::clone(space));
        let problem = Problem::new(String::new(), values, space, Box::new(variants));
        Ok(Problems::one(Problem { starts, ..problem }))
    }
}

impl PythonVariants<'_> {
    /// Adds an argument's buffer and check to the work, and returns what is passed for it.
    fn add_argument(&self, work: &mut Work, arg: &RequestArg) -> Result<Option<Argument>> {
        if let ArgKind::Local(bytes) = arg.kind {
            return Ok(Some(Argument::Local(bytes)));
        }
        let data = self.arrays.get(arg.content.as_ref().context("an argument has no content")?)?;
        let array = data.as_given().context("an argument has no type")?;
        let (kind, shape) = (array.element.clone(), array.shape.clone());
        if arg.kind == ArgKind::Value {
            return Ok(Some(Argument::Value(kind, data.load(self.cx)?.bytes.clone())));
        }
        if let Some(answer) = &arg.answer {
            let answer = self.arrays.get(answer)?;
            let is_float = kind.parts().iter().any(|part| part.element.is_float());
            let (name, rtol) = (&arg.name, if is_float { RTOL } else { 0.0 });
            let rule = match self.request.atol {
                Some(atol) => {
                    Expectation::new(name, Tolerance::Close { atol, rtol }, Scaling::Fixed)
                }
                None => {
                    Expectation::with_foreign_default(name, Tolerance::Close { atol: ATOL, rtol })
                }
            };
            // Kernel Tuner accepts a NaN where the answer has one.
            work.checks
                .push(Check { rule: Expectation { equal_nan: true, ..rule }, reference: answer });
            work.maybe_only_written.push(arg.name.clone());
        }
        let access = if arg.is_output { Access::InOut } else { Access::In };
        let storage = if arg.kind == ArgKind::Symbol { Storage::Variable } else { Storage::Global };
        let buffer =
            Buffer { storage, ..Buffer::new(&arg.name, kind, Layout::dense(&shape), access) };
        work.buffers.push(WorkBuffer::new(buffer, Some(data)));
        Ok((arg.kind == ArgKind::Array).then(|| Argument::Buffer(arg.name.clone())))
    }
}

impl Variants for PythonVariants<'_> {
    fn variant(&self, params: Values) -> Result<Variant> {
        let Request { python_call, language, options, include, judge, .. } = self.request;
        let Some(Description { source, entry, defines, global, local, shared_bytes, args }) =
            ask(python_call, &json!({ "variant": params }))?
        else {
            return Ok(Variant { params, work: Err("the restrictions rule it out".into()) });
        };
        let (mut work, mut arguments) =
            (Work::new(Vec::new(), Vec::new(), Vec::new(), TIMEOUT), Vec::new());
        for arg in &args {
            arguments.extend(self.add_argument(&mut work, arg)?);
        }
        let output = work.outputs().next().map(|slot| slot.buffer.name.clone());
        if let Some((mut command, buffer)) = judge.clone().zip(output) {
            command.push(serde_json::to_string(&params)?);
            let script = Script::new(command, &[], Default::default(), self.place.clone())?;
            work.judges.push(Judge { buffer, script: script.into() });
        }
        let mut sources = self.sources.lock();
        if !sources.contains_key(&source) {
            sources.insert(
                source.clone(),
                Source::gather(&source, include, &[], &self.cx.files)?.into(),
            );
        }
        let mut program = Program {
            language: *language,
            ..Program::new(Arc::clone(&sources[&source]), options.clone(), defines)
        };
        program.require_entry(&entry);
        let symbols = args.iter().filter(|arg| arg.kind == ArgKind::Symbol);
        program.variables = symbols.map(|arg| arg.name.clone()).collect();
        arguments.extend((shared_bytes > 0).then_some(Argument::Local(shared_bytes)));
        work.programs.push(program);
        work.launches.push(Launch::new(&entry, global, Some(local), arguments));
        Ok(Variant { params, work: Ok(work) })
    }

    /// The package computes its metrics afterwards from what was observed, so only the objective is
    /// asked for.
    fn metrics(&self, params: &Values, measurements: &Measurements) -> Result<Metrics> {
        let Request { python_call, objective, observed, .. } = self.request;
        let observed = measurements.iter().filter(|(name, _)| observed.contains(name));
        let mut metrics = Metrics::from_iter(observed.map(|(name, value)| (name.clone(), *value)));
        if objective.name != TIME_MS {
            let question = json!({ "objective": params, "measured": measurements });
            let value: Option<f64> = ask(python_call, &question)?;
            metrics.extend(value.map(|value| (objective.name.clone(), value)));
        }
        Ok(metrics)
    }
}
