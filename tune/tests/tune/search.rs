//! Searches cover a space once, repeatably.

use graphrun_tune::{Search, Space, Strategy, Value};

use crate::space;

const STRATEGIES: [Strategy; 3] = [Strategy::Exhaustive, Strategy::Random, Strategy::Guided];

/// The points evaluated within `budget`, in order.
fn run(mut search: Search, budget: usize, cost: impl Fn(u64) -> Option<f64>) -> Vec<u64> {
    let mut order = Vec::new();
    while order.len() < budget {
        let batch = search.propose();
        if batch.is_empty() {
            break;
        }
        for index in batch.into_iter().take(budget - order.len()) {
            search.observe(index, cost(index));
            order.push(index);
        }
    }
    order
}

fn small() -> Space {
    space(
        &[("A", "range(1, 13)"), ("B", "[1, 2, 4, 8]"), ("C", "['x', 'y', 'z']")],
        &["A * B < 64"],
    )
    .unwrap()
}

#[test]
fn every_strategy_covers_the_space_once_whatever_the_costs() {
    let space = small();
    let costs: [fn(u64) -> Option<f64>; 4] = [
        |_| None,
        |_| Some(1.0),
        |index| Some(-f64::MAX / (1 + index) as f64),
        |index| (index % 3 > 0).then_some((index % 7) as f64),
    ];
    for strategy in STRATEGIES {
        for cost in costs {
            let mut order = run(Search::new(&space, strategy, 1, &[7, 7, 3, 9999]), 9999, cost);
            assert_eq!(order[..2], [7, 3]);
            order.sort_unstable();
            assert_eq!(order, (0..space.len()).collect::<Vec<_>>(), "{strategy:?}");
        }
    }
}

#[test]
fn a_larger_budget_replays_a_smaller_one_and_another_seed_does_not() {
    let space = small();
    for strategy in [Strategy::Random, Strategy::Guided] {
        let order = |seed, budget| {
            run(Search::new(&space, strategy, seed, &[]), budget, |index| Some((index % 17) as f64))
        };
        assert_eq!(order(5, 70)[..29], order(5, 29));
        assert_ne!(order(5, 29), order(6, 29));
    }
}

/// Ten parameters and 5 * 10^8 points: a bowl with an interaction, a category, failures and noise.
#[test]
fn the_guided_search_finds_what_random_sampling_cannot() {
    let names: Vec<_> = (0..9).map(|i| format!("p{i}")).collect();
    let mut params: Vec<_> = names.iter().map(|name| (name.as_str(), "range(1, 9)")).collect();
    params.push(("layout", "['a', 'b', 'c', 'd']"));
    let space = space(&params, &["p0 * p1 <= 48"]).unwrap();
    let truth = |index| {
        let point = space.point(index);
        let p: Vec<_> = point.iter().filter_map(Value::as_f64).collect();
        let bowl: f64 =
            p[2..].iter().zip(2..).map(|(x, ideal)| (x / f64::from(ideal)).ln().powi(2)).sum();
        let layout = if point[9] == "c".into() { 1.0 } else { 1.5 };
        (p[2] + p[3] < 13.0).then_some((1.0 + bowl + (p[0] * p[1] / 12.0).ln().abs()) * layout)
    };
    let noisy = |index: u64| {
        Some(truth(index)? * (1.0 + (index.wrapping_mul(2654435761) % 101) as f64 / 2000.0))
    };
    let best = |strategy, sign: f64| {
        // Maximising a speed must work as well as minimising a time.
        let order = run(Search::new(&space, strategy, 0, &[]), 150, |index| {
            Some(sign * noisy(index)?.powf(sign))
        });
        order.into_iter().filter_map(truth).fold(f64::INFINITY, f64::min)
    };
    let (time, speed, random) =
        (best(Strategy::Guided, 1.0), best(Strategy::Guided, -1.0), best(Strategy::Random, 1.0));
    assert!(time < 1.2 && speed < 1.2 && random > 1.8, "{time} {speed} {random}");
}

#[test]
fn the_first_batch_prefers_aligned_sizes_and_varies_the_other_values() {
    let space = space(&[("size", "range(16, 257, 16)"), ("method", "range(6)")], &[]).unwrap();
    let (mut aligned, mut methods) = (0, 0);
    for seed in 0..20 {
        let batch = Search::new(&space, Strategy::Guided, seed, &[]).propose();
        let values = |param: usize| {
            Vec::from_iter(batch.iter().map(|&index| space.point(index)[param].as_i64().unwrap()))
        };
        aligned += values(0).iter().filter(|size| size.count_ones() == 1).count();
        methods += (0..6).filter(|method| values(1).contains(method)).count();
    }
    // Of 120 random points, about 38 would be aligned, and 80 the first with their method.
    assert!(aligned > 70 && methods > 85, "{aligned} {methods}");
}

#[test]
fn the_guided_search_finds_an_optimum_that_is_badly_aligned() {
    let space = space(&[("X", "range(8, 513, 8)"), ("Y", "range(1, 65)")], &[]).unwrap();
    let cost = |index| {
        let errors = space.point(index).into_iter().zip([216.0, 27.0]);
        errors.map(|(value, ideal)| (value.as_f64().unwrap() / ideal).ln().abs()).sum::<f64>()
    };
    for seed in 0..4 {
        let order = run(Search::new(&space, Strategy::Guided, seed, &[]), 60, |at| Some(cost(at)));
        assert!(order.into_iter().any(|index| cost(index) == 0.0), "{seed}");
    }
}

#[test]
fn batches_grow_and_ignore_the_order_of_their_results() {
    let space = space(&[("A", "range(5000)"), ("B", "[0.5, 'x', True]")], &[]).unwrap();
    let [mut forwards, mut backwards] =
        [0, 0].map(|seed| Search::new(&space, Strategy::Guided, seed, &[]));
    let mut sizes = Vec::new();
    while sizes.iter().sum::<usize>() < 330 {
        let batch = forwards.propose();
        assert_eq!(batch, backwards.propose());
        batch.iter().for_each(|&index| forwards.observe(index, Some((index / 50) as f64)));
        batch.iter().rev().for_each(|&index| backwards.observe(index, Some((index / 50) as f64)));
        sizes.push(batch.len());
    }
    assert!(sizes[0] == 6 && sizes[sizes.len() - 1] >= 32, "{sizes:?}");
}

#[test]
fn every_strategy_proposes_just_the_points_that_pass_the_test() {
    let passes = |point: &[Value]| point[0].as_i64().is_some_and(|a| a % 5 == 2);
    let space = small().with_test(passes);
    let expected = Vec::from_iter((0..space.len()).filter(|&index| passes(&space.point(index))));
    for strategy in STRATEGIES {
        let cost = |index| Some(index as f64);
        let mut order = run(Search::new(&space, strategy, 1, &[0]), 9999, cost);
        order.sort_unstable();
        assert_eq!(order, expected);
    }
}
