//! A config as the workload of a kernel target: each size group is a sweep.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use graphrun_kernels::library::{Contraction, Extent, Plan as LibraryPlan};
use graphrun_kernels::{Device, Measurements, TIME_MS};

use super::config::{Config, Group};
use super::globals::Globals;
use super::solution::{self, Solution};
use super::{calling, problem, reports};
use crate::input::{Scope, Values, refusal};
use crate::recipe::{Artifact, Context, Files, Plan, SweepSize, tell};
use crate::results::{Metrics, counted};
use crate::sweep::{SweepOutputs, reference_params};
use crate::targets::kernel::{
    LaunchPlan, OpenVariables, OperationProblem, Plain, Problem, Problems, Shippable, Variant,
    Variants, Work, Workload, traced_plan,
};

/// `make` refuses a file with more problems than this. `plan` counts any number.
const MOST_PROBLEMS: u64 = 1_000_000;
/// `make` refuses a file with more trials than this, unless there is a budget.
const MOST_TRIALS: u128 = 100_000_000;
/// From this many trials on, graphrun suggests a budget.
const MANY_TRIALS: u128 = 10_000;

pub struct TensileWorkload {
    pub config: Config,
    /// The notes and warnings to print about the file.
    pub notes: Vec<String>,
}

impl TensileWorkload {
    fn problem_count(&self) -> u64 {
        self.config.groups.iter().map(|group| group.sizes.count()).fold(0, u64::saturating_add)
    }
}

impl Workload for TensileWorkload {
    fn outline(&self, _files: &Files, plan: &mut Plan) -> Result<()> {
        self.notes.iter().for_each(tell);
        plan.sweeps.extend(self.config.groups.iter().map(|group| SweepSize {
            name: group.name.clone(),
            permutations: group.fork.permutations.into(),
            valid: group.counts.valid,
            problems: group.sizes.count(),
        }));
        Ok(())
    }

    fn check(&self, cx: &Context) -> Result<()> {
        let (groups, problems) = (&self.config.groups, self.problem_count());
        if problems > MOST_PROBLEMS {
            return Err(refusal(format!(
                "the file has {problems} problems, and the limit is {MOST_PROBLEMS}; \
                 give its Ranges larger steps"
            )));
        }
        let total = |of: fn(&Group) -> u128| groups.iter().map(of).sum::<u128>();
        let solutions = total(|group| group.counts.valid.into());
        let trials = total(|group| u128::from(group.fork.len()) * u128::from(group.sizes.count()));
        let size = format!(
            "{} and {} in {} make {}",
            counted(solutions, "solution"),
            counted(problems, "problem"),
            counted(groups.len(), "size group"),
            counted(trials, "trial")
        );
        let advice = "--budget N tries N solutions on each problem";
        let size = match (cx.run.choices.search.budget, trials) {
            (Some(_), _) => format!("{size} without a budget"),
            (None, ..MANY_TRIALS) => size,
            (None, ..=MOST_TRIALS) => format!("{size}; {advice}"),
            (None, _) => {
                return Err(refusal(format!("{size}, and the limit is {MOST_TRIALS}; {advice}")));
            }
        };
        self.notes.iter().for_each(|note| cx.run.progress.note(note));
        cx.run.progress.note(format!("{}: {size}", cx.name));
        Ok(())
    }

    fn problems<'a>(&'a self, _cx: &'a Context<'a>, device: &'a Device) -> Result<Problems<'a>> {
        let Config { globals, groups, .. } = &self.config;
        let spaces = groups.iter().map(|group| Ok(Arc::new(group.fork.space()?)));
        let spaces = spaces.collect::<Result<Vec<_>>>()?;
        let each = groups.iter().zip(spaces).flat_map(move |(group, space)| {
            group.sizes.problems(&group.kind, globals).into_iter().map(move |product| {
                Ok(Problem {
                    sweep: Some(group.name.clone()),
                    label: format!("{} {}", group.name, problem::label(&product, &group.kind)),
                    values: problem::values(&product, &group.kind),
                    space: Arc::clone(&space),
                    starts: Vec::new(),
                    budget: Some(space.len()),
                    variants: Box::new(Solutions::new(globals, group, device, product, false)?),
                })
            })
        });
        Ok(Problems { count: self.problem_count(), each: Box::new(each) })
    }

    fn reports(&self, sweep: &SweepOutputs) -> Result<BTreeMap<String, Artifact>> {
        let files = reports::files(&self.config, &sweep.results);
        Ok(files.into_iter().map(|(path, text)| (path, Artifact::Bytes(text.into()))).collect())
    }
}

/// A group's solutions on one of its problems.
struct Solutions<'a> {
    globals: &'a Globals,
    group: &'a Group,
    device: &'a Device,
    product: Contraction,
    /// The problem's data and check, or the reason why no solution can run on it.
    instance: Result<OperationProblem, String>,
    is_unlisted: bool,
}

impl<'a> Solutions<'a> {
    /// A problem that the config does not list is checked in full, whatever the config says.
    fn new(
        globals: &'a Globals,
        group: &'a Group,
        device: &'a Device,
        product: Contraction,
        is_unlisted: bool,
    ) -> Result<Self> {
        let instance = match problem::obstacle(&product, &group.kind, device) {
            Some(reason) => Err(reason),
            None if is_unlisted => {
                Ok(problem::instance(&product, &group.kind, &globals.fully_checked())?)
            }
            None => Ok(problem::instance(&product, &group.kind, globals)?),
        };
        Ok(Self { globals, group, device, product, instance, is_unlisted })
    }

    /// Adds a problem's buffers and a solution's conditions to `plan`, and returns the launches.
    fn plan(
        &self,
        plan: &mut LaunchPlan,
        solution: &Solution,
        product: &Contraction<impl Extent>,
        open: &OpenVariables,
    ) -> Option<LibraryPlan> {
        calling::add_buffers(plan, product, &self.group.kind, open);
        solution.assertions(product).into_iter().for_each(|(.., test)| plan.require(test));
        solution.misfit(product, self.globals).is_none().then_some(())?;
        problem::product(product, &self.group.kind).plan(self.device, &solution.params).ok()
    }
}

impl Variants for Solutions<'_> {
    fn variant(&self, point: Values) -> Result<Variant> {
        let entries = self.group.fork.entries(&point);
        let mut params: Values =
            entries.iter().map(|entry| (entry.name.clone(), entry.value.clone())).collect();
        let solution = match Solution::resolve(entries, &self.group.kind, self.device) {
            Ok(solution) => solution,
            Err(rejection) => return Ok(Variant { params, work: Err(rejection.into()) }),
        };
        params.extend(solution.resolved());
        let work = match (solution.exclusion(&self.product, self.globals), &self.instance) {
            (Some(reason), _) => Err(reason),
            (None, Err(reason)) => Err(reason.clone()),
            (None, Ok(instance)) => instance.work(self.device, &solution.params)?,
        };
        Ok(Variant { params, work })
    }

    fn metrics(&self, _params: &Values, measurements: &Measurements) -> Result<Metrics> {
        let rate =
            measurements.get(TIME_MS).map(|time_ms| problem::flops(&self.product) * 1e-6 / time_ms);
        Ok(Metrics::from_iter(
            rate.filter(|rate| rate.is_finite()).map(|rate| ("GFLOP/s".into(), rate)),
        ))
    }

    fn name(&self, params: &Values) -> String {
        solution::name(self.group, params)
    }

    fn shippable(&self) -> Option<&dyn Shippable> {
        Some(self)
    }
}

impl Shippable for Solutions<'_> {
    fn function(&self) -> String {
        self.group.kind.name.clone()
    }

    fn variables(&self) -> Values {
        calling::variables(&self.product, &self.group.kind, self.globals)
    }

    fn usual_values(&self) -> OpenVariables {
        calling::usual_values(&self.group.kind)
    }

    fn with<'a>(&'a self, _cx: &Context, changed: &Values) -> Result<Box<dyn Shippable + 'a>> {
        let (&Self { globals, group, device, .. }, own) = (self, self.variables());
        let values = Values::from_iter(own.clone().into_iter().chain(changed.clone()));
        let is_same = changed.iter().all(|(name, value)| own.get(name) == Some(value));
        let product = if is_same {
            Some(self.product.clone())
        } else {
            calling::product(&values, &group.kind, globals, &Plain)
        };
        let product = product.context("a size is negative")?;
        Ok(Box::new(Self::new(globals, group, device, product, self.is_unlisted || !is_same)?))
    }

    fn launch_plan(
        &self,
        point: &Values,
        work: &Work,
        open: &OpenVariables,
    ) -> Result<Option<LaunchPlan>> {
        let (Group { fork, kind, .. }, values) = (self.group, self.variables());
        let Ok(solution) = Solution::resolve(fork.entries(point), kind, self.device) else {
            return Ok(None);
        };
        Ok(traced_plan(work, self.device, &[], |plan| {
            if calling::product(&values, kind, self.globals, &Plain).as_ref() == Some(&self.product)
            {
                return self.plan(
                    plan,
                    &solution,
                    &calling::product(&values, kind, self.globals, open)?,
                    open,
                );
            }
            // Strides and pads that were written out hold for one size.
            plan.keep(values.keys().map(String::as_str), &Scope::default().with(&values), open);
            self.plan(plan, &solution, &self.product, &OpenVariables::new())
        }))
    }

    fn further_variants(&self) -> Result<Vec<Values>> {
        Ok(reference_params(&self.group.fork.space()?, &Values::new()))
    }
}
