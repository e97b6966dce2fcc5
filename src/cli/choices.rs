//! The options that can change a target's results. They resolve to [`Choices`].

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use graphrun_tune::Strategy;

use crate::input::{Budget, Choices, CkOptions, OperationName, SearchOptions};

#[derive(Default, clap::Args)]
pub struct ChoiceArgs {
    /// Changes a variable or a define, or fixes a parameter; may be repeated
    #[arg(long, value_name = "VAR=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,

    /// The device to use: gpu, cpu, an index or part of a name [default: a GPU if there is one]
    #[arg(long, env = "GRAPHRUN_DEVICE", value_name = "SELECTOR")]
    device: Option<String>,

    /// Loads programs from a file that `graphrun pack` wrote; may be repeated
    #[arg(long, value_name = "FILE")]
    pub pack: Vec<PathBuf>,

    /// How many variants to try for each problem, or how long to tune each target, as in 90s
    #[arg(long, value_name = "N|SECONDSs", help_heading = "Tuning")]
    budget: Option<Budget>,

    /// How to choose the variants to try: guided, random or exhaustive
    #[arg(long, value_parser = strategy, help_heading = "Tuning")]
    strategy: Option<Strategy>,

    /// The seed for the search's random choices
    #[arg(long, help_heading = "Tuning")]
    seed: Option<u64>,

    /// Lets the search learn from the target's earlier sweeps: before an edit, at other sizes and on
    /// other devices
    #[arg(long, help_heading = "Tuning")]
    warm_start: bool,

    /// Tries only the last winner and its ties
    #[arg(long, conflicts_with_all = ["budget", "strategy", "warm_start"], help_heading = "Tuning")]
    quick: bool,

    /// Overwrites the device's cache before every sample, as is the default on a GPU
    #[arg(long, help_heading = "Tuning")]
    flush_cache: bool,

    /// Publishes the winners without trying them on other inputs
    #[arg(long, help_heading = "Tuning")]
    no_audit: bool,

    /// Checks every variant against a plain kernel of the same source, or against what a table such
    /// as '{ entry = "plain", atol = 1e-3 }' describes
    #[arg(long, value_name = "KERNEL|TABLE", help_heading = "T1 files")]
    reference: Option<String>,

    /// Which of the program's commands to run
    #[arg(long, value_name = "NAME", help_heading = "CK programs")]
    command: Option<String>,

    /// The program's input: a dataset entry, one of its files, or any file
    #[arg(long, value_name = "ENTRY[:FILE]|FILE", help_heading = "CK programs")]
    dataset: Option<String>,

    /// Runs an operation of the library on the program's input, in place of the program
    #[arg(long, value_name = "OPERATION", value_parser = operation(), help_heading = "CK programs")]
    with: Option<OperationName>,

    /// Makes this run's output the reference for later runs
    #[arg(long, conflicts_with = "with", help_heading = "CK programs")]
    record: bool,

    /// Tunes a variable, a define or the compiler's `flags`, as in 'flags=["-O1","-O3"]'; may be repeated
    #[arg(long, value_name = "VAR=[VALUES]", value_parser = assignment, conflicts_with = "with", help_heading = "CK programs")]
    tune: Vec<(String, String)>,

    /// Stops a run that takes longer than this [default: 3600]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, conflicts_with = "with", help_heading = "CK programs")]
    timeout: Option<f64>,

    /// How many runs to time [default: until the median is steady]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000), conflicts_with = "with", help_heading = "CK programs")]
    repeats: Option<u32>,

    /// Raises CT_REPEAT_MAIN in the timed runs until one takes a second
    #[arg(long, conflicts_with = "with", help_heading = "CK programs")]
    calibrate: bool,

    /// Checks no output, and labels the results as not validated
    #[arg(long, alias = "skip_output_validation", conflicts_with_all = ["with", "record"], help_heading = "CK programs")]
    skip_output_validation: bool,
}

impl ChoiceArgs {
    pub fn resolve(&self) -> Choices {
        let Self { budget, strategy, seed, warm_start, quick, flush_cache, with, record, .. } =
            *self;
        let Self { timeout, repeats, calibrate, skip_output_validation, no_audit, .. } = *self;
        let tune = self.tune.clone().into();
        let (command, dataset) = (self.command.clone(), self.dataset.clone());
        Choices {
            set: self.set.clone().into(),
            device: self.device.clone(),
            reference: self.reference.clone(),
            pack: self.pack.clone(),
            search: SearchOptions {
                budget,
                strategy,
                seed,
                warm_start,
                quick,
                flush_cache,
                no_audit,
            },
            ck: CkOptions {
                command,
                dataset,
                with,
                record,
                tune,
                timeout,
                repeats,
                calibrate,
                skip_output_validation,
            },
            unchecked: false,
        }
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as VAR=VALUE")?;
    Ok((name.trim().into(), value.into()))
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    let is_valid = |seconds: &f64| *seconds > 0.0 && seconds.is_finite();
    text.parse().ok().filter(is_valid).ok_or("give a number of seconds above 0")
}

pub fn strategy(name: &str) -> Result<Strategy, serde_json::Error> {
    serde_json::from_value(name.into())
}

fn operation() -> impl TypedValueParser<Value = OperationName> {
    PossibleValuesParser::new(OperationName::NAMES)
        .try_map(|name| serde_json::from_value::<OperationName>(name.into()))
}
