use super::*;

const EXACT: Tolerance = Tolerance::Close { atol: 0.0, rtol: 0.0 };

fn mismatch(element: Element, got: &[u8], want: &[u8], tolerance: Tolerance) -> Option<String> {
    let rule = Expectation { listed: 2, ..Expectation::new("y", tolerance, Scaling::Fixed) };
    let [got, want] = [got, want].map(|bytes| Values { element, bytes });
    Numbers { rule, got, want, is_complex: false }.compare(&[2, 2]).mismatch
}

fn floats(got: [f64; 4], want: [f64; 4]) -> Option<String> {
    let tolerance = Tolerance::Close { atol: 0.1, rtol: 0.5 };
    mismatch(Element::F32, &Element::F32.encode(got), &Element::F32.encode(want), tolerance)
}

/// Whether numbers that are rounded to `output` pass against a reference in double precision.
fn passes(rule: Expectation, output: Element, got: &[f64], want: &[f64]) -> bool {
    let got = Values { element: output, bytes: &output.encode(got.iter().copied()) };
    let bytes = &Element::F64.encode(want.iter().copied());
    let numbers =
        Numbers { rule, got, want: Values { element: Element::F64, bytes }, is_complex: false };
    assert_eq!(numbers.passes(), numbers.compare(&[want.len()]).mismatch.is_none());
    numbers.passes()
}

fn passes_default(output: Element, got: &[f64], want: &[f64]) -> bool {
    let rule = Expectation::new("y", Tolerance::default_for(output), Scaling::Followed);
    passes(rule, output, got, want)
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
                let scaling = Scaling::Lowered(tolerance.absolute_part());
                passes(Expectation::new("y", tolerance, scaling), Element::F32, &got, &want)
            };
            assert!(with(1.0 + 1e-6) && !with(1.001) && !with(0.0), "{tolerance:?} {scale}");
        }
    }
}

#[test]
fn a_default_allows_for_what_the_output_cannot_hold() {
    for want in [&[1e-6, 3.3e-7][..], &[1e-9], &[0.0]] {
        assert!(passes_default(Element::F16, want, want), "{want:?}");
    }
    assert!(!passes_default(Element::F16, &[0.0, 0.0], &[1e-6, 3.3e-7]));
}

#[test]
fn one_large_element_does_not_hide_the_others() {
    for (output, small) in [(Element::F32, 1e-9), (Element::BF16, 1e-5), (Element::F64, 1e-20)] {
        let with_rest = |rest: f64| Vec::from_iter([1.0].into_iter().chain([rest; 9999]));
        assert!(passes_default(output, &with_rest(small), &with_rest(small)));
        assert!(!passes_default(output, &with_rest(0.0), &with_rest(small)), "{output}");
    }
    let masked = |last: f64| Vec::from_iter([-1e30; 90].into_iter().chain([last; 10]));
    assert!(!passes_default(Element::F32, &masked(1.002), &masked(1.0)));
    assert!(!passes_default(Element::F32, &[1e6, 1.0, 1.0, 1.0001], &[1e6, 1.0, 1.0, 1.0]));
}

#[test]
fn what_remains_of_large_terms_may_carry_their_rounding() {
    let sums = Vec::from_iter((-500..500).map(f64::from));
    let shifted = |by: f64| Vec::from_iter(sums.iter().map(|sum| sum + by));
    assert!(passes_default(Element::F32, &shifted(1e-3), &sums));
    assert!(!passes_default(Element::F32, &shifted(1e-2), &sums));
    // The spectrum of one tone is noise everywhere else.
    let tone = |noise: f64| [1.0, -1.0, noise, -noise, noise, -noise, noise];
    assert!(passes_default(Element::F32, &tone(1e-7), &tone(1e-16)));
}

#[test]
fn one_wrong_integer_is_found_in_any_block() {
    let want = vec![7; 4 * BLOCK + 6];
    assert_eq!(mismatch(Element::U16, &want, &want, EXACT), None);
    for byte in [0, 2 * BLOCK - 1, 2 * BLOCK, want.len() - 1] {
        let mut got = want.clone();
        got[byte] = 8;
        assert!(mismatch(Element::U16, &got, &want, EXACT).unwrap().starts_with("1 of 8195"));
    }
}

#[test]
fn large_integers_are_compared_exactly() {
    let bytes = |value: u64| value.to_le_bytes().repeat(4);
    assert!(mismatch(Element::U64, &bytes(u64::MAX), &bytes(u64::MAX - 1), EXACT).is_some());
}
