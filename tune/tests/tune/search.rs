//! Searches cover a space once, repeatably.

use graphrun_tune::{Search, Space, Strategy};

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
