//! What a run did, for the closing summary and for `--json`.

use std::time::Duration;

use graphrun_graph::{History, Kind, Memo, Tally};
use serde_json::{Map, Value, json};

use crate::input::error::Exit;
use crate::results::text::counted;

/// Where a target stands after a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Nothing had to be done.
    UpToDate,
    Made,
    Failed {
        message: String,
        exit: Exit,
    },
    /// It needs a target that failed.
    Blocked,
    /// The run stopped at another target's failure.
    NotStarted,
    /// In a dry run: some of its nodes would run.
    OutOfDate,
    /// In a dry run: it needs a target that is out of date.
    Waiting,
    /// In a dry run: no node would run, but its files would be written from the store.
    WouldPublish,
    /// Under `--sanitize`: nothing was found.
    Clean,
}

impl Standing {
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

pub struct TargetReport {
    pub name: String,
    pub standing: Standing,
    pub tally: Tally,
    pub summary: String,
    /// Only if the request asked for it.
    pub history: Option<History>,
    /// Only under `--sanitize`.
    pub findings: Option<Value>,
}

impl TargetReport {
    pub(super) fn new(name: &str, standing: Standing) -> Self {
        Self {
            name: name.into(),
            standing,
            tally: Tally::default(),
            summary: String::new(),
            history: None,
            findings: None,
        }
    }

    pub(super) fn of_memo(memo: &Memo, standing: Standing, with_history: bool) -> Self {
        let history = with_history.then(|| History::decode(&memo.history));
        Self {
            tally: Tally::cached(memo.nodes),
            summary: memo.summary.clone(),
            history,
            ..Self::new(&memo.name, standing)
        }
    }
}

#[derive(Default)]
pub struct Report {
    pub targets: Vec<TargetReport>,
}

impl Report {
    pub fn exit(&self) -> Exit {
        let exit = |target: &TargetReport| match target.standing {
            Standing::Failed { exit, .. } => exit,
            _ => Exit::Done,
        };
        self.targets.iter().map(exit).max().unwrap_or_default()
    }

    /// With the later word on some of its targets.
    pub(super) fn updated(mut self, later: Self) -> Self {
        let mut later: std::collections::HashMap<_, _> =
            later.targets.into_iter().map(|target| (target.name.clone(), target)).collect();
        for target in &mut self.targets {
            if let Some(report) = later.remove(&target.name) {
                *target = report;
            }
        }
        self
    }

    fn tally(&self) -> Tally {
        let mut tally = Tally::default();
        self.targets.iter().for_each(|target| tally += target.tally);
        tally
    }

    pub fn json(&self) -> Value {
        let tally = self.tally();
        let count = |kind: Kind| {
            let mut count = json!({ "ran": tally[kind].ran, "cached": tally[kind].cached, "failed": tally[kind].failed });
            if tally[kind].would_run > 0 {
                count["would_run"] = tally[kind].would_run.into();
            }
            (kind.name().to_owned(), count)
        };
        let target = |target: &TargetReport| {
            let mut object = json!({ "name": target.name, "status": target.standing.name() });
            if let Standing::Failed { message, .. } = &target.standing {
                object["error"] = message.as_str().into();
            }
            if let Some(findings) = &target.findings {
                object["sanitized"] = findings.clone();
            }
            object
        };
        let (nodes, targets) =
            (Map::from_iter(Kind::ALL.map(count)), Vec::from_iter(self.targets.iter().map(target)));
        json!({ "ok": self.exit() == Exit::Done, "nodes": nodes, "targets": targets })
    }

    /// The closing summary.
    pub fn text(&self, elapsed: Duration) -> String {
        const MOST_LISTED: usize = 20;
        let mut lines: Vec<_> = self
            .targets
            .iter()
            .filter(|target| !target.summary.is_empty())
            .map(|target| target.summary.clone())
            .collect();
        let mut unfinished: Vec<_> = self
            .targets
            .iter()
            .filter(|target| {
                !matches!(target.standing, Standing::UpToDate | Standing::Made | Standing::Clean)
            })
            .collect();
        unfinished.sort_by_key(|target| !matches!(target.standing, Standing::Failed { .. }));
        lines.extend(
            unfinished
                .iter()
                .take(MOST_LISTED)
                .map(|target| format!("results/{} {}", target.name, target.standing.in_words())),
        );
        if unfinished.len() > MOST_LISTED {
            lines.push(format!("and {} more", unfinished.len() - MOST_LISTED));
        }
        let tally = self.tally();
        let total = tally.total();
        let by_kind = |count: fn(&graphrun_graph::Count) -> u32| {
            let kinds = Kind::ALL.into_iter().filter(|kind| count(&tally[*kind]) > 0);
            let parts: Vec<_> =
                kinds.map(|kind| format!("{} {kind}", count(&tally[kind]))).collect();
            if parts.is_empty() { String::new() } else { format!(" ({})", parts.join(", ")) }
        };
        let done = match total.would_run {
            0 => format!("{} ran{}", counted(total.ran, "node"), by_kind(|count| count.ran)),
            nodes => format!(
                "at least {} would run{}",
                counted(nodes, "node"),
                by_kind(|count| count.would_run)
            ),
        };
        let failed =
            if total.failed > 0 { format!(", {} failed", total.failed) } else { String::new() };
        lines.push(format!(
            "{}: {done}, {} cached{failed}, in {:.2} s",
            counted(self.targets.len(), "target"),
            total.cached,
            elapsed.as_secs_f64()
        ));
        lines.join("\n")
    }
}
