//! What a user's own kernel and an operation of the library have in common: a sweep, and the
//! compiler's options and defines.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::{Device, Language, Program, Source, SourceFiles};
use graphrun_tune::{Parameter, Value};

use crate::action::inherited;
use crate::input::{Formula, Scope, Values};
use crate::recipe::Files;
use crate::sweep::{FileName, SweepSpec};
use crate::targets::kernel::model::{LaunchPlan, OpenVariables};

pub struct KernelSpec {
    pub sweep: SweepSpec,
    pub language: Language,
    pub build: BuildSpec,
}

/// What the compiler is told besides the source.
#[derive(Default)]
pub struct BuildSpec {
    pub include: Vec<PathBuf>,
    pub options: Vec<String>,
    pub defines: Values,
    pub conditionals: Vec<Conditional>,
    /// Defines whose values are formulas.
    pub computed: Vec<(String, Formula)>,
    /// The macros whose definitions in the source are ignored.
    pub overrides: Vec<String>,
    /// The parameters that the compiler is not told.
    pub not_macros: Vec<String>,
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

/// A value as the compiler of this source should see it. Triton tells a truth value from a number.
fn define_text(source: &Source, value: &Value) -> String {
    match value {
        Value::Bool(true) if source.is_python() => "True".into(),
        Value::Bool(false) if source.is_python() => "False".into(),
        _ => macro_text(value),
    }
}

impl BuildSpec {
    /// Returns the user's options and defines for one variant, and adds the conditional and
    /// computed defines to the scope.
    fn resolve_defines(&self, scope: &mut Scope) -> Result<(Vec<String>, Values)> {
        self.resolve_in_plan(scope, &mut LaunchPlan::default(), &OpenVariables::new())
    }

    /// Also makes a plan require that the options and defines stay as they are.
    fn resolve_in_plan(
        &self,
        scope: &mut Scope,
        plan: &mut LaunchPlan,
        open: &OpenVariables,
    ) -> Result<(Vec<String>, Values)> {
        let (mut options, mut defines) = (self.options.clone(), self.defines.clone());
        for conditional in &self.conditionals {
            plan.keep_truth(&conditional.condition, scope, open);
            if conditional.condition.value(scope)?.is_true() {
                options.extend_from_slice(&conditional.options);
                defines.extend(conditional.defines.clone());
                scope.fixed.extend(conditional.defines.clone());
            }
        }
        for (name, formula) in &self.computed {
            plan.keep_value(formula, scope, open);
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
        self.add_plain_defines(scope);
        let (options, defines) = self.resolve_defines(scope)?;
        let defines =
            defines.iter().map(|(name, value)| (name.clone(), define_text(&program.source, value)));
        let added = Program::new(Arc::clone(&program.source), options, defines.collect());
        program.defines.retain(|(name, _)| added.defines.iter().all(|(other, _)| other != name));
        program.defines.extend(added.defines);
        program.options.extend(added.options);
        Ok(())
    }

    fn add_plain_defines(&self, scope: &mut Scope) {
        self.defines.keys().for_each(|name| _ = scope.params.shift_remove(name));
        scope.fixed.extend(self.defines.clone());
    }

    /// Adds the defines to the scope, and makes a plan require that they stay as they are.
    pub fn keep_in(
        &self,
        plan: &mut LaunchPlan,
        scope: &mut Scope,
        open: &OpenVariables,
    ) -> Result<()> {
        self.add_plain_defines(scope);
        self.resolve_in_plan(scope, plan, open).map(drop)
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
            let text = from.read(path)?.ok_or_else(|| main.place.error(files.missing(path)))?;
            if main.path.ends_with(".py") {
                let cause = "a Triton kernel is one file, which imports any others, and takes no `include`, `options` or `override`";
                let is_plain = mains.len() == 1
                    && self.include.is_empty()
                    && self.options.is_empty()
                    && self.overrides.is_empty();
                return if is_plain {
                    Ok(Source::of_python(&main.path, &text, from, &|name| inherited(files, name))?
                        .into())
                } else {
                    Err(main.place.error(cause))
                };
            }
        }
        let Self { include, options, defines, conditionals, overrides, .. } = self;
        let conditional = conditionals.iter().flat_map(|conditional| conditional.defines.values());
        let defines = conditional.chain(defines.values());
        let options =
            conditionals.iter().flat_map(|conditional| &conditional.options).chain(options);
        let values = defines.chain(params.iter().flat_map(|param| &param.values)).map(macro_text);
        let values: Vec<_> = values
            .chain(options.filter_map(|option| Some(option.split_once('=')?.1.replace('\\', ""))))
            .collect();
        Ok(Arc::new(Source::gather_all(
            &paths,
            &[include, further].concat(),
            &values,
            overrides,
            from,
        )?))
    }

    /// The program for one variant. It has the user's options and defines, followed by the defines
    /// in `last`. The conditional and computed defines are added to the scope.
    pub fn program(
        &self,
        language: Language,
        source: &Arc<Source>,
        scope: &mut Scope,
        last: &Values,
    ) -> Result<Program> {
        let (options, mut defines) = self.resolve_defines(scope)?;
        defines
            .extend(last.clone().into_iter().filter(|(name, _)| !self.not_macros.contains(name)));
        let defines = defines.into_iter().map(|(name, value)| (name, define_text(source, &value)));
        Ok(Program { language, ..Program::new(Arc::clone(source), options, defines.collect()) })
    }

    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        let conditions = self.conditionals.iter().map(|conditional| &conditional.condition);
        conditions.chain(self.computed.iter().map(|(_, formula)| formula))
    }
}

impl KernelSpec {
    pub fn scope(&self, device: &Device, vars: &Values) -> Scope {
        Scope::of_device(device).with(&self.build.defines).with(vars)
    }

    /// The sweep's formulas, and a variant's scope with its conditional and computed defines.
    pub fn for_variant(&self, scope: &Scope, params: &Values) -> Result<(&SweepSpec, Scope)> {
        let mut scope = scope.for_variant(params);
        self.build.resolve_defines(&mut scope).map(|_| (&self.sweep, scope))
    }

    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.sweep.formulas().chain(self.build.formulas())
    }
}
