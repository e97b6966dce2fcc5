//! A target that uses an operation of the library.

use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::{BUNDLED, Device, Language, Measurements, Source, WithBundled};
use graphrun_tune::Value;

use super::OperationProblem;
use super::arguments::InputArrays;
use super::fixed::FixedParams;
use super::problem::whole_params;
use crate::input::{OperationName, Place, Scope, Values};
use crate::recipe::{Context, Files, Plan};
use crate::results::{Metrics, Results};
use crate::sweep::{ArrayFile, CheckSpec, FileName, ProblemOf, SweepSpec, reference_params};
use crate::targets::kernel::declared::{KernelSpec, SEED};
use crate::targets::kernel::model::{
    Baseline, LaunchPlan, OpenVariables, Problem, Problems, Shippable, Variant, Variants, Work,
    Workload,
};

pub struct LibraryKernel {
    pub common: KernelSpec,
    pub place: Place,
    pub operation: OperationName,
    pub fixed: FixedParams,
    /// The user's own source files, if they replace the bundled one.
    pub source: Vec<FileName>,
    pub inputs: Vec<ArrayFile>,
    /// The user's changes to the operation's own check.
    pub check: Option<CheckSpec>,
    pub baselines: Vec<Baseline>,
}

impl LibraryKernel {
    fn instantiate(&self, vars: &mut Values, inputs: &InputArrays) -> Result<OperationProblem> {
        self.operation.instantiate(vars, inputs, self.common.language).map_err(|error| {
            self.place.at(if inputs.is_empty() { "vars" } else { "inputs" }).error(error)
        })
    }

    fn variants<'a>(
        &'a self,
        cx: &Context,
        device: &'a Device,
        vars: Values,
        inputs: InputArrays,
        source: Option<Arc<Source>>,
    ) -> Result<LibraryVariants<'a>> {
        let mut values = vars.clone();
        let mut instance = self.instantiate(&mut values, &inputs)?;
        (instance.source, instance.timeout) = (source, self.common.sweep.timeout);
        self.apply_check(cx, &vars, &mut instance)?;
        let scope = self.common.scope(device, &values);
        Ok(LibraryVariants { kernel: self, device, instance, values, inputs, scope })
    }

    /// The user's parameters replace the operation's own.
    fn search_space(
        &self,
        instance: &OperationProblem,
        device: &Device,
        scope: &Scope,
    ) -> Result<ProblemOf<()>> {
        let sweep = &self.common.sweep;
        match sweep.params.is_empty() {
            true => {
                instance.search_space(device, &self.fixed, (&sweep.constraints, scope), &self.place)
            }
            false => {
                let params = self.fixed.apply(sweep.params_in(scope)?);
                let space = scope.space(params, &sweep.constraints, &sweep.params_place)?;
                Ok(ProblemOf::new(String::new(), Values::new(), space.into(), ()))
            }
        }
    }

    fn apply_check(
        &self,
        cx: &Context,
        vars: &Values,
        instance: &mut OperationProblem,
    ) -> Result<()> {
        let Some(CheckSpec { rule, file }) = &self.check else { return Ok(()) };
        let (shape, check) = (instance.output().layout.shape(), &mut instance.checks[0]);
        check.rule.equal_nan = rule.equal_nan;
        if let Some(tolerance) = rule.tolerance {
            check.set_tolerance(tolerance);
        }
        if let Some(file) = file {
            check.reference = file.never_raw().read(cx, vars)?;
            if let Some(array) = check.reference.as_given().filter(|array| array.shape != shape) {
                let (has, name) = (array.describe(), &check.rule.buffer);
                let cause = format!("this holds {has}, but the shape of `{name}` is {shape:?}");
                return Err(file.file.place.error(cause));
            }
        }
        Ok(())
    }
}

impl Workload for LibraryKernel {
    fn language(&self) -> Language {
        self.common.language
    }

    fn baselines(&self) -> &[Baseline] {
        &self.baselines
    }

    fn advice(&self, device: &Device, results: &Results) -> Option<String> {
        let is_narrow = |problem: &Values| {
            problem.get("type").is_some_and(|kind| {
                ["f16", "bf16", "i8", "f64"].iter().any(|name| *kind == (*name).into())
            })
        };
        let has_cuda_form = device.language == Language::OpenCl
            && device.compute_capability >= 80
            && self.source.is_empty();
        (has_cuda_form && results.best.iter().any(|best| is_narrow(&best.problem))).then(|| {
            "gemm has a faster form for this type and card; add: language = \"cuda\"".into()
        })
    }

    fn outline(&self, _files: &Files, plan: &mut Plan) -> Result<()> {
        /// Planning reads no input, so this stands in for a size that only an input's shape gives.
        const SOME_SIZE: i64 = 1024;
        let KernelSpec { sweep, language, .. } = &self.common;
        let (device, mut vars) = (Device::typical_gpu_for(*language), sweep.problems[0].1.clone());
        for name in self.operation.sizes().iter().filter(|_| !self.inputs.is_empty()) {
            vars.entry((*name).into()).or_insert(Value::Int(SOME_SIZE));
        }
        let instance = self.instantiate(&mut vars, &InputArrays::new())?;
        let problem = self.search_space(&instance, &device, &self.common.scope(&device, &vars))?;
        plan.add_sweep(&sweep.name, &problem.space, sweep.problems.len());
        Ok(())
    }

    fn problems<'a>(&'a self, cx: &'a Context<'a>, device: &'a Device) -> Result<Problems<'a>> {
        let (KernelSpec { sweep, build, .. }, files) = (&self.common, &cx.files);
        let gather =
            || build.gather(files, &self.source, &[], &[BUNDLED.into()], &WithBundled(Some(files)));
        let source = (!self.source.is_empty()).then(gather).transpose()?;
        let each = sweep.problems.iter().map(move |(label, vars)| {
            let read = |file: &ArrayFile| Ok((file.argument.clone(), file.read(cx, vars)?));
            let inputs = self.inputs.iter().map(read).collect::<Result<_>>()?;
            let variants = self.variants(cx, device, vars.clone(), inputs, source.clone())?;
            let problem = self.search_space(&variants.instance, device, &variants.scope)?;
            let (label, values) = (label.clone(), variants.values.clone());
            Ok(Problem { label, values, ..problem.map(|()| Box::new(variants) as _) })
        });
        Ok(Problems { count: sweep.problems.len() as u64, each: Box::new(each) })
    }
}

struct LibraryVariants<'a> {
    kernel: &'a LibraryKernel,
    device: &'a Device,
    instance: OperationProblem,
    /// The variables, with the sizes that follow from the inputs.
    values: Values,
    inputs: InputArrays,
    scope: Scope,
}

impl Variants for LibraryVariants<'_> {
    fn variant(&self, params: Values) -> Result<Variant> {
        let mut work = self.instance.work_at(self.device, &params)?;
        if let Ok(Work { programs, .. }) = &mut work {
            let (KernelSpec { build, language, .. }, program) =
                (&self.kernel.common, &mut programs[0]);
            let scope = &mut self.scope.for_variant(&params);
            let users = build.program(*language, &program.source, scope, &Values::new())?;
            let is_taken = |name: &&String| program.defines.iter().any(|(other, _)| other == *name);
            if let Some(name) = users.defines.iter().map(|(name, _)| name).find(is_taken) {
                return Err(self.kernel.place.at("defines").error(format!(
                    "the operation defines {name} itself; fix a parameter in `tune.params`"
                )));
            }
            program.options.extend(users.options);
            program.defines.extend(users.defines);
        }
        Ok(Variant { params, work })
    }

    fn metrics(&self, _params: &Values, measurements: &Measurements) -> Result<Metrics> {
        Ok(self.instance.metrics(measurements))
    }

    fn formulas(&self, params: &Values) -> Result<Option<(&SweepSpec, Scope)>> {
        self.kernel.common.for_variant(&self.scope, params).map(Some)
    }

    fn shippable(&self) -> Option<&dyn Shippable> {
        Some(self)
    }
}

impl Shippable for LibraryVariants<'_> {
    /// Every problem has the variables that any of them names. The type of the user's arrays is one too.
    fn variables(&self) -> Values {
        let named = self.kernel.common.sweep.problems.iter().flat_map(|(_, vars)| vars.keys());
        let of_inputs =
            self.instance.defaults.keys().filter(|name| *name == "type" && !self.inputs.is_empty());
        let value = |name: &String| {
            Some((
                name.clone(),
                self.values.get(name).or(self.instance.defaults.get(name))?.clone(),
            ))
        };
        named
            .chain(self.values.keys())
            .chain(of_inputs)
            .filter(|name| *name != SEED)
            .filter_map(value)
            .collect()
    }

    /// The user's arrays have one size, so any other problem gets random ones.
    fn with<'a>(&'a self, cx: &Context, changed: &Values) -> Result<Box<dyn Shippable + 'a>> {
        let own = self.variables();
        let is_same = changed.iter().all(|(name, value)| own.get(name) == Some(value));
        let inputs = if is_same { self.inputs.clone() } else { InputArrays::new() };
        let vars = self.values.clone().into_iter().chain(own).chain(changed.clone()).collect();
        Ok(Box::new(self.kernel.variants(
            cx,
            self.device,
            vars,
            inputs,
            self.instance.source.clone(),
        )?))
    }

    fn launch_plan(
        &self,
        params: &Values,
        work: &Work,
        open: &OpenVariables,
    ) -> Result<Option<LaunchPlan>> {
        let (LibraryKernel { common, operation, .. }, mut scope) =
            (self.kernel, self.scope.for_variant(params));
        let params = whole_params(params).unwrap_or_default();
        let Some(mut plan) =
            operation.launch_plan(self.variables(), (self.device, &params), work, open)
        else {
            return Ok(None);
        };
        let fits = plan.constrain(&common.sweep.constraints, &scope, open);
        common.build.keep_in(&mut plan, &mut scope, open)?;
        Ok(fits.then_some(plan))
    }

    fn further_variants(&self) -> Result<Vec<Values>> {
        let problem = self.kernel.search_space(&self.instance, self.device, &self.scope)?;
        let starts = problem.starts.iter().map(|start| problem.params(*start));
        Ok(starts.chain(reference_params(&problem.space, &Values::new())).collect())
    }
}
