//! The probes that try a kernel on other data. Rejecting a right kernel is as bad as crowning a wrong
//! one, so most of this decides whether a failure is the kernel's own.

use anyhow::Result;
use graphrun_kernels::{DataType, Element, Fault, OtherAnswer, Poison, Scaling, Staging, Status};

use super::Attempt;
use crate::input::{Array, Values};
use crate::sweep::{Draw, Finding, Probe};
use crate::targets::judge::Broken;
use crate::targets::kernel::model::{Reference, Work};
use crate::targets::kernel::nodes::reference::OtherData;
use crate::targets::kernel::nodes::run::Probing;
use crate::targets::kernel::nodes::validate::CheckResults;
use crate::targets::kernel::runner::KernelRunner;

const MOST_NUDGES: u8 = 6;
/// On fresh data of the same kind, a variant may exceed the user's own tolerance by this factor.
const FRESH_MARGIN: f64 = 1.5;
/// On huge numbers a sum grows about 1e7 times, and a product 1e14 times.
const PRODUCT_GROWTH: f64 = 1e11;

impl KernelRunner<'_> {
    /// The draws that change a variant's inputs, and for which something knows the right answer.
    pub(super) fn draws_for(&self, params: Values, is_brief: bool) -> Result<Vec<Draw>> {
        let Ok(work) = self.unchecked_variant(params)?.work else { return Ok(Vec::new()) };
        let other = work.redrawn(&Draw::fresh(1));
        let has_check = other.reference.is_some() || other.checked().next().is_some();
        if !has_check || !work.inputs().iter().any(|input| input.data.is_random()) {
            return Ok(Vec::new());
        }
        let of_reference = match work.reference.as_ref().map(|(reference, _)| &**reference) {
            Some(Reference::Kernel(works, _)) => works.first(),
            _ => None,
        };
        let inputs = [&work].into_iter().chain(of_reference).flat_map(Work::inputs);
        Ok(Draw::all(inputs.flat_map(|input| input.data.open_inputs()).collect(), is_brief))
    }

    /// `own` is the variant's work on the problem's own data, with its checks. The variant comes as its
    /// point's values, and as the parameters that name it.
    pub(super) fn on_other_data(
        &self,
        (point, params): (&Values, &Values),
        own: &Work,
        draw: &Draw,
    ) -> Result<Finding> {
        let Some(work) = self.checked_on(point, own, draw, Poison::Marker)? else {
            return Ok(Finding::Dropped);
        };
        let attempt = |work: &Work| {
            let probing =
                Probing::new(Probe::Data(draw.clone()).circumstance(), Staging::default());
            self.attempt(params, work, probing)
        };
        let Attempt { fault, results, .. } = match attempt(&work) {
            // A judge may break on data that it has never seen.
            Err(error) if error.is::<Broken>() => return Ok(Finding::Dropped),
            outcome => outcome?,
        };
        let with_ways_out = |Fault { status, log }| {
            let lines = self.variants.how_to_repeat(draw).map(|lines| format!("\n{lines}"));
            Fault::new(status, log + &lines.unwrap_or_default())
        };
        Ok(match fault {
            Some(fault)
                if self.is_excused(point, own, &work, draw, (fault.status, &results))? =>
            {
                Finding::Dropped
            }
            Some(fault) if draw.is_wide() => Finding::Limited(with_ways_out(fault)),
            Some(fault) => Finding::Wrong(with_ways_out(fault)),
            None => {
                let strict = with_given_tolerances(work, own).filter(|_| !draw.is_wide());
                let fault = strict
                    .map(|work| attempt(&work))
                    .transpose()?
                    .and_then(|attempt| attempt.fault);
                fault.map_or(Finding::Passed, |fault| Finding::Limited(with_ways_out(fault)))
            }
        })
    }

    /// Whether a failure of `work`, which is on other data, may be no fault of the variant.
    fn is_excused(
        &self,
        point: &Values,
        own: &Work,
        work: &Work,
        draw: &Draw,
        (status, results): (Status, &CheckResults),
    ) -> Result<bool> {
        let has_finite_errors =
            status == Status::Wrong && results.wrong > 0 && !results.is_grossly_wrong;
        let may_be_rounding = has_finite_errors && !draw.widens_integers();
        // A judge's tolerance does not grow with the data, and it cannot say that indices are invalid.
        let is_beyond_judge = match draw.widens_integers() {
            true => work.checks.is_empty() && !has_finite_errors,
            false => !work.judges.is_empty() && may_be_rounding && draw.magnification() != 1.0,
        };
        // An overflow leaves NaN, an infinity, or a zero in place of a small quotient.
        let is_giant = results.worst_error.is_some_and(|error| error > f64::from(i32::MAX));
        let may_be_overflow = draw.may_overflow() && !(has_finite_errors && is_giant);
        // An integer output may be a position among equal numbers, any of which is right. Nudges
        // cannot show that for zeros, since they leave those alone.
        let may_be_position = |name: &str| {
            work.buffer(name)
                .is_none_or(|buffer| !buffer.element.as_number().is_some_and(Element::is_float))
        };
        let has_positions = !work.judges.is_empty()
            || work.checks.iter().any(|check| may_be_position(&check.rule.buffer));
        if (status == Status::Timeout && draw.is_wide())
            || may_be_overflow
            || is_beyond_judge
            || (may_be_rounding && draw.has_ties() && has_positions)
        {
            return Ok(true);
        }
        // One nudge may miss the one element that lies on a tie, or on a boundary of rounding.
        let are_few = results.wrong <= (results.checked / 1000).max(2);
        let nudges = if !may_be_rounding {
            0..=0
        } else if are_few || draw.has_ties() {
            1..=MOST_NUDGES
        } else {
            1..=1
        };
        for nudge in nudges {
            if !self.is_steady(point, own, work, &Draw { nudge, ..draw.clone() })? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The variant's work on other data, with checks that suit that data. Returns `None` if the
    /// reference has no answer that the outputs could hold.
    pub(super) fn checked_on(
        &self,
        params: &Values,
        own: &Work,
        draw: &Draw,
        poison: Poison,
    ) -> Result<Option<Work>> {
        let Ok(unchecked) = self.unchecked_variant(params.clone())?.work else { return Ok(None) };
        let all = self.draws.get().map_or(&[][..], Vec::as_slice);
        let Some(mut work) =
            OtherData { draw, all, poison }.work(self.cx, &self.label, &unchecked)?
        else {
            return Ok(None);
        };
        // The answer to huge numbers tells why the answer to tiny ones is small.
        let huge = all.iter().find(|other| other.is_huge() && draw.magnification() < 1.0);
        let huge = huge.map(|huge| self.checked_on(params, own, huge, Poison::Marker));
        let huge_checks = huge.transpose()?.flatten().map(|work| work.checks).unwrap_or_default();
        let inputs = own.buffers.iter().filter(|slot| slot.data.is_some());
        let longest_input = inputs.map(|slot| slot.buffer.layout.count()).max().unwrap_or(0);
        for check in &mut work.checks {
            let name = &check.rule.buffer;
            let usual = own.checks.iter().find(|usual| usual.rule.buffer == *name);
            let Some((usual, buffer)) = usual.zip(own.buffer(name)) else { return Ok(None) };
            let (usual, answer) = (usual.reference.load(self.cx)?, check.reference.load(self.cx)?);
            let grown = huge_checks.iter().find(|grown| grown.rule.buffer == *name);
            let grown = grown.map(|grown| grown.reference.load(self.cx)).transpose()?;
            let _busy = self.cx.busy()?;
            // Only an answer that has such numbers on its own data may have them on other data.
            let kind = &buffer.element;
            if !fits(&answer, kind) && (fits(&usual, kind) || !answer.numbers().any(f64::is_finite))
            {
                return Ok(None);
            }
            let other = OtherAnswer {
                magnification: draw.magnification(),
                largest: largest(&answer),
                is_product: grown
                    .is_some_and(|grown| largest(&grown) > largest(&usual) * PRODUCT_GROWTH),
                terms: longest_input as f64 / buffer.layout.count().max(1) as f64,
            };
            check.rule = check.rule.on_other_data(kind, usual.items(), other);
        }
        Ok(Some(work))
    }

    /// Whether the reference gives the answers of `work` `again`, with other values around its
    /// buffers. If it does not, it reads out of bounds on this data, or its answer hangs on the last
    /// digits of its inputs, which no other kernel can be held to.
    fn is_steady(&self, params: &Values, own: &Work, work: &Work, again: &Draw) -> Result<bool> {
        let Some(other) = self.checked_on(params, own, again, Poison::High)? else {
            return Ok(false);
        };
        for (check, other) in work.checks.iter().zip(&other.checks) {
            let (first, second) = (check.reference.load(self.cx)?, other.reference.load(self.cx)?);
            if !check.rule.accepts(second.items(), first.items()) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The work with only the checks for which the user has given a tolerance, each held to that.
fn with_given_tolerances(mut work: Work, own: &Work) -> Option<Work> {
    work.judges.clear();
    work.checks.retain_mut(|check| {
        let usual = own.checks.iter().find(|usual| usual.rule.buffer == check.rule.buffer);
        let given =
            usual.filter(|usual| usual.rule.scaling == Scaling::Fixed && usual.rule != check.rule);
        given.map(|given| check.set_tolerance(given.rule.tolerance.times(FRESH_MARGIN))).is_some()
    });
    Some(work).filter(|work| !work.checks.is_empty())
}

/// The largest finite number of an answer, without its sign.
fn largest(answer: &Array) -> f64 {
    let parts = answer.element.parts().into_iter();
    let ends = parts.flat_map(|part| part.element.finite_range(&part.gather(&answer.bytes)).0);
    ends.map(f64::abs).fold(0.0, f64::max)
}

/// Whether an output of this type can hold every number of an answer as a finite one.
fn fits(answer: &Array, kind: &DataType) -> bool {
    answer.element.paired_with(kind).into_iter().flatten().all(|(part, output)| {
        let largest = output.element.largest();
        let whole = output.element.integer_range().map(|(least, most)| least as f64..=most as f64);
        let (ends, are_finite) = part.element.finite_range(&part.gather(&answer.bytes));
        let range = whole.unwrap_or(-largest..=largest);
        are_finite && ends.iter().all(|end| range.contains(end))
    })
}
