//! Compares an output with its reference.

use std::fmt::Write;
use std::ops::Range;

use graphrun_cache::Digest;
use serde::{Deserialize, Serialize};

use super::element::Element;
use super::tolerance::Tolerance;

/// How many integers are compared at once by their bytes.
const BLOCK: usize = 4096;

/// What one output must equal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expectation {
    /// The output's name.
    pub buffer: String,
    /// The name of the reference data, which holds every `step`-th element in row-major order.
    pub reference: Digest,
    /// The distance between checked elements. With 1, every element is checked.
    pub step: usize,
    /// The error allowed.
    pub tolerance: Tolerance,
    /// Set if the tolerance is a default. Its absolute part is then lowered to at most this share
    /// of the reference's scale, so that small numbers are checked as strictly as large ones.
    pub share_of_scale: Option<f64>,
    /// How many mismatches to list.
    pub listed: usize,
    /// Whether a NaN passes where the reference has one.
    pub equal_nan: bool,
    /// Whether the elements may come in any order.
    pub unordered: bool,
}

/// An array without gaps.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    /// The type of the elements.
    pub element: Element,
    /// The elements, as little-endian bytes.
    pub bytes: &'a [u8],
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
    /// How an output of nothing but zeros would have fared.
    pub zeros: Zeros,
}

impl graphrun_graph::Outcome for Comparison {
    fn failed(&self) -> bool {
        self.mismatch.is_some()
    }
}

impl Comparison {
    /// The result for an output and a reference that cannot be compared at all.
    pub(super) fn impossible(reason: String) -> Self {
        Self { checked: 0, worst_error: f64::INFINITY, mismatch: Some(reason), zeros: Zeros::Fail }
    }
}

/// Whether a check can tell the right answer from an output of zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Zeros {
    /// Zeros fail the check, as they should.
    Fail,
    /// Zeros are wrong, but the tolerance is so wide that they pass.
    Tolerated,
    /// The reference itself is all zeros.
    Expected,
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

impl Expectation {
    /// Compares `got`, an array of this shape, with the reference.
    pub fn compare(&self, shape: &[usize], got: Values, want: Values) -> Comparison {
        self.compare_numbers(shape, got, want, false)
    }

    /// With `is_complex`, the relative tolerance applies to the modulus of each pair of numbers.
    pub(super) fn compare_numbers(
        &self,
        shape: &[usize],
        got: Values,
        want: Values,
        is_complex: bool,
    ) -> Comparison {
        let checked = got.count().div_ceil(self.step.max(1));
        if checked != want.count() {
            let (name, wanted) = (&self.buffer, want.count());
            return Comparison::impossible(format!(
                "{name} has {checked} elements to check, and its reference {wanted}"
            ));
        }
        let tolerance = self.tolerance_at_scale(got.element, want);
        let errors = self.errors(tolerance, got, want, is_complex);
        let passes = errors.wrong == 0
            || matches!(tolerance, Tolerance::Summed(limit) if errors.sum <= limit);
        Comparison {
            checked,
            worst_error: errors.worst,
            mismatch: (!passes).then(|| self.describe(tolerance, &errors, shape, got, want)),
            zeros: zeros(tolerance, want),
        }
    }

    /// The tolerance that applies to this reference. The scale is the largest finite element, or
    /// the sum of all of them for a summed tolerance.
    fn tolerance_at_scale(&self, output: Element, want: Values) -> Tolerance {
        let Some(share) = self.share_of_scale else { return self.tolerance };
        let (absolute, mut scale) = (self.tolerance.absolute_part(), 0.0_f64);
        let is_summed = matches!(self.tolerance, Tolerance::Summed(_));
        for size in want.sizes().filter(|size| size.is_finite()) {
            scale = if is_summed { scale + size } else { scale.max(size) };
            if share * scale >= absolute {
                return self.tolerance;
            }
        }
        // A right kernel errs by up to the smallest number that its output holds. Devices may
        // flush `float` and `double` subnormals to zero.
        let smallest = match output {
            Element::F16 => half::f16::MIN_POSITIVE_SUBNORMAL.to_f64(),
            Element::F32 | Element::BF16 => f32::MIN_POSITIVE.into(),
            _ => f64::MIN_POSITIVE,
        };
        // A reference of zeros has no scale.
        let lowered = if scale > 0.0 { (share * scale).max(smallest) } else { absolute };
        self.tolerance.with_absolute_part(lowered.min(absolute))
    }

    fn errors(&self, tolerance: Tolerance, got: Values, want: Values, is_complex: bool) -> Errors {
        let (mut errors, checked) = (Errors::default(), want.count());
        let integers = !got.element.is_float() && !want.element.is_float();
        // Integers with equal bytes are equal, which spares decoding most of an image.
        let by_bytes = integers && got.element == want.element && self.step == 1;
        let blocks = (0..checked).step_by(BLOCK).map(|start| start..checked.min(start + BLOCK));
        let suspects = blocks.filter(|block| !by_bytes || got.part(block) != want.part(block));
        for position in suspects.flatten() {
            let index = position * self.step;
            let x = got.element.get(got.bytes, index);
            let y = want.element.get(want.bytes, position);
            let error = if integers {
                (got.element.get_integer(got.bytes, index)
                    - want.element.get_integer(want.bytes, position))
                .abs() as f64
            } else if x == y || (self.equal_nan && x.is_nan() && y.is_nan()) {
                0.0
            } else {
                Some((x - y).abs()).filter(|error| !error.is_nan()).unwrap_or(f64::INFINITY)
            };
            errors.sum += error;
            if error > errors.worst {
                (errors.worst, errors.worst_position) = (error, position);
            }
            let size =
                if is_complex { y.hypot(want.element.get(want.bytes, position ^ 1)) } else { y };
            if !tolerance.admits(error, x, size) {
                errors.wrong += 1;
                if errors.listed.len() < self.listed {
                    errors.listed.push(position);
                }
            }
        }
        errors
    }

    fn describe(
        &self,
        tolerance: Tolerance,
        errors: &Errors,
        shape: &[usize],
        got: Values,
        want: Values,
    ) -> String {
        let (name, Errors { wrong, sum, worst, .. }) = (&self.buffer, errors);
        let place = |position| format!("{name}{:?}", coordinates(position * self.step, shape));
        let is_lowered = tolerance != self.tolerance;
        let absolute = match tolerance.absolute_part() {
            absolute if is_lowered => format!("{absolute:.1e} at the reference's scale"),
            absolute => format!("{absolute:e}"),
        };
        let allowed = match tolerance {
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
        if let Some(advice) = self.passing_tolerance(tolerance, errors, got, want) {
            let _ = write!(text, "; if that is only rounding, {advice} would pass");
        }
        for &position in &errors.listed {
            let (got, want) = (got.show(position * self.step), want.show(position));
            let _ = write!(text, "\n  {}: got {got}, want {want}", place(position));
        }
        text
    }

    /// Names a tolerance that the output would pass, if its errors are small enough to be rounding.
    fn passing_tolerance(
        &self,
        tolerance: Tolerance,
        errors: &Errors,
        got: Values,
        want: Values,
    ) -> Option<String> {
        // A long sum may lose up to two thirds of its digits. A reference that is narrower than
        // the output has been rounded more.
        let floats = [got.element, want.element].into_iter().filter(|element| element.is_float());
        let share = match floats.min_by_key(|element| element.size())? {
            Element::F16 | Element::BF16 => 0.1,
            Element::F32 => 5e-3,
            _ => 6e-6,
        };
        let scale = want.sizes().filter(|size| size.is_finite()).fold(0.0, f64::max);
        if !got.element.is_float() || errors.worst > share * scale {
            return None;
        }
        match tolerance {
            Tolerance::Close { .. } => Some(format!("`atol = {}`", with_margin(errors.worst))),
            Tolerance::Summed(_) => Some(format!("a threshold of {}", with_margin(errors.sum))),
            Tolerance::Relative { floor, .. } => {
                let gots = got.element.decode(got.bytes).step_by(self.step.max(1));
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

fn zeros(tolerance: Tolerance, want: Values) -> Zeros {
    let pass = match tolerance {
        Tolerance::Summed(limit) => want.sizes().sum::<f64>() <= limit,
        _ => want.sizes().all(|size| tolerance.admits(size, 0.0, size)),
    };
    if !pass || want.count() == 0 {
        Zeros::Fail
    } else if want.sizes().all(|size| size == 0.0) {
        Zeros::Expected
    } else {
        Zeros::Tolerated
    }
}

impl Values<'_> {
    fn count(&self) -> usize {
        self.bytes.len() / self.element.size()
    }

    /// The absolute value of each element.
    fn sizes(&self) -> impl Iterator<Item = f64> {
        self.element.decode(self.bytes).map(f64::abs)
    }

    fn part(&self, elements: &Range<usize>) -> &[u8] {
        &self.bytes[elements.start * self.element.size()..elements.end * self.element.size()]
    }

    fn show(self, index: usize) -> String {
        match self.element {
            Element::F64 => format!("{:?}", self.element.get(self.bytes, index)),
            Element::F16 | Element::BF16 | Element::F32 => {
                format!("{:?}", self.element.get(self.bytes, index) as f32)
            }
            _ => self.element.get_integer(self.bytes, index).to_string(),
        }
    }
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
mod tests {
    use super::*;

    fn mismatch(element: Element, got: &[u8], want: &[u8], tolerance: Tolerance) -> Option<String> {
        let expectation = Expectation {
            buffer: "y".into(),
            reference: Digest::of(""),
            step: 1,
            tolerance,
            share_of_scale: None,
            listed: 2,
            equal_nan: false,
            unordered: false,
        };
        expectation
            .compare(&[2, 2], Values { element, bytes: got }, Values { element, bytes: want })
            .mismatch
    }

    fn floats(got: [f64; 4], want: [f64; 4]) -> Option<String> {
        let tolerance = Tolerance::Close { atol: 0.1, rtol: 0.5 };
        mismatch(Element::F32, &Element::F32.encode(got), &Element::F32.encode(want), tolerance)
    }

    #[test]
    fn a_mismatch_gives_the_count_the_worst_and_the_first_places() {
        assert_eq!(
            floats([0.05, 2.0, 9.0, 4.0], [0.0, 1.0, 1.0, 1.0]).unwrap(),
            "3 of 4 elements of y differ from the reference (atol 1e-1, rtol 5e-1); the worst error \
             is 8.000e0 at y[1, 0]\n  y[0, 1]: got 2.0, want 1.0\n  y[1, 0]: got 9.0, want 1.0"
        );
    }

    #[test]
    fn nan_never_passes_and_an_infinity_only_equals_itself() {
        let (nan, inf) = (f64::NAN, f64::INFINITY);
        assert_eq!(floats([inf, -inf, 0.0, 1.5], [inf, -inf, -0.0, 1.0]), None);
        assert!(floats([nan, 1.0, inf, nan], [nan, inf, -inf, 1.0]).unwrap().starts_with("4 of 4"));
    }

    fn with_default(
        tolerance: Tolerance,
        output: Element,
        got: &[f64],
        want: &[f64],
    ) -> Comparison {
        let expectation = Expectation {
            buffer: "y".into(),
            reference: Digest::of(""),
            step: 1,
            tolerance,
            share_of_scale: Some(tolerance.absolute_part()),
            listed: 0,
            equal_nan: false,
            unordered: false,
        };
        let got = Values { element: output, bytes: &output.encode(got.iter().copied()) };
        let bytes = &Element::F64.encode(want.iter().copied());
        expectation.compare(&[want.len()], got, Values { element: Element::F64, bytes })
    }

    #[test]
    fn every_default_is_as_strict_at_a_small_scale_as_at_1() {
        for tolerance in [
            Tolerance::Close { atol: 1e-5, rtol: 1e-5 },
            Tolerance::Symmetric { atol: 1e-4, rtol: 1e-4 },
            Tolerance::Summed(1e-4),
            Tolerance::Relative { rtol: 1e-4, floor: 1e-4 },
        ] {
            for scale in [1.0, 1e-3, 1e-6, 1e-30] {
                let want = [scale, -0.3 * scale, 0.0, f64::INFINITY];
                let with = |factor: f64| {
                    let got = [want[0] * factor, want[1] * factor, 0.0, want[3]];
                    with_default(tolerance, Element::F32, &got, &want).mismatch
                };
                assert_eq!(with(1.0 + 1e-6), None, "{tolerance:?} {scale}");
                assert!(with(1.001).is_some() && with(0.0).is_some(), "{tolerance:?} {scale}");
            }
        }
    }

    #[test]
    fn a_default_allows_for_what_the_output_cannot_hold() {
        let half = |want: &[f64]| {
            let compared =
                with_default(Tolerance::Close { atol: 1e-3, rtol: 1e-3 }, Element::F16, want, want);
            (compared.mismatch, compared.zeros)
        };
        assert_eq!(half(&[1e-6, 3.3e-7]), (None, Zeros::Fail));
        assert_eq!(half(&[1e-9]), (None, Zeros::Tolerated));
        assert_eq!(half(&[0.0]), (None, Zeros::Expected));
    }

    #[test]
    fn one_wrong_integer_is_found_in_any_block() {
        let (want, exact) = (vec![7; 4 * BLOCK + 6], Tolerance::Close { atol: 0.0, rtol: 0.0 });
        assert_eq!(mismatch(Element::U16, &want, &want, exact), None);
        for byte in [0, 2 * BLOCK - 1, 2 * BLOCK, want.len() - 1] {
            let mut got = want.clone();
            got[byte] = 8;
            assert!(mismatch(Element::U16, &got, &want, exact).unwrap().starts_with("1 of 8195"));
        }
    }

    #[test]
    fn large_integers_are_compared_exactly() {
        let bytes = |value: u64| value.to_le_bytes().repeat(4);
        let exact = Tolerance::Close { atol: 0.0, rtol: 0.0 };
        assert!(mismatch(Element::U64, &bytes(u64::MAX), &bytes(u64::MAX - 1), exact).is_some());
    }
}
