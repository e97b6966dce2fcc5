//! Finds the range around one problem in which a variant is right, although nothing declares what the
//! variant assumes.
//!
//! For each integer, the search takes the widest class, such as the multiples of 4, whose members the
//! variant gets right. A failure may end the range at either side, but never lies inside it. The
//! range ends at the largest size that was tried, because hidden limits are as common as hidden
//! multiples.

use anyhow::Result;
use graphrun_tune::Value;
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::range::{Bound, Class, Range};
use crate::input::Values;

/// The positions in a class that are tried where they lie below the problem's own. They are small,
/// odd, and odd multiples of each small power of two, so that every width of a vector's tail is used.
const POSITIONS: [i64; 14] = [4099, 1027, 258, 172, 101, 88, 64, 48, 30, 7, 3, 2, 1, 0];
/// A class in which a value has failed needs this many that pass.
const LEAST_PASSES: usize = 4;
/// While one size grows, the others are at most this, if the variant allows.
const SMALL: i64 = 32;
/// No larger size is tried once it is expected to add this much to the time of a trial.
const MOST_SECONDS: f64 = 4.0;
const JOINT_TRIALS: usize = 6;
const MOST_MODULUS: i64 = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    /// `seconds` is the trial's time with its reference, and `time_ms` the variant's own.
    Right {
        time_ms: f64,
        seconds: f64,
    },
    NotRight,
    /// The manifest's own conditions fail, so nothing was learnt.
    RuledOut,
}

/// The variant that is examined.
pub trait Subject {
    fn try_at(&mut self, values: &Values) -> Result<Outcome>;

    /// Whether the buffers for these values are small enough to try.
    fn is_affordable(&self, values: &Values) -> bool;

    /// Whether a buffer's size depends on the variable.
    fn is_size(&self, name: &str) -> bool;

    /// Whether the variant has failed anywhere in a range.
    fn has_failed_in(&self, range: &Range) -> bool;
}

/// Widens `start`, which is the problem `anchor` alone, along the `free` variables. `largest` is the
/// largest problem that was tuned.
pub fn widen(
    subject: &mut dyn Subject,
    start: &Range,
    anchor: &Values,
    free: &[String],
    largest: &Values,
) -> Result<Range> {
    // If the variables depend on each other, as a stride does on a width, fewer of them may vary.
    for count in (1..=free.len()).rev() {
        let (range, base, passed) = (start.clone(), anchor.clone(), Vec::new());
        let mut search = Search { subject, range, base, passed, least_seconds: f64::INFINITY };
        free[..count].iter().try_for_each(|name| search.bound(name))?;
        free[..count].iter().try_for_each(|name| search.climb(name))?;
        search.vary_together(largest)?;
        if !search.subject.has_failed_in(&search.range) {
            return Ok(search.range);
        }
    }
    Ok(start.clone())
}

struct Search<'a> {
    subject: &'a mut dyn Subject,
    range: Range,
    /// The values of the other variables while one varies.
    base: Values,
    /// Each variable that varies, with some values that have passed.
    passed: Vec<(String, Vec<Value>)>,
    /// The time of the quickest trial. That much, such as the start of a reference, is spent at any size.
    least_seconds: f64,
}

impl Search<'_> {
    fn at(&self, name: &str, value: impl Into<Value>) -> Values {
        let mut values = self.base.clone();
        values[name] = value.into();
        values
    }

    fn try_at(&mut self, name: &str, value: impl Into<Value>) -> Result<Outcome> {
        let outcome = self.subject.try_at(&self.at(name, value))?;
        if let Outcome::Right { seconds, .. } = outcome {
            self.least_seconds = self.least_seconds.min(seconds);
        }
        Ok(outcome)
    }

    fn all_pass<T: Into<Value> + Copy>(&mut self, name: &str, values: &[T]) -> Result<bool> {
        for &value in values {
            if !matches!(self.try_at(name, value)?, Outcome::Right { .. }) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn bound(&mut self, name: &str) -> Result<()> {
        match self.base[name] {
            Value::Int(own) => self.bound_integer(name, own),
            Value::Float(own) if !self.subject.is_size(name) => self.bound_real(name, own),
            _ => Ok(()),
        }
    }

    fn bound_real(&mut self, name: &str, own: f64) -> Result<()> {
        let positive = [own.abs() * 0.375 + f64::from(own == 0.0), own.abs() * 2.5 + 2.25];
        if !self.all_pass(name, &positive)? {
            return Ok(());
        }
        self.range.0[name] =
            match (self.all_pass(name, &[0.0])?, self.all_pass(name, &[-positive[1]])?) {
                (true, true) => Bound::Any,
                (true, false) => Bound::AtLeast(0),
                (false, _) => Bound::Positive,
            };
        self.passed.push((name.into(), positive.map(Value::Float).into()));
        Ok(())
    }

    fn bound_integer(&mut self, name: &str, own: i64) -> Result<()> {
        let moduli = (1..=MOST_MODULUS.min(own.max(1)))
            .filter(|modulus| own % modulus == 0 || modulus.count_ones() == 1);
        let classes =
            moduli.map(|modulus| Class::Remainder { modulus, remainder: own.rem_euclid(modulus) });
        for class in classes.chain((own.count_ones() == 1).then_some(Class::PowersOfTwo)) {
            let Some(passed) = self.members_that_pass(name, own, class)? else { continue };
            let (least, most) = (passed[0], passed[passed.len() - 1]);
            self.range.0[name] = Bound::Integers { class, least, most };
            if self.subject.is_size(name) {
                self.base[name] =
                    (*passed.iter().rfind(|value| **value <= SMALL).unwrap_or(&least)).into();
            }
            self.passed.push((name.into(), passed.into_iter().map(Value::Int).collect()));
            break;
        }
        Ok(())
    }

    /// Tries the members of a class below the problem's own, and the next few above. Returns those
    /// that pass in ascending order, or `None` if the variant assumes more than this class.
    fn members_that_pass(
        &mut self,
        name: &str,
        own: i64,
        class: Class,
    ) -> Result<Option<Vec<i64>>> {
        let (at, least) = (class.position(own), i64::from(self.subject.is_size(name)));
        let mut below = Vec::from_iter(
            [at - 1, at - 2, at / 18 * 11 + 1]
                .into_iter()
                .chain(POSITIONS)
                .filter_map(|at| class.member(at)),
        );
        below.retain(|value| (least..own).contains(value));
        below.sort_unstable_by(|a, b| b.cmp(a));
        below.dedup();
        let (mut passed, mut has_failed, mut ruled_out) = (vec![own], false, 0);
        for (number, &value) in below.iter().enumerate() {
            match self.try_at(name, value)? {
                Outcome::Right { .. } if has_failed => return Ok(None),
                Outcome::Right { .. } => passed.insert(0, value),
                Outcome::NotRight if number == 0 && below.len() > LEAST_PASSES => return Ok(None),
                Outcome::NotRight => has_failed = true,
                Outcome::RuledOut if number < 2 && class != Class::PowersOfTwo => ruled_out += 1,
                Outcome::RuledOut => {}
            }
            // A declared multiple rules out a neighbour, and a declared least size all below it.
            if ruled_out > 0
                && self.try_at(name, class.member(at + 1).unwrap_or(own))? == Outcome::RuledOut
                && number == 0
            {
                return Ok(None);
            }
        }
        for value in (1..=LEAST_PASSES as i64).filter_map(|step| class.member(at + step)) {
            let is_enough = passed.len() > LEAST_PASSES && passed.last() != Some(&own);
            if is_enough || !self.subject.is_affordable(&self.at(name, value)) {
                break;
            }
            match self.try_at(name, value)? {
                Outcome::Right { .. } => passed.push(value),
                outcome => {
                    has_failed |= outcome == Outcome::NotRight;
                    break;
                }
            }
        }
        Ok((passed.len() > if has_failed { LEAST_PASSES } else { 1 }).then_some(passed))
    }

    /// Raises an integer's upper bound until the variant fails, or a trial would cost too much. One
    /// that is no size may then turn out to take negative values too.
    fn climb(&mut self, name: &str) -> Result<()> {
        let Bound::Integers { class, mut least, mut most } = self.range.0[name] else {
            return Ok(());
        };
        // The exponent by which the variant's time grows with this variable.
        let (mut last, mut growth) = (self.try_at(name, most)?, 2.0);
        while let Outcome::Right { time_ms, seconds } = last {
            // The odd addend gives each rung other remainders.
            let rung =
                |factor: i64| class.floor(most.max(1).checked_mul(factor)? + most % 7 * 2 + 1);
            let growing = seconds - self.least_seconds;
            let is_cheap = |factor: &i64| growing * (*factor as f64).powf(growth) <= MOST_SECONDS;
            let mut rungs = [8, 4, 2].into_iter().filter(is_cheap).filter_map(rung);
            let fits = |rung: &i64| {
                *rung <= i64::from(i32::MAX) && self.subject.is_affordable(&self.at(name, *rung))
            };
            let Some(rung) = rungs.find(fits).filter(|rung| *rung > most) else { break };
            last = self.try_at(name, rung)?;
            match last {
                Outcome::Right { time_ms: longer, .. } => {
                    let measured = (longer / time_ms).log(rung as f64 / most.max(1) as f64).round();
                    growth = if measured > 1.0 { measured.min(3.0) } else { 1.0 };
                    most = rung;
                }
                _ => most = self.round_limit(name, class, most, rung)?,
            }
        }
        let is_dense = matches!(class, Class::Remainder { modulus: 1, .. });
        if least <= 0
            && is_dense
            && !self.subject.is_size(name)
            && self.all_pass(name, &[-1, -most.min(30), -most])?
        {
            least = least.min(-most);
        }
        self.range.0[name] = Bound::Integers { class, least, most };
        Ok(())
    }

    /// The largest value between one that passes and one that does not, given that limits are mostly
    /// powers of two. Its odd neighbour must pass too.
    fn round_limit(
        &mut self,
        name: &str,
        class: Class,
        mut passing: i64,
        failing: i64,
    ) -> Result<i64> {
        for power in (0..63).map(|exponent| 1 << exponent).take_while(|power| *power < failing) {
            let Some(limit) = class.floor(power).filter(|limit| *limit > passing) else { continue };
            if !self.all_pass(name, &[class.floor(limit - 1).unwrap_or(limit), limit])? {
                break;
            }
            passing = limit;
        }
        Ok(passing)
    }

    /// Tries all variables at awkward values at once: at random, a few hundred each, and just below
    /// the largest problem.
    fn vary_together(&mut self, largest: &Values) -> Result<()> {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
        let mut samples =
            vec![self.base.clone(); if self.passed.len() > 1 { JOINT_TRIALS } else { 0 }];
        for (name, passed) in &self.passed {
            samples.iter_mut().for_each(|sample| {
                sample[name] = passed.choose(&mut random).unwrap_or(&sample[name]).clone()
            });
        }
        let (mut middling, mut large) = (self.base.clone(), self.base.clone());
        for (number, (name, bound)) in
            self.range.0.iter().enumerate().filter(|(_, (name, _))| self.subject.is_size(name))
        {
            let Bound::Integers { class, least, most } = *bound else { continue };
            let near = |value: i64| class.floor(value).unwrap_or(least).clamp(least, most).into();
            middling[name] = near(267 - 6 * number as i64);
            large[name] = near(largest.get(name).and_then(Value::as_i64).unwrap_or(least) - 1);
        }
        for sample in samples.iter().chain([&middling, &large]) {
            if self.subject.is_affordable(sample)
                && self.subject.try_at(sample)? == Outcome::NotRight
            {
                break;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use graphrun_tune::Term;

    use super::*;
    use crate::targets::kernel::OpenVariables;

    struct Fake {
        is_right: fn(i64, i64) -> bool,
        failures: Vec<Values>,
    }

    fn sizes(values: &Values) -> [i64; 2] {
        ["m", "n"].map(|name| values[name].as_i64().unwrap())
    }

    fn values(m: i64, n: i64) -> Values {
        [("m".into(), m.into()), ("n".into(), n.into())].into()
    }

    impl Subject for Fake {
        fn try_at(&mut self, values: &Values) -> Result<Outcome> {
            let [m, n] = sizes(values);
            if (self.is_right)(m, n) {
                // A reference that is slow to start must not shorten a range.
                return Ok(Outcome::Right { time_ms: (m * n) as f64, seconds: 5.0 });
            }
            self.failures.push(values.clone());
            Ok(Outcome::NotRight)
        }

        fn is_affordable(&self, values: &Values) -> bool {
            sizes(values).iter().product::<i64>() < 1 << 24
        }

        fn is_size(&self, _name: &str) -> bool {
            true
        }

        fn has_failed_in(&self, range: &Range) -> bool {
            self.failures.iter().any(|values| range.contains(values))
        }
    }

    #[test]
    fn a_range_holds_no_wrong_size_and_most_right_ones() {
        type Case = (fn(i64, i64) -> bool, [i64; 2], [i64; 2]);
        // Each assumption comes with the problem that was tuned, and with one that must be offered.
        let cases: [Case; 12] = [
            (|_, _| true, [1024, 1024], [1, 99_999]),
            (|_, n| n % 4 == 0, [1024, 1024], [77, 20_484]),
            (|_, n| n % 6 == 0, [10, 1200], [77, 18]),
            (|m, n| m % 16 == 0 && n % 256 == 0, [512, 512], [48, 768]),
            (|_, n| (n - 2) % 8 == 0, [64, 1026], [5, 18]),
            (|_, n| n.count_ones() == 1, [64, 1024], [5, 8192]),
            (|_, n| n <= 4096, [64, 1000], [5, 4096]),
            (|_, n| n <= 1024, [64, 1024], [5, 1023]),
            (|_, n| n >= 64, [64, 1024], [5, 65]),
            (|_, n| n % 2 == 1, [64, 3], [5, 11]),
            (|m, n| m <= n, [1000, 1024], [999, 1024]),
            (|m, n| m == n, [256, 256], [256, 256]),
        ];
        let open =
            OpenVariables::from(["m", "n"].map(|name| (name.into(), Term::variable(name, false))));
        for (is_right, [m, n], offered) in cases {
            let (anchor, free) = (values(m, n), Vec::from_iter(open.keys().cloned()));
            let fake = &mut Fake { is_right, failures: Vec::new() };
            let range =
                widen(fake, &Range::exactly(&anchor, &open), &anchor, &free, &anchor).unwrap();
            assert!(range.contains(&values(offered[0], offered[1])), "{offered:?}: {range}");
            for (m, n) in (1..1100)
                .step_by(47)
                .chain([m])
                .flat_map(|m| (1..9000).step_by(5).map(move |n| (m, n)))
            {
                assert!(is_right(m, n) || !range.contains(&values(m, n)), "{m} by {n}: {range}");
            }
        }
    }
}
