//! Compares an output with its reference.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::element::Element;
use super::tolerance::{Limit, Scaling, Tolerance};
use super::values::Values;

/// How many numbers are decoded at once, or as integers compared by their bytes.
const BLOCK: usize = 4096;
/// How many mismatches are listed unless the user says otherwise.
const LISTED: usize = 5;

/// How one output is compared with its reference.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expectation {
    /// The output's name.
    pub buffer: String,
    /// The distance between checked elements. The reference holds only those, in row-major order.
    pub step: usize,
    /// The error allowed.
    pub tolerance: Tolerance,
    /// How the tolerance follows the reference's numbers.
    pub scaling: Scaling,
    /// How many mismatches to list.
    pub listed: usize,
    /// Whether a NaN passes where the reference has one.
    pub equal_nan: bool,
    /// Whether the elements may come in any order.
    pub unordered: bool,
}

/// The result of a comparison.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// How many elements were compared.
    pub checked: usize,
    /// The largest absolute error; infinite if there is a NaN.
    pub worst_error: f64,
    /// A description of the mismatch, or `None` if the output passes.
    pub mismatch: Option<String>,
    /// How many elements are outside the tolerance.
    pub wrong: usize,
}

impl graphrun_graph::Outcome for Comparison {
    fn failed(&self) -> bool {
        self.mismatch.is_some()
    }
}

impl Comparison {
    /// The result for an output and a reference that cannot be compared at all.
    pub(super) fn impossible(reason: String) -> Self {
        Self { checked: 0, worst_error: f64::INFINITY, mismatch: Some(reason), wrong: usize::MAX }
    }
}

/// The errors of an output's checked elements. Positions count those elements only.
#[derive(Default)]
struct Errors {
    /// How many elements are outside the tolerance.
    wrong: usize,
    sum: f64,
    worst: f64,
    worst_position: usize,
    /// The positions of the first wrong elements.
    listed: Vec<usize>,
}

impl Errors {
    fn exceed(&self, limit: &Limit) -> bool {
        match limit.tolerance {
            Tolerance::Summed(most) => self.sum > most,
            _ => self.wrong > 0,
        }
    }
}

/// One field of an output, beside the same field of its reference.
pub(super) struct Numbers<'a> {
    pub rule: Expectation,
    pub got: Values<'a>,
    pub want: Values<'a>,
    /// Whether the relative tolerance applies to the modulus of each pair of numbers.
    pub is_complex: bool,
}

impl Expectation {
    /// Compares every element of the output of this name.
    pub fn new(buffer: &str, tolerance: Tolerance, scaling: Scaling) -> Self {
        let (step, listed, equal_nan, unordered) = (1, LISTED, false, false);
        Self { buffer: buffer.into(), step, tolerance, scaling, listed, equal_nan, unordered }
    }

    /// Like [`Self::new`], with another tool's default, which is meant for numbers near 1. It
    /// shrinks with a smaller reference, but does not grow.
    pub fn with_foreign_default(buffer: &str, tolerance: Tolerance) -> Self {
        Self::new(buffer, tolerance, Scaling::Lowered(tolerance.absolute_part()))
    }
}

impl Numbers<'_> {
    /// Compares the output, an array of this shape, with the reference.
    pub fn compare(&self, shape: &[usize]) -> Comparison {
        let (checked, wanted) = (self.checked(), self.want.count());
        if checked != wanted {
            return Comparison::impossible(format!(
                "{} has {checked} elements to check, and its reference {wanted}",
                self.rule.buffer
            ));
        }
        // Finding the limit decodes the whole reference, which a right image has no need of.
        if self.compares_bytes() && self.got.bytes == self.want.bytes {
            return Comparison { checked, worst_error: 0.0, mismatch: None, wrong: 0 };
        }
        let limit = self.limit();
        let errors = self.errors(&limit, |_| false);
        Comparison {
            checked,
            worst_error: errors.worst,
            mismatch: errors.exceed(&limit).then(|| self.describe(limit.tolerance, &errors, shape)),
            wrong: errors.wrong,
        }
    }

    /// Like [`Self::compare`], but stops as soon as the output has failed.
    pub fn passes(&self) -> bool {
        let limit = self.limit();
        self.checked() == self.want.count()
            && !self.errors(&limit, |errors| errors.exceed(&limit)).exceed(&limit)
    }

    fn checked(&self) -> usize {
        self.got.count().div_ceil(self.rule.step.max(1))
    }

    /// Whether numbers pass if their bytes are equal, which spares decoding them.
    fn compares_bytes(&self) -> bool {
        (!self.got.element.is_float() || self.rule.equal_nan)
            && self.got.element == self.want.element
            && self.rule.step == 1
    }

    pub fn limit(&self) -> Limit {
        Limit::new(self.rule.tolerance, self.rule.scaling, self.got.element, self.want)
    }

    /// Collects the errors, until `are_enough` says so after a wrong element.
    fn errors(&self, limit: &Limit, are_enough: impl Fn(&Errors) -> bool) -> Errors {
        let Self { rule, got, want, is_complex } = self;
        let (mut errors, checked) = (Errors::default(), want.count());
        let integers = !got.element.is_float() && !want.element.is_float();
        let by_bytes = self.compares_bytes();
        let blocks = (0..checked).step_by(BLOCK).map(|start| start..checked.min(start + BLOCK));
        let ((atol, rtol), mut xs, mut ys) = (limit.surely_admitted(), Vec::new(), Vec::new());
        for block in blocks.filter(|block| !by_bytes || got.part(block) != want.part(block)) {
            xs.clear();
            ys.clear();
            want.element.decode_into(want.part(&block), &mut ys);
            match rule.step {
                1 => got.element.decode_into(got.part(&block), &mut xs),
                step => xs.extend(block.clone().map(|at| got.element.get(got.bytes, at * step))),
            }
            for (position, (&x, &y)) in block.zip(xs.iter().zip(&ys)) {
                let mut error = (x - y).abs();
                if integers {
                    let exact = got.element.get_integer(got.bytes, position * rule.step);
                    error = (exact - want.element.get_integer(want.bytes, position)).abs() as f64;
                } else if error.is_nan() {
                    let are_equal = x == y || (rule.equal_nan && x.is_nan() && y.is_nan());
                    error = if are_equal { 0.0 } else { f64::INFINITY };
                }
                errors.sum += error;
                if error > errors.worst {
                    (errors.worst, errors.worst_position) = (error, position);
                }
                let size = || match is_complex {
                    true => y.hypot(want.element.get(want.bytes, position ^ 1)),
                    false => y,
                };
                if error < atol + rtol * y.abs() || limit.admits(error, x, size()) {
                    continue;
                }
                errors.wrong += 1;
                if errors.listed.len() < rule.listed {
                    errors.listed.push(position);
                }
                if are_enough(&errors) {
                    return errors;
                }
            }
        }
        errors
    }

    fn describe(&self, tolerance: Tolerance, errors: &Errors, shape: &[usize]) -> String {
        let Self { rule: Expectation { buffer: name, step, .. }, got, want, .. } = self;
        let Errors { wrong, sum, worst, .. } = errors;
        let place = |position| format!("{name}{:?}", coordinates(position * step, shape));
        let is_scaled = tolerance != self.rule.tolerance;
        let absolute = match tolerance.absolute_part() {
            absolute if is_scaled => format!("{absolute:.1e} at the reference's scale"),
            absolute => format!("{absolute:e}"),
        };
        let allowed = match tolerance {
            Tolerance::Close { rtol: 0.0, .. } => format!("atol {absolute}"),
            Tolerance::Close { rtol, .. } => format!("atol {absolute}, rtol {rtol:e}"),
            Tolerance::Symmetric { rtol, .. } => format!("relative tolerance {rtol:e}"),
            Tolerance::Summed(_) => format!("summed error {sum:.3e}, allowed {absolute}"),
            Tolerance::Relative { rtol, .. } => {
                format!("relative tolerance {rtol:e} for errors above {absolute}")
            }
        };
        let mut text = format!(
            "{wrong} of {} elements of {name} differ from the reference ({allowed}); the worst \
             error is {worst:.3e} at {}",
            want.count(),
            place(errors.worst_position)
        );
        if let Some(advice) = self.passing_tolerance(tolerance, errors) {
            let _ = write!(text, "; if that is only rounding, {advice} would pass");
        }
        for &position in &errors.listed {
            let (got, want) = (got.show(position * step), want.show(position));
            let _ = write!(text, "\n  {}: got {got}, want {want}", place(position));
        }
        text
    }

    /// Names a tolerance that the output would pass, if its errors are small enough to be rounding.
    fn passing_tolerance(&self, tolerance: Tolerance, errors: &Errors) -> Option<String> {
        let Self { rule, got, want, .. } = self;
        // A long sum may lose up to two thirds of its digits. A reference that is narrower than
        // the output has been rounded more.
        let floats = [got.element, want.element].into_iter().filter(|element| element.is_float());
        let share = match floats.min_by_key(|element| element.size())? {
            Element::F8E4M3 | Element::F8E5M2 => 0.5,
            Element::F16 | Element::BF16 => 0.1,
            Element::F32 => 5e-3,
            _ => 6e-6,
        };
        let limit = self.limit();
        // The audit's own tolerance is none that the user could change.
        let is_users = !matches!(rule.scaling, Scaling::Raised(_));
        let is_small =
            errors.worst <= share * limit.largest && !limit.would_hide_most(errors.worst);
        if !is_users || !got.element.is_float() || !is_small {
            return None;
        }
        match tolerance {
            Tolerance::Close { .. } => Some(format!("`atol = {}`", with_margin(errors.worst))),
            Tolerance::Summed(_) => Some(format!("a threshold of {}", with_margin(errors.sum))),
            Tolerance::Relative { floor, .. } => {
                let gots = got.element.decode(got.bytes).step_by(rule.step.max(1));
                let pairs = gots.zip(want.element.decode(want.bytes));
                let counted = pairs.filter(|(x, y)| (x - y).abs() > floor);
                let worst = counted.map(|(x, y)| ((x - y) / y).abs()).fold(0.0, f64::max);
                (worst < 0.25).then(|| format!("a threshold of {}", with_margin(worst)))
            }
            // A Tensile config has no way to set its tolerance.
            Tolerance::Symmetric { .. } => None,
        }
    }
}

/// About twice an error, with one digit. The margin is for variants that round differently.
fn with_margin(error: f64) -> String {
    format!("{:.0e}", 2.0 * error)
}

/// The row-major coordinates of an element.
pub(crate) fn coordinates(mut index: usize, shape: &[usize]) -> Vec<usize> {
    let mut coordinates = vec![0; shape.len()];
    for (coordinate, &extent) in coordinates.iter_mut().zip(shape).rev() {
        *coordinate = index % extent.max(1);
        index /= extent.max(1);
    }
    coordinates
}

#[cfg(test)]
mod tests;
