//! Turns a declared kernel into the problems that a sweep works on.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::{Device, Language, Source, WithBundled, triton};
use graphrun_tune::Parameter;

use super::sequence::{Sources, paths};
use super::{DeclaredKernel, KernelSource, KernelSpec, LaunchStep};
use crate::input::{Formula, Values};
use crate::recipe::{Context, Files, Plan};
use crate::sweep::{FileName, SweepSpec};
use crate::targets::kernel::model::{Baseline, Problems, Workload};

impl DeclaredKernel {
    /// Reads the sources of the target, of its launches and of its reference.
    pub fn sources(&self, files: &Files, device: &Device) -> Result<Arc<Sources>> {
        let KernelSpec { sweep, build, .. } = &self.common;
        let mut params = sweep.params.clone();
        for (_, vars) in sweep.problems.iter().filter(|_| !sweep.computed_params.is_empty()) {
            // The values matter here only as possible names of headers, and a number names none.
            for mut param in sweep.params_in(&self.common.scope(device, vars))? {
                param.values.retain(|value| value.as_f64().is_none());
                params.push(param);
            }
        }
        let mut sources = Sources::from([(Vec::new(), self.main_source(files, &params, device)?)]);
        for mains in self.further_sources() {
            sources.insert(paths(mains), build.gather(files, mains, &params, &[], files)?);
        }
        Ok(sources.into())
    }

    fn main_source(
        &self,
        files: &Files,
        params: &[Parameter],
        device: &Device,
    ) -> Result<Arc<Source>> {
        let KernelSpec { sweep, build, language } = &self.common;
        let (folders, place) = match &self.source {
            KernelSource::Files(mains) => return build.gather(files, mains, params, &[], files),
            KernelSource::Registry(folders, place) => (folders, place),
        };
        let launches = LaunchStep::launches(&self.steps).into_iter();
        let names = launches.filter(|launch| launch.source.is_empty()).map(|launch| &*launch.entry);
        let gather = |file: &FileName, include: &[PathBuf]| {
            let mains = std::slice::from_ref(file);
            build.gather(files, mains, params, include, &WithBundled(Some(files)))
        };
        let first = |param: &Parameter| Some((param.name.clone(), param.values.first()?.clone()));
        let first: Values = params.iter().filter_map(first).collect();
        let example = |file: &FileName, include: &[PathBuf]| {
            let mut scope = self.common.scope(device, &sweep.problems[0].1).for_variant(&first);
            build.program(*language, &gather(file, include)?, &mut scope, &first)
        };
        let (file, include) = folders.program(files, names, place, device, example)?;
        gather(&file, &include)
    }

    /// Warns about a parameter that nothing uses. It is probably misspelt, and its variants would
    /// all be the same.
    fn warn_about_unused_params(&self, cx: &Context, sources: &Sources) {
        let KernelSpec { sweep: SweepSpec { params, params_place, .. }, build, .. } = &self.common;
        let read = Vec::from_iter(build.formulas().flat_map(Formula::names));
        let conditional = build.conditionals.iter().map(|when| (&when.options, &when.defines));
        let macros =
            format!("{:?}", Vec::from_iter(conditional.chain([(&build.options, &build.defines)])));
        let is_triton = sources.values().any(|source| source.is_python());
        for name in params.iter().map(|param| param.name.as_str()) {
            let is_launch_option = is_triton && triton::OPTIONS.contains(&name);
            if read.contains(&name) || self.names_read.contains(name) || is_launch_option {
                continue;
            }
            let cause = if build.not_macros.iter().any(|other| other == name) {
                format!(
                    "`macros` leaves out the parameter `{name}`, and no size or argument names it; add it to `macros`"
                )
            } else if !sources.values().any(|source| source.mentions(name))
                && !macros.contains(name)
            {
                format!("no source, size or argument names the parameter `{name}`; is it misspelt?")
            } else {
                continue;
            };
            cx.warn(format!("{}: {cause}", params_place.at(name).line()));
        }
    }
}

impl Workload for Arc<DeclaredKernel> {
    fn language(&self) -> Language {
        self.common.language
    }

    fn baselines(&self) -> &[Baseline] {
        &self.baselines
    }

    fn how_to_check(&self) -> Option<String> {
        self.common.sweep.how_to_check()
    }

    fn outline(&self, files: &Files, plan: &mut Plan) -> Result<()> {
        self.scripts().try_for_each(|script| script.plan(files, plan))?;
        self.common.sweep.outline(&self.common.scope(&Device::typical_gpu(), &Values::new()), plan)
    }

    fn problems<'a>(&'a self, cx: &'a Context<'a>, device: &'a Device) -> Result<Problems<'a>> {
        let (sweep, sources) = (&self.common.sweep, self.sources(&cx.files, device)?);
        self.warn_about_unused_params(cx, &sources);
        let each = sweep.problems.iter().map(move |problem @ (_, vars)| {
            let space = sweep.space(&self.common.scope(device, vars))?;
            self.problem(cx, device, Arc::clone(&sources), problem, space.into())
        });
        Ok(Problems { count: sweep.problems.len() as u64, each: Box::new(each) })
    }
}
