//! The command-line choices that can change what a target gives.

use std::path::PathBuf;

use graphrun_tune::{Strategy, Value};
use serde::{Deserialize, Serialize};

use super::budget::Budget;
use super::operation::OperationName;

/// A change in any of them makes every target look at its nodes again.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    /// Gives a variable another value; may be repeated
    #[arg(long, value_name = "VAR=VALUE", value_parser = assignment)]
    pub set: Vec<(String, String)>,

    /// The device: gpu, cpu, an index or part of a name [default: a GPU if there is one]
    #[arg(long, env = "GRAPHRUN_DEVICE", value_name = "SELECTOR")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,

    /// Loads programs from a file that `graphrun pack` wrote; may be repeated
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub pack: Vec<PathBuf>,

    /// Evaluations for each problem, or seconds for each target, as in 90s
    #[arg(long, value_name = "N|SECONDSs", help_heading = "Tuning")]
    pub budget: Option<Budget>,

    /// The search: guided, random or exhaustive
    #[arg(long, value_parser = strategy, help_heading = "Tuning")]
    pub strategy: Option<Strategy>,

    /// The seed of the search
    #[arg(long, help_heading = "Tuning")]
    pub seed: Option<u64>,

    /// Tries the earlier winners first, as after an edit to the kernel
    #[arg(long, help_heading = "Tuning")]
    pub warm_start: bool,

    /// Overwrites the device's cache before every timed launch
    #[arg(long, help_heading = "Tuning")]
    pub flush_cache: bool,

    /// Which of the program's commands to run
    #[arg(long, value_name = "NAME", help_heading = "CK programs")]
    pub command: Option<String>,

    /// A dataset entry, one of its files, or any file
    #[arg(long, value_name = "ENTRY[:FILE]|FILE", help_heading = "CK programs")]
    pub dataset: Option<String>,

    /// Runs the workload on an operation of the library, in place of the program
    #[arg(long, value_name = "OPERATION", help_heading = "CK programs")]
    pub with: Option<OperationName>,

    /// Makes this run's output the reference for later ones
    #[arg(long, conflicts_with = "with", help_heading = "CK programs")]
    pub record: bool,

    /// Whether to leave out the checks, and so the references that they need.
    #[arg(skip)]
    #[serde(skip)]
    pub unchecked: bool,
}

impl Choices {
    /// The `--set` values: numbers, booleans and lists as in JSON, Python's booleans, and anything
    /// else as a string.
    pub fn values(&self) -> impl Iterator<Item = (&str, Value)> {
        let value = |text: &str| match text {
            "True" | "False" => (text == "True").into(),
            _ => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
        };
        self.set.iter().map(move |(name, text)| (name.as_str(), value(text)))
    }

    /// An option that was given and that only a CK program takes.
    pub fn ck_option(&self) -> Option<&'static str> {
        first_given(&[
            ("--command", self.command.is_some()),
            ("--dataset", self.dataset.is_some()),
            ("--with", self.with.is_some()),
            ("--record", self.record),
        ])
    }

    /// An option that was given and that only a kernel takes.
    pub fn tuning_option(&self) -> Option<&'static str> {
        first_given(&[
            ("--budget", self.budget.is_some()),
            ("--strategy", self.strategy.is_some()),
            ("--seed", self.seed.is_some()),
            ("--warm-start", self.warm_start),
            ("--flush-cache", self.flush_cache),
        ])
    }
}

fn first_given(options: &[(&'static str, bool)]) -> Option<&'static str> {
    options.iter().find(|(_, given)| *given).map(|(name, _)| *name)
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as VAR=VALUE")?;
    Ok((name.trim().into(), value.into()))
}

pub fn strategy(name: &str) -> Result<Strategy, serde_json::Error> {
    serde_json::from_value(name.into())
}
