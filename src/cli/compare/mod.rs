//! `graphrun compare`.

mod render;

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::choices::ChoiceArgs;
use super::output::{say, say_json};
use super::selection::request_for;
use super::subfolder::RelativeArgs;
use crate::input::{Choices, Exit, options};
use crate::inspect::regression::{
    CompareRules, ResultsComparison, compare_folders, compare_with_revision,
};
use crate::recipe::Progress;

/// Compares the project with a git revision, or two results folders; fails on a slowdown or a lost validation
#[derive(clap::Args)]
#[command(
    override_usage = "graphrun compare --against REV [OPTIONS] [TARGET]...\n       graphrun compare [OPTIONS] OLD NEW",
    after_help = "Examples:\n  graphrun compare --against origin/main --markdown\n  graphrun compare base/results results"
)]
pub struct CompareArgs {
    /// The old and the new results folder, or with --against the targets [default: all targets]
    #[arg(value_name = "OLD NEW|TARGET")]
    words: Vec<String>,

    /// Makes this git revision in a scratch folder, and compares the project with it
    #[arg(long, value_name = "REV", conflicts_with_all = ["allow_missing", "allow_different_devices"])]
    against: Option<String>,

    /// The longest that one target's old and new winners are timed in turns; 0 compares the stored times
    #[arg(long, value_name = "N", default_value_t = 8)]
    seconds: u32,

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

    #[command(flatten, next_help_heading = "With --against")]
    choices: ChoiceArgs,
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
    /// Two results folders may lie anywhere, so only a comparison with a revision enters the project's root.
    pub fn relative_args(&mut self) -> Option<RelativeArgs<'_>> {
        let paths = self.choices.pack.iter_mut().collect();
        self.against.is_some().then_some(RelativeArgs { goals: &mut self.words, paths })
    }

    fn compare(&self) -> Result<ResultsComparison> {
        let Self { threshold, seconds, allow_different_devices, allow_missing, .. } = *self;
        let rules = CompareRules {
            threshold,
            seconds: seconds.into(),
            allow_different_devices,
            allow_missing,
        };
        graphrun_kernels::end_when_interrupted();
        if let Some(revision) = &self.against {
            let progress = Progress::new(false, None);
            let comparison = compare_with_revision(
                revision,
                request_for(&self.words, &self.choices)?,
                &rules,
                &progress,
            );
            progress.finish();
            return comparison;
        }
        let [old, new] = &self.words[..] else {
            bail!("give two results folders, or a git revision as in --against main")
        };
        let choices = Choices { device: None, ..self.choices.resolve() };
        if let Some(option) =
            options(&choices).first().map(String::as_str).or(choices.pack.first().map(|_| "--pack"))
        {
            bail!(
                "{option} goes with --against; two results folders are compared as they were made"
            );
        }
        compare_folders([old, new].map(Path::new), self.choices.resolve().device, &rules)
    }

    pub fn run(&self, json: bool) -> Result<Exit> {
        ensure!(!(json && self.markdown), "give --json or --markdown, not both");
        let comparison = self.compare()?;
        match (json, self.markdown) {
            (true, _) => say_json(&comparison)?,
            (_, true) => say(comparison.markdown())?,
            _ => say(comparison.text())?,
        }
        Ok(if comparison.ok { Exit::Done } else { Exit::Failed })
    }
}
