//! How an output is compared with a reference.

use std::sync::Arc;

use graphrun_graph::{Key, Kind};
use graphrun_kernels::{DataType, Expectation, Tolerance};

use super::data::Data;

/// How many mismatches are listed unless the user says otherwise.
const LISTED: usize = 5;

/// How an output is compared, as a user states it.
#[derive(Clone, Default)]
pub struct CheckRule {
    pub buffer: String,
    /// Without one, the default for the output's type applies.
    pub tolerance: Option<Tolerance>,
    pub equal_nan: bool,
    pub unordered: bool,
}

impl CheckRule {
    /// The check of an output of this type against a reference.
    pub fn against(&self, reference: Arc<Data>, kind: &DataType) -> Check {
        let tolerance =
            self.tolerance.unwrap_or_else(|| Tolerance::default_for(kind.parts()[0].element));
        let Self { equal_nan, unordered, .. } = *self;
        let check =
            Check { equal_nan, unordered, ..Check::whole(&self.buffer, reference, tolerance) };
        if self.tolerance.is_none() { check.scaled_to_reference() } else { check }
    }
}

/// What an output must equal.
#[derive(Clone)]
pub struct Check {
    pub buffer: String,
    /// Every `step`-th element of the right answer, in row-major order.
    pub reference: Arc<Data>,
    pub step: usize,
    pub tolerance: Tolerance,
    /// Set if the tolerance is a default; see [`Expectation::share_of_scale`].
    pub share_of_scale: Option<f64>,
    /// How many mismatches to list.
    pub listed: usize,
    pub equal_nan: bool,
    pub unordered: bool,
}

impl Check {
    /// A check that compares every element.
    pub fn whole(buffer: &str, reference: Arc<Data>, tolerance: Tolerance) -> Self {
        Self {
            buffer: buffer.into(),
            reference,
            step: 1,
            tolerance,
            share_of_scale: None,
            listed: LISTED,
            equal_nan: false,
            unordered: false,
        }
    }

    /// Marks the tolerance as a default. Defaults are chosen for numbers near 1, so the absolute
    /// part shrinks in proportion if the whole reference is smaller.
    #[must_use]
    pub fn scaled_to_reference(self) -> Self {
        Self { share_of_scale: Some(self.tolerance.absolute_part()), ..self }
    }

    /// Replaces the tolerance with the user's own, which applies exactly as it is given.
    pub fn set_tolerance(&mut self, tolerance: Tolerance) {
        (self.tolerance, self.share_of_scale) = (tolerance, None);
    }

    /// The key of this comparison, to which the caller adds the output.
    pub fn key(&self) -> Key {
        let key = Key::new(Kind::Validate, "compare 3")
            .text("buffer", &self.buffer)
            .content("the reference", self.reference.id());
        let key = match self.tolerance {
            Tolerance::Close { atol, rtol } => key.text("atol", atol).text("rtol", rtol),
            Tolerance::Symmetric { atol, rtol } => {
                key.text("atol", atol).text("symmetric rtol", rtol)
            }
            Tolerance::Relative { rtol, floor } => {
                key.text("error floor", floor).text("rtol", rtol)
            }
            Tolerance::Summed(limit) => key.text("summed tolerance", limit),
        };
        key.text(
            "share of scale",
            self.share_of_scale.map(|share| share.to_string()).unwrap_or_default(),
        )
        .text("equal_nan", self.equal_nan)
        .text("unordered", self.unordered)
        .text("step", self.step)
        .text("mismatches listed", self.listed)
    }

    pub fn expectation(&self) -> Expectation {
        let Self { step, tolerance, share_of_scale, listed, equal_nan, unordered, .. } = *self;
        Expectation {
            buffer: self.buffer.clone(),
            reference: self.reference.id(),
            step,
            tolerance,
            share_of_scale,
            listed,
            equal_nan,
            unordered,
        }
    }
}
