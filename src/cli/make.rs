//! `graphrun make`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use graphrun_graph::{Facts, Policy};
use graphrun_kernels::tidy_path;

use crate::cli::choices::ChoiceArgs;
use crate::cli::output::{say, say_json};
use crate::input::error::Exit;
use crate::make::project::{Goals, Project};
use crate::make::{Report, Request, Watch, make, make_watching, sanitize};
use crate::recipe::executor::Executor;
use crate::recipe::files::Files;
use crate::recipe::progress::Progress;
use crate::recipe::terminal::tell;
use crate::recipe::trace::Trace;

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
    /// A plain request for these targets.
    pub fn request(&self) -> Result<Request> {
        Ok(Request {
            goals: Goals::parse(&self.goals)?,
            choices: self.choices.resolve(),
            executor: Executor::default(),
            policy: Policy::default(),
            jobs: std::thread::available_parallelism().map_or(1, usize::from),
            keep_going: false,
            offline: false,
            histories: false,
            thorough: false,
        })
    }

    /// What a run would do, node by node.
    pub fn dry_run(&self) -> Result<Report> {
        let policy = Policy { dry_run: true, ..Policy::default() };
        make(
            &Request { policy, keep_going: true, histories: true, ..self.request()? },
            &Progress::new(true, None),
        )
    }

    /// The project, and the positions of the wanted targets in it.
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

/// Brings targets up to date
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  graphrun make results/gemm\n  graphrun make results/gemm --set m=4096 --budget 100\n  graphrun make config.yaml"
)]
pub struct Make {
    /// Executes at most this many nodes at once [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,

    /// Goes on with other targets after one has failed
    #[arg(short, long)]
    keep_going: bool,

    /// Says what is out of date, and executes nothing
    #[arg(short = 'n', long)]
    dry_run: bool,

    /// Prints no line for each node
    #[arg(short, long)]
    quiet: bool,

    /// Launches and times again, keeping the builds
    #[arg(long)]
    remeasure: bool,

    /// Tries again the variants whose failure is remembered
    #[arg(long)]
    retry_failed: bool,

    /// Looks for invalid accesses and races under Oclgrind, at a small size; publishes nothing
    #[arg(long, conflicts_with_all = ["dry_run", "strategy", "warm_start", "flush_cache"])]
    sanitize: bool,

    /// Runs again whenever a file that matters is saved, and shows the change in time
    #[arg(short, long, conflicts_with_all = ["dry_run", "sanitize"])]
    watch: bool,

    /// Forbids the network
    #[arg(long)]
    offline: bool,

    /// Writes a Chrome trace of the run
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,

    /// Writes the outcome as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    executor: Executor,
}

impl Make {
    pub fn run(&self, json: bool) -> Result<Exit> {
        /// More threads than any machine or cluster of ours could use.
        const MOST_JOBS: usize = 1024;
        graphrun_kernels::end_when_interrupted();
        let Self { dry_run, remeasure, retry_failed, keep_going, offline, .. } = *self;
        let plain = self.selection.request()?.on(&self.executor)?;
        let jobs = self.jobs.map_or(plain.jobs, usize::from).min(MOST_JOBS);
        let request = Request {
            policy: Policy { dry_run, remeasure, retry_failed },
            jobs,
            keep_going,
            offline,
            ..plain
        };
        if self.watch { self.watch(request, json) } else { self.once(&request, json, None) }
    }

    /// Ends only if there is nothing to watch.
    fn watch(&self, mut request: Request, json: bool) -> Result<Exit> {
        let mut watch = Watch::new();
        let mut outcome = self.once(&request, json, Some(&mut watch));
        // These are about what was there at the start.
        request.policy = Policy::default();
        while watch.has_files() {
            if let Err(error) = &outcome {
                tell(format!("error: {error:#}"));
                json.then(|| say(super::failure(Report::default().json(), error)));
            }
            tell("watching for changes; Ctrl-C ends it");
            let changed = watch.wait();
            let names = changed.iter().take(5).map(|path| tidy_path(path).display().to_string());
            let names = names.map(|name| if name.is_empty() { ".".into() } else { name });
            tell(format!("\nchanged: {}", Vec::from_iter(names).join(", ")));
            outcome = self.once(&request, json, Some(&mut watch));
        }
        outcome
    }

    fn once(&self, request: &Request, json: bool, mut watch: Option<&mut Watch>) -> Result<Exit> {
        let start = Instant::now();
        let progress = Progress::new(self.quiet, self.trace.is_some().then(Trace::start));
        let report = match self.sanitize {
            true => sanitize(request, &progress),
            false => make_watching(request, &progress, watch.as_deref_mut()),
        };
        progress.finish();
        if let Some((trace, path)) = progress.trace.as_ref().zip(self.trace.as_ref()) {
            trace.write(path)?;
        }
        self.junit.as_ref().map(|path| crate::make::junit::write(path, &report)).transpose()?;
        let report = report?;
        if report.exit() == Exit::Done && !self.dry_run && !self.sanitize {
            request.goals.check_published()?;
        }
        let changes = watch.into_iter().flat_map(|watch| watch.compare(&report));
        let text = changes.fold(report.text(start.elapsed()), |text, line| text + "\n" + &line);
        if json {
            tell(text);
            say_json(&report.json())?;
        } else {
            say(text);
        }
        Ok(report.exit())
    }
}
