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
use serde::Deserialize;
use serde_json::json;

use super::caller::ask;
use super::request::{ArgKind, Request, RequestArg};
use crate::input::{Place, Values};
use crate::recipe::{Context, Files, Plan};
use crate::results::Metrics;
use crate::sweep::{ArrayFile, Check, Data, FileName, TIMEOUT};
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

/// What the package says about one variant.
#[derive(Deserialize)]
struct Description {
    source: PathBuf,
    entry: String,
    defines: Vec<(String, String)>,
    global: Vec<usize>,
    local: Vec<usize>,
    shared_bytes: usize,
}

struct PythonVariants<'a> {
    cx: &'a Context<'a>,
    request: &'a Request,
    /// What all variants share: the buffers, the checks, and one launch's arguments.
    common: Work,
    arguments: Vec<Argument>,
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
        let files = Vec::from_iter(request.args.iter().flat_map(|arg| [&arg.file, &arg.answer]));
        let arrays = cx.scope.map(&files, usize::MAX, |path| {
            let file = |path: &String| {
                ArrayFile::plain(FileName { path: path.clone(), place: place.clone() }, "")
            };
            path.as_ref().map(|path| file(path).read(cx, &Values::new())).transpose()
        })?;
        let (mut common, mut arguments) =
            (Work::new(Vec::new(), Vec::new(), Vec::new(), TIMEOUT), Vec::new());
        for (arg, [data, answer]) in request.args.iter().zip(arrays.as_chunks().0) {
            arguments.extend(self.add_argument(
                cx,
                &mut common,
                arg,
                data.clone(),
                answer.clone(),
            )?);
        }
        let output = common.outputs().next().map(|slot| slot.buffer.name.clone());
        if let Some((command, buffer)) = request.judge.clone().zip(output) {
            let script = Script::new(command, &[], Default::default(), place.clone())?;
            common.judges.push(Judge { buffer, script: script.into() });
        }
        let variants = PythonVariants { cx, request, common, arguments, sources: Mutex::default() };
        let (values, space) = (request.problem.clone(), Arc::clone(space));
        let problem = Problem::new(String::new(), values, space, Box::new(variants));
        Ok(Problems::one(problem))
    }
}

impl PythonWorkload {
    /// Adds an argument's buffer and check to the work, and returns what is passed for it.
    fn add_argument(
        &self,
        cx: &Context,
        work: &mut Work,
        arg: &RequestArg,
        data: Option<Arc<Data>>,
        answer: Option<Arc<Data>>,
    ) -> Result<Option<Argument>> {
        if let ArgKind::Local(bytes) = arg.kind {
            return Ok(Some(Argument::Local(bytes)));
        }
        let array =
            data.as_ref().and_then(|data| data.as_given()).context("an argument has no file")?;
        let (kind, shape) = (array.element.clone(), array.shape.clone());
        if let Some(data) = data.as_ref().filter(|_| arg.kind == ArgKind::Value) {
            return Ok(Some(Argument::Value(kind, data.load(cx)?.bytes.clone())));
        }
        if let Some(answer) = answer {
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
        work.buffers.push(WorkBuffer::new(buffer, data));
        Ok((arg.kind == ArgKind::Array).then(|| Argument::Buffer(arg.name.clone())))
    }
}

impl Variants for PythonVariants<'_> {
    fn variant(&self, params: Values) -> Result<Variant> {
        let Request { python_call, language, options, include, args, .. } = self.request;
        let Description { source, entry, defines, global, local, shared_bytes } =
            ask(python_call, &json!({ "variant": params }))?;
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
        let shared = (shared_bytes > 0).then_some(Argument::Local(shared_bytes));
        let arguments = self.arguments.iter().cloned().chain(shared);
        let launches = vec![Launch::new(&entry, global, Some(local), arguments.collect())];
        Ok(Variant {
            params,
            work: Ok(Work { programs: vec![program], launches, ..self.common.clone() }),
        })
    }

    /// The package computes its metrics afterwards, so only the objective is asked for.
    fn metrics(&self, params: &Values, measurements: &Measurements) -> Result<Metrics> {
        let name = &self.request.objective.name;
        if name == TIME_MS {
            return Ok(Metrics::new());
        }
        let question = json!({ "objective": params, "time": measurements.get(TIME_MS) });
        let value: Option<f64> = ask(&self.request.python_call, &question)?;
        Ok(value.map(|value| (name.clone(), value)).into_iter().collect())
    }
}
