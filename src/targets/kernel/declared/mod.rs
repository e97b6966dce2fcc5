//! A user's own kernel, whose sizes and arguments are formulas.

mod common;
mod library;
mod variants;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::{Access, Device, Element, Source, Tolerance, WithLibrary};
use graphrun_tune::Parameter;
use parking_lot::Mutex;

pub use common::{Common, Conditional, ProgramSpec};
pub use library::Library;

use super::{Data, Problem, Problems, Workload};
use crate::input::array::Array;
use crate::input::document::Place;
use crate::input::formula::Formula;
use crate::input::values::Values;
use crate::recipe::context::Context;
use crate::recipe::files::Files;
use crate::recipe::target::{Plan, SweepSize};
use variants::DeclaredVariants;

/// The variable that seeds random data.
pub const SEED: &str = "seed";

pub struct Declared {
    pub common: Common,
    pub source: Origin,
    pub args: Vec<Arg>,
    pub launches: Vec<LaunchSpec>,
    pub checks: Vec<CheckSpec>,
}

pub enum Origin {
    File(FileName),
    /// The file that offers its kernels.
    Library(Arc<Library>, Place),
}

pub struct Arg {
    pub name: String,
    pub element: Element,
    pub kind: ArgKind,
}

pub enum ArgKind {
    Scalar(Formula),
    /// Local memory of this shape.
    Local(Vec<Formula>),
    /// Without a shape, it has that of its file.
    Buffer {
        shape: Option<Vec<Formula>>,
        initial: Initial,
        access: Access,
    },
}

pub enum Initial {
    Poison,
    /// Seeded by the variable `seed` and the argument's name.
    Random,
    Constant(Formula),
    File(FileName),
}

pub struct LaunchSpec {
    pub entry: String,
    pub global: Vec<Formula>,
    pub local: Option<Vec<Formula>>,
    /// Positions among the target's arguments.
    pub args: Vec<usize>,
}

pub struct CheckSpec {
    /// The name of an output among the arguments.
    pub buffer: String,
    pub file: FileName,
    pub tolerance: Tolerance,
}

/// A path in which `{VAR}` stands for a variable's value.
#[derive(Clone)]
pub struct FileName {
    pub path: String,
    pub place: Place,
}

impl FileName {
    pub fn resolve(&self, vars: &Values) -> PathBuf {
        vars.iter()
            .fold(self.path.clone(), |path, (name, value)| {
                path.replace(&format!("{{{name}}}"), &value.to_string())
            })
            .into()
    }

    pub fn read(&self, cx: &Context, vars: &Values) -> Result<Arc<Data>> {
        let path = self.resolve(vars);
        let _busy = cx.busy()?;
        let bytes =
            cx.files.read(&path)?.ok_or_else(|| self.place.error(cx.files.missing(&path)))?;
        Array::decode(bytes)
            .map(Data::given)
            .map_err(|error| self.place.error(format!("cannot read {}: {error:#}", path.display())))
    }
}

impl Declared {
    fn gather(&self, files: &Files, params: &[Parameter]) -> Result<Arc<Source>> {
        match &self.source {
            Origin::File(file) => self.common.gather(files, file, params, &[], files),
            Origin::Library(library, place) => {
                let names = self.launches.iter().map(|launch| launch.entry.as_str());
                let (file, include) = library.program(files, names, place)?;
                self.common.gather(files, &file, params, &include, &WithLibrary(Some(files)))
            }
        }
    }

    /// The arrays that it reads.
    pub fn arrays(&self) -> impl Iterator<Item = &FileName> {
        let inputs = self.args.iter().filter_map(|arg| match &arg.kind {
            ArgKind::Buffer { initial: Initial::File(file), .. } => Some(file),
            _ => None,
        });
        inputs.chain(self.checks.iter().map(|check| &check.file))
    }

    /// The formulas that say what is launched.
    fn launch_formulas(&self) -> impl Iterator<Item = &Formula> {
        let mut formulas = Vec::new();
        for arg in &self.args {
            match &arg.kind {
                ArgKind::Scalar(value) => formulas.push(value),
                ArgKind::Local(shape) => formulas.extend(shape),
                ArgKind::Buffer { shape, initial, .. } => {
                    formulas.extend(shape.iter().flatten());
                    if let Initial::Constant(value) = initial {
                        formulas.push(value);
                    }
                }
            }
        }
        let sizes = self
            .launches
            .iter()
            .flat_map(|launch| launch.global.iter().chain(launch.local.iter().flatten()));
        formulas.into_iter().chain(sizes)
    }

    /// The names that its formulas read.
    pub fn names(&self) -> BTreeSet<&str> {
        self.launch_formulas().chain(self.common.formulas()).flat_map(Formula::names).collect()
    }

    /// A misspelt parameter would be swept in full, over variants that are all the same.
    fn warn_of_idle_params(&self, cx: &Context, source: &Source) {
        let Common { params, params_place, program, .. } = &self.common;
        let conditions = program.conditionals.iter().map(|conditional| &conditional.condition);
        let computed = program.computed.iter().map(|(_, formula)| formula);
        let read: Vec<_> = self
            .launch_formulas()
            .chain(conditions)
            .chain(computed)
            .flat_map(Formula::names)
            .collect();
        let conditional = program.conditionals.iter().map(|when| (&when.options, &when.defines));
        let macros = format!(
            "{:?}",
            Vec::from_iter(conditional.chain([(&program.options, &program.defines)]))
        );
        for name in params.iter().map(|param| param.name.as_str()) {
            if !read.contains(&name) && !source.mentions(name) && !macros.contains(name) {
                cx.warn(format!(
                    "{}: no source, size or argument names the parameter `{name}`; is it misspelt?",
                    params_place.at(name).line()
                ));
            }
        }
    }
}

impl Workload for Declared {
    fn outline(&self, _files: &Files, plan: &mut Plan) -> Result<()> {
        let Common { name, problems, .. } = &self.common;
        let mut outline = SweepSize {
            name: name.clone(),
            permutations: 0,
            valid: 0,
            problems: problems.len() as u64,
        };
        for (_, vars) in problems {
            let space = self.common.space(&self.common.scope(&Device::typical_gpu(), vars))?;
            (outline.permutations, outline.valid) =
                (space.permutations(), outline.valid.max(space.len()));
            plan.spaces.extend((problems.len() == 1).then(|| Arc::new(space)));
        }
        plan.sweeps.push(outline);
        Ok(())
    }

    fn problems<'a>(&'a self, cx: &'a Context<'a>, device: &'a Device) -> Result<Problems<'a>> {
        let mut params = self.common.params.clone();
        for (_, vars) in
            self.common.problems.iter().filter(|_| !self.common.computed_params.is_empty())
        {
            // Only text can name a header.
            let mut own = self.common.params_in(&self.common.scope(device, vars))?;
            own.iter_mut().for_each(|param| param.values.retain(|value| value.as_f64().is_none()));
            params.extend(own);
        }
        let source = self.gather(&cx.files, &params)?;
        self.warn_of_idle_params(cx, &source);
        let each = self.common.problems.iter().map(move |(label, vars)| {
            let scope = self.common.scope(device, vars);
            let space = Arc::new(self.common.space(&scope)?);
            let mut arrays = HashMap::new();
            for file in self.arrays() {
                if !arrays.contains_key(file.path.as_str()) {
                    arrays.insert(file.path.as_str(), file.read(cx, vars)?);
                }
            }
            let variants = Box::new(DeclaredVariants {
                declared: self,
                source: Arc::clone(&source),
                scope,
                arrays,
                fills: Mutex::default(),
            });
            Ok(Problem {
                sweep: None,
                label: label.clone(),
                values: vars.clone(),
                space,
                starts: Vec::new(),
                budget: None,
                variants,
            })
        });
        Ok(Problems { count: self.common.problems.len() as u64, each: Box::new(each) })
    }
}
