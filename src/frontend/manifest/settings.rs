//! The `tune` and `timing` tables of a kernel, as the settings of its sweep.

use anyhow::Result;
use graphrun_kernels::{TIME_MS, Timing};

use super::schema::KernelTable;
use crate::input::budget::Budget;
use crate::input::document::Place;
use crate::input::error::suggestion;
use crate::results::{Goal, Objective};
use crate::targets::kernel::Settings;

const MOST_REPEATS: u32 = 1_000_000;

/// Reads a kernel's settings. `rate` names the metric of a library operation, which may be the
/// objective.
pub fn lower(table: &KernelTable, place: &Place, rate: Option<&str>) -> Result<Settings> {
    let (tune, timing, at) = (&table.tune, &table.timing, place.at("tune"));
    let budget = match (tune.budget, tune.seconds) {
        (Some(_), Some(_)) => {
            return Err(at.at("seconds").error("give `budget` or `seconds`, and not both"));
        }
        (Some(0), _) => return Err(at.at("budget").error("a budget is at least 1 evaluation")),
        (Some(count), _) => Some(Budget::Evaluations(count)),
        (_, time) => {
            time.map(|time| seconds(time, at.at("seconds"))).transpose()?.map(Budget::Seconds)
        }
    };
    if timing.repeats.is_some_and(|repeats| !(1..=MOST_REPEATS).contains(&repeats))
        || timing.warmup > Some(MOST_REPEATS)
    {
        return Err(place
            .at("timing")
            .error(format!("`repeats` is 1 to {MOST_REPEATS}, and `warmup` at most that")));
    }
    let name = tune.objective.as_deref().unwrap_or(TIME_MS);
    let objectives = || table.metrics.keys().map(String::as_str).chain(rate).chain([TIME_MS]);
    if !objectives().any(|objective| objective == name) {
        return Err(at.at("objective").error(format!(
            "the objective is `{TIME_MS}` or a name in `metrics`{}",
            suggestion(name, objectives())
        )));
    }
    let objective = Objective {
        name: name.into(),
        goal: tune.goal.unwrap_or(if name == TIME_MS { Goal::Min } else { Goal::Max }),
    };
    let timing = Timing {
        warmup: timing.warmup,
        repeats: timing.repeats,
        flush_cache: timing.flush_cache,
        ..Timing::default()
    };
    Ok(Settings {
        strategy: tune.strategy,
        budget,
        seed: tune.seed,
        timing,
        objective,
        ..Settings::default()
    })
}

/// Checks a duration that the manifest gives in seconds.
pub fn seconds(seconds: f64, place: Place) -> Result<f64> {
    /// A year.
    const MOST: f64 = 3.2e7;
    if seconds > 0.0 && seconds <= MOST {
        Ok(seconds)
    } else {
        Err(place.error("this is a number of seconds, above 0 and at most a year"))
    }
}
