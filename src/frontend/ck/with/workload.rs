//! The workload that an operation takes from a CK manifest.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use graphrun_kernels::{Device, Element, Language, Measurements, Tolerance};
use serde::Serialize;
use serde_json::{Value, json};

use super::files;
use super::variables::{self, GEMM, PLANES, SEED, TENSOR};
use crate::frontend::ck::format::{Dataset, Variables, text};
use crate::frontend::ck::program::{CkProgram, threshold};
use crate::frontend::ck::random::Rand;
use crate::input::{Array, OperationName, Scope, Values, refusal, suggestion};
use crate::recipe::{Artifact, Context, Files, Plan, Recipe};
use crate::results::{self, Metrics, Results, listed};
use crate::sweep::{Data, Settings, SweepOutputs};
use crate::targets::kernel::{
    FixedParams, KernelTarget, OperationProblem, Problem, Problems, Variant, Variants, Workload,
};

pub fn recipe(program: CkProgram, operation: OperationName) -> Result<Box<dyn Recipe>> {
    let ((read, _), params) =
        (variables::of(&program, operation), operation.parameters(Language::OpenCl));
    let settable = || read.iter().copied().chain(params.iter().map(String::as_str));
    let set = &program.choices.set;
    if let Some((name, _)) = set.iter().find(|(name, _)| settable().all(|known| known != name)) {
        return Err(refusal(format!(
            "--set {name}: --with {operation} reads only its parameters and {}{}",
            read.join(", "),
            suggestion(name, settable())
        )));
    }
    let (place, fixed) = (program.place.clone(), FixedParams::new(set, &params)?);
    let workload = Box::new(OperationWorkload { program, operation, fixed });
    Ok(Box::new(KernelTarget { place, workload, settings: Settings::default() }))
}

/// A `results.json` which says that the library's kernel ran, and not the program.
#[derive(Serialize)]
struct LabelledResults<'a> {
    #[serde(flatten)]
    usual: &'a Results,
    with: OperationName,
}

struct OperationWorkload {
    program: CkProgram,
    operation: OperationName,
    fixed: FixedParams,
}

/// An operation's variables, and its input arrays by name.
type Inputs = (Values, indexmap::IndexMap<String, Arc<Data>>);

impl OperationWorkload {
    fn note(&self) -> String {
        format!("--with {}: graphrun's kernel ran in place of the program", self.operation)
    }

    /// The run variables and the dataset. Only a dilation needs a dataset, since `--set` can give the
    /// others their sizes.
    fn variables_and_dataset(&self, files: &Files) -> Result<(Variables, Option<Dataset>)> {
        let (program, repositories) = (&self.program, self.program.repositories(files)?);
        let (set, command) =
            (&program.choices.set, program.command_name().map(|name| &program.meta.run_cmds[name]));
        if let Some(command) = command
            && self.operation != OperationName::Dilate
            && program.choices.ck.dataset.is_none()
            && !command.dataset_tags.is_empty()
            && Dataset::with_tags(&repositories, &command.dataset_tags)?.is_empty()
        {
            return Ok((program.variables(set, Some(command), None), None));
        }
        let invocation = program.invocation(&repositories, set.clone(), &Values::new())?;
        Ok((invocation.variables, invocation.dataset))
    }

    fn number<T: FromStr>(
        &self,
        variables: &Variables,
        name: &str,
        default: Option<T>,
    ) -> Result<T> {
        let place = self.program.place.at("run_vars").at(name);
        let Some(value) = variables.get(name) else {
            return default.ok_or_else(|| {
                place.error(format!(
                    "--with {} needs the run variable {name}; if this is that operation, add --set {name}=VALUE",
                    self.operation
                ))
            });
        };
        let kind = if name.ends_with("ALPHA") || name.ends_with("BETA") {
            "a"
        } else {
            "a whole, non-negative"
        };
        let number = text(value).trim().parse();
        number.map_err(|_| refusal(format!("{name} is {value}, and must be {kind} number")))
    }

    /// Returns the operation's sizes and scalars, and each input's name and length. The inputs are
    /// in the order in which the CK program draws their random values.
    fn sizes(&self, variables: &Variables) -> Result<(Values, Vec<(&'static str, usize)>)> {
        let size =
            |name, default| self.number::<u32>(variables, name, default).map(|size| size as usize);
        let whole = |name: &str, size: usize| {
            (name.to_owned(), graphrun_tune::Value::Int(size.try_into().unwrap_or(i64::MAX)))
        };
        if self.operation == OperationName::Gemm {
            let (m, n, k) = (size(GEMM[0], None)?, size(GEMM[1], None)?, size(GEMM[2], None)?);
            let mut values = Values::from([whole("m", m), whole("n", n), whole("k", k)]);
            for (name, variable, default) in [("alpha", GEMM[3], 1.0), ("beta", GEMM[4], 0.0)] {
                let scalar = self.number(variables, variable, Some(default))?;
                values.insert(name.into(), graphrun_tune::Value::Float(scalar));
            }
            return Ok((values, vec![("a", m * k), ("b", k * n), ("c", m * n)]));
        }
        let (rows, width) = if variables.contains_key(PLANES[2]) {
            (size(PLANES[0], Some(1))? * size(PLANES[1], None)?, size(PLANES[2], None)?)
        } else {
            let plane = size(TENSOR[2], Some(1))? * size(TENSOR[3], Some(1))?;
            (size(TENSOR[0], Some(1))?, size(TENSOR[1], None)?.saturating_mul(plane))
        };
        Ok((
            [whole("rows", rows), whole("width", width)].into(),
            vec![("x", rows.saturating_mul(width))],
        ))
    }

    fn inputs(
        &self,
        files: &Files,
        variables: &Variables,
        dataset: Option<Dataset>,
    ) -> Result<Inputs> {
        if self.operation == OperationName::Dilate {
            let no_image = || {
                self.program
                    .place
                    .at("run_cmds")
                    .error("--with dilate needs a command that takes an image as its dataset")
            };
            let path = dataset.ok_or_else(no_image)?.path();
            let bytes = files.read(&path)?.ok_or_else(|| refusal(files.missing(&path)))?;
            let image =
                Array::decode(bytes).with_context(|| format!("cannot read {}", path.display()));
            return Ok((
                Values::new(),
                [("image".into(), Data::given(image.map_err(refusal)?))].into(),
            ));
        }
        let (values, counts) = self.sizes(variables)?;
        let seed: u32 = self.number(variables, SEED, Some(42))?;
        let mut drawn = 0_usize;
        let inputs = counts.into_iter().map(|(name, count)| {
            let skipped = drawn;
            drawn = drawn.saturating_add(count);
            let recipe = format!("glibc rand {seed} from {skipped}");
            let values = move || Rand::new(seed).inputs().skip(skipped).map(f64::from);
            (name.into(), Data::generated(&recipe, Element::F32, count, 1.0, values))
        });
        Ok((values, inputs.collect()))
    }
}

impl Workload for OperationWorkload {
    fn outline(&self, _files: &Files, plan: &mut Plan) -> Result<()> {
        /// A typical size, for when the real one is known only from a dataset.
        const SOME_SIZE: graphrun_tune::Value = graphrun_tune::Value::Int(1024);
        let CkProgram { meta, entry, .. } = &self.program;
        let command = self.program.command_name().map(|name| &meta.run_cmds[name]);
        let known =
            self.sizes(&self.program.variables(&self.program.choices.set, command, None)).ok();
        let mut values = match known.filter(|_| self.operation != OperationName::Dilate) {
            Some((values, _)) => values,
            None => self.operation.sizes().iter().map(|&name| (name.into(), SOME_SIZE)).collect(),
        };
        let instance = self
            .operation
            .instantiate(&mut values, &Default::default(), Language::OpenCl)
            .map_err(refusal)?;
        let (device, place) = (Device::typical_gpu(), &self.program.place);
        let problem =
            instance.search_space(&device, &self.fixed, (&[], &Scope::default()), place)?;
        plan.add_sweep(&entry.name, &problem.space, 1);
        Ok(())
    }

    fn problems<'a>(&'a self, cx: &'a Context<'a>, device: &'a Device) -> Result<Problems<'a>> {
        let (variables, dataset) = self.variables_and_dataset(&cx.files)?;
        let (mut values, inputs) = self.inputs(&cx.files, &variables, dataset)?;
        let mut instance =
            self.operation.instantiate(&mut values, &inputs, Language::OpenCl).map_err(refusal)?;
        if let Some(atol) = threshold(&variables)? {
            for check in &mut instance.checks {
                check.set_tolerance(Tolerance::Close { atol, rtol: 0.0 });
            }
        }
        let problem = instance.search_space(
            device,
            &self.fixed,
            (&[], &Scope::default()),
            &self.program.place,
        )?;
        let variants: Box<dyn Variants> = Box::new(OperationVariants { instance, device });
        Ok(Problems::one(Problem { values, ..problem.map(|()| variants) }))
    }

    fn advice(&self, _device: &Device, _results: &Results) -> Option<String> {
        let declared = files::declared(&self.program, self.operation).into_iter();
        let unknown = Vec::from_iter(
            declared.filter_map(|(name, content)| content.is_none().then_some(name)),
        );
        Some(self.note() + &listed("; only the program can write ", &unknown, ""))
    }

    /// Writes the labelled results, the program's output files, and its timer file with the winner's time.
    fn reports(&self, sweep: &SweepOutputs) -> Result<BTreeMap<String, Artifact>> {
        let (results, mut reports) = (&sweep.results, BTreeMap::new());
        let Some((name, best)) = self.program.command_name().zip(results.best.first()) else {
            return Ok(reports);
        };
        if let Some(answer) = sweep.first_output()? {
            for (name, content) in files::declared(&self.program, self.operation) {
                let bytes = content.map(|content| content.of(&answer, &self.note())).transpose()?;
                reports.extend(bytes.map(|bytes| (name, Artifact::Bytes(bytes))));
            }
        }
        let seconds = best.winner.time_ms / 1e3;
        let mut timers = json!({
            "execution_time": seconds,
            "execution_time_kernel_0": seconds,
            "run_time_state": best.problem,
            "post_processed": "yes",
            "with": self.operation,
        });
        match self.operation {
            OperationName::Gemm => {
                timers["GFLOPS"] = json!(best.metrics.get(self.operation.rate()))
            }
            OperationName::Softmax => timers["Softmax[time]"] = Value::from(seconds.to_string()),
            OperationName::Dilate => {}
        }
        let named = &self.program.meta.run_cmds[name].run_time.fine_grain_timer_file;
        let file = files::published_name(named).unwrap_or("tmp-ck-timer.json".into());
        let labelled = Artifact::json(&LabelledResults { usual: results, with: self.operation })?;
        reports.extend([(file, Artifact::json(&timers)?), (results::FILE.into(), labelled)]);
        Ok(reports)
    }
}

struct OperationVariants<'a> {
    instance: OperationProblem,
    device: &'a Device,
}

impl Variants for OperationVariants<'_> {
    fn variant(&self, params: Values) -> Result<Variant> {
        Ok(Variant { work: self.instance.work_at(self.device, &params)?, params })
    }

    fn metrics(&self, _params: &Values, measurements: &Measurements) -> Result<Metrics> {
        Ok(self.instance.metrics(measurements))
    }
}
