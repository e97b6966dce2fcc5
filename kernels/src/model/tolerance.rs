//! How far an output may lie from its reference, and how that follows the reference's numbers.

use serde::{Deserialize, Serialize};

use super::element::Element;
use super::values::Values;

/// The sizes of a reference's typical numbers are estimated from this many of them.
const SAMPLED: usize = 4096;
/// Under a default, no element may err by more than this many times the tolerance, as a share of
/// its own size, and never by more than [`LARGEST_OWN_SHARE`].
const OWN_FACTOR: f64 = 1000.0;
const LARGEST_OWN_SHARE: f64 = 0.25;
/// Where numbers cancel, this many roundings of the largest one may remain.
const CANCELLED_ROUNDINGS: f64 = 4.0;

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
    /// Tensile's rule: `|got - want| < atol + rtol * (|got| + |want|)`.
    Symmetric {
        /// The absolute part.
        atol: f64,
        /// The relative part.
        rtol: f64,
    },
    /// The sum of `|got - want|` over all elements is at most this.
    Summed(f64),
    /// KTT's rule: `|got - want| <= max(floor, rtol * |want|)`.
    Relative {
        /// The largest relative error.
        rtol: f64,
        /// An absolute error up to this passes, however small the reference is.
        floor: f64,
    },
}

/// How the absolute part of a tolerance follows the size of the reference's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scaling {
    /// It applies exactly as the user gave it.
    Fixed,
    /// It is meant for numbers near 1, and shrinks or grows with the reference.
    Followed,
    /// It is lowered to at most this share of the reference's largest number.
    Lowered(f64),
    /// It is raised to at least this share of the reference's largest number.
    Raised(f64),
}

impl Tolerance {
    /// The tolerance for numbers of this type near 1, where the user states none.
    pub fn default_for(element: Element) -> Self {
        let limit = match element {
            // A right kernel may round to the neighbour of the reference's number.
            Element::F8E4M3 | Element::F8E5M2 => element.precision().0,
            Element::BF16 => 1e-2,
            Element::F16 => 1e-3,
            Element::F32 => 1e-5,
            Element::F64 => 1e-12,
            _ => 0.0,
        };
        Self::Close { atol: limit, rtol: limit }
    }

    /// The error that passes even where the reference is zero.
    pub fn absolute_part(mut self) -> f64 {
        *self.parts_mut().0
    }

    /// The same rule with all its limits multiplied.
    #[must_use]
    pub fn times(mut self, factor: f64) -> Self {
        let (absolute, relative) = self.parts_mut();
        relative.into_iter().chain([absolute]).for_each(|part| *part *= factor);
        self
    }

    fn with_absolute_part(mut self, absolute: f64) -> Self {
        *self.parts_mut().0 = absolute;
        self
    }

    /// The absolute part, and the relative one if the rule has one.
    fn parts_mut(&mut self) -> (&mut f64, Option<&mut f64>) {
        match self {
            Self::Close { atol, rtol } | Self::Symmetric { atol, rtol } => (atol, Some(rtol)),
            Self::Summed(limit) => (limit, None),
            Self::Relative { rtol, floor } => (floor, Some(rtol)),
        }
    }

    /// The largest error that passes in one element.
    fn at(self, got: f64, want: f64) -> f64 {
        match self {
            Self::Close { atol, rtol } => atol + rtol * want.abs(),
            Self::Symmetric { atol, rtol } => (atol + rtol * (got.abs() + want.abs())).next_down(),
            Self::Summed(limit) => limit,
            Self::Relative { rtol, floor } => floor.max(rtol * want.abs()),
        }
    }
}

/// A tolerance as it applies to one reference.
pub(super) struct Limit {
    pub tolerance: Tolerance,
    /// The reference's largest finite number, without its sign.
    pub largest: f64,
    own_scale: Option<OwnScale>,
}

/// Bounds a default's absolute part by each element's own size, so that a few large elements do not
/// hide the others.
struct OwnScale {
    share: f64,
    median: f64,
    /// The bound for the smallest elements, which may be what remains of larger terms.
    least: f64,
}

impl Limit {
    /// `output` is the type that the kernel rounds its results to.
    pub fn new(tolerance: Tolerance, scaling: Scaling, output: Element, want: Values) -> Self {
        let ([low, high], _) = want.element.finite_range(want.bytes);
        let (largest, absolute) = (high.max(-low), tolerance.absolute_part());
        let with = |absolute, own_scale| Self {
            tolerance: tolerance.with_absolute_part(absolute),
            largest,
            own_scale,
        };
        let (epsilon, smallest) = resolution(output);
        let share = match scaling {
            // A reference of zeros has no scale.
            _ if largest == 0.0 || absolute == 0.0 && !matches!(scaling, Scaling::Raised(_)) => {
                return with(absolute, None);
            }
            Scaling::Fixed => return with(absolute, None),
            Scaling::Raised(share) => {
                return with(absolute.max(share * largest).max(smallest), None);
            }
            Scaling::Followed => absolute,
            Scaling::Lowered(share) => share,
        };
        let lowered = |scale: f64| (share * scale).max(smallest).min(absolute);
        if let Tolerance::Summed(_) = tolerance {
            let sizes = want.element.decode(want.bytes).map(f64::abs);
            return with(lowered(sizes.filter(|size| size.is_finite()).sum()), None);
        }
        let [least, small, median] = quantiles(want, [0.02, 0.2, 0.5]);
        // Only many large numbers raise the limit. For normal numbers each of these three is
        // close to three deviations.
        let raised = match scaling {
            Scaling::Followed => {
                share * largest.min(100.0 * least).min(12.0 * small).min(4.0 * median)
            }
            _ => 0.0,
        };
        let share = (OWN_FACTOR * share).min(LARGEST_OWN_SHARE);
        let has_both_signs = low < 0.0 && high > 0.0;
        let cancelled = if has_both_signs { CANCELLED_ROUNDINGS * epsilon * largest } else { 0.0 };
        let least = (share * median).max(cancelled).max(2.0 * smallest);
        with(lowered(largest).max(raised), Some(OwnScale { share, median, least }))
    }

    /// The largest error that passes in one element.
    pub fn at(&self, got: f64, want: f64) -> f64 {
        let absolute = self.tolerance.absolute_part();
        let scaled = |scale: &OwnScale| absolute.min(scale.least.max(scale.share * want.abs()));
        self.tolerance
            .with_absolute_part(self.own_scale.as_ref().map_or(absolute, scaled))
            .at(got, want)
    }

    /// An `atol` and an `rtol` within which every element certainly passes.
    pub fn surely_admitted(&self) -> (f64, f64) {
        match self.tolerance {
            Tolerance::Close { rtol, .. } => (self.at(0.0, 0.0), rtol),
            Tolerance::Summed(_) => (0.0, 0.0),
            _ => (self.at(0.0, 0.0), 0.0),
        }
    }

    /// Whether an absolute tolerance of this size would let the typical element be anything.
    pub fn would_hide_most(&self, absolute: f64) -> bool {
        self.own_scale
            .as_ref()
            .is_some_and(|scale| absolute > scale.median && absolute > scale.least)
    }

    /// Whether one element passes with this error. `Summed` judges only the whole output, so it
    /// admits no single error.
    pub fn admits(&self, error: f64, got: f64, want: f64) -> bool {
        let is_summed = matches!(self.tolerance, Tolerance::Summed(_));
        error == 0.0 || (!is_summed && error.is_finite() && error <= self.at(got, want))
    }
}

/// The gap between 1 and the next number of a type, and the smallest number that a right kernel
/// keeps. Devices may flush `float` and `double` subnormals to zero.
fn resolution(element: Element) -> (f64, f64) {
    let (gap, normal) = element.precision();
    let keeps_subnormals = element.size() == 1 || element == Element::F16;
    (gap, if keeps_subnormals { gap * normal } else { normal })
}

/// The sizes below which these shares of the finite numbers lie, zeros aside.
fn quantiles<const N: usize>(numbers: Values, shares: [f64; N]) -> [f64; N] {
    let count = numbers.count();
    // The golden ratio spreads the positions, so that no length of a row can line up with them.
    let position = |at: usize| match count <= SAMPLED {
        true => at,
        false => ((at as f64 * 0.618_033_988_749_895).fract() * count as f64) as usize,
    };
    let size = |at| numbers.element.get(numbers.bytes, position(at)).abs();
    let mut sizes = Vec::from_iter((0..count.min(SAMPLED)).map(size));
    sizes.retain(|size| *size > 0.0 && size.is_finite());
    sizes.sort_by(f64::total_cmp);
    shares.map(|share| sizes.get((share * sizes.len() as f64) as usize).copied().unwrap_or(0.0))
}
