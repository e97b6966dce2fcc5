//! Compares outputs whose elements may be vectors or structs, and may come in any order.

use std::borrow::Cow;

use super::compare::{Comparison, Expectation, Numbers};
use super::data_type::{DataType, Part};
use super::element::Element;
use super::tolerance::{Scaling, Tolerance};
use super::values::Values;

/// An array of any type, without gaps between its elements.
#[derive(Clone, Copy)]
pub struct Items<'a> {
    /// The type of the elements.
    pub kind: &'a DataType,
    /// The elements, as little-endian bytes.
    pub bytes: &'a [u8],
}

/// What the tolerance on other data depends on.
#[derive(Clone, Copy)]
pub struct OtherAnswer {
    /// How many times larger the inputs are than the problem's own.
    pub magnification: f64,
    /// The answer's largest number, without its sign.
    pub largest: f64,
    /// How many elements of an input there are for each of the output.
    pub terms: f64,
    /// Whether the answer is known to grow as a product of the inputs does.
    pub is_product: bool,
}

impl Expectation {
    /// Compares `got`, an array of this shape, with the reference, one field at a time.
    pub fn compare(&self, shape: &[usize], got: Items, want: Items) -> Comparison {
        let compare = |numbers: Numbers, part: &Part| {
            let lanes = Some(part.offsets.len()).filter(|&lanes| lanes > 1);
            numbers.compare(&Vec::from_iter(shape.iter().copied().chain(lanes)))
        };
        let all = self.for_each_field(got, want, compare).into_iter().flatten().reduce(joined);
        all.unwrap_or_else(|| {
            let (name, got, want) = (&self.buffer, got.kind, want.kind);
            Comparison::impossible(format!("{name} is of {got}, and its reference of {want}"))
        })
    }

    /// Whether `got` passes. This is quicker than [`Self::compare`] if it does not.
    pub fn accepts(&self, got: Items, want: Items) -> bool {
        let verdicts = self.for_each_field(got, want, |numbers, _| numbers.passes());
        verdicts.is_some_and(|verdicts| !verdicts.contains(&false))
    }

    /// The rule for an output of this type on other data than the problem's own, whose reference is
    /// `own`. Other data may be harder to sum, so the rule asks for half of the digits, counted from
    /// the largest element. It is never stricter than a user's own tolerance.
    #[must_use]
    pub fn on_other_data(&self, kind: &DataType, own: Items, other: OtherAnswer) -> Self {
        const MARGIN: f64 = 4.0;
        /// Half of the digits of a 16-bit float would let plain mistakes pass.
        const MOST_SHARE: f64 = 0.02;
        let mut floats = kind.parts().into_iter().filter(|part| part.element.is_float());
        let Some(first) = floats.next() else { return self.clone() };
        let mut share = Tolerance::default_for(first.element).absolute_part();
        let (mut allowed, mut largest) = (0.0_f64, 0.0_f64);
        let limits =
            self.for_each_field(Items { kind, bytes: &[] }, own, |numbers, _| numbers.limit());
        for limit in limits.into_iter().flatten() {
            let error = limit.at(limit.largest, limit.largest);
            share = share.max(if limit.largest > 0.0 { error / limit.largest } else { 0.0 });
            (allowed, largest) = (allowed.max(error), largest.max(limit.largest));
        }
        let rounding =
            if first.element == Element::F64 { f64::EPSILON } else { f32::EPSILON.into() };
        let floor = match other.magnification {
            1.0.. => MARGIN * allowed,
            _ if other.is_product => 0.0,
            // Any other answer that shrinks far more than its inputs is what remains of terms near 1.
            less if other.largest < less * largest / 16.0 => 16.0 * rounding * largest.max(1.0),
            _ => 0.0,
        };
        let given =
            if self.scaling == Scaling::Fixed { self.tolerance.absolute_part() } else { 0.0 };
        // A plain sum of many numbers with one sign loses digits steadily, and may be the reference.
        let drift = other.terms * rounding / 8.0;
        let scaling = Scaling::Raised(share.sqrt().min(MOST_SHARE).max(MARGIN * share).max(drift));
        Self {
            tolerance: Tolerance::Close { atol: floor.max(given), rtol: 0.0 },
            scaling,
            ..self.clone()
        }
    }

    /// Returns `None` if the two arrays have different fields.
    fn for_each_field<T>(
        &self,
        got: Items,
        want: Items,
        judge: impl Fn(Numbers, &Part) -> T,
    ) -> Option<Vec<T>> {
        let pairs = got.kind.paired_with(want.kind)?;
        let (got_parts, others): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let [got, want] =
            [(got, &got_parts), (want, &others)].map(|(items, parts)| match self.unordered {
                true => Cow::from(sorted(items, parts)),
                false => items.bytes.into(),
            });
        let of_field = |(part, other): (&Part, &Part)| {
            let order = if self.unordered { "sorted " } else { "" };
            let buffer = format!("{order}{}{}", self.buffer, part.path);
            let mut rule = Self { buffer, ..self.clone() };
            // A struct's integers are exact, and each of its floats has the default of its own type.
            let is_default = self.scaling == Scaling::Followed;
            if got_parts.len() > 1 && (is_default || !part.element.is_float()) {
                (rule.tolerance, rule.scaling) =
                    (Tolerance::default_for(part.element), Scaling::Followed);
            }
            let got = Values { element: part.element, bytes: &part.gather(&got) };
            let want = Values { element: other.element, bytes: &other.gather(&want) };
            judge(Numbers { rule, got, want, is_complex: part.is_complex }, part)
        };
        Some(got_parts.iter().zip(&others).map(of_field).collect())
    }
}

/// The comparison of two fields together.
fn joined(first: Comparison, second: Comparison) -> Comparison {
    Comparison {
        checked: first.checked + second.checked,
        worst_error: first.worst_error.max(second.worst_error),
        mismatch: first.mismatch.into_iter().chain(second.mismatch).reduce(|a, b| a + "\n" + &b),
        wrong: first.wrong.saturating_add(second.wrong),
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
