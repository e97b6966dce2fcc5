//! A variant that may be shipped, and all that has been found out about it.

use std::collections::BTreeSet;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_kernels::build_node;
use graphrun_tune::Value;

use super::problems::{CaseProblems, Tuned};
use super::range::{Bound, Range};
use super::range_search::{self, Outcome, Subject};
use super::samples;
use crate::input::Values;
use crate::targets::kernel::{Examiner, Planned, Shippable, Verdict};

/// The bytes of inputs and outputs up to which sizes are tried, unless a tuned problem is larger.
const MOST_BYTES_ON_CPU: f64 = (64 << 20) as f64;
const MOST_BYTES_ON_GPU: f64 = (512 << 20) as f64;
/// A target whose winner takes longer than this keeps its own time limit at other sizes.
const SLOW_MS: f64 = 200.0;
/// The most ways to launch one variant, each with its own conditions.
const MOST_PLANS: usize = 64;

pub struct Candidate<'a> {
    examiner: &'a Examiner<'a>,
    case: &'a CaseProblems<'a>,
    /// A problem whose sweep has the variant.
    pub home: &'a Tuned<'a>,
    pub point: Values,
    /// The parameters as the results name them.
    pub params: Values,
    /// For each of the case's problems, the share by which the variant is worse than the best, if it
    /// was timed there and is valid.
    pub losses: Vec<Option<f64>>,
    /// The plans that have proved right.
    pub plans: Vec<Planned>,
    pub ranges: Vec<Range>,
    /// The problems that were not tuned, and at which the variant was right.
    pub successes: Vec<Values>,
    /// The problems at which the variant, or the reference, has failed, each with the reason.
    pub failures: Vec<(Values, String)>,
    /// Whether all its code is the library's own, whose plans state all that it assumes.
    pub is_bundled: bool,
    /// Whether the last problem that was tried had no answer from the reference.
    pub lacked_answer: bool,
    /// The inputs that the variant has written to on any problem.
    pub overwritten: BTreeSet<String>,
}

impl<'a> Candidate<'a> {
    pub fn new(
        examiner: &'a Examiner<'a>,
        case: &'a CaseProblems<'a>,
        home: &'a Tuned<'a>,
        point: Values,
    ) -> Self {
        let (params, losses) = (point.clone(), vec![None; case.tuned.len()]);
        let (plans, ranges, successes, failures, is_bundled, lacked_answer) = Default::default();
        Self {
            examiner,
            case,
            home,
            point,
            params,
            losses,
            plans,
            ranges,
            successes,
            failures,
            is_bundled,
            lacked_answer,
            overwritten: BTreeSet::new(),
        }
    }

    pub fn is(&self, tuned: &Tuned, point: &Values) -> bool {
        self.home.problem.sweep == tuned.problem.sweep && self.point == *point
    }

    /// A problem of the variant's own sweep, and the changes that make it this one.
    pub fn way_to(&self, tuned: &'a Tuned<'a>) -> (&'a dyn Shippable, Values) {
        match tuned.problem.sweep == self.home.problem.sweep {
            true => (tuned.shippable(), Values::new()),
            false => (self.home.shippable(), tuned.values.clone()),
        }
    }

    fn plan(&self, home: &dyn Shippable, changed: &Values) -> Result<Option<Planned>> {
        let planned = self.examiner.plan(home, changed, &self.point, &self.case.open)?;
        Ok(planned.filter(|planned| planned.plan.buffers == self.case.buffers))
    }

    /// Whether the manifest allows the variant on a tuned problem.
    pub fn fits(&self, tuned: &'a Tuned<'a>) -> Result<bool> {
        let (home, changed) = self.way_to(tuned);
        Ok(self.plan(home, &changed)?.is_some())
    }

    fn builds(&self, planned: &Planned) -> Vec<Digest> {
        planned
            .programs
            .iter()
            .map(|program| build_node("", program, self.examiner.device()).digest())
            .collect()
    }

    fn are_same(&self, first: &Planned, second: &Planned) -> bool {
        first.plan == second.plan && self.builds(first) == self.builds(second)
    }

    fn keep(&mut self, planned: Planned) -> Result<()> {
        if self.plans.is_empty() {
            let each = planned.programs.iter().map(|program| self.examiner.is_bundled(program));
            self.is_bundled =
                each.collect::<Result<Vec<_>>>()?.into_iter().all(|is_bundled| is_bundled);
        }
        if self.plans.iter().all(|known| !self.are_same(known, &planned)) {
            self.plans.push(planned);
        }
        Ok(())
    }

    /// Offers the variant for a tuned problem on which it is valid, and for the range around that.
    pub fn offer_around(&mut self, tuned: &'a Tuned<'a>) -> Result<()> {
        let (home, changed) = self.way_to(tuned);
        self.plan(home, &changed)?.map_or(Ok(()), |planned| self.keep(planned))?;
        for (tried, _) in
            self.examiner.compare(home, &changed, std::slice::from_ref(&self.point))?
        {
            self.overwritten.extend(tried.overwritten);
        }
        self.widen(&tuned.values, tuned.best.checked)
    }

    /// Offers the variant for the range around a problem on which it is right. If the check is weak,
    /// passing it elsewhere proves nothing.
    pub fn widen(&mut self, anchor: &Values, is_check_sound: bool) -> Result<()> {
        if self.includes(anchor) {
            return Ok(());
        }
        let exact = Range::exactly(anchor, &self.case.open);
        let free = if is_check_sound || self.is_bundled {
            self.free_variables(anchor)?
        } else {
            Vec::new()
        };
        let mut range = exact.clone();
        if self.is_bundled {
            free.iter().for_each(|name| {
                range.0[name] = if self.case.is_size(name) { Bound::AtLeast(1) } else { Bound::Any }
            });
            for sample in samples::typical(self.case, anchor, &free) {
                self.try_at(&sample)?;
            }
        }
        if !self.is_bundled || self.has_failed_in(&range) {
            // The search tells real numbers from integers by their values.
            let mut typed = anchor.clone();
            for (name, _) in self.case.open.iter().filter(|(_, term)| term.is_real()) {
                typed[name] = typed[name].as_f64().unwrap_or_default().into();
            }
            let largest = &self.case.tuned[self.case.tuned.len() - 1].values;
            range = range_search::widen(self, &exact, &typed, &free, largest)?;
        }
        self.ranges.push(range);
        self.ranges.extend((!self.includes(anchor)).then_some(exact));
        Ok(())
    }

    /// The variables that are not compiled in: some other values of each share a plan.
    pub fn free_variables(&self, anchor: &Values) -> Result<Vec<String>> {
        let mut free = Vec::new();
        for name in self.case.open.keys() {
            let mut plans = Vec::new();
            for factor in [5, 6, 7] {
                let mut values = anchor.clone();
                values[name] = match values[name] {
                    Value::Int(number) => number.max(1).saturating_mul(factor).into(),
                    ref number => (number.as_f64().unwrap_or_default() + factor as f64).into(),
                };
                plans.extend(self.plan(self.home.shippable(), &values)?);
            }
            let is_shared =
                |at: usize| plans[..at].iter().any(|other| self.are_same(other, &plans[at]));
            free.extend((plans.len() < 2 || (0..plans.len()).any(is_shared)).then(|| name.clone()));
        }
        Ok(free)
    }

    pub fn includes(&self, values: &Values) -> bool {
        self.ranges.iter().any(|range| range.contains(values))
    }

    pub fn covers(&self, values: &Values) -> bool {
        self.includes(values) && self.plans.iter().any(|planned| planned.plan.holds_for(values))
    }

    /// Gives up each range in which the variant has failed, except for its tuned problems.
    pub fn drop_refuted_ranges(&mut self) {
        self.ranges =
            self.ranges.iter().filter(|range| !self.has_failed_in(range)).cloned().collect();
        for (tuned, _) in
            self.case.tuned.iter().zip(&self.losses).filter(|(_, loss)| loss.is_some())
        {
            if !self.ranges.iter().any(|range| range.contains(&tuned.values)) {
                self.ranges.push(Range::exactly(&tuned.values, &self.case.open));
            }
        }
    }
}

impl Subject for Candidate<'_> {
    fn try_at(&mut self, values: &Values) -> Result<Outcome> {
        let home = self.home.shippable();
        self.lacked_answer = false;
        let Some(planned) = self.plan(home, values)?.filter(|planned| planned.is_checked) else {
            return Ok(Outcome::RuledOut);
        };
        if self.plans.len() >= MOST_PLANS
            && self.plans.iter().all(|known| !self.are_same(known, &planned))
        {
            return Ok(Outcome::RuledOut);
        }
        let is_slow = self.case.tuned.iter().any(|tuned| tuned.best.winner.time_ms > SLOW_MS);
        let reason = match self.examiner.verdict(home, values, &self.point, is_slow)? {
            Verdict::Right { time_ms, seconds, overwritten } => {
                self.overwritten.extend(overwritten);
                self.successes.push(planned.values.clone());
                return self.keep(planned).map(|()| Outcome::Right { time_ms, seconds });
            }
            Verdict::Failed(reason) => reason,
            Verdict::NoAnswer(reason) => {
                self.lacked_answer = true;
                reason
            }
        };
        self.failures.push((planned.values, reason));
        Ok(Outcome::NotRight)
    }

    fn is_affordable(&self, values: &Values) -> bool {
        let usual =
            if self.examiner.device().is_gpu() { MOST_BYTES_ON_GPU } else { MOST_BYTES_ON_CPU };
        let tuned = self.case.bytes(&self.case.tuned[self.case.tuned.len() - 1].values);
        self.case.bytes(values) <= usual.max(2.5 * tuned)
    }

    fn is_size(&self, name: &str) -> bool {
        self.case.is_size(name)
    }

    fn has_failed_in(&self, range: &Range) -> bool {
        self.failures.iter().any(|(values, _)| range.contains(values))
    }
}
