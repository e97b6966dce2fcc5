//! Divides a budget in seconds between a problem's trials and the race of its finalists.
//!
//! Work that is given up is wasted, so a step starts only if the trials so far suggest that it will
//! end in time. The estimates count the device's time alone, because compilers run in parallel.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::input::Values;
use crate::results::Trial;

/// The most finalists in a race.
pub const MOST_FINALISTS: usize = 16;
/// The fewest samples that give a 95% interval narrower than their range.
pub const LEAST_ROUNDS: u32 = 9;
/// The search leaves time for this many rounds of the race.
const RESERVED_ROUNDS: f64 = 20.0;
/// A race that can afford this many rounds needs no limit, because it ends by itself before that.
const PLENTY_OF_ROUNDS: f64 = 60.0;
/// The search leaves at most this share of the budget for the race.
const MOST_RESERVED: f64 = 0.25;
/// The race gets this share of the budget even if the search has overrun.
const LEAST_RESERVED: f64 = 0.05;

/// How large the race of the finalists may be.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RaceLimit {
    /// The most finalists. With none, the best trial wins without a race.
    pub finalists: usize,
    /// The number of rounds, unless the race may choose it.
    pub rounds: Option<u32>,
}

impl RaceLimit {
    pub const NONE: Self = Self { finalists: 0, rounds: None };
    pub const UNLIMITED: Self = Self { finalists: MOST_FINALISTS, rounds: None };
}

/// What is left of a target's seconds for its remaining problems.
pub struct Shares {
    /// The part of the seconds that is left.
    left: f64,
    problems: u64,
    /// The variants that have not ended in time. No later problem has more time for them.
    pub too_slow: Vec<Values>,
}

impl Shares {
    pub fn among(problems: u64) -> Self {
        Self { left: 1.0, problems, too_slow: Vec::new() }
    }

    /// The next problem's budget. Its work in flight may go on for half of all that is left, since
    /// later problems often need the same builds.
    pub fn next(&mut self, seconds: f64) -> TimeBudget {
        let (own, half) = (self.left / self.problems.max(1) as f64, self.left / 2.0);
        (self.left, self.problems) = (self.left - own, self.problems.saturating_sub(1));
        TimeBudget { limit_ms: own.max(half) * seconds * 1e3, ..TimeBudget::new(own * seconds) }
    }

    /// Takes the time by which a problem has overrun its budget from the later ones.
    pub fn charge(&mut self, budget: &TimeBudget, elapsed_ms: f64, seconds: f64) {
        let overrun_ms = (elapsed_ms - budget.budget_ms).max(0.0);
        self.left = (self.left - overrun_ms / 1e3 / seconds).max(0.0);
    }
}

/// One problem's budget, and what its trials so far have shown about the cost of further work.
pub struct TimeBudget {
    budget_ms: f64,
    /// The time by which work that has started within the budget must end.
    limit_ms: f64,
    /// The number of trials that were not skipped.
    tried: usize,
    /// The number of valid trials, and the time that their launches took together.
    timed: (usize, f64),
    /// The times of the fastest valid trials, in ascending order.
    fastest_ms: Vec<f64>,
}

impl TimeBudget {
    fn new(seconds: f64) -> Self {
        let budget_ms = seconds * 1e3;
        Self { budget_ms, limit_ms: budget_ms, tried: 0, timed: (0, 0.0), fastest_ms: Vec::new() }
    }

    /// Takes note of a trial that was not skipped.
    pub fn observe(&mut self, trial: &Trial) {
        self.tried += 1;
        if let Some(time_ms) = trial.time_ms {
            // One launch is checked before the samples are taken.
            let launches_ms = time_ms + trial.samples_ms.iter().sum::<f64>();
            self.timed = (self.timed.0 + 1, self.timed.1 + launches_ms);
            self.fastest_ms.insert(self.fastest_ms.partition_point(|&ms| ms < time_ms), time_ms);
            self.fastest_ms.truncate(MOST_FINALISTS);
        }
    }

    /// How many more trials fit in the budget. The first trial runs alone, to show what one costs.
    pub fn trials_that_fit(&self, elapsed_ms: f64) -> usize {
        let trial_ms = match self.timed {
            _ if self.tried == 0 => return 1,
            (0, _) => elapsed_ms / self.tried as f64,
            (count, launches_ms) => launches_ms / count as f64,
        };
        let race_ms = RESERVED_ROUNDS * self.fastest_ms.iter().sum::<f64>();
        let reserved_ms = race_ms.min(MOST_RESERVED * self.budget_ms);
        ((self.left_ms(elapsed_ms) - reserved_ms) / trial_ms) as usize
    }

    /// When the trials in flight are given up. There is no such time until one trial is valid.
    pub fn deadline(&self, start: Instant) -> Option<Instant> {
        let left =
            Duration::try_from_secs_f64((1.0 - LEAST_RESERVED) * self.limit_ms / 1e3).ok()?;
        start.checked_add(left).filter(|_| !self.fastest_ms.is_empty())
    }

    /// The largest race that fits. `repeats` is the number of rounds, if the user has fixed it.
    pub fn race_that_fits(&self, elapsed_ms: f64, repeats: Option<u32>) -> RaceLimit {
        let left_ms = self.left_ms(elapsed_ms).max(LEAST_RESERVED * self.budget_ms);
        // Each finalist is launched once to warm up.
        let rounds = |finalists| left_ms / self.fastest_ms[..finalists].iter().sum::<f64>() - 1.0;
        let least = f64::from(repeats.unwrap_or(0).max(LEAST_ROUNDS));
        match (2..=self.fastest_ms.len()).rfind(|&finalists| rounds(finalists) >= least) {
            Some(finalists) => {
                let limited = Some(rounds(finalists)).filter(|&rounds| rounds < PLENTY_OF_ROUNDS);
                RaceLimit { finalists, rounds: limited.map(|rounds| rounds as u32) }
            }
            None => RaceLimit::NONE,
        }
    }

    /// The time that is left, less the launch that gives the winner's outputs.
    fn left_ms(&self, elapsed_ms: f64) -> f64 {
        self.budget_ms - elapsed_ms - self.fastest_ms.first().unwrap_or(&0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Spends a budget on 16 workers that share one device. Returns the seconds that passed, the
    /// number of trials and the race.
    fn spend(seconds: f64, kernel_ms: f64) -> (f64, usize, RaceLimit) {
        const COMPILE_MS: f64 = 300.0;
        let mut trial = Trial::new(None, Default::default(), Default::default());
        (trial.time_ms, trial.samples_ms) = (Some(kernel_ms), vec![kernel_ms; 3]);
        let (mut budget, mut elapsed_ms) = (TimeBudget::new(seconds), 0.0);
        while let batch @ 1.. = budget.trials_that_fit(elapsed_ms).min(16) {
            elapsed_ms += COMPILE_MS + batch as f64 * 4.0 * kernel_ms;
            (0..batch).for_each(|_| budget.observe(&trial));
        }
        let race = budget.race_that_fits(elapsed_ms, None);
        let launches = race.finalists as u32 * (race.rounds.unwrap_or(60) + 1) + 1;
        ((elapsed_ms + f64::from(launches) * kernel_ms) / 1e3, budget.tried, race)
    }

    #[test]
    fn trials_and_race_together_keep_to_the_budget() {
        for seconds in [5.0, 30.0, 600.0] {
            for kernel_ms in [0.01, 1.0, 20.0, 100.0, 500.0] {
                let (spent, ..) = spend(seconds, kernel_ms);
                let within = 0.5 * seconds..1.12 * seconds;
                assert!(within.contains(&spent), "{spent} of {seconds} s at {kernel_ms} ms");
            }
        }
    }

    #[test]
    fn a_build_may_outlast_its_problems_share_and_the_later_problems_pay_for_that() {
        let mut shares = Shares::among(4);
        let first = shares.next(8.0);
        assert_eq!((first.budget_ms, first.limit_ms), (2000.0, 4000.0));
        shares.charge(&first, 3500.0, 8.0);
        let later = [(); 3].map(|()| shares.next(8.0)).map(|it| (it.budget_ms, it.limit_ms));
        assert_eq!(later, [(1500.0, 2250.0), (1500.0, 1500.0), (1500.0, 1500.0)]);
    }

    #[test]
    fn only_a_kernel_that_is_slow_for_its_budget_loses_its_race() {
        assert_eq!(spend(5.0, 0.01).2, RaceLimit::UNLIMITED);
        assert_eq!(spend(600.0, 500.0).2.finalists, MOST_FINALISTS);
        assert_eq!(spend(5.0, 500.0).2.finalists, 0);
        assert_eq!(spend(0.001, 500.0).1, 1);
    }
}
