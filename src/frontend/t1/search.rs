//! Translates a T1 file's `Search` and `Budget` into the settings of graphrun's search.

use anyhow::Result;
use graphrun_tune::Strategy;

use super::schema::{BudgetType, File};
use crate::input::{Budget, Place};
use crate::sweep::Settings;

/// Reads the settings for a space of `size` variants. Each request that graphrun cannot meet adds a
/// line to `notes`.
pub fn settings(file: &File, size: u64, root: &Place, notes: &mut Vec<String>) -> Result<Settings> {
    let mut settings = Settings {
        strategy: file.search.name.as_deref().and_then(|name| strategy(name, notes)),
        ..Settings::default()
    };
    let stated = file.budget.iter().enumerate();
    let mut limits: Vec<_> = stated
        .map(|(index, budget)| {
            (budget.r#type, budget.budget_value, root.at("Budget").at(index).at("BudgetValue"))
        })
        .collect();
    for (index, attribute) in file.search.attributes.iter().enumerate() {
        let place = root.at("Search").at("Attributes").at(index).at("Value");
        // KTT takes its attributes as strings.
        let number = attribute.value.as_f64().or_else(|| attribute.value.as_str()?.parse().ok());
        let number = number.ok_or_else(|| place.error(format!("`{}` is a number", attribute.name)));
        match attribute.name.to_lowercase().as_str() {
            "max_fevals" => limits.push((BudgetType::ConfigurationCount, number?, place)),
            "time_limit" => limits.push((BudgetType::TuningDuration, number?, place)),
            "fraction" => limits.push((BudgetType::ConfigurationFraction, number?, place)),
            "seed" => settings.seed = number?.abs() as u64,
            _ => notes.push(format!("the search attribute `{}` is not used", attribute.name)),
        }
    }
    for (kind, amount, place) in limits {
        if !(amount > 0.0 && amount.is_finite()) {
            return Err(place.error("a budget is a number above 0"));
        }
        let limit = match kind {
            BudgetType::TuningDuration => Budget::Seconds(amount),
            BudgetType::ConfigurationCount => Budget::Evaluations(amount.ceil() as u64),
            BudgetType::ConfigurationFraction => {
                Budget::Evaluations(((amount * size as f64).round() as u64).max(1))
            }
        };
        settings.budget = Some(match (settings.budget.unwrap_or(limit), limit) {
            (Budget::Evaluations(a), Budget::Evaluations(b)) => Budget::Evaluations(a.min(b)),
            (Budget::Seconds(a), Budget::Seconds(b)) => Budget::Seconds(a.min(b)),
            (first, _) => {
                notes.push(format!("the budget at {} is not used: a search is limited by time or by count, whichever the file gives first", place.line()));
                first
            }
        });
    }
    // Without a budget, the search covers the whole space, as other tuners do.
    settings.budget.get_or_insert(Budget::Evaluations(size.max(1)));
    Ok(settings)
}

/// Finds a strategy by its name in Kernel Tuner, KTT or graphrun.
fn strategy(name: &str, notes: &mut Vec<String>) -> Option<Strategy> {
    match name.to_lowercase().as_str() {
        "brute_force" | "deterministic" | "exhaustive" => Some(Strategy::Exhaustive),
        "random_sample" | "random" => Some(Strategy::Random),
        "guided" => Some(Strategy::Guided),
        _ => {
            notes.push(format!("the guided search stands in for `{name}`"));
            None
        }
    }
}
