//! `graphrun make`.

use std::fs::File;
use std::io::Read;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use graphrun_graph::Policy;
use graphrun_kernels::tidy_path;

use super::executor::ExecutorArgs;
use super::output::{say, say_failure, say_json, stdout_is_closed};
use super::output_file::{OutputFile, OutputKind};
use super::run_report;
use super::selection::Selection;
use super::subfolder::RelativeArgs;
use super::time_changes::PreviousResults;
use crate::input::Exit;
use crate::inspect::junit;
use crate::make::{MakeRequest, RunSummary, Watcher, make, refuse_clashes, sanitize};
use crate::recipe::{Progress, Trace, tell};

/// Brings targets up to date
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  graphrun make results/gemm\n  graphrun make results/gemm --set m=4096 --budget 100\n  graphrun make config.yaml"
)]
pub struct MakeArgs {
    /// Executes at most this many nodes at once [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,

    /// Continues with other targets after one has failed
    #[arg(short, long)]
    keep_going: bool,

    /// Says what is out of date, and executes nothing
    #[arg(short = 'n', long)]
    dry_run: bool,

    /// Shows no progress
    #[arg(short, long)]
    quiet: bool,

    /// Times the variants again, without compiling them again
    #[arg(long)]
    remeasure: bool,

    /// Tries again the variants that failed in an earlier run
    #[arg(long)]
    retry_failed: bool,

    /// Looks for invalid accesses and races under Oclgrind or compute-sanitizer, at a small size; publishes nothing
    #[arg(long, conflicts_with_all = ["dry_run", "strategy", "warm_start", "quick", "flush_cache", "no_audit"])]
    sanitize: bool,

    /// Runs again whenever a file that a target uses is saved, and shows the change in time
    #[arg(short, long, conflicts_with_all = ["dry_run", "sanitize"])]
    watch: bool,

    /// Keeps this run out of the history that `log` shows
    #[arg(long)]
    no_history: bool,

    /// Forbids use of the network
    #[arg(long)]
    offline: bool,

    /// Writes a Chrome trace of the run
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,

    /// Appends a line of JSON to this file or pipe for each node, trial and warning
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,

    /// Writes the outcome as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    executor: ExecutorArgs,
}

/// Opens the stream of events, but never a file that holds something else.
fn open_events(path: &Path) -> Result<File> {
    const START: &[u8] = br#"{"event":"#;
    let open = || {
        if path.is_file() {
            let mut start = Vec::new();
            File::open(path)?.take(START.len() as u64).read_to_end(&mut start)?;
            ensure!(START.starts_with(&start), "it holds something else; name another file");
        }
        Ok(File::options().append(true).create(true).open(path)?)
    };
    open().with_context(|| format!("cannot write events to {}", path.display()))
}

/// What `--watch` keeps from one run to the next.
struct WatchState {
    watcher: Watcher,
    previous: PreviousResults,
}

impl MakeArgs {
    pub fn relative_args(&mut self) -> RelativeArgs<'_> {
        let files = [&mut self.trace, &mut self.events, &mut self.junit];
        self.selection.relative_args().and(files.into_iter().flatten())
    }

    pub fn run(&self, json: bool) -> Result<Exit> {
        /// Each job is a thread, so a larger `--jobs` would only waste memory.
        const MOST_JOBS: usize = 1024;
        graphrun_kernels::end_when_interrupted();
        let Self { dry_run, remeasure, retry_failed, keep_going, offline, no_history, .. } = *self;
        let (executor, policy) =
            (self.executor.resolve()?, Policy { dry_run, remeasure, retry_failed });
        let complete = |plain: MakeRequest| {
            let plain = plain.on(executor.clone());
            let jobs = self.jobs.map_or(plain.jobs, usize::from).min(MOST_JOBS);
            MakeRequest { policy, jobs, keep_going, offline, no_history, ..plain }
        };
        match self.watch {
            true => self.watch(complete(self.selection.request()?), json),
            false => {
                let requests = Vec::from_iter(self.selection.requests()?.into_iter().map(complete));
                refuse_clashes(&requests)?;
                self.once(&requests, json, None)
            }
        }
    }

    /// Makes the targets after every change. It returns only if there are no files to watch, or
    /// nothing more can be printed.
    fn watch(&self, mut request: MakeRequest, json: bool) -> Result<Exit> {
        let mut watch =
            WatchState { watcher: Watcher::default(), previous: PreviousResults::published() };
        let mut outcome = self.once(std::slice::from_ref(&request), json, Some(&mut watch));
        // `--remeasure` and `--retry-failed` apply only to the first run.
        request.policy = Policy::default();
        while watch.watcher.has_files() && !stdout_is_closed() {
            if let Err(error) = &outcome {
                tell(format!("error: {error:#}"));
                json.then(|| say_failure(run_report::json(&RunSummary::default()), error))
                    .transpose()?;
            }
            tell("watching for changes; Ctrl-C ends it");
            let changed = watch.watcher.wait();
            let names = changed.iter().take(5).map(|path| tidy_path(path).display().to_string());
            let names = names.map(|name| if name.is_empty() { ".".into() } else { name });
            tell(format!("\nchanged: {}", Vec::from_iter(names).join(", ")));
            outcome = self.once(std::slice::from_ref(&request), json, Some(&mut watch));
        }
        outcome
    }

    /// Makes the targets of each request in turn. There is at least one request.
    fn once(
        &self,
        requests: &[MakeRequest],
        json: bool,
        mut watch: Option<&mut WatchState>,
    ) -> Result<Exit> {
        let (start, request) = (Instant::now(), &requests[0]);
        let output = |path, kind| OutputFile::new(path, kind, &request.choices.pack);
        let trace =
            self.trace.as_deref().map(|path| output(path, OutputKind::Trace)).transpose()?;
        let junit =
            self.junit.as_deref().map(|path| output(path, OutputKind::Junit)).transpose()?;
        let events = self.events.as_deref().map(open_events).transpose()?;
        let progress =
            Progress::new(self.quiet, self.trace.is_some().then(Trace::start)).with_events(events);
        let rivals = watch.as_ref().map(|watch| Arc::new(watch.previous.rivals()));
        let summary = requests.iter().try_fold(RunSummary::default(), |mut all, request| {
            if all.exit() == Exit::Done || self.keep_going {
                let watcher = watch.as_mut().map(|watch| &mut watch.watcher);
                let mut summary = match self.sanitize {
                    true => sanitize(request, &progress)?,
                    false => make(
                        &MakeRequest { rivals: rivals.clone(), ..request.clone() },
                        &progress,
                        watcher,
                    )?,
                };
                summary.targets.splice(..0, all.targets);
                all = summary;
            }
            anyhow::Ok(all)
        });
        progress.finish();
        if let Some((file, trace)) = trace.zip(progress.trace.as_ref()) {
            file.write(|out| trace.write(out))?;
        }
        if let Some(file) = junit {
            file.write(|out| junit::write(out, &summary))?;
        }
        let summary = summary?;
        if summary.exit() == Exit::Done && !self.dry_run && !self.sanitize {
            request.goals.check_published()?;
        }
        let changes = watch
            .into_iter()
            .zip(&rivals)
            .flat_map(|(watch, rivals)| watch.previous.compare(&summary, rivals));
        let text = changes
            .fold(run_report::text(&summary, start.elapsed()), |text, line| text + "\n" + &line);
        if json {
            tell(text);
            say_json(&run_report::json(&summary))?;
        } else {
            say(text)?;
        }
        Ok(summary.exit())
    }
}
