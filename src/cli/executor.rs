//! The options that put the workers on other machines. They resolve to an [`Executor`].

use std::num::NonZeroUsize;

use anyhow::Result;

use crate::input::refusal;
use crate::recipe::Executor;

const USUAL_WORKERS: usize = 2;
/// The command that starts one worker under Slurm. `--exact` leaves the rest of an allocation free
/// for other workers, and `--chdir=/` works on a node that lacks the project's folder.
const SRUN: [&str; 7] =
    ["srun", "--job-name=graphrun", "--nodes=1", "--ntasks=1", "--exact", "--chdir=/", "--quiet"];

#[derive(clap::Args)]
#[command(next_help_heading = "Other machines")]
pub struct ExecutorArgs {
    /// Where workers run: local; slurm, with any options for srun; or a command such as "ssh board"
    #[arg(long, value_name = "local|slurm|COMMAND")]
    executor: Option<String>,

    /// How many workers the executor starts [default: 2]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,

    /// The Slurm partition to run the workers in
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,

    /// The GPUs to ask Slurm for, for each worker, as in 1 or a100:1
    #[arg(long, value_name = "[TYPE:]N")]
    gpus: Option<String>,
}

impl ExecutorArgs {
    pub fn resolve(&self) -> Result<Executor> {
        let executor = self.executor.as_deref().unwrap_or("local");
        let mut words =
            shlex::split(executor).filter(|words| !words.is_empty()).ok_or_else(|| {
                refusal("--executor is local, slurm or a command with its quotes closed")
            })?;
        let for_slurm = [("--partition", &self.partition), ("--gpus", &self.gpus)];
        let mut for_slurm =
            for_slurm.into_iter().filter_map(|(flag, value)| Some((flag, value.as_ref()?)));
        if words[0] == "slurm" {
            let given = for_slurm.map(|(flag, value)| format!("{flag}={value}"));
            words.splice(..1, SRUN.map(String::from).into_iter().chain(given));
        } else if let Some((flag, _)) = for_slurm.next() {
            return Err(refusal(format!("{flag} goes with --executor slurm")));
        }
        match (executor, self.workers) {
            ("local", None) => Ok(Executor::Local),
            ("local", Some(_)) => Err(refusal(
                "--workers goes with --executor; on this machine, -j sets their number",
            )),
            (_, workers) => Ok(Executor::Remote {
                prefix: words,
                workers: workers.map_or(USUAL_WORKERS, usize::from),
            }),
        }
    }
}
