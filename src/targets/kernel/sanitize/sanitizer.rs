//! Chooses the problems and the variants that are sanitized.

use std::time::Instant;

use anyhow::Result;
use graphrun_kernels::{Device, HeaderSearch, Language};
use graphrun_tune::{Search, Strategy};
use indexmap::IndexSet;

use super::report::{ProblemFindings, SanitizerReport};
use super::simulate::Simulator;
use super::size::{self, Coverage};
use crate::input::{Budget, Values, describe};
use crate::recipe::{Context, Target};
use crate::results::Results;
use crate::targets::kernel::model::{KernelTarget, Problem, Problems, Variant};

const MOST_PROBLEMS: usize = 8;
/// Without a budget, a space of up to this many points is checked in full. Of a larger one,
/// `SAMPLE` variants are checked.
const SMALL_SPACE: u64 = 64;
const SAMPLE: u64 = 16;

/// Reads the project again with these variables set.
type ReloadTargets<'a> = &'a dyn Fn(&Values) -> Result<Vec<Target>>;

pub struct Sanitizer<'a> {
    cx: &'a Context<'a>,
    reload: ReloadTargets<'a>,
    simulator: Simulator,
    /// The parameters of the published winners, which are checked first.
    winners: Vec<Values>,
}

impl<'a> Sanitizer<'a> {
    pub fn new(cx: &'a Context<'a>, language: Language, reload: ReloadTargets<'a>) -> Result<Self> {
        let best = Results::published(cx.name).into_iter().flat_map(|results| results.best);
        let winners = best.map(|best| best.winner.params).collect();
        Ok(Self { cx, reload, simulator: Simulator::find(cx, language)?, winners })
    }

    fn imitated(&self) -> &Device {
        &self.simulator.imitated
    }

    pub fn inspect(&self, target: &KernelTarget) -> Result<SanitizerReport> {
        let Problems { count, each } = target.workload.problems(self.cx, self.imitated())?;
        let mut report = SanitizerReport::new(self.simulator.name(), count);
        let share = 1.0 / count.min(MOST_PROBLEMS as u64) as f64;
        for problem in each.take(MOST_PROBLEMS) {
            let problem = problem?;
            let variants = self.variants(&problem)?;
            let shrunk = (!size::is_small(&variants)).then(|| self.shrink(&problem, &variants));
            let (smaller, variants, size) =
                shrunk.flatten().unwrap_or((Values::new(), variants, problem.space.len()));
            let coverage = match self.imitated().language {
                Language::OpenCl => Coverage::of(&variants),
                Language::Cuda => Coverage::Whole,
            };
            let mut checked = ProblemFindings::new(&problem, &smaller, coverage, size);
            self.simulate(&variants, share, &mut checked)?;
            report.problems.push(checked);
        }
        Ok(report)
    }

    /// Looks for variables that make the problem small. Returns them with the smaller problem's
    /// variants and the size of its space.
    fn shrink(
        &self,
        problem: &Problem,
        variants: &[Variant],
    ) -> Option<(Values, Vec<Variant>, u64)> {
        let is_set = |name: &str| self.cx.run.choices.set.iter().any(|(set, _)| set == name);
        let mut free = problem.values.clone();
        free.retain(|name, _| !is_set(name));
        // An error means that the target does not allow this size, for example because an input
        // file has the full size.
        size::smaller(&free, variants).into_iter().find_map(|smaller| {
            let values = free.clone().into_iter().chain(smaller.clone()).collect();
            let targets = (self.reload)(&values).ok()?;
            let target = targets.iter().find(|target| target.name == self.cx.name)?.as_kernel()?;
            let Problems { count, mut each } =
                target.workload.problems(self.cx, self.imitated()).ok()?;
            let problem = each.next().filter(|_| count == 1)?.ok()?;
            let variants = self.variants(&problem).ok()?;
            size::is_small(&variants).then_some((smaller, variants, problem.space.len()))
        })
    }

    /// Chooses the variants to check: the winners, then the points that a search would start from,
    /// and then random ones.
    fn variants(&self, problem: &Problem) -> Result<Vec<Variant>> {
        /// A budget in seconds runs out long before this many variants.
        const PLENTY: u64 = 10_000;
        let (choices, size) = (self.cx.run.choices, problem.space.len());
        let count = match choices.search.budget {
            Some(Budget::Evaluations(count)) => count,
            Some(Budget::Seconds(_)) => PLENTY,
            None if size <= SMALL_SPACE => size,
            None => SAMPLE,
        };
        let count = count.min(size) as usize;
        let winners = self.winners.iter().filter_map(|params| problem.point(params));
        let mut points: IndexSet<_> = winners.chain(problem.starts.iter().copied()).collect();
        let strategy = if count as u64 == size { Strategy::Exhaustive } else { Strategy::Random };
        let mut search =
            Search::new(&problem.space, strategy, choices.search.seed.unwrap_or(0), &[]);
        while points.len() < count
            && let batch @ [_, ..] = &search.propose()[..]
        {
            points.extend(batch);
        }
        let chosen = points.into_iter().take(count).map(|point| problem.params(point));
        let headers = HeaderSearch::new(self.imitated());
        chosen.map(|params| problem.variants.complete(params, &headers, &self.cx.files)).collect()
    }

    /// Runs the variants and records their findings. `share` is this problem's part of a budget in
    /// seconds.
    fn simulate(
        &self,
        variants: &[Variant],
        share: f64,
        checked: &mut ProblemFindings,
    ) -> Result<()> {
        let (cx, simulator, coverage) = (self.cx, &self.simulator, checked.coverage);
        let (problem, start) = (&describe(&checked.simulated()), Instant::now());
        let is_late = || match cx.run.choices.search.budget {
            Some(Budget::Seconds(seconds)) => start.elapsed().as_secs_f64() > seconds * share,
            _ => false,
        };
        let numbered: Vec<_> = variants.iter().enumerate().collect();
        let outcomes = cx.scope.map(&numbered, usize::MAX, |&(position, variant)| {
            let in_time = position == 0 || !is_late();
            in_time.then(|| simulator.run(cx, problem, variant, coverage)).transpose()
        })?;
        for (variant, outcome) in variants.iter().zip(outcomes) {
            outcome.into_iter().for_each(|outcome| checked.add(variant, outcome));
        }
        Ok(())
    }
}
