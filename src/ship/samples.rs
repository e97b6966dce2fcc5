//! Awkward problems, which some shipped variant should be able to do.

use graphrun_tune::Value;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::problems::CaseProblems;
use crate::input::Values;

/// Odd sizes, and multiples of 8 and of 64. The variables take them in turn.
const TYPICAL: [[i64; 3]; 3] = [[259, 131, 67], [200, 136, 72], [320, 192, 128]];
const SIZES: [i64; 16] = [1, 1, 1, 2, 3, 6, 8, 16, 20, 33, 48, 64, 100, 127, 256, 513];
const FACTORS: [f64; 4] = [-1.0, 0.0, 1.0, 3.0];
const MIXED_SAMPLES: usize = 400;
/// The most bytes of inputs and outputs in a sample whose sizes are all chosen freely.
const MOST_BYTES: f64 = (8 << 20) as f64;

/// A few problems that differ from `anchor` in every `free` variable.
pub fn typical(case: &CaseProblems, anchor: &Values, free: &[String]) -> Vec<Values> {
    let sample = |sizes: [i64; 3]| {
        let mut values = anchor.clone();
        for (number, name) in free.iter().enumerate() {
            values[name] =
                if case.is_size(name) { sizes[number % 3].into() } else { factor(case, name, 3.0) };
        }
        shrunk(case, values, free)
    };
    TYPICAL.map(sample).into()
}

/// The typical problems, the neighbours of the tuned ones, and many small ones in which each variable
/// is awkward in its own way.
pub fn all(case: &CaseProblems, anchor: &Values, free: &[String]) -> Vec<Values> {
    let mut samples = typical(case, anchor, free);
    let sizes = Vec::from_iter(free.iter().filter(|name| case.is_size(name)));
    for tuned in [case.tuned[0], case.tuned[case.tuned.len() - 1]] {
        for (&name, step) in sizes.iter().flat_map(|name| [(name, -1), (name, 1)]) {
            let mut values = samples[TYPICAL.len() - 1].clone();
            values[name] = (tuned.values[name].as_i64().unwrap_or(1) + step).max(1).into();
            samples.push(values);
        }
    }
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    for _ in 0..MIXED_SAMPLES {
        let mut values = anchor.clone();
        for name in free {
            if case.is_size(name) {
                values[name] = (*SIZES.choose(&mut random).unwrap_or(&1)).into();
            } else if random.random_bool(0.5) {
                values[name] = factor(case, name, *FACTORS.choose(&mut random).unwrap_or(&1.0));
            }
        }
        let values = shrunk(case, values, free);
        samples.extend((!samples.contains(&values)).then_some(values));
    }
    samples
}

fn factor(case: &CaseProblems, name: &str, number: f64) -> Value {
    if case.open[name].is_real() { number.into() } else { (number as i64).into() }
}

/// Halves the largest size until the problem is small, and keeps its remainder by 8.
fn shrunk(case: &CaseProblems, mut values: Values, free: &[String]) -> Values {
    while case.bytes(&values) > MOST_BYTES {
        let sizes = free
            .iter()
            .filter(|name| case.is_size(name))
            .filter_map(|name| Some((values[name].as_i64()?, name)));
        let Some((size @ 16.., name)) = sizes.max() else { break };
        values[name] = (size / 16 * 8 + size % 8).into();
    }
    values
}
