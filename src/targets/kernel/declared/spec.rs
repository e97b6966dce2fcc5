//! The settings that a user's own kernel and an operation of the library have in common: problems,
//! options, space and metrics.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::{
    Device, Language, Measurements, Program, Source, SourceFiles, TIME_MS, is_measurement,
};
use graphrun_tune::{Parameter, Space, Value};

use super::FileName;
use crate::input::document::Place;
use crate::input::formula::{Formula, Misfit, Scope, parameters};
use crate::input::values::Values;
use crate::recipe::files::Files;
use crate::recipe::target::{Plan, SweepSize};
use crate::results::Metrics;
use crate::results::text::figure;

pub struct KernelSpec {
    pub name: String,
    pub language: Language,
    /// Each problem's label and variables. There is at least one problem.
    pub problems: Vec<(String, Values)>,
    pub program: ProgramSpec,
    pub params: Vec<Parameter>,
    /// The parameters whose values depend on the problem: each one's position, and its formula.
    pub computed_params: BTreeMap<usize, Formula>,
    /// Where the user's file lists the parameters.
    pub params_place: Place,
    pub constraints: Vec<Formula>,
    pub metrics: Vec<(String, Formula)>,
    /// What a variant's measurements must meet for it to win.
    pub requirements: Vec<Formula>,
    pub timeout: f64,
}

#[derive(Default)]
pub struct ProgramSpec {
    pub include: Vec<PathBuf>,
    pub options: Vec<String>,
    pub defines: Values,
    pub conditionals: Vec<Conditional>,
    /// Defines whose values are formulas.
    pub computed: Vec<(String, Formula)>,
}

/// Options and defines that apply where a condition holds.
pub struct Conditional {
    pub condition: Formula,
    pub options: Vec<String>,
    pub defines: Values,
}

/// A value as the preprocessor should see it.
pub(super) fn macro_text(value: &Value) -> String {
    match value {
        Value::Bool(truth) => u8::from(*truth).to_string(),
        Value::List(items) => items.iter().map(macro_text).collect::<Vec<_>>().join(", "),
        _ => value.to_string(),
    }
}

impl ProgramSpec {
    /// Returns the user's options and defines for one variant, and adds the conditional and
    /// computed defines to the scope.
    fn resolve_defines(&self, scope: &mut Scope) -> Result<(Vec<String>, Values)> {
        let (mut options, mut defines) = (self.options.clone(), self.defines.clone());
        for conditional in &self.conditionals {
            if conditional.condition.value(scope)?.is_true() {
                options.extend_from_slice(&conditional.options);
                defines.extend(conditional.defines.clone());
                scope.fixed.extend(conditional.defines.clone());
            }
        }
        for (name, formula) in &self.computed {
            let value = formula.value(scope)?;
            defines.insert(name.clone(), value.clone());
            let varies = formula.varies(scope) || scope.params.contains_key(name);
            let names = if varies { &mut scope.params } else { &mut scope.fixed };
            names.insert(name.clone(), value);
        }
        Ok((options, defines))
    }

    /// Adds these options and defines to a program, and the defines to the scope. Each define takes
    /// the place of an earlier one, and even of a parameter, of its name.
    pub(super) fn add_to(&self, program: &mut Program, scope: &mut Scope) -> Result<()> {
        self.defines.keys().for_each(|name| _ = scope.params.shift_remove(name));
        scope.fixed.extend(self.defines.clone());
        let (options, defines) = self.resolve_defines(scope)?;
        let defines = defines.iter().map(|(name, value)| (name.clone(), macro_text(value)));
        let own = Program::new(Arc::clone(&program.source), options, defines.collect());
        program.defines.retain(|(name, _)| own.defines.iter().all(|(other, _)| other != name));
        program.defines.extend(own.defines);
        program.options.extend(own.options);
        Ok(())
    }
}

impl KernelSpec {
    pub fn scope(&self, device: &Device, vars: &Values) -> Scope {
        Scope::of_device(device).with(&self.program.defines).with(vars)
    }

    /// The parameters, with their values for one problem on one device.
    pub fn params_in(&self, scope: &Scope) -> Result<Vec<Parameter>> {
        let each = self.params.iter().enumerate().map(|(position, param)| {
            let Some(formula) = self.computed_params.get(&position) else {
                return Ok(param.clone());
            };
            Scope::listed(&param.name, formula.value(scope)?, &self.params_place.at(&param.name))
        });
        parameters(each, &self.params_place)
    }

    pub fn space(&self, scope: &Scope) -> Result<Space> {
        scope.space(self.params_in(scope)?, &self.constraints, &self.params_place)
    }

    /// A line that tells the user of an unchecked sweep how to add a check.
    pub fn how_to_check(&self) -> Option<String> {
        let first = |param: &Parameter| {
            Some(format!("{} = {}", param.name, serde_json::to_string(param.values.first()?).ok()?))
        };
        let params = Vec::from_iter(self.params.iter().filter_map(first)).join(", ");
        Some(format!(
            "to check the variants against one that you trust, add: reference = {{ params = {{ {params} }} }}"
        ))
    }

    /// Adds the size of the sweep to a plan.
    pub fn outline(&self, plan: &mut Plan) -> Result<()> {
        let KernelSpec { name, problems, .. } = self;
        let mut outline = SweepSize {
            name: name.clone(),
            permutations: 0,
            valid: 0,
            problems: problems.len() as u64,
        };
        for (_, vars) in problems {
            let space = self.space(&self.scope(&Device::typical_gpu(), vars))?;
            (outline.permutations, outline.valid) =
                (space.permutations(), outline.valid.max(space.len()));
            plan.spaces.extend((problems.len() == 1).then(|| Arc::new(space)));
        }
        plan.sweeps.push(outline);
        Ok(())
    }

    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        let conditions = self.program.conditionals.iter().map(|conditional| &conditional.condition);
        let metrics = self.metrics.iter().map(|(_, formula)| formula);
        self.constraints
            .iter()
            .chain(metrics)
            .chain(&self.requirements)
            .chain(conditions)
            .chain(self.program.computed.iter().map(|(_, formula)| formula))
            .chain(self.computed_params.values())
    }

    /// Reads the source and its headers through `from`. Headers are searched for in the user's
    /// folders and then in `further`. The values of `params` become macros, so they may name
    /// headers too.
    pub fn gather(
        &self,
        files: &Files,
        mains: &[FileName],
        params: &[Parameter],
        further: &[PathBuf],
        from: &dyn SourceFiles,
    ) -> Result<Arc<Source>> {
        let paths = Vec::from_iter(mains.iter().map(|main| PathBuf::from(&main.path)));
        for (main, path) in mains.iter().zip(&paths) {
            from.read(path)?.ok_or_else(|| main.place.error(files.missing(path)))?;
        }
        let ProgramSpec { include, options, defines, conditionals, .. } = &self.program;
        let defines = conditionals
            .iter()
            .flat_map(|conditional| conditional.defines.values())
            .chain(defines.values());
        let options =
            conditionals.iter().flat_map(|conditional| &conditional.options).chain(options);
        let values = defines.chain(params.iter().flat_map(|param| &param.values)).map(macro_text);
        let values: Vec<_> = values
            .chain(options.filter_map(|option| Some(option.split_once('=')?.1.replace('\\', ""))))
            .collect();
        Ok(Arc::new(Source::gather_all(&paths, &[include, further].concat(), &values, from)?))
    }

    /// The program for one variant. It has the user's options and defines, followed by the defines
    /// in `last`. The conditional and computed defines are added to the scope.
    pub fn program(
        &self,
        source: &Arc<Source>,
        scope: &mut Scope,
        last: &Values,
    ) -> Result<Program> {
        let (options, mut defines) = self.program.resolve_defines(scope)?;
        defines.extend(last.clone());
        let defines = defines.into_iter().map(|(name, value)| (name, macro_text(&value)));
        Ok(Program {
            language: self.language,
            ..Program::new(Arc::clone(source), options, defines.collect())
        })
    }

    /// A variant's scope with its defines and its measurements.
    fn measured_scope(
        &self,
        scope: &Scope,
        params: &Values,
        measurements: &Measurements,
    ) -> Result<Scope> {
        let mut scope = scope.for_variant(params);
        self.program.resolve_defines(&mut scope)?;
        // A name of the user's own hides a measurement, except for the time.
        scope.params.shift_remove(TIME_MS);
        for (name, &value) in measurements {
            if name == TIME_MS || !scope.fixed.contains_key(name) {
                scope.fixed.insert(name.clone(), value.into());
            }
        }
        Ok(scope)
    }

    /// Evaluates the metrics over a variant's measurements. A metric is left out if it has no finite
    /// value, or needs something that was not measured.
    pub fn metrics(
        &self,
        scope: &Scope,
        params: &Values,
        measurements: &Measurements,
    ) -> Result<Metrics> {
        let (scope, mut metrics) =
            (self.measured_scope(scope, params, measurements)?, Metrics::new());
        let is_unmeasured = |name: &str| is_measurement(name) && scope.get(name).is_none();
        for (name, formula) in &self.metrics {
            match formula.number(&scope) {
                Ok(value) if value.is_finite() => _ = metrics.insert(name.clone(), value),
                Err(error)
                    if !error.is::<Misfit>() && !formula.names().into_iter().any(is_unmeasured) =>
                {
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(metrics)
    }

    /// See [`Variants::unmet`](crate::targets::kernel::Variants::unmet).
    pub fn unmet(
        &self,
        scope: &Scope,
        params: &Values,
        measurements: &Measurements,
        is_complete: bool,
    ) -> Result<Vec<String>> {
        if self.requirements.is_empty() {
            return Ok(Vec::new());
        }
        let metrics = self.metrics(scope, params, measurements)?.into_iter();
        let measured: Measurements = measurements.clone().into_iter().chain(metrics).collect();
        let (scope, mut unmet) = (self.measured_scope(scope, params, &measured)?, Vec::new());
        for requirement in &self.requirements {
            let (names, text) = (requirement.names(), requirement.text());
            match names.iter().find(|name| scope.get(name).is_none()) {
                Some(_) if !is_complete => {}
                Some(name) if is_measurement(name) => {
                    let cause = format!("`{name}` is not measured for this target on this device");
                    return Err(requirement.place().error(cause));
                }
                Some(name) => {
                    unmet.push(format!("`{text}` is not met: {name} has no finite value"))
                }
                None if requirement.value(&scope)?.is_true() => {}
                None => {
                    let shown =
                        |name: &&str| Some(format!("{name} = {}", figure(*measured.get(*name)?)));
                    let values = Vec::from_iter(names.iter().filter_map(shown)).join(", ");
                    unmet.push(format!("`{text}` is not met: {values}"));
                }
            }
        }
        Ok(unmet)
    }
}
