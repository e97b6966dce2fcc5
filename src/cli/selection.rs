//! The arguments by which most commands name their targets.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use graphrun_graph::{Facts, Policy};

use super::choices::ChoiceArgs;
use super::subfolder::RelativeArgs;
use crate::input::pattern;
use crate::inspect::published_targets;
use crate::make::{Goals, MakeRequest, Project, RunSummary, TargetGraph, make};
use crate::recipe::{Files, Progress, Target};

/// Which targets a command is about, and how they are to be made.
#[derive(Default, clap::Args)]
pub struct Selection {
    /// results/NAME for a target, a pattern such as 'results/add_*', or a Tensile, CK or T1 file [default: all targets]
    #[arg(value_name = "TARGET|FILE")]
    goals: Vec<String>,

    #[command(flatten)]
    choices: ChoiceArgs,
}

impl Selection {
    /// Builds a request for these targets, with defaults for the options that only `make` has.
    pub fn request(&self) -> Result<MakeRequest> {
        request_for(&self.goals, &self.choices)
    }

    /// Like [`Self::request`], but if the goals are several files, each gets a request of its own.
    pub fn requests(&self) -> Result<Vec<MakeRequest>> {
        let each = self
            .goals
            .chunks(1)
            .map(|goal| request_for(goal, &self.choices))
            .collect::<Result<Vec<_>>>()?;
        match each.len() > 1 && each.iter().all(|request| request.goals.file.is_some()) {
            true => Ok(each),
            false => Ok(vec![self.request()?]),
        }
    }

    /// Finds out what `make` would do, node by node, without doing it.
    pub fn dry_run(&self) -> Result<RunSummary> {
        let policy = Policy { dry_run: true, ..Policy::default() };
        let request = MakeRequest { policy, keep_going: true, histories: true, ..self.request()? };
        make(&request, &Progress::new(true, None), None)
    }

    /// The selected targets and their needs.
    pub fn wanted(&self) -> Result<Vec<Target>> {
        self.load(TargetGraph::wanted)
    }

    /// The selected targets, without their needs.
    pub fn named(&self) -> Result<Vec<Target>> {
        self.load(TargetGraph::named)
    }

    fn load(&self, pick: fn(&TargetGraph, &[String]) -> Result<Vec<usize>>) -> Result<Vec<Target>> {
        let (goals, facts) = (Goals::parse(&self.goals)?, Facts::default());
        let project =
            Project::load(&Files::new(&facts), &goals.origin()?, &self.choices.resolve())?;
        let picked = BTreeSet::from_iter(pick(&project.graph, &goals.targets)?);
        let targets = project.targets.into_iter().enumerate();
        Ok(targets.filter(|(index, _)| picked.contains(index)).map(|(_, target)| target).collect())
    }

    pub fn relative_args(&mut self) -> RelativeArgs<'_> {
        RelativeArgs { goals: &mut self.goals, paths: self.choices.pack.iter_mut().collect() }
    }
}

pub fn request_for(goals: &[String], choices: &ChoiceArgs) -> Result<MakeRequest> {
    Ok(MakeRequest {
        goals: Goals::parse(goals)?,
        choices: choices.resolve(),
        jobs: std::thread::available_parallelism().map_or(1, usize::from),
        ..MakeRequest::default()
    })
}

/// Reads the target names of a command that works on published results, and so accepts no file.
pub fn published_target_names(words: &[String]) -> Result<Vec<String>> {
    match Goals::parse(words)? {
        Goals { file: Some(file), .. } => {
            bail!("name the results of {}, as in results/NAME, or nothing for all", file.display())
        }
        Goals { targets, .. } => {
            let published = published_targets()?;
            // A name without results stays, so that the command can say what is wrong with it.
            let expand =
                |name: &String| match pattern::matching(name, published.iter().map(String::as_str))
                {
                    found if found.is_empty() => vec![name.clone()],
                    found => found.into_iter().map(String::from).collect(),
                };
            Ok(targets.iter().flat_map(expand).collect())
        }
    }
}
