//! How far an output may lie from its reference.

use serde::{Deserialize, Serialize};

use super::element::Element;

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

impl Tolerance {
    /// The tolerance for numbers of this type near 1, where the user states none.
    pub fn default_for(element: Element) -> Self {
        let limit = match element {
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
        *self.absolute_part_mut()
    }

    pub(super) fn with_absolute_part(mut self, absolute: f64) -> Self {
        *self.absolute_part_mut() = absolute;
        self
    }

    fn absolute_part_mut(&mut self) -> &mut f64 {
        match self {
            Self::Close { atol, .. } | Self::Symmetric { atol, .. } => atol,
            Self::Summed(limit) => limit,
            Self::Relative { floor, .. } => floor,
        }
    }

    /// Whether one element passes with this error. `Summed` judges only the whole output, so it
    /// admits no single error.
    pub(super) fn admits(self, error: f64, got: f64, want: f64) -> bool {
        let within = match self {
            Self::Close { atol, rtol } => error <= atol + rtol * want.abs(),
            Self::Symmetric { atol, rtol } => error < atol + rtol * (got.abs() + want.abs()),
            Self::Summed(_) => false,
            Self::Relative { rtol, floor } => error <= floor.max(rtol * want.abs()),
        };
        error == 0.0 || (within && error.is_finite())
    }
}
