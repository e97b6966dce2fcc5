//! The default search on spaces that were measured in full on real GPUs.

use std::io::Write;
use std::path::Path;

use graphrun_tune::{Search, Space, Strategy, Value};

const SEEDS: u64 = 20;
/// Numbers of evaluations, each with the least mean score that the search must reach by then.
const GOALS: [(usize, f64); 4] = [(25, 0.89), (50, 0.94), (100, 0.98), (200, 0.995)];

/// A table's space, and the time of each point.
fn read(path: &Path) -> (Space, Vec<Option<f64>>) {
    let text = std::fs::read_to_string(path).unwrap();
    let mut rows = text.lines().map(|line| line.rsplit_once(',').unwrap());
    let names: Vec<_> = rows.next().unwrap().0.split(',').map(String::from).collect();
    let point =
        |cells: &str| cells.split(',').map(|cell| Value::Int(cell.parse().unwrap())).collect();
    let (points, times): (Vec<Vec<_>>, Vec<_>) =
        rows.map(|(cells, time)| (point(cells), time.parse().ok())).unzip();
    let space = Space::from_points(&names, &points).unwrap();
    let mut costs = vec![None; points.len()];
    for (point, time) in points.iter().zip(times) {
        costs[space.position(point).unwrap() as usize] = time;
    }
    (space, costs)
}

/// The score at each goal's number of evaluations: the optimal time divided by the best found.
fn scores(space: &Space, costs: &[Option<f64>], seed: u64) -> [f64; GOALS.len()] {
    let least =
        |costs: &[Option<f64>]| costs.iter().flatten().copied().fold(f64::INFINITY, f64::min);
    let optimum = least(costs);
    let (mut search, mut found) = (Search::new(space, Strategy::Guided, seed, &[]), Vec::new());
    while found.len() < GOALS[GOALS.len() - 1].0 && least(&found) > optimum {
        for index in search.propose() {
            search.observe(index, costs[index as usize]);
            found.push(costs[index as usize]);
        }
    }
    GOALS.map(|(budget, _)| optimum / least(&found[..budget.min(found.len())]))
}

#[test]
fn the_default_search_comes_close_to_the_optimum() {
    let Some(corpus) = std::env::var_os("GRAPHRUN_CORPUS") else {
        // Writing to stderr directly gets past the test harness's capture.
        return writeln!(std::io::stderr(), "NOT RUN: recorded spaces: GRAPHRUN_CORPUS is not set")
            .unwrap();
    };
    let paths =
        Path::new(&corpus).join("spaces").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut all = Vec::new();
    for (space, costs) in
        paths.filter(|path| path.extension() == Some("csv".as_ref())).map(|path| read(&path))
    {
        all.extend((0..SEEDS).map(|seed| scores(&space, &costs, seed)));
    }
    for (position, (budget, goal)) in GOALS.into_iter().enumerate() {
        let mean = all.iter().map(|scores| scores[position]).sum::<f64>() / all.len() as f64;
        println!("{mean:.3} at {budget} evaluations");
        assert!(mean >= goal);
    }
}

#[test]
fn a_good_prior_helps_and_a_reversed_one_does_little_harm() {
    let params = ["a", "b", "c"].map(String::from);
    let points =
        Vec::from_iter((0..4096).map(|n| [n % 16, n / 16 % 16, n / 256].map(Value::Int).to_vec()));
    let space = Space::from_points(&params, &points).unwrap();
    // A bowl with a rough floor, which no model of 20 points can know.
    let cost = |index: u64| {
        let bowl: f64 =
            space.point(index).iter().map(|value| (value.as_f64().unwrap() - 5.0).powi(2)).sum();
        100.0 + bowl + (index * 7919 % 61) as f64
    };
    let mean_best = |sign: Option<f64>, budget: usize| {
        let priors = Vec::from_iter(sign.map(|sign| {
            Vec::from_iter((0..4096).map(|at| (at, Some(sign * cost(at) + (at % 5) as f64))))
        }));
        let best = |seed| {
            let (mut search, mut found) =
                (Search::new(&space, Strategy::Guided, seed, &[]).with_priors(&priors), Vec::new());
            while found.len() < budget {
                for index in search.propose() {
                    search.observe(index, Some(cost(index)));
                    found.push(cost(index));
                }
            }
            found.into_iter().fold(f64::INFINITY, f64::min)
        };
        (0..8).map(best).sum::<f64>() / 8.0
    };
    assert!(mean_best(Some(1.0), 12) < 0.95 * mean_best(None, 12));
    assert!(mean_best(Some(-1.0), 48) < 1.05 * mean_best(None, 48));
}
