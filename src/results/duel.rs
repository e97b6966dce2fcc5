//! Decides whether new code is slower than old code, from samples that were taken in turns.
//!
//! Each pair of samples gives one ratio, so noise that lasts longer than a pair cancels out. The
//! estimate is the trimmed mean of the ratios' logarithms, which a few disturbed pairs do not move.
//!
//! A duel is no node. Each winner leaves its launches, or its command, in the store under `Best::work`,
//! and a run that has `Rivals`, such as `compare` or `--watch`, times those beside its own winners.

use std::time::Instant;

use graphrun_kernels::worker::Samples;

use super::statistics;
use super::time_change::{DISTURBED, Pace, TimeBasis, TimeChange};

/// The chance that any interval of a whole comparison misses the truth.
const RISK: f64 = 0.01;
/// Fewer pairs than this say too little about their own noise.
const LEAST_PAIRS: usize = 6;
const MOST_ROUNDS_AT_ONCE: usize = 2000;
/// No timing tells a change of less than this many percent from none.
const SMALLEST_CHANGE: f64 = 0.5;

#[derive(Clone, Copy)]
pub struct DuelRules {
    /// The smallest change that matters, in percent.
    pub threshold: f64,
    pub seconds: f64,
    /// How many duels share the risk of a false alarm.
    pub duels: usize,
}

/// What became of an attempt to time an old and a new winner in turns.
#[derive(Clone)]
pub enum Duel {
    EqualCode,
    Timed(PairedTimes),
    /// The two could not be timed together, for this reason.
    Impossible(String),
}

#[derive(Clone)]
pub struct PairedTimes {
    /// The medians of the old and of the new code.
    pub times_ms: [f64; 2],
    pub change: TimeChange,
    pub pace: Pace,
}

/// Asks for rounds of samples until the verdict is sure, or the time is up.
pub struct Referee {
    rules: DuelRules,
    start: Instant,
    /// The seconds that had passed when the last rounds were in, and that one of those took.
    spent: f64,
    round_seconds: f64,
    looks: usize,
    elapsed: [Vec<f64>; 2],
    processor: [Vec<f64>; 2],
    is_disturbed: bool,
}

impl Duel {
    /// Holds a duel. `take_turns` gives the referee the samples that it asks for, and `stored_ms` are
    /// the two times as they were measured apart.
    pub fn hold(
        rules: DuelRules,
        stored_ms: [f64; 2],
        take_turns: impl FnOnce(&mut Referee) -> anyhow::Result<()>,
    ) -> Self {
        let mut referee = Referee::new(rules, (stored_ms[0] + stored_ms[1]) / 1e3);
        // Each of the first two batches starts with a warm-up.
        if referee.round_seconds * (LEAST_PAIRS + 2) as f64 > rules.seconds {
            return Self::Impossible("the time limit allows too few runs".into());
        }
        match take_turns(&mut referee).map(|()| referee.verdict()) {
            Ok(Some(paired)) => Self::Timed(paired),
            Ok(None) => Self::Impossible("the runs gave no times".into()),
            Err(error) => Self::Impossible(format!("{error:#}").lines().take(1).collect()),
        }
    }
}

impl Referee {
    fn new(rules: DuelRules, round_seconds: f64) -> Self {
        let (spent, looks, elapsed, processor, is_disturbed) = Default::default();
        let start = Instant::now();
        Self { rules, start, spent, round_seconds, looks, elapsed, processor, is_disturbed }
    }

    /// How many more samples of each side to take. The number of pairs doubles with each look.
    pub fn next_rounds(&self) -> Option<u32> {
        if self.looks < 2 {
            return Some(LEAST_PAIRS as u32 / 2);
        }
        let fit = ((self.rules.seconds - self.spent) / self.round_seconds - 1.0) as usize;
        let rounds = self.elapsed[0].len().min(fit).min(MOST_ROUNDS_AT_ONCE);
        (rounds > 0 && self.verdict()?.pace == Pace::Unsure).then_some(rounds as u32)
    }

    /// Takes the samples of the old and of the new code, from the same rounds.
    pub fn add(&mut self, sides: [Samples; 2]) {
        let before = std::mem::replace(&mut self.spent, self.start.elapsed().as_secs_f64());
        self.round_seconds = (self.spent - before) / (sides[0].times_ms.len() + 1) as f64;
        self.looks += 1;
        for (side, Samples { times_ms, processor, .. }) in sides.into_iter().enumerate() {
            self.elapsed[side].extend(times_ms);
            if let Some(processor) = processor {
                self.is_disturbed |= processor.waited > DISTURBED;
                self.processor[side].extend(processor.samples_ms);
            }
        }
    }

    /// On a busy CPU, waiting blurs the elapsed times. They still come first, since processor time
    /// does not show a loss of parallelism.
    fn verdict(&self) -> Option<PairedTimes> {
        let elapsed = self.judge(&self.elapsed, TimeBasis::Elapsed)?;
        let processor =
            self.judge(&self.processor, TimeBasis::Processor).filter(|_| self.is_disturbed);
        let is_late = self.spent > self.rules.seconds / 2.0;
        let (change, pace) = match (elapsed.1, processor) {
            // A driver's new threads share a core for a moment, which hides a loss of parallelism.
            (Pace::Unchanged, Some(_)) if self.spent < self.rules.seconds / 8.0 => {
                (elapsed.0, Pace::Unsure)
            }
            (Pace::Unchanged, Some((_, Pace::Unsure))) if !is_late => (elapsed.0, Pace::Unsure),
            (Pace::Unchanged, Some(used @ (_, Pace::Slower | Pace::Faster))) => used,
            (Pace::Unsure, Some(used)) if is_late => used,
            _ => elapsed,
        };
        let [old, new] = self.elapsed.each_ref().map(|times| statistics::median(times));
        Some(PairedTimes { times_ms: [old?, new?], change, pace })
    }

    fn judge(&self, [old, new]: &[Vec<f64>; 2], basis: TimeBasis) -> Option<(TimeChange, Pace)> {
        let ratios = old.iter().zip(new).map(|(old, new)| (new / old).ln());
        let ratios = Vec::from_iter(ratios.filter(|ratio| ratio.is_finite()));
        // The risks of all the looks add up to that of one duel.
        let risk = RISK / (self.rules.duels.max(1) * self.looks * (self.looks - 1).max(1)) as f64;
        let (mean, reach) =
            statistics::trimmed_mean(&ratios, risk).filter(|_| ratios.len() >= LEAST_PAIRS)?;
        let [percent, low, high] =
            [mean, mean - reach, mean + reach].map(|log| 100.0 * log.exp_m1());
        let threshold = self.rules.threshold.max(SMALLEST_CHANGE);
        let pace = if percent > threshold && low > threshold / 2.0 {
            Pace::Slower
        } else if percent < -threshold && high < -threshold / 2.0 {
            Pace::Faster
        } else if percent.abs() <= threshold && high.max(-low) < 1.5 * threshold {
            Pace::Unchanged
        } else {
            Pace::Unsure
        };
        Some((TimeChange { percent, interval_percent: [low, high], basis }, pace))
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    /// The verdicts of 200 duels, on a machine whose speed wanders and which stalls now and then.
    fn verdicts(slowdown: f64, most_looks: usize) -> Vec<Pace> {
        let duel = |seed| {
            let (mut random, mut speed) = (Xoshiro256PlusPlus::seed_from_u64(seed), 1.0_f64);
            let mut referee =
                Referee::new(DuelRules { threshold: 5.0, seconds: 1e3, duels: 1 }, 0.0);
            while let Some(rounds) = referee.next_rounds().filter(|_| referee.looks < most_looks) {
                let mut sides = [Samples::default(), Samples::default()];
                for _ in 0..rounds {
                    speed = (speed * random.random_range(0.9..1.1)).clamp(0.3, 3.0);
                    for (side, work) in sides.iter_mut().zip([1.0, slowdown]) {
                        let stall = if random.random_bool(0.1) { 4.0 } else { 0.0 };
                        side.times_ms.push(work * speed * random.random_range(1.0..1.3) + stall);
                    }
                }
                referee.add(sides);
            }
            referee.verdict().unwrap().pace
        };
        (0..200).map(duel).collect()
    }

    fn count(verdicts: &[Pace], pace: Pace) -> usize {
        verdicts.iter().filter(|verdict| **verdict == pace).count()
    }

    #[test]
    fn noise_raises_at_most_one_alarm_in_100_and_hides_no_change() {
        let equal = verdicts(1.0, 10);
        assert!(count(&equal, Pace::Slower) <= 2);
        assert!(count(&equal, Pace::Unchanged) >= 195);
        assert!(count(&verdicts(1.15, 10), Pace::Slower) >= 198);
        assert!(count(&verdicts(0.85, 10), Pace::Faster) >= 198);
    }

    #[test]
    fn too_few_noisy_pairs_are_unsure() {
        assert!(count(&verdicts(1.05, 2), Pace::Unsure) >= 190);
    }
}
