//! Holds the time that a program reports against the wall clock.

use crate::input::describe;
use crate::results::figure;
use crate::sweep::runner::SweepTrial;

/// A reported time may exceed the wall clock's by this factor, and these milliseconds.
const MOST_EXCESS: f64 = 1.25;
const SLACK_MS: f64 = 1.0;
/// A saving shows on the wall clock if it is at least this share of a run. At least this share of
/// it must then show.
const VISIBLE: f64 = 0.25;

/// The time that a valid trial reports, and what its runs took.
fn times(tried: &SweepTrial) -> Option<(f64, f64)> {
    tried.trial.time_ms.zip(tried.wall_ms)
}

/// A sentence about the winner's own time, if the wall clock contradicts it.
pub(super) fn doubt(trials: &[SweepTrial], winner: usize) -> Option<String> {
    let (own, wall) = times(&trials[winner])?;
    let claim = format!(
        "the winner reports {} ms, and its runs take {} ms by the wall clock",
        figure(own),
        figure(wall)
    );
    if own > MOST_EXCESS * wall + SLACK_MS {
        return Some(format!("{claim}; is its time in milliseconds?"));
    }
    trials.iter().find_map(|other| {
        let (other_own, other_wall) = times(other)?;
        let saving = other_own - own;
        let is_visible = saving > own && saving > VISIBLE * other_wall && other_own <= other_wall;
        (is_visible && other_wall - wall < VISIBLE * saving).then(|| {
            format!(
                "{claim}, but {} reports {} ms and takes {} ms; does the winner stop its timer \
                 before its work has ended?",
                describe(&other.trial.params),
                figure(other_own),
                figure(other_wall)
            )
        })
    })
}
