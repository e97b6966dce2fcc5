//! A Gaussian process that predicts a point's merit from the points evaluated so far.
//!
//! It uses only IEEE arithmetic in a fixed order and `libm`, never the platform's mathematics or a
//! threaded matrix library: a search must replay bit for bit on any machine.

use super::features::{Feature, features};
use crate::space::Parameter;

/// The prior for the variance of the noise, as a share of the signal's variance. `MIN_NOISE` is its
/// lower limit.
const NOISE: f32 = 0.005;
const MIN_NOISE: f32 = 0.001;
/// The further noise of a point whose merit is 0, at a [`focus`] of 1. A kernel can be slow for many
/// reasons, so a slow point says less about those around it than a fast one does.
const SLOW_NOISE: f32 = 3.0;
/// How much of the signal is a sum of each feature's own effect, for each unit of weight.
const ADDITIVE: f32 = 1.5;
/// The precision of each weight's log-normal prior.
const PRIOR_PRECISION: f32 = 0.7;
/// The steps of learning for each batch. The weights carry over between batches, so a few steps are
/// enough.
const LEARNING_STEPS: usize = 8;
/// After choosing a candidate, the search pretends that it was this many standard deviations worse
/// than predicted, so that the next one is chosen somewhere else.
const PESSIMISM: f32 = 1.0;

/// The merit that a unit of a prior's hint is expected to add, and how much evidence that
/// expectation counts as.
const FIRST_TRUST: f32 = 0.04;
const FIRST_TRUST_WEIGHT: f32 = 30.0;

/// How much the model favours the best of this many points over the others. With few, it can only
/// hope to improve on the best. With many, it can also map the poor regions, which may hide a peak.
pub(super) fn focus(points: usize) -> f32 {
    16.0 / points.min(100) as f32
}

/// Points as the model sees them: a column for each feature.
struct Points {
    columns: Vec<Vec<f32>>,
    len: usize,
}

/// The features, and what has been learnt of their importance.
pub(super) struct Model {
    features: Vec<Feature>,
    /// A weight for each feature, then the noise.
    weights: Vec<f32>,
    priors: Vec<f32>,
}

impl Model {
    pub fn new(params: &[Parameter]) -> Self {
        let features = features(params);
        let varying = params.iter().filter(|param| param.values.len() > 1).count() as f32;
        let priors: Vec<_> =
            features.iter().map(|feature| feature.prior / varying).chain([NOISE]).collect();
        Self { features, weights: priors.clone(), priors }
    }

    /// Moves the weights towards the most probable ones, by resilient propagation, and conditions
    /// on the `merits` of the points with these coordinates.
    pub fn fit(&mut self, known: &[&[u32]], merits: &[f32], hints: &[f32]) -> Fit<'_> {
        let mut steps = vec![0.5; self.weights.len()];
        let mut previous = vec![0.0; self.weights.len()];
        for _ in 0..LEARNING_STEPS {
            let gradient = Fit::new(self, known, merits, hints).gradient();
            for (at, weight) in self.weights.iter_mut().enumerate() {
                let slope = gradient[at] * *weight
                    - PRIOR_PRECISION * libm::logf(*weight / self.priors[at]);
                if slope * previous[at] < 0.0 {
                    steps[at] /= 2.0;
                }
                previous[at] = slope;
                *weight *= if slope > 0.0 { 1.0 + steps[at] } else { 1.0 / (1.0 + steps[at]) };
            }
        }
        Fit::new(self, known, merits, hints)
    }

    fn noise(&self) -> f32 {
        self.weights[self.features.len()] + MIN_NOISE
    }

    fn points(&self, coordinates: &[&[u32]]) -> Points {
        let column = |feature: &Feature| {
            coordinates
                .iter()
                .map(|point| feature.of_choice[point[feature.param] as usize])
                .collect()
        };
        Points { columns: self.features.iter().map(column).collect(), len: coordinates.len() }
    }

    /// The weighted distances from one point of `from` to the first `len` of `to`.
    fn distances(&self, from: &Points, point: usize, to: &Points, len: usize) -> Vec<f32> {
        let mut row = vec![0.0; len];
        for (at, feature) in self.features.iter().enumerate() {
            feature.add_distances(
                self.weights[at],
                from.columns[at][point],
                &to.columns[at],
                &mut row,
            );
        }
        row
    }

    /// The signal's variance at any point.
    fn signal(&self) -> f32 {
        1.0 + ADDITIVE * self.weights[..self.features.len()].iter().sum::<f32>()
    }

    /// The covariances of points at these distances. One part is rational quadratic, which mixes
    /// short and long ranges. The other falls in a straight line, so it is a sum over the features:
    /// what a few points tell of one parameter then holds whatever the others are.
    fn covariances(&self, mut distances: Vec<f32>) -> Vec<f32> {
        let additive = self.signal() - 1.0;
        for entry in &mut distances {
            let root = 1.0 / (1.0 + *entry / 2.0);
            *entry = root * root + additive - ADDITIVE * *entry;
        }
        distances
    }
}

/// The model conditioned on some points.
pub(super) struct Fit<'a> {
    model: &'a Model,
    known: Points,
    /// The distances between the known points, below the diagonal.
    distances: Vec<Vec<f32>>,
    /// The rows of the inverse of their covariances' Cholesky factor.
    whitener: Vec<Vec<f32>>,
    /// The merits minus `mean`, whitened.
    residuals: Vec<f32>,
    mean: f32,
    /// How much merit a unit of the prior's hint adds.
    trust: f32,
    variance: f32,
}

impl<'a> Fit<'a> {
    fn new(model: &'a Model, known: &[&[u32]], merits: &[f32], hints: &[f32]) -> Self {
        let known = model.points(known);
        let distances: Vec<_> =
            (0..known.len).map(|i| model.distances(&known, i, &known, i)).collect();
        let mut whitener: Vec<Vec<f32>> = Vec::new();
        for (distances, merit) in distances.iter().zip(merits) {
            let covariances = model.covariances(distances.clone());
            let factor: Vec<_> = whitener.iter().map(|row| dot(row, &covariances)).collect();
            let noise =
                model.noise() + SLOW_NOISE * focus(known.len) * (1.0 - merit) * (1.0 - merit);
            let pivot = 1.0 / ((model.signal() - dot(&factor, &factor)).max(0.0) + noise).sqrt();
            let mut row =
                combination(factor.iter().map(|entry| -entry * pivot), &whitener, factor.len());
            row.push(pivot);
            whitener.push(row);
        }
        let ones: Vec<f32> = whitener.iter().map(|row| row.iter().sum()).collect();
        let mut residuals: Vec<_> = whitener.iter().map(|row| dot(row, merits)).collect();
        let mut hints: Vec<_> = whitener.iter().map(|row| dot(row, hints)).collect();
        let [mean_merit, mean_hint] = [&mut residuals, &mut hints].map(|values| {
            let mean = dot(&ones, values) / dot(&ones, &ones);
            add_scaled(values, -mean, &ones);
            mean
        });
        let agreement = dot(&hints, &residuals) + FIRST_TRUST_WEIGHT * FIRST_TRUST;
        let trust = (agreement / (dot(&hints, &hints) + FIRST_TRUST_WEIGHT)).max(0.0);
        add_scaled(&mut residuals, -trust, &hints);
        let mean = mean_merit - trust * mean_hint;
        let variance = (dot(&residuals, &residuals) / known.len as f32).max(1e-9);
        Self { model, known, distances, whitener, residuals, mean, trust, variance }
    }

    /// The derivative of the log-likelihood by each weight.
    fn gradient(&self) -> Vec<f32> {
        let features = &self.model.features;
        let dual = combination(self.residuals.iter().copied(), &self.whitener, self.known.len);
        let mut gradient = vec![0.0; features.len() + 1];
        let mut distances = Vec::new();
        for (i, apart) in self.distances.iter().enumerate() {
            // `slopes` holds the derivative by each covariance in row i, and then that by each
            // distance.
            let below = &self.whitener[i..];
            let mut slopes = combination(below.iter().map(|row| -row[i]), below, i + 1);
            add_scaled(&mut slopes, dual[i] / self.variance, &dual);
            gradient[features.len()] += slopes[i] / 2.0;
            // Every weight adds alike to all covariances, besides its share of the distances.
            let by_signal = ADDITIVE * (slopes[..i].iter().sum::<f32>() + slopes[i] / 2.0);
            for (slope, distance) in slopes.iter_mut().zip(apart) {
                let root = 1.0 / (1.0 + distance / 2.0);
                *slope *= -(root * root * root + ADDITIVE);
            }
            for ((feature, column), sum) in
                features.iter().zip(&self.known.columns).zip(&mut gradient)
            {
                distances.clear();
                distances.resize(i, 0.0);
                feature.add_distances(1.0, column[i], column, &mut distances);
                *sum += by_signal + dot(&slopes, &distances);
            }
        }
        gradient
    }

    pub fn forecast(&self, candidates: &[&[u32]], hints: &[f32]) -> Forecast<'a> {
        let (model, points) = (self.model, self.model.points(candidates));
        let len = points.len;
        let covariances: Vec<_> = (0..self.known.len)
            .map(|i| model.covariances(model.distances(&self.known, i, &points, len)))
            .collect();
        let mut forecast = Forecast {
            model,
            points,
            means: hints.iter().map(|hint| self.mean + self.trust * hint).collect(),
            unexplained: vec![model.signal(); len],
            factors: Vec::new(),
            deviation: self.variance.sqrt(),
        };
        for (row, &residual) in self.whitener.iter().zip(&self.residuals) {
            forecast.condition(combination(row.iter().copied(), &covariances, len), residual);
        }
        forecast
    }
}

/// The joint prediction for some candidates.
pub(super) struct Forecast<'a> {
    model: &'a Model,
    points: Points,
    means: Vec<f32>,
    /// The part of each candidate's variance that the known points do not explain.
    unexplained: Vec<f32>,
    /// For each known point, how much it explains of each candidate.
    factors: Vec<Vec<f32>>,
    deviation: f32,
}

impl Forecast<'_> {
    fn condition(&mut self, factor: Vec<f32>, residual: f32) {
        add_scaled(&mut self.means, residual, &factor);
        self.unexplained.iter_mut().zip(&factor).for_each(|(part, entry)| *part -= entry * entry);
        self.factors.push(factor);
    }

    /// Takes into account that a candidate is about to be evaluated.
    pub fn assume_evaluated(&mut self, candidate: usize) {
        let Self { model, points, .. } = self;
        let mut factor = model.covariances(model.distances(points, candidate, points, points.len));
        self.factors
            .iter()
            .for_each(|earlier| add_scaled(&mut factor, -earlier[candidate], earlier));
        let pivot = 1.0 / (self.unexplained[candidate].max(0.0) + self.model.noise()).sqrt();
        factor.iter_mut().for_each(|entry| *entry *= pivot);
        self.condition(factor, -PESSIMISM * self.deviation);
    }

    /// A number proportional to a candidate's expected improvement on `best`. The model's errors
    /// are taken to be logistic, with heavier tails than normal ones, because kernels often
    /// surprise. They are taken to be `caution` times as large as usual.
    pub fn expected_improvement(&self, candidate: usize, best: f32, caution: f32) -> f32 {
        /// The logistic scale for a standard deviation of 1. The exact value is 0.55, but a model
        /// that is fitted to points of its own choosing is too confident.
        const SCALE: f32 = 0.9;
        let scale =
            (SCALE * caution * self.deviation * self.unexplained[candidate].max(0.0).sqrt())
                .max(1e-9);
        let gain = self.means[candidate] - best;
        gain.max(0.0) + scale * libm::log1pf(libm::expf(-gain.abs() / scale))
    }
}

fn add_scaled(sum: &mut [f32], scale: f32, row: &[f32]) {
    sum.iter_mut().zip(row).for_each(|(sum, entry)| *sum += scale * entry);
}

/// The first `len` entries of a weighted sum of rows.
fn combination(scales: impl Iterator<Item = f32>, rows: &[Vec<f32>], len: usize) -> Vec<f32> {
    let mut sum = vec![0.0; len];
    scales.zip(rows).for_each(|(scale, row)| add_scaled(&mut sum, scale, row));
    sum
}

/// The dot product over the length of the shorter slice. It sums in eight lanes, so that it
/// vectorises.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let len = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) = (a[..len].as_chunks::<8>(), b[..len].as_chunks::<8>());
    let mut lanes = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| lanes[lane] += a[lane] * b[lane]);
    }
    lanes.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}
