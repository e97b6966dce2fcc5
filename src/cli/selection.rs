//! The arguments by which most commands name their targets.

use anyhow::{Result, bail};
use graphrun_graph::{Facts, Policy};

use super::choices::ChoiceArgs;
use crate::make::{Goals, MakeRequest, Project, RunSummary, make};
use crate::recipe::files::Files;
use crate::recipe::progress::Progress;

/// Which targets a command is about, and how they are to be made.
#[derive(Default, clap::Args)]
pub struct Selection {
    /// results/NAME for a target, or a Tensile, CK or T1 file [default: all targets]
    #[arg(value_name = "TARGET|FILE")]
    goals: Vec<String>,

    #[command(flatten)]
    choices: ChoiceArgs,
}

impl Selection {
    /// Builds a request for these targets, with defaults for the options that only `make` has.
    pub fn request(&self) -> Result<MakeRequest> {
        self.request_for(&self.goals)
    }

    /// Like [`Self::request`], but if the goals are several files, each gets a request of its own.
    pub fn requests(&self) -> Result<Vec<MakeRequest>> {
        let each =
            self.goals.chunks(1).map(|goal| self.request_for(goal)).collect::<Result<Vec<_>>>()?;
        match each.len() > 1 && each.iter().all(|request| request.goals.file.is_some()) {
            true => Ok(each),
            false => Ok(vec![self.request()?]),
        }
    }

    fn request_for(&self, goals: &[String]) -> Result<MakeRequest> {
        Ok(MakeRequest {
            goals: Goals::parse(goals)?,
            choices: self.choices.resolve(),
            jobs: std::thread::available_parallelism().map_or(1, usize::from),
            ..MakeRequest::default()
        })
    }

    /// Finds out what `make` would do, node by node, without doing it.
    pub fn dry_run(&self) -> Result<RunSummary> {
        let policy = Policy { dry_run: true, ..Policy::default() };
        let request = MakeRequest { policy, keep_going: true, histories: true, ..self.request()? };
        make(&request, &Progress::new(true, None), None)
    }

    /// Loads the project, and returns it with the positions of the selected targets and their
    /// needs.
    pub fn load(&self) -> Result<(Project, Vec<usize>)> {
        let goals = Goals::parse(&self.goals)?;
        let project = Project::load(
            &Files::new(&Facts::default()),
            &goals.origin()?,
            &self.choices.resolve(),
        )?;
        let wanted = project.wanted(&goals.targets)?;
        Ok((project, wanted))
    }
}

/// Reads the target names of a command that works on published results, and so accepts no file.
pub fn published_target_names(words: &[String]) -> Result<Vec<String>> {
    match Goals::parse(words)? {
        Goals { file: Some(file), .. } => {
            bail!("name the results of {}, as in results/NAME, or nothing for all", file.display())
        }
        goals => Ok(goals.targets),
    }
}
