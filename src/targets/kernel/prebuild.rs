//! Compiles a target's variants without launching any, for `graphrun build`.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_kernels::worker::Pool;
use graphrun_kernels::{Fault, HeaderSearch, Measurements, Status};
use indexmap::IndexSet;
use serde::Serialize;

use super::model::{KernelTarget, Problem, Reference, Work};
use super::nodes::build::{self, BuiltProgram};
use crate::input::{Budget, Values, refusal};
use crate::recipe::Context;

/// Without a budget, a larger space is refused, since it would compile for hours.
const MOST_VARIANTS: u64 = 10_000;

#[derive(Serialize)]
pub struct BuiltVariant {
    pub target: String,
    pub problem: Values,
    pub params: Values,
    pub status: Status,
    /// What the compiler tells of the kernels, with the largest figure among several.
    pub resources: Measurements,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub log: String,
    /// The build nodes of its programs, and of those of its reference.
    #[serde(skip)]
    pub builds: Vec<Digest>,
}

impl KernelTarget {
    pub fn prebuild(&self, cx: &Context) -> Result<Vec<BuiltVariant>> {
        let pool = cx.pool(self.workload.language())?;
        build::open_packs(cx, &self.settings.packs, pool.device());
        let (headers, mut all) = (HeaderSearch::new(pool.device()), Vec::new());
        for problem in self.workload.problems(cx, pool.device())?.each {
            let problem = problem?;
            all.extend(cx.scope.map(&self.points(cx, &problem)?, usize::MAX, |&point| {
                let variant =
                    problem.variants.complete(problem.params(point), &headers, &cx.files)?;
                let (name, (resources, log, builds)) =
                    (problem.variants.name(&variant.params), Default::default());
                let (target, problem, params) =
                    (cx.name.into(), problem.values.clone(), variant.params);
                let mut built = BuiltVariant {
                    target,
                    problem,
                    params,
                    status: Status::Ok,
                    resources,
                    log,
                    builds,
                };
                let outcome = match &variant.work {
                    Ok(work) => built.compile(cx, pool, &name, work)?,
                    Err(reason) => Err(Fault::new(Status::Skipped, reason.clone())),
                };
                if let Err(Fault { status, log }) = outcome {
                    (built.status, built.log) = (status, log);
                }
                Ok(built)
            })?);
        }
        Ok(all)
    }

    /// All the points, or under `--budget` the problem's starting points and then evenly spaced ones.
    fn points(&self, cx: &Context, problem: &Problem) -> Result<Vec<u64>> {
        let size = problem.space.len();
        let count = match cx.run.choices.search.budget {
            Some(Budget::Evaluations(count)) => count.min(size),
            Some(Budget::Seconds(_)) => {
                return Err(refusal("give --budget a number of variants, since nothing is timed"));
            }
            None if size <= MOST_VARIANTS => return Ok((0..size).collect()),
            None => {
                return Err(self.place.error(format!(
                    "this has {size} variants; give --budget N to compile N of them"
                )));
            }
        };
        let spaced = (0..size).step_by((size / count.max(1)).max(1) as usize).take(count as usize);
        let points = IndexSet::<_>::from_iter(problem.starts.iter().copied().chain(spaced));
        Ok(points.into_iter().take(count as usize).collect())
    }
}

impl BuiltVariant {
    fn compile(
        &mut self,
        cx: &Context,
        pool: &Pool,
        name: &str,
        work: &Work,
    ) -> Result<Result<(), Fault>> {
        let (device, lease) = (pool.device(), &mut pool.lease());
        if let Err(fault) = work.job(Vec::new()).check_limits(device) {
            return Ok(Err(fault));
        }
        for (position, program) in work.programs.iter().enumerate() {
            let built = match BuiltProgram::demand(cx, device, lease, name, program, &[])? {
                Ok(built) => built,
                Err(fault) => return Ok(Err(fault)),
            };
            let (binary, kernels) = (built.binary(), built.kernels());
            let launches = work.launches.iter().filter(|launch| launch.program == position);
            for (resource, figure) in launches.flat_map(|launch| {
                binary.iter().flat_map(|binary| binary.resources(device, &kernels, launch))
            }) {
                let most = self.resources.entry(resource).or_default();
                *most = most.max(figure);
            }
            self.log += &built.warnings();
            self.builds.push(built.name());
        }
        // `make` takes the first form of a reference that compiles, and says so if none does.
        let Some(Reference::Kernel(forms, _)) =
            work.reference.as_ref().map(|(reference, _)| &**reference)
        else {
            return Ok(Ok(()));
        };
        for mut form in
            forms.iter().filter(|form| form.programs[0].language == device.language).cloned()
        {
            form.add_headers(&HeaderSearch::new(device), &cx.files)?;
            let mut build = |program| {
                Ok(BuiltProgram::demand(cx, device, lease, "reference", program, &[])?
                    .ok()
                    .map(|built| built.name()))
            };
            if let Some(builds) =
                form.programs.iter().map(&mut build).collect::<Result<Option<Vec<_>>>>()?
            {
                self.builds.extend(builds);
                break;
            }
        }
        Ok(Ok(()))
    }
}
