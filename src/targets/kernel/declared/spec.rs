//! The settings that a user's own kernel and an operation of the library have in common: problems,
//! options, space and metrics.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::{Device, Measurements, Program, Source, SourceFiles, TIME_MS};
use graphrun_tune::{Parameter, Space, Value};

use super::FileName;
use crate::input::document::Place;
use crate::input::formula::{Formula, Misfit, Scope, parameters};
use crate::input::values::Values;
use crate::recipe::files::Files;
use crate::results::Metrics;

pub struct KernelSpec {
    pub name: String,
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
fn macro_text(value: &Value) -> String {
    match value {
        Value::Bool(truth) => u8::from(*truth).to_string(),
        Value::List(items) => items.iter().map(macro_text).collect::<Vec<_>>().join(", "),
        _ => value.to_string(),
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

    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        let conditions = self.program.conditionals.iter().map(|conditional| &conditional.condition);
        let metrics = self.metrics.iter().map(|(_, formula)| formula);
        self.constraints
            .iter()
            .chain(metrics)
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
        source: &FileName,
        params: &[Parameter],
        further: &[PathBuf],
        from: &dyn SourceFiles,
    ) -> Result<Arc<Source>> {
        let main = Path::new(&source.path);
        from.read(main)?.ok_or_else(|| source.place.error(files.missing(main)))?;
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
        Ok(Arc::new(Source::gather(main, &[include, further].concat(), &values, from)?))
    }

    /// Returns the user's options and defines for one variant, and adds the conditional and
    /// computed defines to the scope.
    fn resolve_defines(&self, scope: &mut Scope) -> Result<(Vec<String>, Values)> {
        let (mut options, mut defines) =
            (self.program.options.clone(), self.program.defines.clone());
        for conditional in &self.program.conditionals {
            if conditional.condition.value(scope)?.is_true() {
                options.extend_from_slice(&conditional.options);
                defines.extend(conditional.defines.clone());
                scope.fixed.extend(conditional.defines.clone());
            }
        }
        for (name, formula) in &self.program.computed {
            let value = formula.value(scope)?;
            defines.insert(name.clone(), value.clone());
            let names = if formula.varies(scope) { &mut scope.params } else { &mut scope.fixed };
            names.insert(name.clone(), value);
        }
        Ok((options, defines))
    }

    /// The program for one variant. It has the user's options and defines, followed by the defines
    /// in `last`. The conditional and computed defines are added to the scope.
    pub fn program(
        &self,
        source: &Arc<Source>,
        scope: &mut Scope,
        last: &Values,
    ) -> Result<Program> {
        let (options, mut defines) = self.resolve_defines(scope)?;
        defines.extend(last.clone());
        let defines = defines.into_iter().map(|(name, value)| (name, macro_text(&value)));
        Ok(Program::new(Arc::clone(source), options, defines.collect()))
    }

    /// Evaluates the metrics over a variant's measurements. A metric without a finite value is left
    /// out.
    pub fn metrics(
        &self,
        scope: &Scope,
        params: &Values,
        measurements: &Measurements,
    ) -> Result<Metrics> {
        let (mut scope, mut metrics) = (scope.for_variant(params), Metrics::new());
        self.resolve_defines(&mut scope)?;
        // A name of the user's own hides a measurement, except for the time.
        scope.params.shift_remove(TIME_MS);
        for (name, &value) in measurements {
            if name == TIME_MS || !scope.fixed.contains_key(name) {
                scope.fixed.insert(name.clone(), value.into());
            }
        }
        for (name, formula) in &self.metrics {
            match formula.number(&scope) {
                Ok(value) if value.is_finite() => _ = metrics.insert(name.clone(), value),
                Err(error) if !error.is::<Misfit>() => return Err(error),
                _ => {}
            }
        }
        Ok(metrics)
    }
}
