//! The default search on spaces that were measured in full on real GPUs.

use std::io::Write;
use std::path::Path;

use graphrun_tune::{Search, Space, Strategy, Value};

const SEEDS: u64 = 20;
/// Numbers of evaluations, each with the least mean score that the search must reach by then.
const GOALS: [(usize, f64); 2] = [(100, 0.965), (200, 0.985)];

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
fn scores(space: &Space, costs: &[Option<f64>], seed: u64) -> [f64; 2] {
    let least =
        |costs: &[Option<f64>]| costs.iter().flatten().copied().fold(f64::INFINITY, f64::min);
    let optimum = least(costs);
    let (mut search, mut found) = (Search::new(space, Strategy::Guided, seed, &[]), Vec::new());
    while found.len() < GOALS[1].0 && least(&found) > optimum {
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
