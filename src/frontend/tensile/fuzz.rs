//! Random ranges give what plain loops give, and damaged configs are read or refused with a place.
//!
//! With `GRAPHRUN_FUZZ_SECONDS`, each test goes on with further seeds for that long.

use std::cell::Cell;

use graphrun_kernels::Device;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::config::Config;
use super::notes::Notes;
use super::tests::{solve, text};
use super::{problem, sizes};
use crate::fuzz::Random;

const EXAMPLE: &str = include_str!("../../../examples/tensile/sgemm.yaml");
const SEEDS: u64 = 1500;
/// No more problems or permutations than this are listed.
const MOST_LISTED: u64 = 5000;

/// Runs `case` on many seeds. It returns whether its input was accepted, and both answers must be
/// common.
fn fuzz(case: impl Fn(&mut Random) -> bool) {
    let (inputs, accepted) = (Cell::new(0), Cell::new(0));
    crate::fuzz::fuzz(SEEDS, |random| {
        accepted.set(accepted.get() + u64::from(case(random)));
        inputs.set(inputs.get() + 1);
    });
    assert!((inputs.get() / 10..inputs.get() * 9 / 10).contains(&accepted.get()));
}

fn read(text: &str) -> Option<Config> {
    let config = Config::read(text, &Default::default(), &mut Notes::default());
    config.inspect_err(|error| assert!(text.is_char_boundary(error.span.start), "{text}")).ok()
}

/// A list of numbers, or the position of an earlier index.
type Descriptor = Result<Vec<usize>, usize>;

/// The first values of a list descriptor, by stepping; `None` if it is malformed or endless.
fn values(numbers: &[usize]) -> Option<Vec<usize>> {
    let [mut value, mut step, growth, last] = match *numbers {
        [only] => return Some(vec![only]),
        [first, last] => [first, first, 0, last],
        [first, step, last] => [first, step, 0, last],
        [first, step, growth, last] => [first, step, growth, last],
        _ => return None,
    };
    if step + growth == 0 && value <= last {
        return None;
    }
    let mut values = Vec::new();
    while values.is_empty() || (value <= last && values.len() as u64 <= MOST_LISTED) {
        values.push(value);
        (value, step) = (value + step, step + growth);
    }
    Some(values)
}

/// M, N and K of a range's first problems.
fn by_loops(range: &[Descriptor]) -> Option<Vec<Vec<usize>>> {
    let mut all = vec![Vec::new()];
    for index in 0..3 {
        let with = |earlier: &Vec<usize>, value| [&earlier[..], &[value]].concat();
        all = match range.get(index).unwrap_or(&Err(0)) {
            Err(other) if *other >= index => return None,
            Err(other) => all.iter().map(|earlier| with(earlier, earlier[*other])).collect(),
            Ok(numbers) => {
                let each = |value| all.iter().map(move |earlier| with(earlier, value));
                values(numbers)?.into_iter().flat_map(each).take(MOST_LISTED as usize + 1).collect()
            }
        };
    }
    Some(all)
}

#[test]
fn a_range_gives_what_loops_give() {
    fuzz(|random| {
        let number = |random: &mut Random| match random.random_range(0..16) {
            0 => random.random_range(0..=1 << 32),
            1 => 1 << 32,
            2..6 => random.random_range(0..3),
            _ => random.random_range(0..40),
        };
        let descriptor = |random: &mut Random| match random.random_range(0..24) {
            length @ (0 | 5) => Ok(vec![1; length]),
            1..5 => Err(random.random_range(0..2)),
            other => Ok((0..=other % 4).map(|_| number(random)).collect()),
        };
        let range: Vec<Descriptor> =
            (0..random.random_range(0..4)).map(|_| descriptor(random)).collect();
        let spell = |descriptor: &Descriptor| match descriptor {
            Ok(numbers) => format!("{numbers:?}"),
            Err(index) => index.to_string(),
        };
        let spelt = format!("Range: [{}]", Vec::from_iter(range.iter().map(spell)).join(", "));
        match (read(&text("", "DataType: s", "", &spelt)), by_loops(&range)) {
            (config, Some(expected)) if expected.len() as u64 > MOST_LISTED => {
                assert!(config.is_none_or(|config| config.groups[0].sizes.count() > MOST_LISTED));
                true
            }
            (Some(Config { globals, groups, .. }), Some(expected)) => {
                let problems = groups[0].sizes.problems(&groups[0].kind, &globals);
                let sizes =
                    problems.iter().map(|gemm| sizes::tuple(gemm, &groups[0].kind)[..3].to_vec());
                assert_eq!(Vec::from_iter(sizes), expected, "{spelt}");
                assert_eq!(groups[0].sizes.count(), expected.len() as u64, "{spelt}");
                true
            }
            (config, expected) => {
                assert!(config.is_none() && expected.is_none(), "{spelt}");
                false
            }
        }
    });
}

#[test]
fn a_damaged_config_is_read_or_refused_with_a_place() {
    let words = "0|-1|1|4096|[]|{}|~|4294967296|[|]|&a |*a|é|: |- |\n|#|'|,|!|? |\t|<<: |---|%|\\";
    let (words, device) = (Vec::from_iter(words.split('|')), Device::typical_gpu());
    fuzz(|random| {
        let mut text = EXAMPLE.to_string();
        for _ in 0..random.random_range(1..3) {
            let digits = Vec::from_iter(text.match_indices(char::is_numeric).map(|(at, _)| at));
            let anywhere = text.floor_char_boundary(random.random_range(0..text.len()));
            let start = if random.random() { anywhere } else { *digits.choose(random).unwrap() };
            let end = text.floor_char_boundary(start + random.random_range(0..3));
            text.replace_range(start..end, words.choose(random).unwrap());
        }
        let Some(Config { globals, groups, .. }) = read(&text) else { return false };
        for group in groups.iter().filter(|group| group.sizes.count() <= MOST_LISTED) {
            let solutions =
                Vec::from_iter((0..group.fork.len()).flat_map(|index| solve(group, index)));
            assert_eq!(solutions.len() as u64, group.counts.valid, "{text}");
            for gemm in group.sizes.problems(&group.kind, &globals).iter().take(8) {
                problem::label(gemm, &group.kind);
                if problem::obstacle(gemm, &group.kind, &device).is_none() {
                    problem::instance(gemm, &group.kind, &globals).unwrap();
                    for solution in solutions
                        .iter()
                        .filter(|solution| solution.exclusion(gemm, &globals).is_none())
                    {
                        let _ = problem::product(gemm, &group.kind).plan(&device, &solution.params);
                    }
                }
            }
        }
        true
    });
}
