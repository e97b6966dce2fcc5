//! Compares an output with its reference.

use std::fmt::Write;
use std::ops::Range;

use graphrun_cache::Digest;
use serde::{Deserialize, Serialize};

use super::element::Element;

/// How many integers are compared at once by their bytes.
const BLOCK: usize = 4096;

/// How far an element may lie from its reference. NaN never passes; equal infinities do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tolerance {
    /// `|got - want| <= atol + rtol * |want|`.
    Close {
        /// The absolute part.
        atol: f64,
        /// The relative part.
        rtol: f64,
    },
    /// `|got - want| / (|got| + |want| + 1) < limit`.
    Symmetric(f64),
    /// The sum of `|got - want|` over all elements is at most this.
    Summed(f64),
}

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
    /// How many mismatches to list.
    pub listed: usize,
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
}

impl Expectation {
    /// Compares `got`, an array of this shape, with the reference.
    pub fn compare(&self, shape: &[usize], got: Values, want: Values) -> Comparison {
        let count = |values: Values| values.bytes.len() / values.element.size();
        let checked = count(got).div_ceil(self.step.max(1));
        if checked != count(want) {
            let mismatch = format!(
                "{} has {checked} elements to check, and its reference {}",
                self.buffer,
                count(want)
            );
            return Comparison { checked: 0, worst_error: f64::INFINITY, mismatch: Some(mismatch) };
        }
        let integers = !got.element.is_float() && !want.element.is_float();
        let (mut wrong, mut sum, mut worst, mut first) = (0, 0.0, (0.0, 0), Vec::new());
        // Integers with equal bytes are equal, which spares decoding most of an image.
        let by_bytes = integers && got.element == want.element && self.step == 1;
        let blocks = (0..checked).step_by(BLOCK).map(|start| start..checked.min(start + BLOCK));
        let suspects = blocks.filter(|block| !by_bytes || got.part(block) != want.part(block));
        for sample in suspects.flatten() {
            let index = sample * self.step;
            let (x, y) = (got.element.get(got.bytes, index), want.element.get(want.bytes, sample));
            let error = if integers {
                (got.element.get_integer(got.bytes, index)
                    - want.element.get_integer(want.bytes, sample))
                .abs() as f64
            } else if x == y {
                0.0
            } else {
                Some((x - y).abs()).filter(|error| !error.is_nan()).unwrap_or(f64::INFINITY)
            };
            if error == 0.0 {
                continue;
            }
            sum += error;
            if error > worst.0 {
                worst = (error, sample);
            }
            let passes = match self.tolerance {
                Tolerance::Close { atol, rtol } => error <= atol + rtol * y.abs(),
                Tolerance::Symmetric(limit) => error / (x.abs() + y.abs() + 1.0) < limit,
                Tolerance::Summed(_) => false,
            };
            if !passes || error.is_infinite() {
                wrong += 1;
                if first.len() < self.listed {
                    first.push(sample);
                }
            }
        }
        let passes =
            wrong == 0 || matches!(self.tolerance, Tolerance::Summed(limit) if sum <= limit);
        let mismatch = (!passes).then(|| {
            let name = &self.buffer;
            let place = |sample| format!("{name}{:?}", coordinates(sample * self.step, shape));
            let allowed = match self.tolerance {
                Tolerance::Close { atol, rtol } => format!("atol {atol:e}, rtol {rtol:e}"),
                Tolerance::Symmetric(limit) => format!("relative tolerance {limit:e}"),
                Tolerance::Summed(limit) => format!("summed error {sum:.3e}, allowed {limit:e}"),
            };
            let mut text = format!(
                "{wrong} of {checked} elements of {name} differ from the reference ({allowed}); the worst error is {:.3e} at {}",
                worst.0,
                place(worst.1)
            );
            for sample in first {
                let _ = write!(text, "\n  {}: got {}, want {}", place(sample), got.show(sample * self.step), want.show(sample));
            }
            text
        });
        Comparison { checked, worst_error: worst.0, mismatch }
    }
}

impl Values<'_> {
    fn part(&self, elements: &Range<usize>) -> &[u8] {
        &self.bytes[elements.start * self.element.size()..elements.end * self.element.size()]
    }

    fn show(self, index: usize) -> String {
        match self.element {
            Element::F64 => format!("{:?}", self.element.get(self.bytes, index)),
            Element::F16 | Element::F32 => {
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
            listed: 2,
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
