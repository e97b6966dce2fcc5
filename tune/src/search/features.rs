//! The ways in which two values of a parameter can differ. The model learns how much each matters.

use crate::space::{Parameter, ascending};

/// One property of a parameter's values, such as their size.
pub(super) struct Feature {
    pub param: usize,
    /// A number for each of the parameter's values. Ordered ones run from 0 to 1.
    pub of_choice: Vec<f32>,
    /// Whether close numbers mean similar values. Otherwise only equal numbers do.
    ordered: bool,
    /// The feature's weight before anything has been evaluated.
    pub prior: f32,
}

impl Feature {
    /// Adds to each of `sums` the weighted distance between `from` and the matching entry of `to`.
    pub fn add_distances(&self, weight: f32, from: f32, to: &[f32], sums: &mut [f32]) {
        let pairs = sums.iter_mut().zip(to);
        if self.ordered {
            pairs.for_each(|(sum, &to)| *sum += weight * (from - to).abs());
        } else {
            pairs.for_each(|(sum, &to)| *sum += if from == to { 0.0 } else { weight });
        }
    }
}

/// The features of every parameter that has several values. One feature tells the values apart. A
/// parameter with three or more numbers also has their size, and whether each is a power of two, as
/// the widths of hardware are.
pub(super) fn features(params: &[Parameter]) -> Vec<Feature> {
    let mut features = Vec::new();
    for (position, param) in params.iter().enumerate().filter(|(_, param)| param.values.len() > 1) {
        let mut add = |of_choice, ordered, prior| {
            features.push(Feature { param: position, of_choice, ordered, prior });
        };
        let identity = (0..param.values.len()).map(|choice| choice as f32).collect();
        let Some(sizes) = sizes(param) else {
            add(identity, false, 0.5);
            continue;
        };
        add(identity, false, 0.17);
        add(sizes, true, 1.65);
        let is_round = |value: &crate::Value| value.as_i64().is_some_and(|n| n.count_ones() <= 1);
        let round: Vec<_> = param.values.iter().map(|value| f32::from(is_round(value))).collect();
        if round.iter().any(|&flag| flag != round[0]) {
            add(round, false, 0.33);
        }
    }
    features
}

/// The positions of a parameter's values, from the least value to the greatest.
pub(super) fn ascending_choices(param: &Parameter) -> Vec<u32> {
    let mut choices: Vec<_> = (0..param.values.len() as u32).collect();
    choices.sort_by(|&a, &b| ascending(&param.values[a as usize], &param.values[b as usize]));
    choices
}

/// Each value's size, from 0 to 1: its logarithm if all values are positive, and else its rank.
fn sizes(param: &Parameter) -> Option<Vec<f32>> {
    let numbers: Vec<_> = param.values.iter().map(|value| value.as_f64()).collect::<Option<_>>()?;
    let order = ascending_choices(param);
    let [least, _, .., greatest] = order[..] else { return None };
    let logarithm = |choice: u32| libm::log(numbers[choice as usize] / numbers[least as usize]);
    let logarithmic = numbers[least as usize] > 0.0 && logarithm(greatest).is_normal();
    let mut sizes = vec![0.0; order.len()];
    for (rank, &choice) in order.iter().enumerate() {
        let rank = rank as f64 / (order.len() - 1) as f64;
        let size = if logarithmic { logarithm(choice) / logarithm(greatest) } else { rank };
        sizes[choice as usize] = size as f32;
    }
    Some(sizes)
}
