//! What a failed probe costs a variant.

use super::*;

/// Variants that get slower one by one. Each letter is what one probe finds: the variant `p`asses,
/// is `l`imited or is `w`rong.
fn audited(variants: &[&str]) -> Swept {
    let finding = |letter| match letter {
        b'p' => Finding::Passed,
        b'l' => Finding::Limited(fault(Status::Wrong)),
        _ => Finding::Wrong(fault(Status::Wrong)),
    };
    let variant = |(x, letters): (usize, &&str)| Behaviour {
        probes: [0, 1].map(|at| finding(letters.as_bytes()[at])),
        ..takes(1.0 + x as f64 / 100.0)
    };
    FakeTarget::new(variants.iter().enumerate().map(variant)).sweep()
}

#[test]
fn only_the_winner_of_many_is_audited() {
    let swept = audited(&["pp", "ww", "ww", "ww"]);
    assert_eq!(swept.requests.probes, [(0, 1), (0, 2)]);
    assert_eq!(swept.results.best[0].verdict(), "validated on 3 inputs");
}

#[test]
fn a_fault_that_many_share_costs_one_probe_each_and_no_further_race() {
    let swept = audited(&[&["pw"; 40][..], &["pp"]].concat());
    assert_eq!((swept.winners(), swept.requests.races.len()), (vec![40], 2));
    assert_eq!(swept.requests.probes.len(), 41 + 2);
}

#[test]
fn a_limited_variant_wins_only_if_none_passes() {
    let swept = audited(&["lp", "lp", "lp", "pp"]);
    assert_eq!((swept.winners(), swept.status_of(0)), (vec![3], Status::Wrong));
    // The only variant without the limit turns out to be wrong.
    let swept = audited(&["lp", "lp", "lp", "pw"]);
    assert_eq!((swept.winners(), swept.status_of(1)), (vec![0], Status::Ok));
    assert!(swept.results.best[0].verdict().ends_with("but fails on fresh data 1"));
    // A limit that all have does not excuse another.
    assert_eq!(audited(&["ll", "ll", "lp", "ll"]).winners(), [2]);
    assert_eq!(audited(&["ll", "ll", "pl", "ll"]).winners(), [2]);
    assert!(audited(&["lw", "wp", "pw", "lw"]).error.is_some());
}
