//! Decides whether a problem is small enough for the simulator, and shrinks one that is not.

use std::collections::{BTreeMap, BTreeSet};

use graphrun_kernels::{Access, Launch};
use graphrun_tune::Value;

use crate::input::Values;
use crate::targets::kernel::model::{Variant, Work};

/// The most elements in a small buffer. That is enough for a square of 128 by 128 with a border.
const SMALL: usize = 20_000;
/// If a problem has more elements or work-items than this and cannot be shrunk, only two of its
/// work-groups are checked.
const MOST_SIMULATED: usize = 1 << 17;
/// The race detector keeps some 50 bytes for each byte of a buffer.
const MOST_RACE_BYTES: usize = 16 << 20;
const MOST_HALVINGS: u32 = 10;

/// How much of a launch the simulator checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    Whole,
    /// The first and the last work-group.
    Ends,
    EndsWithoutRaces,
}

impl Coverage {
    /// What the audit can afford for a winner.
    pub fn brief(work: &Work) -> Self {
        match (work_items(work), work.bytes()) {
            (..=SMALL, ..=MOST_RACE_BYTES) => Self::Whole,
            (_, ..=MOST_RACE_BYTES) => Self::Ends,
            _ => Self::EndsWithoutRaces,
        }
    }

    pub fn of(variants: &[Variant]) -> Self {
        if works(variants).all(|work| extent(work).max(work_items(work)) <= MOST_SIMULATED) {
            Self::Whole
        } else if works(variants).all(|work| work.bytes() <= MOST_RACE_BYTES) {
            Self::Ends
        } else {
            Self::EndsWithoutRaces
        }
    }
}

fn works(variants: &[Variant]) -> impl Iterator<Item = &Work> {
    variants.iter().filter_map(|variant| variant.work.as_ref().ok())
}

fn extent(work: &Work) -> usize {
    let buffers = work.buffers.iter().filter(|slot| slot.buffer.access != Access::Scratch);
    buffers.map(|slot| slot.buffer.layout.span()).max().unwrap_or(0)
}

fn work_items(work: &Work) -> usize {
    work.launches.iter().map(|launch| launch.global.iter().product()).max().unwrap_or(0)
}

/// Whether every variant is small, and at least one can be launched.
pub fn is_small(variants: &[Variant]) -> bool {
    let divides = |Launch { global, local, .. }: &Launch| {
        global.iter().zip(local.iter().flatten()).all(|(all, group)| all.is_multiple_of(*group))
    };
    works(variants).all(|work| extent(work) <= SMALL && work_items(work) <= MOST_SIMULATED)
        && works(variants).any(|work| work_items(work) > 0 && work.launches.iter().all(divides))
}

/// Returns ways to shrink the large whole numbers among `values`, from the mildest to the
/// strongest.
pub fn smaller(values: &Values, variants: &[Variant]) -> Vec<Values> {
    let launches = works(variants).flat_map(|work| &work.launches);
    let sides = launches.flat_map(|launch| launch.local.iter().flatten());
    // A shrunk size must stay divisible by the work-group's size. For groups of 100, the modulus
    // must therefore be a multiple of 25.
    let odd: BTreeSet<_> =
        sides.map(|&side| (side.max(1) >> side.max(1).trailing_zeros()) as i64).collect();
    let odd = odd.iter().try_fold(1_i64, |all, &side| match all % side {
        0 => Some(all),
        _ => all.checked_mul(side).filter(|all| *all as usize <= SMALL),
    });
    let odd = odd.unwrap_or(1);
    let largest = odd << (SMALL as i64 / odd).max(1).ilog2();
    let moduli = (0..=MOST_HALVINGS.min(largest.trailing_zeros())).map(|times| largest >> times);
    let mut all: Vec<_> = moduli.map(|modulus| reduced(values, modulus)).collect();
    all.retain(|smaller| !smaller.is_empty());
    all.dedup();
    all
}

/// Shrinks each number but keeps its remainder, because faults hide at ragged edges. The numbers
/// also keep their order, because a stride must stay at least as large as a width.
fn reduced(values: &Values, modulus: i64) -> Values {
    let whole = |value: &Value| if let Value::Int(number) = value { Some(*number) } else { None };
    let (mut reduced, mut previous) = (BTreeMap::new(), 0);
    for number in values.values().filter_map(whole).collect::<BTreeSet<_>>() {
        let mut less = number.min(modulus + number.rem_euclid(modulus));
        while less <= previous && less < number {
            less += modulus;
        }
        reduced.extend((less < number).then_some((number, less)));
        previous = less;
    }
    let changed = |(name, value): (&String, &Value)| {
        Some((name.clone(), Value::Int(*reduced.get(&whole(value)?)?)))
    };
    values.iter().filter_map(changed).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::describe;

    #[test]
    fn remainders_and_order_survive() {
        let values = [("seed", 42), ("width", 1000), ("height", 1000), ("stride", 1024), ("x", -5)];
        let values = values.into_iter().map(|(name, value)| (name.into(), Value::Int(value)));
        assert_eq!(describe(&reduced(&values.collect(), 64)), "width=104 height=104 stride=128");
    }
}
