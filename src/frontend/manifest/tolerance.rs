//! The tolerance of a `check` table.

use anyhow::Result;
use graphrun_kernels::{Element, Tolerance};

use super::schema::CheckTable;
use crate::input::document::Place;

/// The tolerance that a check states, if it states one. Where only one of `atol` and `rtol` is
/// given, the other is 0.
pub fn stated(check: &CheckTable, place: &Place) -> Result<Option<Tolerance>> {
    let part = |key, value: Option<f64>| {
        Some(value.unwrap_or(0.0))
            .filter(|value| *value >= 0.0 && value.is_finite())
            .ok_or_else(|| place.at(key).error("a tolerance is a finite number, 0 or more"))
    };
    let tolerance =
        Tolerance::Close { atol: part("atol", check.atol)?, rtol: part("rtol", check.rtol)? };
    Ok(check.atol.or(check.rtol).map(|_| tolerance))
}

/// The tolerance for an output of this type whose check states none.
pub fn default_for(element: Element) -> Tolerance {
    let limit = match element {
        Element::F16 => 1e-3,
        Element::F32 => 1e-5,
        Element::F64 => 1e-12,
        _ => 0.0,
    };
    Tolerance::Close { atol: limit, rtol: limit }
}
