//! Statistics for a few noisy samples. Noise only ever adds time, so nothing here assumes a normal
//! distribution.

/// The fewest samples that give a 95% confidence interval of the median. The range of five covers
/// the median with a probability of only 93.75%.
pub const CONFIDENT_SAMPLES: usize = 6;

fn sorted(samples: &[f64]) -> Vec<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

/// Returns the median, or `None` if there are no samples.
pub fn median(samples: &[f64]) -> Option<f64> {
    let (sorted, last) = (sorted(samples), samples.len().checked_sub(1)?);
    Some(sorted[last / 2].midpoint(sorted[last.div_ceil(2)]))
}

/// An interval for the median, from the samples' ranks. Below nine samples it is their range. Its
/// confidence is at least 95% if there are [`CONFIDENT_SAMPLES`] or more.
pub fn interval(samples: &[f64]) -> Option<[f64; 2]> {
    let (sorted, last) = (sorted(samples), samples.len().checked_sub(1)?);
    let outside = ((last as f64 - 1.96 * (samples.len() as f64).sqrt()) / 2.0) as usize;
    Some([sorted[outside], sorted[last - outside]])
}

/// Returns the sample that this share of the samples lies below, and a 95% confidence interval for
/// it that is taken from their ranks.
pub fn quantile(samples: &[f64], share: f64) -> Option<(f64, [f64; 2])> {
    let (sorted, last) = (sorted(samples), samples.len().checked_sub(1)?);
    let rank = last as f64 * share;
    let reach = 1.96 * (samples.len() as f64 * share * (1.0 - share)).sqrt();
    let at = |rank: f64| sorted[(rank as usize).min(last)];
    Some((at(rank.round()), [at(rank - reach), at((rank + reach).ceil())]))
}

/// Returns the mean without the lowest and the highest fifth, and how far from it the truth may lie.
/// It lies further above, or further below, each with a chance of about `risk`.
pub fn trimmed_mean(samples: &[f64], risk: f64) -> Option<(f64, f64)> {
    let (sorted, cut) = (sorted(samples), samples.len() / 5);
    let kept = Some(&sorted[cut..sorted.len() - cut]).filter(|kept| kept.len() > 2)?;
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    // This is Yuen's standard error, for which the samples that were cut count as the nearest kept one.
    let clamped =
        Vec::from_iter(sorted.iter().map(|sample| sample.clamp(kept[0], kept[kept.len() - 1])));
    let (centre, freedom) = (mean(&clamped), kept.len() as f64 - 1.0);
    let squares: f64 = clamped.iter().map(|sample| (sample - centre).powi(2)).sum();
    let error = (squares / (freedom * (freedom + 1.0))).sqrt();
    Some((mean(kept), student_quantile(risk, freedom) * error))
}

/// The value that Student's t exceeds with a small chance, from the normal distribution's tail.
fn student_quantile(chance: f64, freedom: f64) -> f64 {
    let tail = -2.0 * chance.ln();
    let normal_squared = tail - (std::f64::consts::TAU * tail).ln();
    (freedom * (normal_squared * (freedom - 1.5) / (freedom - 1.0).powi(2)).exp_m1()).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_covers_95_percent_from_six_samples_on() {
        for count in 1..=400 {
            let [outside, _] = interval(&Vec::from_iter((0..count).map(|n| n as f64))).unwrap();
            // The interval misses the median if at most `outside` samples lie on one side of it.
            let (mut chance, mut misses) = (0.5_f64.powi(count as i32), 0.0);
            for below in 0..=outside as usize {
                misses += 2.0 * chance;
                chance *= (count - below) as f64 / (below + 1) as f64;
            }
            assert_eq!(misses <= 0.05, count >= CONFIDENT_SAMPLES, "{count}");
        }
    }

    #[test]
    fn the_quantiles_are_near_those_of_the_tables() {
        for (chance, freedom, listed) in
            [(0.005, 3.0, 5.841), (0.001, 10.0, 4.144), (0.0005, 120.0, 3.373)]
        {
            assert!((student_quantile(chance, freedom) / listed - 1.0).abs() < 0.08, "{freedom}");
        }
    }

    #[test]
    fn the_median_and_its_interval() {
        assert_eq!(median(&[]), None);
        assert_eq!(median(&[4.0, 1.0, 2.0, 9.0]), Some(3.0));
        assert_eq!(interval(&[4.0, 1.0, 2.0]), Some([1.0, 4.0]));
        // Binomial tables give ranks 40 and 61 of 100.
        assert_eq!(interval(&Vec::from_iter((1..=100).map(f64::from))), Some([40.0, 61.0]));
    }
}
