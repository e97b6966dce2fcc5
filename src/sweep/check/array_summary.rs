//! What the store remembers about an array from a file, so that the file need not be read again.

use graphrun_cache::Digest;
use graphrun_kernels::{DataType, Element};
use serde::{Deserialize, Serialize};

use crate::input::{Array, ArrayType, FileKind};

/// All that keys and plans need to know about an array from a file.
#[derive(Clone, Serialize, Deserialize)]
pub struct ArraySummary {
    /// The digest covers only the elements, so the file's format does not matter.
    pub id: Digest,
    pub kind: ArrayType,
    pub file: FileKind,
    /// The least and the greatest of 0 and the finite numbers.
    pub range: [f64; 2],
    are_finite: bool,
    /// Whether every number is an integer that no rounding has touched.
    are_whole: bool,
}

impl ArraySummary {
    pub fn of(array: &Array, file: FileKind) -> Self {
        let (mut range, mut are_finite, mut are_whole) = ([0.0_f64; 2], true, true);
        for part in array.element.parts() {
            let bytes = part.gather(&array.bytes);
            let ([low, high], is_finite) = part.element.finite_range(&bytes);
            let is_whole = |number: f64| number.abs() <= 2e15 && number == number as i64 as f64;
            range = [range[0].min(low), range[1].max(high)];
            are_finite &= is_finite;
            are_whole &= !part.element.is_float() || part.element.decode(&bytes).all(is_whole);
        }
        let id = Digest::of_value(&(&array.element, Digest::of(&array.bytes)));
        Self { id, kind: array.kind(), file, range, are_finite, are_whole }
    }

    /// Whether a conversion to this type would cut off no fraction.
    pub fn keeps_fractions_as(&self, element: Element) -> bool {
        element.is_float() || self.are_whole
    }

    /// Whether a conversion to this type may meet a number that the type cannot hold. The fields of
    /// a struct have no ranges of their own here, so only the conversion itself can tell.
    pub fn may_overflow(&self, kind: &DataType) -> bool {
        let [ref part] = kind.parts()[..] else { return false };
        let depth = self.kind.element.as_number().and_then(Element::integer_range);
        // A picture's colours may be brighter than its grey.
        let range = match depth.filter(|_| self.file == FileKind::Picture) {
            Some((_, most)) => [0.0, most as f64],
            None => self.range,
        };
        Element::F64.first_overflow(&Element::F64.encode(range), part.element).is_some()
            || !(self.are_finite || part.element.is_float())
    }
}
