//! The variants of a T1 file's kernel.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::{Device, Language, Launch, Source, Storage};
use graphrun_tune::{Space, Value};

use super::arguments::Arguments;
use super::fill::DataReader;
use super::grid::{AXES, Grid};
use super::locate::{locate, not_found};
use super::reference::ReferenceOption;
use super::schema::{Kernel, PROBLEM_SIZE};
use crate::frontend::options::compiler_options;
use crate::input::document::Place;
use crate::input::formula::{Misfit, Scope};
use crate::input::values::Values;
use crate::recipe::context::Context;
use crate::recipe::files::Files;
use crate::recipe::target::{Plan, Prerequisite};
use crate::sweep::{CheckRule, FileName, TIMEOUT, reference_params};
use crate::targets::kernel::declared::{BuildSpec, instantiate};
use crate::targets::kernel::{Problem, Problems, Reference, Variant, Variants, Work, Workload};

pub struct T1Workload {
    pub name: String,
    pub kernel: Kernel,
    /// The place of `KernelSpecification` in the file.
    pub place: Place,
    /// The folder that holds the T1 file.
    pub folder: PathBuf,
    /// `ProblemSize`, if the file has it.
    pub problem: Values,
    pub space: Arc<Space>,
    /// Warnings about the keys of the file that have no effect.
    pub notes: Vec<String>,
    pub reference: Option<ReferenceOption>,
}

impl Workload for T1Workload {
    fn outline(&self, files: &Files, plan: &mut Plan) -> Result<()> {
        plan.add_sweep(&self.name, &self.space, 1);
        plan.spaces.push(Arc::clone(&self.space));
        let name = self.kernel.kernel_file.clone();
        plan.needs.push(Prerequisite {
            found: locate(files, &self.folder, &name).is_ok_and(|path| path.is_some()),
            name,
        });
        Ok(())
    }

    fn language(&self) -> Language {
        self.kernel.language().unwrap_or_default()
    }

    fn how_to_check(&self) -> Option<String> {
        Some("to check the variants against a plain kernel in the same source, add: --reference KERNEL".into())
    }

    fn check(&self, _cx: &Context) -> Result<()> {
        let language = &self.kernel.language;
        if self.kernel.language().is_some() {
            return Ok(());
        }
        Err(self.place.at("Language").error(format!("this kernel is written in {language}, and graphrun runs only OpenCL and CUDA; `plan` and `export` work on the file as it is")))
    }

    fn problems<'a>(&'a self, cx: &'a Context<'a>, _device: &'a Device) -> Result<Problems<'a>> {
        self.notes.iter().for_each(|note| cx.warn(note));
        let mut variants = Box::new(self.variants(&cx.files)?);
        if let Some(option) = &self.reference {
            variants.reference = Some(variants.plan_reference(option, &self.space, &cx.files)?);
        }
        let (values, space) = (self.problem.clone(), Arc::clone(&self.space));
        let problem = Problem::new(String::new(), values, space, variants);
        Ok(Problems::one(problem))
    }
}

impl T1Workload {
    fn variants<'a>(&'a self, files: &Files) -> Result<T1Variants<'a>> {
        let Self { kernel, place, folder, .. } = self;
        let at = place.at("KernelFile");
        let path = locate(files, folder, &kernel.kernel_file)?
            .ok_or_else(|| at.error(not_found(&kernel.kernel_file)))?;
        let build = self.build()?;
        let source = build.gather(
            files,
            &[FileName { path: path.to_string_lossy().into(), place: at }],
            self.space.params(),
            &[],
            files,
        )?;

        let scope = Scope::default().with(&self.problem);
        let lists = self
            .space
            .params()
            .iter()
            .map(|param| (param.name.clone(), param.values.clone().into()))
            .collect();
        let reader = DataReader { files, folder, scope: scope.clone().with(&lists) };
        let known: Vec<_> = reader.scope.fixed.keys().cloned().collect();
        let grid = Grid::new(kernel, self.problem.get(PROBLEM_SIZE), &known, place)?;
        let arguments = Arguments::new(kernel, &reader, place)?;
        let text = files.text(&path)?.filter(|_| kernel.problem_size.is_some()).unwrap_or_default();
        let implied = implied_macros(&[(1, 1); 3])
            .map(|(name, _)| name)
            .filter(|name| text.contains(name) && !known.contains(name))
            .collect();
        Ok(T1Variants {
            entry: &kernel.kernel_name,
            language: self.language(),
            build,
            source,
            scope,
            grid,
            arguments,
            implied,
            reference: None,
        })
    }

    fn build(&self) -> Result<BuildSpec> {
        let mut include = Vec::new();
        let options = compiler_options(
            &self.kernel.compiler_options,
            &self.place.at("CompilerOptions"),
            Some(&mut include),
        )?;
        let include = [Path::new(""), &self.folder]
            .iter()
            .flat_map(|base| include.iter().map(|folder| base.join(folder)))
            .collect();
        Ok(BuildSpec { include, options, ..BuildSpec::default() })
    }
}

/// The macros that Kernel Tuner defines besides the parameters. `sizes` holds the global and local
/// size of each axis.
fn implied_macros(sizes: &[(usize, usize)]) -> impl Iterator<Item = (String, Value)> {
    let of_axis = |(axis, &(global, local)): (&&str, &(usize, usize))| {
        [(format!("grid_size_{axis}"), global / local), (format!("block_size_{axis}"), local)]
    };
    AXES.iter()
        .zip(sizes)
        .flat_map(of_axis)
        .chain([("kernel_tuner".into(), 1)])
        .map(|(name, size)| (name, Value::Int(size as i64)))
}

struct T1Variants<'a> {
    entry: &'a str,
    language: Language,
    build: BuildSpec,
    source: Arc<Source>,
    scope: Scope,
    grid: Grid,
    arguments: Arguments,
    /// The names of Kernel Tuner's macros that the source mentions. Defining the others would only
    /// cause needless builds.
    implied: Vec<String>,
    reference: Option<(Arc<Reference>, Vec<CheckRule>)>,
}

impl T1Variants<'_> {
    fn plan_reference(
        &self,
        option: &ReferenceOption,
        space: &Space,
        files: &Files,
    ) -> Result<(Arc<Reference>, Vec<CheckRule>)> {
        let Arguments { buffers, checks, .. } = &self.arguments;
        let outputs = buffers
            .iter()
            .filter(|slot| slot.buffer.is_output())
            .map(|slot| slot.buffer.name.clone());
        let unchecked = outputs.filter(|name| checks.iter().all(|check| check.buffer != *name));
        let rules = Vec::from_iter(unchecked.map(|buffer| CheckRule {
            buffer,
            tolerance: option.tolerance,
            ..CheckRule::default()
        }));
        if rules.is_empty() {
            return Err(option.place.error("no output is left for the reference to check"));
        }
        if let Some(script) = &option.script {
            return Ok((Reference::Script(Arc::clone(script)).into(), rules));
        }
        let gather = |path: &String| {
            let main = FileName { path: path.clone(), place: option.place.at("source") };
            self.build.gather(files, &[main], space.params(), &[], files)
        };
        let source = option.source.as_ref().map_or_else(|| Ok(Arc::clone(&self.source)), gather)?;
        let mut works = Vec::new();
        for params in reference_params(space, &option.params) {
            let mut work =
                self.work(&params, &source, option.entry.as_deref().unwrap_or(self.entry))?;
            if let Some(global) = option.global(&self.scope.for_variant(&params))? {
                (work.launches[0].global, work.launches[0].local) = (global, None);
            }
            works.push(work);
        }
        Ok((Reference::Kernel(works, option.place.clone()).into(), rules))
    }

    fn work(&self, params: &Values, source: &Arc<Source>, entry: &str) -> Result<Work> {
        let mut scope = self.scope.for_variant(params);
        let mut sizes = self.grid.sizes(&scope)?;
        let defines = implied_macros(&sizes)
            .filter(|(name, _)| self.implied.contains(name))
            .chain(params.clone())
            .collect();
        let mut program = self.build.program(self.language, source, &mut scope, &defines)?;
        while let [_, .., (1, 1)] = sizes[..] {
            sizes.pop();
        }
        let (global, local) = sizes.into_iter().unzip();
        let entry = instantiate(entry, &scope, &mut program);
        let launch = Launch::new(&entry, global, Some(local), self.arguments.for_variant(&scope)?);
        let Arguments { buffers, script_inputs, .. } = &self.arguments;
        let variables = buffers.iter().filter(|slot| slot.buffer.storage == Storage::Variable);
        program.variables = variables.map(|slot| slot.buffer.name.clone()).collect();
        let work = Work::new(vec![program], buffers.clone(), vec![launch], TIMEOUT);
        Ok(Work { script_inputs: script_inputs.clone(), ..work })
    }
}

impl Variants for T1Variants<'_> {
    fn variant(&self, params: Values) -> Result<Variant> {
        let work = match self.work(&params, &self.source, self.entry) {
            Ok(work) => Ok(Work {
                checks: self.arguments.checks.clone(),
                reference: self.reference.clone(),
                ..work
            }),
            Err(error) => Err(error.downcast::<Misfit>()?.0),
        };
        Ok(Variant { params, work })
    }
}
