//! The `tune` and `timing` tables of a kernel or a program, as the settings of its sweep.

use anyhow::Result;
use graphrun_kernels::{ENERGY, MEASUREMENTS, RESOURCES, TIME_MS, Timing, is_measurement};

use super::reader::seconds;
use super::schema::AuditWord;
use super::sweep::SweepKeys;
use crate::input::{Budget, Formula, suggestion};
use crate::results::{Goal, Objective};
use crate::sweep::{AuditLimit, EnergyUse, Settings, SweepSpec};

const MOST_REPEATS: u32 = 1_000_000;

pub fn lower(keys: &SweepKeys, spec: &SweepSpec) -> Result<Settings> {
    let SweepKeys { tune, timing, place, rate, .. } = *keys;
    let at = place.at("tune");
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
    let objectives = || keys.metrics.keys().map(String::as_str).chain(rate).chain(MEASUREMENTS);
    if !keys.has_unlisted_measurements && !objectives().any(|objective| objective == name) {
        return Err(at.at("objective").error(format!(
            "the objective is `{TIME_MS}`, another measurement or a name in `metrics`{}",
            suggestion(name, objectives())
        )));
    }
    let objective = Objective {
        name: name.into(),
        goal: tune.goal.unwrap_or(
            if (is_measurement(name) || keys.has_unlisted_measurements)
                && name != "occupancy"
                && !keys.metrics.contains_key(name)
            {
                Goal::Min
            } else {
                Goal::Max
            },
        ),
    };
    let (needs_resources, energy) = measurements_needed(keys, spec, name)?;
    let timing = Timing {
        warmup: timing.warmup,
        repeats: timing.repeats,
        flush_cache: timing.flush_cache,
        ..Timing::default()
    };
    let audit = match keys.audit {
        None | Some(AuditWord::Wanted(true)) => AuditLimit::Unlimited,
        Some(AuditWord::Wanted(false)) => AuditLimit::Off,
        Some(AuditWord::Limited(limit)) => {
            AuditLimit::Seconds(seconds(limit.seconds, place.at("audit").at("seconds"))?)
        }
    };
    Ok(Settings {
        audit,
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
    keys: &SweepKeys,
    spec: &SweepSpec,
    objective: &str,
) -> Result<(bool, EnergyUse)> {
    let uses = |formula: &Formula, wanted: &[&str]| {
        let is_hidden = |name: &str| keys.known.iter().any(|known| known == name);
        formula.names().iter().any(|name| wanted.contains(name) && !is_hidden(name))
    };
    let all = || spec.metrics.iter().map(|(_, formula)| formula).chain(&spec.requirements);
    if let Some(formula) = all().find(|formula| uses(formula, &ENERGY) && !keys.timing.energy) {
        return Err(formula
            .place()
            .error("the energy is measured only with `timing.energy = true`"));
    }
    let required =
        Vec::from_iter(spec.requirements.iter().flat_map(Formula::names).chain([objective]));
    let deciding = spec.metrics.iter().filter(|(name, _)| required.contains(&name.as_str()));
    let mut deciding = deciding.map(|(_, formula)| formula).chain(&spec.requirements);
    let energy = match deciding.any(|formula| uses(formula, &ENERGY)) {
        true => EnergyUse::Trials,
        false if keys.timing.energy => EnergyUse::Finalists,
        false => EnergyUse::None,
    };
    Ok((all().any(|formula| uses(formula, &RESOURCES)), energy))
}
