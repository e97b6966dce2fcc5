//! The variants of a T1 file's kernel.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::{Device, Launch, Measurements, Source};
use graphrun_tune::{Space, Value};

use super::arguments::Arguments;
use super::fill::DataReader;
use super::grid::{AXES, Grid};
use super::locate::{locate, not_found};
use super::schema::{Kernel, PROBLEM_SIZE};
use crate::frontend::options::compiler_options;
use crate::input::document::Place;
use crate::input::formula::{Misfit, Scope};
use crate::input::values::Values;
use crate::recipe::context::Context;
use crate::recipe::files::Files;
use crate::recipe::target::{Plan, Prerequisite, SweepSize};
use crate::results::Metrics;
use crate::targets::kernel::declared::{FileName, KernelSpec, ProgramSpec};
use crate::targets::kernel::{Problem, Problems, TIMEOUT, Variant, Variants, Work, Workload};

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
}

impl Workload for T1Workload {
    fn outline(&self, files: &Files, plan: &mut Plan) -> Result<()> {
        plan.sweeps.push(SweepSize {
            name: self.name.clone(),
            permutations: self.space.permutations(),
            valid: self.space.len(),
            problems: 1,
        });
        plan.spaces.push(Arc::clone(&self.space));
        let name = self.kernel.kernel_file.clone();
        plan.needs.push(Prerequisite {
            found: locate(files, &self.folder, &name).is_ok_and(|path| path.is_some()),
            name,
        });
        Ok(())
    }

    fn check(&self, _cx: &Context) -> Result<()> {
        let language = &self.kernel.language;
        if language.eq_ignore_ascii_case("OpenCL") {
            return Ok(());
        }
        Err(self.place.at("Language").error(format!("this kernel is written in {language}, and graphrun runs only OpenCL; `plan` and `export` work on the file as it is")))
    }

    fn problems<'a>(&'a self, cx: &'a Context<'a>, _device: &'a Device) -> Result<Problems<'a>> {
        self.notes.iter().for_each(|note| cx.warn(note));
        let variants = Box::new(self.variants(&cx.files)?);
        let (values, space) = (self.problem.clone(), Arc::clone(&self.space));
        let problem = Problem {
            sweep: None,
            label: String::new(),
            values,
            space,
            starts: Vec::new(),
            budget: None,
            variants,
        };
        Ok(Problems { count: 1, each: Box::new(std::iter::once(Ok(problem))) })
    }
}

impl T1Workload {
    fn variants<'a>(&'a self, files: &Files) -> Result<T1Variants<'a>> {
        let Self { kernel, place, folder, .. } = self;
        let at = place.at("KernelFile");
        let path = locate(files, folder, &kernel.kernel_file)?
            .ok_or_else(|| at.error(not_found(&kernel.kernel_file)))?;
        let common = self.common()?;
        let source = common.gather(
            files,
            &FileName { path: path.to_string_lossy().into(), place: at },
            &common.params,
            &[],
            files,
        )?;

        let scope = Scope::default().with(&self.problem);
        let lists = common
            .params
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
            common,
            source,
            scope,
            grid,
            arguments,
            implied,
        })
    }

    fn common(&self) -> Result<KernelSpec> {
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
        Ok(KernelSpec {
            name: self.name.clone(),
            problems: vec![(String::new(), self.problem.clone())],
            program: ProgramSpec { include, options, ..ProgramSpec::default() },
            params: self.space.params().to_vec(),
            computed_params: Default::default(),
            params_place: self.place.clone(),
            constraints: Vec::new(),
            metrics: Vec::new(),
            timeout: TIMEOUT,
        })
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
    common: KernelSpec,
    source: Arc<Source>,
    scope: Scope,
    grid: Grid,
    arguments: Arguments,
    /// The names of Kernel Tuner's macros that the source mentions. Defining the others would only
    /// cause needless builds.
    implied: Vec<String>,
}

impl T1Variants<'_> {
    fn work(&self, params: &Values) -> Result<Work> {
        let mut scope = self.scope.for_variant(params);
        let mut sizes = self.grid.sizes(&scope)?;
        let defines = implied_macros(&sizes)
            .filter(|(name, _)| self.implied.contains(name))
            .chain(params.clone())
            .collect();
        let program = self.common.program(&self.source, &mut scope, &defines)?;
        while let [_, .., (1, 1)] = sizes[..] {
            sizes.pop();
        }
        let (global, local) = sizes.into_iter().unzip();
        let launch = Launch {
            entry: self.entry.into(),
            global,
            local: Some(local),
            arguments: self.arguments.for_variant(&scope)?,
        };
        let Arguments { buffers, checks, .. } = &self.arguments;
        Ok(Work {
            program,
            buffers: buffers.clone(),
            launches: vec![launch],
            timeout: self.common.timeout,
            checks: checks.clone(),
        })
    }
}

impl Variants for T1Variants<'_> {
    fn variant(&self, params: Values) -> Result<Variant> {
        let work = match self.work(&params) {
            Ok(work) => Ok(work),
            Err(error) => Err(error.downcast::<Misfit>()?.0),
        };
        Ok(Variant { params, work })
    }

    fn metrics(&self, _params: &Values, _measurements: &Measurements) -> Result<Metrics> {
        Ok(Metrics::new())
    }
}
