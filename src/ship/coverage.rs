//! Makes the shipped variants cover as many sizes as they can, and adds a fallback where they fail.

use anyhow::Result;
use graphrun_tune::Value;

use super::candidate::Candidate;
use super::problems::{CaseProblems, Tuned};
use super::range::{Bound, Range};
use super::range_search::{Outcome, Subject};
use super::{samples, selection};
use crate::input::Values;
use crate::targets::kernel::Examiner;

/// How many of a sweep's fastest variants are tried as fallbacks, besides the fastest with each value
/// of each parameter.
const FASTEST_FALLBACKS: usize = 12;
/// A fallback is given up after it has failed this often.
const MOST_FAILURES: usize = 3;
/// For this many sizes, variants that the sweep has not tried are looked for too.
const MOST_FURTHER_SEARCHES: usize = 12;

/// The variants of one case.
pub struct Coverage<'a> {
    examiner: &'a Examiner<'a>,
    case: &'a CaseProblems<'a>,
    /// The winners, and then the fallbacks.
    pub shipped: Vec<Candidate<'a>>,
    pub winners: usize,
    /// Awkward problems that no variant is known to get right, each with a reason.
    pub gaps: Vec<(Values, String)>,
    /// The variants that may yet become fallbacks, the fastest first.
    reserve: Vec<Candidate<'a>>,
    /// The variants that were examined as fallbacks, and found wanting.
    rejected: Vec<Candidate<'a>>,
    further_searches: usize,
}

impl<'a> Coverage<'a> {
    pub fn of(examiner: &'a Examiner<'a>, case: &'a CaseProblems<'a>) -> Result<Self> {
        let mut shipped = selection::winners(examiner, case)?;
        for candidate in &mut shipped {
            for (tuned, _) in
                case.tuned.iter().zip(candidate.losses.clone()).filter(|(_, loss)| loss.is_some())
            {
                candidate.offer_around(tuned)?;
            }
        }
        let (gaps, reserve, rejected, further_searches) = Default::default();
        let mut coverage = Self {
            examiner,
            case,
            winners: shipped.len(),
            shipped,
            gaps,
            reserve,
            rejected,
            further_searches,
        };
        // Problems that differ in a variable which is compiled in have awkward neighbours of their own.
        let mut done = Vec::<Range>::new();
        for (position, tuned) in case.tuned.iter().enumerate() {
            let Some(winner) =
                coverage.shipped.iter().find(|candidate| candidate.losses[position].is_some())
            else {
                continue;
            };
            if done.iter().any(|range| range.contains(&tuned.values))
                || !(tuned.best.checked || winner.is_bundled)
            {
                continue;
            }
            let free = winner.free_variables(&tuned.values)?;
            let range = done.push_mut(Range::exactly(&tuned.values, &case.open));
            free.iter().for_each(|name| range.0[name] = Bound::Any);
            coverage.cover_around(position, &free, range)?;
        }
        let Self { gaps, shipped, .. } = &mut coverage;
        gaps.retain(|(values, _)| shipped.iter().all(|candidate| !candidate.covers(values)));
        Ok(coverage)
    }

    /// Whether a sound check has seen the variants' answers. The library brings its own.
    pub fn is_checked(&self) -> bool {
        self.shipped.iter().all(|candidate| candidate.is_bundled)
            || self.case.tuned.iter().all(|tuned| tuned.best.checked)
    }

    /// Covers the awkward problems that differ from a tuned one in the `free` variables.
    fn cover_around(&mut self, position: usize, free: &[String], around: &Range) -> Result<()> {
        let tuned = self.case.tuned[position];
        self.add_to_reserve(tuned, fastest_variants(tuned));
        let failures = self.shipped.iter().flat_map(|candidate| candidate.failures.iter().rev());
        let failures = Vec::from_iter(
            failures.map(|(values, _)| values.clone()).filter(|values| around.contains(values)),
        );
        for sample in samples::all(self.case, &tuned.values, free).into_iter().chain(failures) {
            self.cover(position, &sample)?;
        }
        // A variant may launch differently in each octave of a size, as if it had a power of two compiled in.
        for sample in self.octaves(&tuned.values, free) {
            self.try_shipped(&sample)?;
        }
        Ok(())
    }

    fn octaves(&self, anchor: &Values, free: &[String]) -> Vec<Values> {
        let mut all = Vec::new();
        for range in self.shipped.iter().flat_map(|candidate| &candidate.ranges) {
            let least = |(name, value): (&String, &Value)| match range.0.get(name) {
                Some(&Bound::Integers { least, .. }) if self.case.is_size(name) => {
                    (name.clone(), least.into())
                }
                _ => (name.clone(), value.clone()),
            };
            for name in free {
                let Bound::Integers { class, most, .. } = range.0[name] else { continue };
                for size in
                    (0..32).filter_map(|exponent| class.floor((1_i64 << exponent).min(most)))
                {
                    let sample = all.push_mut(Values::from_iter(anchor.iter().map(least)));
                    sample[name] = size.into();
                }
            }
        }
        all
    }

    /// Whether a shipped variant covers a problem, if need be with a plan that is tried now.
    fn try_shipped(&mut self, sample: &Values) -> Result<bool> {
        if self.shipped.iter().any(|candidate| candidate.covers(sample)) {
            return Ok(true);
        }
        for candidate in self.shipped.iter_mut().filter(|candidate| candidate.includes(sample)) {
            match candidate.try_at(sample)? {
                Outcome::Right { .. } => return Ok(true),
                Outcome::NotRight => candidate.drop_refuted_ranges(),
                Outcome::RuledOut => {}
            }
        }
        Ok(false)
    }

    fn cover(&mut self, position: usize, sample: &Values) -> Result<()> {
        let tuned = self.case.tuned[position];
        let Some(problem) = self.examiner.problem(tuned.shippable(), sample) else { return Ok(()) };
        let sample = &problem.variables();
        if self.try_shipped(sample)? || self.find_fallback(position, sample)? {
            return Ok(());
        }
        if self.further_searches < MOST_FURTHER_SEARCHES {
            self.further_searches += 1;
            // A space that has no variant at this size is an error in a manifest, and here only a gap.
            self.add_to_reserve(tuned, problem.further_variants().unwrap_or_default());
            if self.find_fallback(position, sample)? {
                return Ok(());
            }
        }
        let mut failures =
            self.shipped.iter().chain(&self.reserve).flat_map(|candidate| &candidate.failures);
        let reason =
            failures.find(|(values, _)| values == sample).map(|(_, reason)| reason.clone());
        self.gaps.push((sample.clone(), reason.unwrap_or_default()));
        Ok(())
    }

    fn add_to_reserve(&mut self, tuned: &'a Tuned<'a>, points: Vec<Values>) {
        for point in points {
            if self
                .shipped
                .iter()
                .chain(&self.reserve)
                .chain(&self.rejected)
                .all(|known| !known.is(tuned, &point))
            {
                self.reserve.push(Candidate::new(self.examiner, self.case, tuned, point));
            }
        }
    }

    /// Ships the first variant of the reserve that is right on a problem and around it.
    fn find_fallback(&mut self, position: usize, sample: &Values) -> Result<bool> {
        let mut at = 0;
        while let Some(candidate) = self.reserve.get_mut(at) {
            let is_spent = candidate.failures.len() >= MOST_FAILURES
                || candidate.failures.iter().any(|(values, _)| values == sample);
            match if is_spent { Outcome::RuledOut } else { candidate.try_at(sample)? } {
                Outcome::Right { .. } => {
                    let candidate = self.reserve.remove(at);
                    if self.admit(candidate, position, sample)? {
                        return Ok(true);
                    }
                }
                Outcome::NotRight if candidate.lacked_answer => {
                    candidate.failures.pop();
                    break;
                }
                _ => at += 1,
            }
        }
        Ok(false)
    }

    /// Times and audits a fallback, and finds its range. It is shipped if that has the sample in it.
    fn admit(
        &mut self,
        candidate: Candidate<'a>,
        position: usize,
        sample: &Values,
    ) -> Result<bool> {
        let tuned = self.case.tuned[position];
        // The loss comes from a race with the problem's own winner.
        let mut pair =
            [candidate, Candidate::new(self.examiner, self.case, tuned, tuned.winner.clone())];
        selection::time_on(self.examiner, self.case, position, &mut pair)?;
        let [mut candidate, _] = pair;
        let is_timed = candidate.losses[position].is_some();
        let (home, changed) = if is_timed {
            candidate.way_to(tuned)
        } else {
            (candidate.home.shippable(), sample.clone())
        };
        let is_excused = |circumstance: &str| tuned.best.audit.limits.contains_key(circumstance);
        // A variant that fits the problem and has no loss there fails a check or a requirement.
        if (is_timed || !candidate.fits(tuned)?)
            && self.examiner.passes_audit(home, &changed, &candidate.point, is_excused)?
        {
            is_timed.then(|| candidate.offer_around(tuned)).transpose()?;
            candidate.widen(sample, true)?;
        }
        let is_useful =
            candidate.ranges.iter().any(|range| !range.is_one_problem() && range.contains(sample));
        if is_useful { &mut self.shipped } else { &mut self.rejected }.push(candidate);
        Ok(is_useful)
    }
}

/// A sweep's fastest valid variants, and the fastest with each value of each parameter.
fn fastest_variants(tuned: &Tuned) -> Vec<Values> {
    let mut valid = Vec::from_iter(
        tuned
            .trials
            .iter()
            .filter(|trial| trial.unmet.is_empty())
            .filter_map(|trial| Some((trial.time_ms?, &trial.params))),
    );
    valid.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut chosen = Vec::<Values>::new();
    for point in valid.into_iter().filter_map(|(_, params)| tuned.problem.point(params)) {
        let point = tuned.problem.params(point);
        let is_new = |(name, value): (&String, &Value)| {
            chosen.iter().all(|other| other.get(name) != Some(value))
        };
        if chosen.len() < FASTEST_FALLBACKS || point.iter().any(is_new) {
            chosen.push(point);
        }
    }
    chosen
}
