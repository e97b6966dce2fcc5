//! Decides how many times to run a job: until its median is steady, until it is clearly slow, or
//! until its time is up.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::model::job::Timing;
use crate::model::measurement::Samples;

/// A trial stops once the uncertainty of its median is about this share of the median.
const PRECISION: f64 = 0.005;
/// The fewest and the most samples of a trial, and the time that they may add up to.
const TRIAL_SAMPLES: (usize, usize) = (5, 30);
const TRIAL_MS: f64 = 150.0;
/// The same limits for the rounds of a race, and for a race that is prolonged.
const RACE_ROUNDS: (usize, usize) = (9, 60);
const RACE_MS: f64 = 2000.0;
const PROLONGED_ROUNDS: usize = 400;
const PROLONGED_MS: f64 = 150.0;
const MOST_PROLONGING: Duration = Duration::from_millis(500);
/// A job that takes this long needs no warm-up, and gets fewer samples.
const LONG_MS: f64 = 250.0;
const LONG_TRIAL_SAMPLES: usize = 3;
/// The range of fewer samples than this covers the median with less than 95% confidence.
const LONG_RACE_ROUNDS: usize = 6;
/// A job is beaten if it takes this many times as long as the best, with the steadiest and with the
/// noisiest samples. It is hopeless at the next factor.
const BEATEN: (f64, f64) = (1.1, 1.5);
const HOPELESS: f64 = 3.0;
/// A steady trial stops after this long, even if the timing asks for more samples.
const KNOWN_MS: f64 = 20.0;
/// A single sample below this time may be slow only because the machine was busy.
const HICCUP_MS: f64 = 8.0;
/// About how long a trial's warm-up takes.
const WARMUP_MS: f64 = 5.0;

/// Runs the job with this index once, and returns its milliseconds.
pub type Sample<'a, E> = dyn FnMut(usize) -> Result<f64, E> + 'a;

fn is_steady(times: &[f64]) -> bool {
    let mut sorted = times.to_vec();
    sorted.sort_by(f64::total_cmp);
    let quantile = |quarters: usize| sorted[(sorted.len() - 1) * quarters / 4];
    (quantile(3) - quantile(1)) / (sorted.len() as f64).sqrt() <= PRECISION * quantile(2)
}

/// Whether a job with this time is far behind the best so far.
pub(crate) fn is_hopeless(time_ms: f64, best_ms: Option<f64>) -> bool {
    best_ms.is_some_and(|best_ms| time_ms > HOPELESS * best_ms)
}

/// Whether a job with these samples is behind one that takes `best_ms`. The steadier they are, the
/// less it takes.
fn is_beaten(times_ms: &[f64], best_ms: f64) -> bool {
    let fastest = times_ms.iter().copied().fold(f64::INFINITY, f64::min);
    let spread = times_ms.iter().copied().fold(0.0, f64::max) / fastest - 1.0;
    fastest > best_ms * (BEATEN.0 + 10.0 * spread).min(BEATEN.1)
}

/// Times the only job of a trial. `first_ms` is how long its checked launch took; that launch also
/// counts as one warm-up. A job that is clearly behind `best_ms` is cut short, however many samples
/// the timing asks for.
pub fn trial<E>(
    timing: &Timing,
    first_ms: f64,
    best_ms: Option<f64>,
    sample: &mut Sample<E>,
) -> Result<Samples, E> {
    let by_default =
        if first_ms < LONG_MS { (WARMUP_MS / first_ms.max(1e-3)).min(5.0) as u32 } else { 0 };
    let (warmups, mut all) = (timing.warmup.unwrap_or(by_default) as usize, Vec::new());
    loop {
        all.push(sample(0)?);
        let times_ms = &all[warmups.min(all.len())..];
        let (count, spent) = (times_ms.len(), times_ms.iter().sum::<f64>());
        let fastest = all.iter().copied().fold(f64::INFINITY, f64::min);
        let least = if fastest < LONG_MS { TRIAL_SAMPLES.0 } else { LONG_TRIAL_SAMPLES };
        let enough = match timing.repeats {
            Some(repeats) => count >= repeats.max(1) as usize,
            None => {
                count >= least
                    && (count >= TRIAL_SAMPLES.1 || spent > TRIAL_MS || is_steady(times_ms))
            }
        };
        // Noise only ever adds time, so a job is slow only if even its fastest sample is.
        let is_slow = (is_hopeless(fastest, best_ms) && (all.len() > 1 || fastest > HICCUP_MS))
            || (count >= 3 && best_ms.is_some_and(|best_ms| is_beaten(times_ms, best_ms)));
        // Further samples of a steady job would tell nothing. If it is among the best, the finals take them.
        let is_known = count >= least && spent > KNOWN_MS && is_steady(times_ms);
        if enough || is_slow || is_known {
            let times_ms = if times_ms.is_empty() { vec![fastest] } else { times_ms.into() };
            return Ok(Samples { times_ms, cut_short: !enough, processor: None });
        }
    }
}

/// Times several jobs in turn, so that slowly changing noise affects all of them alike. A job that
/// drops out is marked as cut short.
pub fn race<E>(jobs: usize, timing: &Timing, sample: &mut Sample<E>) -> Result<Vec<Samples>, E> {
    let mut all = vec![Samples::default(); jobs];
    let (mut spent, mut order) = (0.0, Vec::from_iter(0..jobs));
    let mut random = Xoshiro256PlusPlus::seed_from_u64(RandomState::new().hash_one(jobs));
    for round in 0..timing.repeats.map_or(RACE_ROUNDS.1, |repeats| repeats.max(1) as usize) {
        // A random order cannot fall into step with any other rhythm of the machine.
        order.shuffle(&mut random);
        for &job in &order {
            let warmups = if round == 0 { timing.warmup.unwrap_or(1).max(1) } else { 0 };
            for _ in 0..warmups {
                sample(job)?;
            }
            let time = sample(job)?;
            all[job].times_ms.push(time);
            spent += time;
        }
        let mean_ms =
            spent / all.iter().map(|samples| samples.times_ms.len()).sum::<usize>() as f64;
        let least = if mean_ms < LONG_MS { RACE_ROUNDS.0 } else { LONG_RACE_ROUNDS };
        if timing.drops_beaten && round + 1 >= least {
            let medians = order.iter().filter_map(|job| all[*job].median());
            let best_ms = medians.fold(f64::INFINITY, f64::min);
            order
                .iter()
                .for_each(|job| all[*job].cut_short = is_beaten(&all[*job].times_ms, best_ms));
            order.retain(|job| !all[*job].cut_short);
        }
        let steady =
            round + 1 >= 2 * least && order.iter().all(|job| is_steady(&all[*job].times_ms));
        if timing.repeats.is_none() && round + 1 >= least && (spent > RACE_MS || steady) {
            break;
        }
    }
    Ok(all)
}

/// Adds rounds to a race that was over so soon that one burst of noise could have covered it all.
pub(crate) fn prolong<E>(all: &mut [Samples], sample: &mut Sample<E>) -> Result<(), E> {
    let start = Instant::now();
    let mut spent: f64 = all.iter().flat_map(|samples| &samples.times_ms).sum();
    while spent < PROLONGED_MS
        && start.elapsed() < MOST_PROLONGING
        && all.first().is_some_and(|samples| samples.times_ms.len() < PROLONGED_ROUNDS)
    {
        for (job, samples) in all.iter_mut().enumerate() {
            let time = sample(job)?;
            samples.times_ms.push(time);
            spent += time;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sampled(times: &[f64], best_ms: Option<f64>) -> Result<Samples, ()> {
        let mut times = times.iter().cycle();
        trial(&Timing::default(), 100.0, best_ms, &mut |_| Ok(*times.next().unwrap()))
    }

    #[test]
    fn noise_gets_more_samples() {
        assert_eq!(sampled(&[1.0], None).unwrap().times_ms.len(), 5);
        assert_eq!(sampled(&[1.0, 1.3, 1.6], None).unwrap().times_ms.len(), 30);
    }

    #[test]
    fn a_clearly_slow_job_is_cut_short_but_one_hiccup_is_forgiven() {
        assert_eq!(
            sampled(&[9.0], Some(1.0)).unwrap(),
            Samples { times_ms: vec![9.0], cut_short: true, processor: None }
        );
        assert!(!sampled(&[7.0, 1.0, 1.0, 1.0], Some(1.0)).unwrap().cut_short);
    }

    #[test]
    fn a_hopeless_job_costs_one_sample_however_many_are_asked_for() {
        let (timing, mut launches) =
            (Timing { warmup: Some(9), repeats: Some(32), ..Timing::default() }, 0);
        let samples = trial::<()>(&timing, 50.0, Some(2.0), &mut |_| {
            launches += 1;
            Ok(50.0)
        });
        assert_eq!((launches, samples.unwrap().times_ms), (1, vec![50.0]));
    }

    #[test]
    fn a_long_job_gets_enough_rounds_for_a_95_percent_interval() {
        assert_eq!(sampled(&[900.0], None).unwrap().times_ms.len(), 3);
        let all = race::<()>(2, &Timing::default(), &mut |_| Ok(900.0)).unwrap();
        assert_eq!(all[0].times_ms.len(), 6);
    }

    #[test]
    fn only_a_short_race_is_prolonged() {
        for (time, count) in [(0.01, 400), (1.0, 150), (20.0, 18)] {
            let mut all = race::<()>(1, &Timing::default(), &mut |_| Ok(time)).unwrap();
            prolong::<()>(&mut all, &mut |_| Ok(time)).unwrap();
            assert_eq!(all[0].times_ms.len(), count);
        }
    }

    #[test]
    fn a_beaten_finalist_drops_out_but_a_close_one_does_not() {
        let timing = Timing { repeats: Some(32), drops_beaten: true, ..Timing::default() };
        let all = race::<()>(3, &timing, &mut |job| Ok([1.0, 1.05, 1.2][job])).unwrap();
        assert_eq!(Vec::from_iter(all.iter().map(|samples| samples.times_ms.len())), [32, 32, 9]);
    }

    #[test]
    fn a_race_interleaves() {
        let mut order = Vec::new();
        let all = race::<()>(3, &Timing::default(), &mut |job| {
            order.push(job);
            Ok(1.0 + job as f64)
        });
        assert_eq!(all.unwrap()[2].times_ms, [3.0; 18]);
        assert!(order[6..].chunks(3).all(|round| (0..3).all(|job| round.contains(&job))));
    }
}
