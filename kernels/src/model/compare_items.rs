//! Compares outputs whose elements may be vectors or structs, and may come in any order.

use std::borrow::Cow;

use super::compare::{Comparison, Expectation, Values, Zeros};
use super::data_type::{DataType, Part};
use super::tolerance::Tolerance;

/// An array of any type, without gaps between its elements.
#[derive(Clone, Copy)]
pub struct Items<'a> {
    /// The type of the elements.
    pub kind: &'a DataType,
    /// The elements, as little-endian bytes.
    pub bytes: &'a [u8],
}

impl Expectation {
    /// Compares `got`, an array of this shape, with the reference, one field at a time.
    pub fn compare_items(&self, shape: &[usize], got: Items, want: Items) -> Comparison {
        let Some(pairs) = got.kind.paired_with(want.kind) else {
            let (name, got, want) = (&self.buffer, got.kind, want.kind);
            return Comparison::impossible(format!(
                "{name} is of {got}, and its reference of {want}"
            ));
        };
        let (got_parts, others): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let [got, want] =
            [(got, &got_parts), (want, &others)].map(|(items, parts)| match self.unordered {
                true => Cow::from(sorted(items, parts)),
                false => items.bytes.into(),
            });
        let compare = |(part, other): (&Part, &Part)| {
            let order = if self.unordered { "sorted " } else { "" };
            let buffer = format!("{order}{}{}", self.buffer, part.path);
            let mut rule = Self { buffer, ..self.clone() };
            // A struct's integers are exact, and each of its floats has the default of its own type.
            if got_parts.len() > 1 && (self.share_of_scale.is_some() || !part.element.is_float()) {
                rule.tolerance = Tolerance::default_for(part.element);
                rule.share_of_scale = Some(rule.tolerance.absolute_part());
            }
            let lanes = Some(part.offsets.len()).filter(|&lanes| lanes > 1);
            rule.compare_numbers(
                &Vec::from_iter(shape.iter().copied().chain(lanes)),
                Values { element: part.element, bytes: &part.gather(&got) },
                Values { element: other.element, bytes: &other.gather(&want) },
                part.is_complex,
            )
        };
        let all = got_parts.iter().zip(&others).map(compare).reduce(|first, second| Comparison {
            checked: first.checked + second.checked,
            worst_error: first.worst_error.max(second.worst_error),
            mismatch: first
                .mismatch
                .into_iter()
                .chain(second.mismatch)
                .reduce(|a, b| a + "\n" + &b),
            zeros: match (first.zeros, second.zeros) {
                (Zeros::Fail, _) | (_, Zeros::Expected) => first.zeros,
                _ => second.zeros,
            },
        });
        all.unwrap_or_else(|| Comparison::impossible(format!("{} has no fields", self.buffer)))
    }
}

/// The elements in ascending order. Integer fields decide first, because rounding cannot reorder
/// them.
fn sorted(Items { kind, bytes }: Items, parts: &[Part]) -> Vec<u8> {
    let mut numbers = Vec::from_iter(
        parts.iter().flat_map(|part| part.offsets.iter().map(|&at| (part.element, at))),
    );
    numbers.sort_by_key(|(element, _)| element.is_float());
    let mut items = Vec::from_iter(bytes.chunks_exact(kind.size()));
    items.sort_by(|a, b| {
        let order = numbers.iter().map(|&(element, at)| match element.is_float() {
            true => {
                // Every NaN sorts last, and both zeros sort alike.
                let [a, b] = [a, b].map(|item| element.get(&item[at..], 0));
                a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
            }
            false => element.get_integer(&a[at..], 0).cmp(&element.get_integer(&b[at..], 0)),
        });
        order.fold(std::cmp::Ordering::Equal, std::cmp::Ordering::then)
    });
    items.concat()
}
