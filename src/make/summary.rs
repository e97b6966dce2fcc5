//! What a run did, for the closing summary and for `--json`.

use graphrun_graph::{History, Memo, Tally};
use serde::Serialize;
use serde_json::Value;

use crate::input::Exit;
use crate::results::{Results, Trial};

/// Where a target stands after a run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum TargetStatus {
    /// Nothing had to be done.
    #[default]
    UpToDate,
    Made,
    Failed {
        message: String,
        exit: Exit,
    },
    /// The target needs another target, which failed.
    Blocked,
    /// The run stopped at another target's failure.
    NotStarted,
    /// In a dry run, some of the target's nodes would run.
    OutOfDate,
    /// In a dry run, the target needs another target that is out of date.
    Waiting,
    /// In a dry run, no node would run, but the target's files would be written from the store.
    WouldPublish,
    /// Under `--sanitize`, no fault was found.
    Clean,
}

impl TargetStatus {
    /// Whether the target's files are under `results/`, and are current.
    pub fn is_published(&self) -> bool {
        matches!(self, Self::UpToDate | Self::Made)
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::UpToDate => "up_to_date",
            Self::Made => "made",
            Self::Failed { .. } => "failed",
            Self::Blocked => "blocked",
            Self::NotStarted => "not_started",
            Self::OutOfDate => "out_of_date",
            Self::Waiting => "waiting",
            Self::WouldPublish => "would_publish",
            Self::Clean => "clean",
        }
    }

    pub fn in_words(&self) -> &'static str {
        match self {
            Self::UpToDate => "is up to date",
            Self::Made => "was made",
            Self::Failed { .. } => "failed",
            Self::Blocked => "was not made, because a target that it needs failed",
            Self::NotStarted => "was not started; -k goes on after a failure",
            Self::OutOfDate => "is out of date",
            Self::Waiting => "may be out of date, because a target that it needs is",
            Self::WouldPublish => "would be written from the store",
            Self::Clean => "is clean",
        }
    }
}

#[derive(Default)]
pub struct TargetSummary {
    pub name: String,
    pub status: TargetStatus,
    pub tally: Tally,
    pub summary: String,
    /// The target's nodes, if the request asked for them.
    pub history: Option<History>,
    /// What `--sanitize` found, as JSON.
    pub findings: Option<Box<Value>>,
    /// The sweep whose results this run has replaced with fewer trials, or withdrawn.
    pub stored_sweep: Option<Box<StoredSweep>>,
    /// Every trial that a kernel target had run when it failed.
    pub failed_trials: Vec<Trial>,
    /// What a sweep has found, in a run that publishes nothing.
    pub results: Option<Box<Results>>,
}

/// A sweep that is no longer under `results/`, but whose trials are still in the store.
#[derive(Serialize)]
pub struct StoredSweep {
    /// The command that publishes the sweep again.
    pub command: String,
    pub variants: usize,
    /// The winner's parameters, if the sweep has only one problem.
    pub winner: Option<String>,
    /// The sweep's input files that have changed since, and must first be changed back.
    pub changed: Vec<String>,
}

impl TargetSummary {
    pub(super) fn new(name: &str, status: TargetStatus) -> Self {
        Self { name: name.into(), status, ..Self::default() }
    }

    pub(super) fn up_to_date(memo: &Memo, with_history: bool) -> Self {
        let history = with_history.then(|| History::decode(&memo.history));
        Self {
            tally: Tally::cached(memo.nodes),
            summary: memo.summary.to_string(),
            history,
            ..Self::new(&memo.name, TargetStatus::UpToDate)
        }
    }
}

#[derive(Default)]
pub struct RunSummary {
    pub targets: Vec<TargetSummary>,
}

impl RunSummary {
    pub fn exit(&self) -> Exit {
        let exit = |target: &TargetSummary| match target.status {
            TargetStatus::Failed { exit, .. } => exit,
            _ => Exit::Done,
        };
        self.targets.iter().map(exit).max().unwrap_or_default()
    }

    /// Adds up the nodes of all targets.
    pub fn tally(&self) -> Tally {
        let mut tally = Tally::default();
        self.targets.iter().for_each(|target| tally += target.tally);
        tally
    }
}
