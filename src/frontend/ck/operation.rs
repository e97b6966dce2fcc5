//! `--with` runs the problem that a CK manifest describes on an operation of the library, in place
//! of the program.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use graphrun_kernels::{Device, Element, Language, Measurements, Tolerance};
use serde::Serialize;
use serde_json::{Value, json};

use super::format::{Variables, or, text};
use super::program::{CkProgram, Invocation, THRESHOLD, threshold};
use super::random::Rand;
use crate::input::{Array, OperationName, Scope, Values, refusal, suggestion};
use crate::recipe::{Artifact, Context, Files, Plan, Recipe};
use crate::results::{self, Metrics, Results};
use crate::sweep::{Data, Settings};
use crate::targets::kernel::{
    KernelTarget, OperationProblem, Problem, Problems, Variant, Variants, Workload,
};

const SEED: &str = "CK_SEED";
const GEMM: [&str; 5] = ["CK_GEMM_M", "CK_GEMM_N", "CK_GEMM_K", "CK_GEMM_ALPHA", "CK_GEMM_BETA"];
/// The two ways in which softmax manifests give their sizes.
const PLANES: [&str; 3] = ["CK_BSIZE", "CK_HEIGHT", "CK_WIDTH"];
const TENSOR: [&str; 4] = ["CK_IN_SHAPE_N", "CK_IN_SHAPE_C", "CK_IN_SHAPE_H", "CK_IN_SHAPE_W"];

pub fn recipe(program: CkProgram, operation: OperationName) -> Result<Box<dyn Recipe>> {
    let read = match operation {
        OperationName::Gemm => [&GEMM[..], &[SEED, THRESHOLD]].concat(),
        OperationName::Softmax if program.meta.run_vars.contains_key(PLANES[2]) => {
            [&PLANES[..], &[SEED, THRESHOLD]].concat()
        }
        OperationName::Softmax => [&TENSOR[..], &[SEED, THRESHOLD]].concat(),
        OperationName::Dilate => vec![THRESHOLD],
    };
    let with = name_of(operation);
    if let Some((name, _)) = program.choices.set.iter().find(|(name, _)| !read.contains(&&**name)) {
        let hint = suggestion(name, read.iter().copied());
        return Err(refusal(format!(
            "--set {name}: --with {with} reads only {}{hint}",
            read.join(", ")
        )));
    }
    let place = program.place.clone();
    let workload = Box::new(OperationWorkload { program, operation });
    Ok(Box::new(KernelTarget { place, workload, settings: Settings::default() }))
}

fn name_of(operation: OperationName) -> String {
    format!("{operation:?}").to_lowercase()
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
}

/// An operation's variables, and its input arrays by name.
type Inputs = (Values, indexmap::IndexMap<String, Arc<Data>>);

impl OperationWorkload {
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
                    name_of(self.operation)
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

    fn inputs(&self, files: &Files, invocation: &Invocation) -> Result<Inputs> {
        if self.operation == OperationName::Dilate {
            let no_image = || {
                invocation
                    .place
                    .error("--with dilate needs a command that takes an image as its dataset")
            };
            let path = invocation.dataset.as_ref().ok_or_else(no_image)?.path();
            let bytes = files.read(&path)?.ok_or_else(|| refusal(files.missing(&path)))?;
            let image =
                Array::decode(bytes).with_context(|| format!("cannot read {}", path.display()));
            return Ok((
                Values::new(),
                [("image".into(), Data::given(image.map_err(refusal)?))].into(),
            ));
        }
        let (values, counts) = self.sizes(&invocation.variables)?;
        let seed: u32 = self.number(&invocation.variables, SEED, Some(42))?;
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
        let problem = instance.search_space(&device, (&[], &Scope::default()), place)?;
        plan.add_sweep(&entry.name, &problem.space, 1);
        Ok(())
    }

    fn problems<'a>(&'a self, cx: &'a Context<'a>, device: &'a Device) -> Result<Problems<'a>> {
        let repositories = self.program.repositories(&cx.files)?;
        let invocation = self.program.invocation(
            &repositories,
            self.program.choices.set.clone(),
            &Values::new(),
        )?;
        let (mut values, inputs) = self.inputs(&cx.files, &invocation)?;
        let mut instance =
            self.operation.instantiate(&mut values, &inputs, Language::OpenCl).map_err(refusal)?;
        if let Some(atol) = threshold(&invocation.variables)? {
            for check in &mut instance.checks {
                check.set_tolerance(Tolerance::Close { atol, rtol: 0.0 });
            }
        }
        let problem =
            instance.search_space(device, (&[], &Scope::default()), &self.program.place)?;
        let variants: Box<dyn Variants> = Box::new(OperationVariants { instance, device });
        Ok(Problems::one(Problem { values, ..problem.map(|()| variants) }))
    }

    fn advice(&self, _device: &Device, _results: &Results) -> Option<String> {
        let with = name_of(self.operation);
        Some(format!("--with {with}: graphrun's kernel ran in place of the program"))
    }

    /// Writes the labelled results, and CK's timer file with the winner's time.
    fn reports(&self, results: &Results) -> Result<BTreeMap<String, Artifact>> {
        let Some((name, best)) = self.program.command_name().zip(results.best.first()) else {
            return Ok(BTreeMap::new());
        };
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
        let file = or(named.rsplit('/').next().unwrap_or_default(), "tmp-ck-timer.json");
        let labelled = Artifact::json(&LabelledResults { usual: results, with: self.operation })?;
        Ok([(file.into(), Artifact::json(&timers)?), (results::FILE.into(), labelled)].into())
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
