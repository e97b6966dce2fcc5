//! Tries a target's variants on any values of its variables, for `graphrun ship`.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context as _, Result, anyhow, ensure};
use graphrun_graph::Pending;
use graphrun_kernels::worker::Pool;
use graphrun_kernels::{Binary, Device, Fault, HeaderSearch, Program, Timing, WORST_ERROR};
use graphrun_tune::Space;

use super::model::{KernelTarget, LaunchPlan, OpenVariables, Problem, Shippable, Variants, Work};
use super::nodes::build::{self, BuiltProgram};
use super::runner::KernelRunner;
use crate::input::{Values, describe};
use crate::recipe::{Context, SideRecord};
use crate::sweep::{CostedTrial, FailurePolicy, Retrial, Settings, for_this_run};

pub struct Examiner<'a> {
    cx: &'a Context<'a>,
    target: &'a KernelTarget,
    pool: &'a Pool,
    headers: HeaderSearch,
    settings: Arc<Settings>,
}

/// A variant on one problem, ready to be shipped if it proves right.
pub struct Planned {
    pub plan: LaunchPlan,
    pub programs: Vec<Program>,
    /// The problem's variables, including those that have followed from the ones that were changed.
    pub values: Values,
    /// Whether every output has a check.
    pub is_checked: bool,
}

/// What a variant has done on a problem that was not tuned.
pub enum Verdict {
    /// `seconds` is what the trial took when it first ran, with its reference.
    Right {
        time_ms: f64,
        seconds: f64,
        /// The inputs that the variant has written to.
        overwritten: Vec<String>,
    },
    Failed(String),
    /// The reference has failed, so nothing is known.
    NoAnswer(String),
}

impl<'a> Examiner<'a> {
    pub fn new(cx: &'a Context<'a>, target: &'a KernelTarget) -> Result<Self> {
        let pool = cx.pool(target.workload.language())?;
        build::open_packs(cx, &target.settings.packs, pool.device());
        let failure_policy = FailurePolicy::Never;
        let settings = Settings { failure_policy, ..for_this_run(cx, target.settings.clone()) };
        Ok(Self {
            cx,
            target,
            pool,
            headers: HeaderSearch::new(pool.device()),
            settings: settings.into(),
        })
    }

    pub fn device(&self) -> &'a Device {
        self.pool.device()
    }

    pub fn problems(&self) -> Result<impl Iterator<Item = Result<Problem<'a>>> + use<'a>> {
        Ok(self.target.workload.problems(self.cx, self.device())?.each)
    }

    /// The problem `home` with some values changed, if there is such a problem. A formula that has no
    /// value at this size is an error in a manifest, and here only a limit.
    pub fn problem<'h>(
        &self,
        home: &'h dyn Shippable,
        changed: &Values,
    ) -> Option<Box<dyn Shippable + 'h>> {
        home.with(self.cx, changed).ok()
    }

    /// A variant's plan on the problem `home` with some values changed. Returns `None` if the
    /// manifest rules that out, or the device has no room for it.
    pub fn plan(
        &self,
        home: &dyn Shippable,
        changed: &Values,
        params: &Values,
        open: &OpenVariables,
    ) -> Result<Option<Planned>> {
        let Some(problem) = self.problem(home, changed) else { return Ok(None) };
        let variants: &dyn Variants = &*problem;
        let variant = variants.complete(params.clone(), &self.headers, &self.cx.files);
        let Some(work) = variant.ok().and_then(|variant| variant.work.ok()) else {
            return Ok(None);
        };
        let values = problem.variables();
        let fits = |plan: &LaunchPlan| {
            work.job(Vec::new()).check_limits(self.device()).is_ok() && plan.holds_for(&values)
        };
        let Some(mut plan) = problem.launch_plan(params, &work, open)?.filter(fits) else {
            return Ok(None);
        };
        ensure!(
            plan.agrees_with(&work, &values),
            "the formulas of {} do not give the launches that were checked at {}; this is a fault in graphrun",
            describe(params),
            describe(&values)
        );
        if !self.complete_triton(&mut plan, &work.programs)? {
            return Ok(None);
        }
        let by_reference = Vec::from_iter(
            work.reference.iter().flat_map(|(_, rules)| rules).map(|rule| &*rule.buffer),
        );
        let is_checked = work.outputs().next().is_some()
            && work.unchecked().all(|name| by_reference.contains(&name));
        Ok(Some(Planned { plan, is_checked, programs: work.programs, values }))
    }

    /// Gives the launches of Triton functions the form that their machine code wants. Returns whether
    /// all have compiled.
    fn complete_triton(&self, plan: &mut LaunchPlan, programs: &[Program]) -> Result<bool> {
        let mut binaries = Vec::new();
        for program in programs {
            if program.is_triton() && self.try_build(program)?.is_err() {
                return Ok(false);
            }
            binaries.push(program.is_triton().then(|| self.binary(program)).transpose()?);
        }
        plan.complete_triton(programs, &binaries).map(|()| true)
    }

    /// Gives `work` the variants of the problem `home` with some values changed.
    fn retry<T>(
        &self,
        (home, changed): (&dyn Shippable, &Values),
        params: &Values,
        settings: &Arc<Settings>,
        work: impl FnOnce(Retrial) -> Result<T>,
    ) -> Result<T> {
        let variants = home.with(self.cx, changed)?;
        let (names, point): (Vec<_>, Vec<_>) = params.clone().into_iter().unzip();
        let (values, space) = (variants.variables(), Space::from_points(&names, &[point])?);
        let problem = Problem::new(describe(&values), values, space.into(), variants);
        let problem = KernelRunner::take_over(
            problem,
            self.cx,
            self.pool,
            (&self.headers, &[]),
            Arc::clone(settings),
        );
        work(Retrial::new(self.cx, &self.device().name, settings, &problem))
    }

    /// Checks and times variants as the sweep does, and so finds the sweep's trials in the store.
    pub fn compare(
        &self,
        home: &dyn Shippable,
        changed: &Values,
        variants: &[Values],
    ) -> Result<Vec<CostedTrial>> {
        self.retry((home, changed), &variants[0], &self.settings, |retrial| {
            retrial.compare(variants)
        })
    }

    /// Checks a variant with one timed launch. Unless `may_be_slow`, a launch that hangs is soon ended.
    pub fn verdict(
        &self,
        home: &dyn Shippable,
        changed: &Values,
        params: &Values,
        may_be_slow: bool,
    ) -> Result<Verdict> {
        let settings = Arc::new(Settings {
            timing: Timing { warmup: Some(0), repeats: Some(1), ..Timing::default() },
            timings_only: true,
            most_seconds: (!may_be_slow).then_some(2.0 * Work::MAY_HANG_SECONDS),
            ..Settings::default()
        });
        let start = Instant::now();
        let compare = |retrial: Retrial| retrial.compare(std::slice::from_ref(params));
        let tried = match self.retry((home, changed), params, &settings, compare) {
            Ok(mut trials) => trials.remove(0).0,
            Err(error) if error.is::<Pending>() => return Err(error),
            Err(error) => return Ok(Verdict::NoAnswer(format!("{error:#}"))),
        };
        let Some((time_ms, run)) = tried.trial.time_ms.zip(tried.run) else {
            return Ok(Verdict::Failed(format!("{}: {}", tried.trial.status, tried.trial.log)));
        };
        // A requirement on the time or the resources is about the tuned problem alone.
        if let Some(unmet) = tried.trial.unmet.iter().find(|unmet| unmet.contains(WORST_ERROR)) {
            return Ok(Verdict::Failed(unmet.clone()));
        }
        // The first time is kept, so that a later run takes the same decisions.
        let record = SideRecord::new("seconds of a trial 1", run);
        let (known, taken) = (record.get(self.cx), start.elapsed().as_secs_f64());
        known.is_none().then(|| record.set(self.cx, &taken)).transpose()?;
        Ok(Verdict::Right {
            time_ms,
            seconds: known.unwrap_or(taken),
            overwritten: tried.overwritten,
        })
    }

    /// Whether a variant passes the audit. It may be limited where `is_excused` says.
    pub fn passes_audit(
        &self,
        home: &dyn Shippable,
        changed: &Values,
        params: &Values,
        is_excused: impl Fn(&str) -> bool,
    ) -> Result<bool> {
        self.retry((home, changed), params, &self.settings, |retrial| {
            retrial.passes_audit(is_excused)
        })
    }

    fn try_build<'p>(&'p self, program: &'p Program) -> Result<Result<BuiltProgram<'p>, Fault>> {
        BuiltProgram::demand(
            self.cx,
            self.device(),
            &mut self.pool.lease(),
            "a program",
            program,
            &[],
        )
    }

    fn built<'p>(&'p self, program: &'p Program) -> Result<BuiltProgram<'p>> {
        self.try_build(program)?
            .map_err(|fault| anyhow!("a program that compiled before no longer does:\n{fault}"))
    }

    /// Whether a program that has compiled is the library's own, whose plan knows all its conditions.
    pub fn is_bundled(&self, program: &Program) -> Result<bool> {
        Ok(self.built(program)?.is_bundled)
    }

    pub fn binary(&self, program: &Program) -> Result<Binary> {
        let built = self.built(program)?;
        if built.binary().is_none() {
            built.ensure_loads(&mut self.pool.lease())?;
        }
        built.binary().context("a binary has vanished from the store; run again")
    }
}
