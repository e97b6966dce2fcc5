//! The `tune` and `timing` tables of a kernel, as the settings of its sweep.

use anyhow::Result;
use graphrun_kernels::{ENERGY, MEASUREMENTS, RESOURCES, TIME_MS, Timing, is_measurement};

use super::names::known_names;
use super::schema::KernelTable;
use crate::input::budget::Budget;
use crate::input::document::Place;
use crate::input::error::suggestion;
use crate::input::formula::Formula;
use crate::results::{Goal, Objective};
use crate::targets::kernel::declared::KernelSpec;
use crate::targets::kernel::{EnergyUse, Settings};

const MOST_REPEATS: u32 = 1_000_000;

/// Reads a kernel's settings.
pub fn lower(table: &KernelTable, common: &KernelSpec, place: &Place) -> Result<Settings> {
    let rate = table.operation.map(|operation| operation.rate());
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
    let objectives = || table.metrics.keys().map(String::as_str).chain(rate).chain(MEASUREMENTS);
    if !table.has_own_measurements && !objectives().any(|objective| objective == name) {
        return Err(at.at("objective").error(format!(
            "the objective is `{TIME_MS}`, another measurement or a name in `metrics`{}",
            suggestion(name, objectives())
        )));
    }
    let objective = Objective {
        name: name.into(),
        goal: tune.goal.unwrap_or(
            if (is_measurement(name) || table.has_own_measurements)
                && name != "occupancy"
                && !table.metrics.contains_key(name)
            {
                Goal::Min
            } else {
                Goal::Max
            },
        ),
    };
    let (needs_resources, energy) = measurements_needed(table, common, name)?;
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
        needs_resources,
        energy,
        ..Settings::default()
    })
}

/// Finds out whether the formulas need a variant's resources, and whose energy they need. Refuses a
/// formula that needs what the target does not measure.
fn measurements_needed(
    table: &KernelTable,
    common: &KernelSpec,
    objective: &str,
) -> Result<(bool, EnergyUse)> {
    let own_names = known_names(table);
    let uses = |formula: &Formula, wanted: &[&str]| {
        formula
            .names()
            .iter()
            .any(|name| wanted.contains(name) && own_names.iter().all(|own| own != name))
    };
    let all = || common.metrics.iter().map(|(_, formula)| formula).chain(&common.requirements);
    if let Some(formula) = all().find(|formula| uses(formula, &ENERGY) && !table.timing.energy) {
        return Err(formula
            .place()
            .error("the energy is measured only with `timing.energy = true`"));
    }
    let required =
        Vec::from_iter(common.requirements.iter().flat_map(Formula::names).chain([objective]));
    let deciding = common.metrics.iter().filter(|(name, _)| required.contains(&name.as_str()));
    let energy = match deciding
        .map(|(_, formula)| formula)
        .chain(&common.requirements)
        .any(|own| uses(own, &ENERGY))
    {
        true => EnergyUse::Trials,
        false if table.timing.energy => EnergyUse::Finalists,
        false => EnergyUse::None,
    };
    Ok((all().any(|formula| uses(formula, &RESOURCES)), energy))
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
