//! `graphrun replay`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use graphrun_tune::{Search, Strategy};
use serde_json::json;

use super::choices;
use super::output::{say, say_json};
use crate::input::{Exit, Values, describe};
use crate::inspect::replay::Recording;
use crate::results::{counted, figure};

/// Runs a search over recorded times, with no device
#[derive(clap::Args)]
#[command(after_help = "Example:\n  graphrun replay space.csv --budget 100 --seed 3")]
pub struct ReplayArgs {
    /// A CSV table, T4 results or a Kernel Tuner cache; may be gzipped
    file: PathBuf,

    /// How many variants to evaluate at most, including those that fail
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    budget: u64,

    /// The seed for the search's random choices
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// How to choose the variants to try: guided, random or exhaustive
    #[arg(long, default_value = "guided", value_parser = choices::strategy)]
    strategy: Strategy,

    /// Which problem to replay, counted from 1, if the file has several
    #[arg(long, value_name = "N")]
    problem: Option<usize>,

    /// Tells the search the times of the same kernel elsewhere; may be repeated
    #[arg(long, value_name = "FILE")]
    prior: Vec<PathBuf>,
}

impl ReplayArgs {
    pub fn run(&self, json: bool) -> Result<Exit> {
        let recording = Recording::read(&self.file, self.problem)?;
        let space = &recording.space;
        if !self.prior.is_empty() && self.strategy != Strategy::Guided {
            bail!("only the guided search learns from a prior; drop --strategy");
        }
        let priors = self
            .prior
            .iter()
            .map(|path| recording.prior_from(path, self.problem))
            .collect::<Result<Vec<_>>>()?;
        let evaluated = self.search(&recording, &priors);
        let timed = evaluated.iter().filter_map(|&index| Some((index, recording.time_ms(index)?)));
        let params = |index: u64| {
            let names = space.params().iter().map(|param| param.name.clone());
            names.zip(space.point(index)).collect::<Values>()
        };
        let best = timed.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, ms)| (params(index), ms));
        let spent = format!(
            "{} of {}",
            counted(evaluated.len() as u64, "evaluation"),
            counted(space.len(), "configuration")
        );
        if json {
            say_json(&json!({
                "best_ms": best.as_ref().map(|best| best.1),
                "evaluations": evaluated.len(),
                "evaluated": Vec::from_iter(evaluated.iter().copied().map(params)),
                "params": best.as_ref().map(|best| &best.0),
                "optimum_ms": recording.optimum_ms(),
                "configurations": space.len(),
            }))?;
        } else if let Some(((params, time_ms), optimum)) = best.as_ref().zip(recording.optimum_ms())
        {
            say(format!("best after {spent}: {} ms with {}", figure(*time_ms), describe(params)))?;
            say(format!(
                "recorded optimum: {} ms; optimum over best: {:.3}",
                figure(optimum),
                optimum / time_ms
            ))?;
        } else {
            say(format!("nothing succeeded in {spent}"))?;
        }
        Ok(if best.is_some() { Exit::Done } else { Exit::Failed })
    }

    /// Runs the search, and returns the positions in the space of the variants that it evaluated.
    fn search(&self, recording: &Recording, priors: &[Vec<(u64, Option<f64>)>]) -> Vec<u64> {
        let count = self.budget.min(recording.space.len()) as usize;
        // A budget that covers the space leaves nothing to choose.
        let strategy =
            if self.budget >= recording.space.len() { Strategy::Exhaustive } else { self.strategy };
        let mut search =
            Search::new(&recording.space, strategy, self.seed, &[]).with_priors(priors);
        let mut evaluated = Vec::new();
        while evaluated.len() < count {
            for index in search.propose().into_iter().take(count - evaluated.len()) {
                search.observe(index, recording.time_ms(index));
                evaluated.push(index);
            }
        }
        evaluated
    }
}
