//! How an output is compared with a reference.

use std::sync::Arc;

use graphrun_graph::{Key, Kind};
use graphrun_kernels::{DataType, Expectation, Scaling, Tolerance};

use super::data::Data;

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
        let (tolerance, scaling) = match self.tolerance {
            Some(tolerance) => (tolerance, Scaling::Fixed),
            None => (Tolerance::default_for(kind.parts()[0].element), Scaling::Followed),
        };
        let (&Self { equal_nan, unordered, .. }, usual) =
            (self, Expectation::new(&self.buffer, tolerance, scaling));
        Check { rule: Expectation { equal_nan, unordered, ..usual }, reference }
    }
}

/// What an output must equal.
#[derive(Clone)]
pub struct Check {
    pub rule: Expectation,
    /// The elements of the right answer that the rule looks at, in row-major order.
    pub reference: Arc<Data>,
}

impl Check {
    /// Replaces the tolerance with the user's own, which applies exactly as it is given.
    pub fn set_tolerance(&mut self, tolerance: Tolerance) {
        (self.rule.tolerance, self.rule.scaling) = (tolerance, Scaling::Fixed);
    }

    /// The key of this comparison, to which the caller adds the output.
    pub fn key(&self, kind: Kind) -> Key {
        let Expectation { buffer, step, tolerance, scaling, listed, equal_nan, unordered } =
            &self.rule;
        let key = Key::new(kind, "compare 4")
            .text("buffer", buffer)
            .content("the reference", self.reference.id());
        let key = match tolerance {
            Tolerance::Close { atol, rtol } => key.text("atol", atol).text("rtol", rtol),
            Tolerance::Symmetric { atol, rtol } => {
                key.text("atol", atol).text("symmetric rtol", rtol)
            }
            Tolerance::Relative { rtol, floor } => {
                key.text("error floor", floor).text("rtol", rtol)
            }
            Tolerance::Summed(limit) => key.text("summed tolerance", limit),
        };
        key.text("scaling", format!("{scaling:?}"))
            .text("equal_nan", equal_nan)
            .text("unordered", unordered)
            .text("step", step)
            .text("mismatches listed", listed)
    }
}
