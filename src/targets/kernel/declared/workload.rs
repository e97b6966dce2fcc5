//! Turns a declared kernel into the problems that a sweep works on.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::{Device, Language, Source, WithBundled};
use graphrun_tune::Parameter;
use parking_lot::Mutex;

use super::sequence::Sources;
use super::variants::DeclaredVariants;
use super::{DeclaredKernel, KernelSource, KernelSpec, LaunchStep};
use crate::input::formula::Formula;
use crate::input::values::Values;
use crate::recipe::context::Context;
use crate::recipe::files::Files;
use crate::recipe::target::Plan;
use crate::sweep::{FileName, SweepSpec};
use crate::targets::kernel::model::{Problem, Problems, Workload};

impl DeclaredKernel {
    fn gather(&self, files: &Files, params: &[Parameter], device: &Device) -> Result<Arc<Source>> {
        match &self.source {
            KernelSource::Files(mains) => {
                self.common.build.gather(files, mains, params, &[], files)
            }
            KernelSource::Registry(folders, place) => {
                let launches = LaunchStep::launches(&self.steps).into_iter();
                let names = launches
                    .filter(|launch| launch.source.is_empty())
                    .map(|launch| launch.entry.as_str());
                let gather = |file: &FileName, include: &[PathBuf]| {
                    self.common.build.gather(
                        files,
                        std::slice::from_ref(file),
                        params,
                        include,
                        &WithBundled(Some(files)),
                    )
                };
                let first =
                    |param: &Parameter| Some((param.name.clone(), param.values.first()?.clone()));
                let first: Values = params.iter().filter_map(first).collect();
                let example = |file: &FileName, include: &[PathBuf]| {
                    let mut scope = self
                        .common
                        .scope(device, &self.common.sweep.problems[0].1)
                        .for_variant(&first);
                    self.common.build.program(
                        self.common.language,
                        &gather(file, include)?,
                        &mut scope,
                        &first,
                    )
                };
                let (file, include) = folders.program(files, names, place, device, example)?;
                gather(&file, &include)
            }
        }
    }

    /// Warns about a parameter that nothing uses. It is probably misspelt, and its variants would
    /// all be the same.
    fn warn_about_unused_params(&self, cx: &Context, sources: &Sources) {
        let KernelSpec { sweep: SweepSpec { params, params_place, .. }, build, .. } = &self.common;
        let read =
            Vec::from_iter(build.formulas().flat_map(Formula::names).chain(self.launch_names()));
        let conditional = build.conditionals.iter().map(|when| (&when.options, &when.defines));
        let macros =
            format!("{:?}", Vec::from_iter(conditional.chain([(&build.options, &build.defines)])));
        for name in params.iter().map(|param| param.name.as_str()) {
            if !read.contains(&name)
                && !sources.values().any(|source| source.mentions(name))
                && !macros.contains(name)
            {
                cx.warn(format!(
                    "{}: no source, size or argument names the parameter `{name}`; is it misspelt?",
                    params_place.at(name).line()
                ));
            }
        }
    }
}

impl Workload for DeclaredKernel {
    fn language(&self) -> Language {
        self.common.language
    }

    fn how_to_check(&self) -> Option<String> {
        self.common.sweep.how_to_check()
    }

    fn outline(&self, files: &Files, plan: &mut Plan) -> Result<()> {
        self.scripts().try_for_each(|script| script.plan(files, plan))?;
        self.common.sweep.outline(&self.common.scope(&Device::typical_gpu(), &Values::new()), plan)
    }

    fn problems<'a>(&'a self, cx: &'a Context<'a>, device: &'a Device) -> Result<Problems<'a>> {
        let mut params = self.common.sweep.params.clone();
        for (_, vars) in self
            .common
            .sweep
            .problems
            .iter()
            .filter(|_| !self.common.sweep.computed_params.is_empty())
        {
            // The values matter here only as possible names of headers, and a number names none.
            let mut computed = self.common.sweep.params_in(&self.common.scope(device, vars))?;
            computed
                .iter_mut()
                .for_each(|param| param.values.retain(|value| value.as_f64().is_none()));
            params.extend(computed);
        }
        let mut sources = Sources::from([(Vec::new(), self.gather(&cx.files, &params, device)?)]);
        for mains in self.further_sources() {
            let source = self.common.build.gather(&cx.files, mains, &params, &[], &cx.files)?;
            sources.insert(mains.iter().map(|file| file.path.clone()).collect(), source);
        }
        self.warn_about_unused_params(cx, &sources);
        let sources = Arc::new(sources);
        let each = self.common.sweep.problems.iter().map(move |(label, vars)| {
            let scope = self.common.scope(device, vars);
            let space = Arc::new(self.common.sweep.space(&scope)?);
            let mut variants = DeclaredVariants {
                declared: self,
                sources: Arc::clone(&sources),
                scope,
                arrays: self.arrays().map(|file| file.read(cx, vars)).collect::<Result<_>>()?,
                reference: None,
                recent: Mutex::default(),
            };
            if let Some(spec) = &self.reference {
                variants.reference = Some(Arc::new(variants.plan_reference(spec, &space)?));
            }
            Ok(Problem::new(label.clone(), vars.clone(), space, Box::new(variants)))
        });
        Ok(Problems { count: self.common.sweep.problems.len() as u64, each: Box::new(each) })
    }
}
