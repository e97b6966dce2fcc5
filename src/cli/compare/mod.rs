//! `graphrun compare`.

mod render;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::cli::output::{say, say_json};
use crate::input::Exit;
use crate::inspect::regression::{CompareRules, compare};

/// Compares two results folders, and fails on a slowdown or a lost validation
#[derive(clap::Args)]
#[command(after_help = "Example:\n  graphrun compare base/results results --markdown")]
pub struct CompareArgs {
    /// The baseline: a results folder, or the folder of one target in it
    old: PathBuf,

    /// The results to compare with the baseline
    new: PathBuf,

    /// The smallest slowdown that counts as a regression
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = percent)]
    threshold: f64,

    /// Prints Markdown, for a pull request
    #[arg(long)]
    markdown: bool,

    /// Compares the times even if they were measured on different devices
    #[arg(long)]
    allow_different_devices: bool,

    /// Treats a validated target that is missing from NEW as removed, not as failed
    #[arg(long)]
    allow_missing: bool,
}

fn percent(text: &str) -> Result<f64, String> {
    let digits = text.strip_suffix('%');
    match digits.unwrap_or(text).trim().parse::<f64>() {
        Ok(share) if digits.is_none() && share > 0.0 && share < 1.0 => {
            Err(format!("write {text}% or {}%, whichever you mean", (share * 1e8).round() / 1e6))
        }
        Ok(percent) if percent >= 0.0 && percent.is_finite() => Ok(percent),
        _ => Err("write a percentage, such as 5%".into()),
    }
}

impl CompareArgs {
    pub fn run(&self, json: bool) -> Result<Exit> {
        let Self { threshold, markdown, allow_different_devices, allow_missing, .. } = *self;
        ensure!(!(json && markdown), "give --json or --markdown, not both");
        let rules = CompareRules { threshold, allow_different_devices, allow_missing };
        let comparison = compare(&self.old, &self.new, &rules)?;
        match (json, markdown) {
            (true, _) => say_json(&comparison)?,
            (_, true) => say(comparison.markdown())?,
            _ => say(comparison.text())?,
        }
        Ok(if comparison.ok { Exit::Done } else { Exit::Failed })
    }
}
