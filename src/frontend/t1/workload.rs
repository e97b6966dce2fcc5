//! Translates a T1 file's kernel into a declared kernel. That needs the files which it names, so it
//! waits until the target is made.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::{Device, Language};
use graphrun_tune::Space;

use super::arguments;
use super::fill::DataReader;
use super::grid::Grid;
use super::locate::{locate, not_found};
use super::reference::ReferenceOption;
use super::schema::Kernel;
use crate::frontend::options::compiler_options;
use crate::input::{Place, Scope};
use crate::recipe::{Context, Files, Plan, Prerequisite};
use crate::sweep::{FileName, SweepSpec};
use crate::targets::kernel::{
    BuildSpec, DeclaredKernel, KernelSource, KernelSpec, Problems, Workload,
};

pub struct T1Workload {
    /// Its one problem has `ProblemSize`, if the file does.
    pub sweep: SweepSpec,
    pub space: Arc<Space>,
    pub kernel: Kernel,
    /// The place of `KernelSpecification` in the file.
    pub place: Place,
    /// The folder that holds the T1 file.
    pub folder: PathBuf,
    /// Warnings about the keys of the file that have no effect.
    pub notes: Vec<String>,
    pub reference: Option<ReferenceOption>,
}

impl Workload for T1Workload {
    fn outline(&self, files: &Files, plan: &mut Plan) -> Result<()> {
        plan.add_sweep(&self.sweep.name, &self.space, 1);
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

    fn problems<'a>(&'a self, cx: &'a Context<'a>, device: &'a Device) -> Result<Problems<'a>> {
        self.notes.iter().for_each(|note| cx.warn(note));
        let kernel = Arc::new(self.declare(&cx.files)?);
        let (sources, space) = (kernel.sources(&cx.files, device)?, Arc::clone(&self.space));
        kernel.problem(cx, device, sources, &self.sweep.problems[0], space).map(Problems::one)
    }
}

impl T1Workload {
    fn declare(&self, files: &Files) -> Result<DeclaredKernel> {
        let Self { sweep, kernel, place, folder, .. } = self;
        let at = place.at("KernelFile");
        let path = locate(files, folder, &kernel.kernel_file)?
            .ok_or_else(|| at.error(not_found(&kernel.kernel_file)))?;
        let mut include = Vec::new();
        let at = place.at("CompilerOptions");
        let options =
            compiler_options(&kernel.compiler_options, self.language(), &at, Some(&mut include))?;
        let under = |base: &Path| Vec::from_iter(include.iter().map(|inner| base.join(inner)));
        let include = [under(Path::new("")), under(folder)].concat();

        let problem = &sweep.problems[0].1;
        let lists =
            sweep.params.iter().map(|param| (param.name.clone(), param.values.clone().into()));
        let reader = DataReader {
            files,
            folder,
            scope: Scope::default().with(problem).with(&lists.collect()),
        };
        let grid = Grid::new(kernel, problem, &reader, place)?;
        let (args, given_checks) = arguments::read(kernel, &reader, place)?;
        // Defining a macro that the source does not mention would only cause needless builds.
        let text = files.text(&path)?.filter(|_| kernel.problem_size.is_some()).unwrap_or_default();
        let mut computed = grid.implied_macros(place)?;
        computed.retain(|(name, _)| text.contains(name) && reader.scope.get(name).is_none());
        let build = BuildSpec { include, options, computed, ..BuildSpec::default() };
        let mut declared = DeclaredKernel {
            common: KernelSpec { sweep: sweep.clone(), language: self.language(), build },
            source: KernelSource::Files(vec![FileName {
                path: path.to_string_lossy().into(),
                place: at,
            }]),
            args,
            steps: vec![grid.launch(kernel, place)?.into()],
            checks: Vec::new(),
            given_checks,
            judges: Vec::new(),
            reference: None,
            baselines: Vec::new(),
            baseline_kernels: Default::default(),
            names_read: Default::default(),
            is_manifest: false,
        };
        if let Some(option) = &self.reference {
            option.add_to(&mut declared, grid.launch(kernel, place)?)?;
        }
        Ok(declared)
    }
}
