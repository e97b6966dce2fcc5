//! What the page shows, gathered from `results/` and the project's snapshot.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, ensure};
use graphrun_cache::{Digest, Store};
use graphrun_graph::{History, Kind, Memo, State};
use graphrun_kernels::Status;
use graphrun_tune::Value;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::code::{CodeReader, PageCode};
use super::history::PageHistory;
use crate::input::paths::{self, results_of};
use crate::input::{Exit, Values, describe, on_disk};
use crate::inspect::published::{altered_files, own_provenance, published_targets};
use crate::inspect::verify::is_bundle;
use crate::make::{TargetStatus, history_of, last_snapshot};
use crate::results::provenance::Provenance;
use crate::results::statistics::CONFIDENT_SAMPLES;
use crate::results::{
    AuditReport, BaselineTime, Best, DeviceInfo, Objective, Results, failed_sweep,
};

/// How many nodes are named as examples of a group.
const MOST_NAMED: usize = 3;

#[derive(Serialize)]
pub struct ReportPage {
    version: &'static str,
    pub targets: Vec<PageTarget>,
}

#[derive(Default, Serialize)]
pub struct PageTarget {
    pub name: String,
    /// Why the target has no results.
    error: Option<String>,
    /// Whether the target was not even tried, because one that it needs has failed.
    blocked: bool,
    /// Whether none of the target's inputs is here, as in a downloaded copy of `results/`.
    is_copy: bool,
    needs: IndexSet<String>,
    nodes: Vec<NodeGroup>,
    kernel: Option<PageKernel>,
    /// The trials that a kernel target had run when it failed.
    failed_sweep: Option<PageKernel>,
    provenance: Option<Provenance>,
    history: PageHistory,
    code: PageCode,
    /// The files that no longer match the target's provenance, each with the cause.
    altered: Vec<(String, String)>,
}

/// Nodes of one kind that had the same outcome for the same reasons.
#[derive(Serialize)]
struct NodeGroup {
    kind: Kind,
    ran: bool,
    failed: bool,
    reasons: Vec<String>,
    count: usize,
    examples: Vec<String>,
}

/// A kernel target's results in a compact form: each name and each log appears once, and the
/// samples are left out.
#[derive(Serialize)]
struct PageKernel {
    device: DeviceInfo,
    objective: Objective,
    quick: bool,
    possible_trials: Option<u64>,
    bandwidth_gb_s: Option<f64>,
    params: IndexSet<String>,
    metrics: IndexSet<String>,
    resources: IndexSet<String>,
    problems: Vec<PageProblem>,
    logs: IndexSet<String>,
    trials: Vec<PageTrial>,
}

#[derive(Serialize)]
struct PageProblem {
    sweep: Option<String>,
    values: IndexMap<String, PageValue>,
    best: Option<PageWinner>,
}

#[derive(Serialize)]
struct PageWinner {
    checked: bool,
    is_beyond_doubt: bool,
    verdict: String,
    audit: AuditReport,
    baselines: IndexMap<String, BaselineTime>,
    /// Whether the winner was timed a second time.
    is_raced: bool,
    /// The sentences behind the gaps in the verdict.
    doubts: Vec<String>,
    /// The parameters of the other variants that tie with the winner.
    ties: Vec<Vec<Option<PageValue>>>,
    /// Whether the intervals have too few samples for 95% confidence.
    few_samples: bool,
    host_clock: bool,
    metrics: Vec<Option<f64>>,
    /// Each finalist's parameters, median time and interval. The winner is first.
    finalists: Vec<(Vec<Option<PageValue>>, f64, [f64; 2])>,
}

/// A trial as an array, which keeps a large page small. It holds the problem's position, the
/// status, the median time, the number of samples, the log's position, the parameters, the
/// metrics, the resources, whether it meets the requirements, and the probe that it has failed.
#[derive(Serialize)]
struct PageTrial(
    usize,
    Status,
    Option<f64>,
    usize,
    usize,
    Vec<Option<PageValue>>,
    Vec<Option<f64>>,
    Vec<Option<f64>>,
    bool,
    Option<String>,
);

/// A parameter's value: a number if JavaScript can hold it exactly, and otherwise text.
#[derive(Serialize)]
#[serde(untagged)]
enum PageValue {
    Int(i64),
    Float(f64),
    Text(String),
}

impl From<&Value> for PageValue {
    fn from(value: &Value) -> Self {
        match *value {
            Value::Int(int) if int.unsigned_abs() < 1 << 53 => Self::Int(int),
            Value::Float(float) => Self::Float(float),
            _ => Self::Text(value.to_string()),
        }
    }
}

impl ReportPage {
    /// Gathers the results of the project in the current folder.
    pub fn gather() -> Result<Self> {
        let snapshot = last_snapshot();
        let (mut targets, mut reader) = (BTreeMap::new(), CodeReader::default());
        // A downloaded copy of the results may be read where there is no store.
        let store = snapshot.memos.iter().next().and_then(|_| Store::from_env(true).ok());
        for name in published_targets()? {
            let mut target =
                match PageTarget::published(&name, snapshot.made(&name).as_ref(), &mut reader) {
                    Ok(target) => target,
                    Err(error) if Exit::of(&error) == Exit::Refused => return Err(error),
                    Err(error) => PageTarget {
                        name: name.clone(),
                        error: Some(format!("{error:#}")),
                        ..PageTarget::default()
                    },
                };
            if let Some(store) = store.as_ref().filter(|_| target.kernel.is_some()) {
                target.history = PageHistory::of(&history_of(&name, store)?);
            }
            targets.insert(name, target);
        }
        for memo in snapshot.memos.iter().filter(|memo| memo.setting.is_none()) {
            if targets.get(&*memo.name).is_none_or(|target| target.kernel.is_none()) {
                let error = Some(&*memo.summary).filter(|summary| !summary.is_empty());
                let error = Some(error.unwrap_or("its last run was cut short").into());
                let failed_sweep = failed_sweep::load(&memo.name).map(PageKernel::from);
                targets.insert(
                    memo.name.to_string(),
                    PageTarget {
                        error,
                        failed_sweep,
                        blocked: memo.summary.ends_with(TargetStatus::Blocked.in_words()),
                        ..PageTarget::of_memo(&memo)
                    },
                );
            }
        }
        ensure!(
            !targets.is_empty(),
            "there are no results to report on; run `graphrun make` first"
        );
        Ok(Self { version: env!("CARGO_PKG_VERSION"), targets: targets.into_values().collect() })
    }
}

impl PageTarget {
    fn of_memo(memo: &Memo) -> Self {
        let mut groups: IndexMap<_, NodeGroup> = IndexMap::new();
        for visit in History::decode(&memo.history).visits {
            let (kind, ran, failed) = (visit.kind, visit.state == State::Ran, visit.failed);
            if ran || visit.state == State::Cached {
                let (reasons, examples) = (visit.reasons.clone(), Vec::new());
                let empty = NodeGroup { kind, ran, failed, reasons, count: 0, examples };
                let group = groups.entry((kind, ran, failed, visit.reasons)).or_insert(empty);
                group.count += 1;
                group.examples.extend((group.count <= MOST_NAMED).then_some(visit.name));
            }
        }
        groups.sort_keys();
        Self {
            name: memo.name.to_string(),
            needs: memo.needs.iter().map(|(name, _)| name).collect(),
            nodes: groups.into_values().collect(),
            ..Self::default()
        }
    }

    fn published(name: &str, memo: Option<&Memo>, reader: &mut CodeReader) -> Result<Self> {
        let mut target = Self { name: name.into(), ..memo.map(Self::of_memo).unwrap_or_default() };
        let results = Results::of_target(&results_of(name))?;
        target.provenance = own_provenance(name)?;
        if let Some(provenance) = &target.provenance {
            let owners = provenance.inputs.keys().filter_map(|path| paths::owner(path.as_ref()));
            target.needs.extend(owners.map(|(owner, _)| owner));
            target.altered = altered_files(provenance, is_bundle());
            target.is_copy =
                memo.is_none() && !on_disk(&provenance.manifest).exists() && !is_bundle();
            if target.is_copy {
                target.altered.retain(|(_, cause)| cause != "this input is missing");
            }
            if let Some(results) =
                results.as_ref().filter(|_| memo.is_some() && target.altered.is_empty())
            {
                // Without the device there is no code, and the page says where else to get it.
                target.code = reader.read(results, provenance).unwrap_or_default();
            }
        }
        target.kernel = results.map(PageKernel::from);
        target.needs.sort();
        Ok(target)
    }
}

impl From<Results> for PageKernel {
    fn from(
        Results { device, objective, trials, best, quick, possible_trials, bandwidth_gb_s, .. }: Results,
    ) -> Self {
        let params: IndexSet<_> = trials.iter().flat_map(|trial| trial.params.keys()).collect();
        let metrics: IndexSet<_> = trials.iter().flat_map(|trial| trial.metrics.keys()).collect();
        let resources: IndexSet<_> =
            trials.iter().flat_map(|trial| trial.resources.keys()).collect();
        let cells = |values: &Values| {
            Vec::from_iter(params.iter().map(|name| values.get(*name).map(PageValue::from)))
        };
        let figures = |of: &IndexMap<String, f64>| {
            Vec::from_iter(metrics.iter().map(|name| of.get(*name).copied()))
        };

        let mut problems: IndexMap<_, PageProblem> = IndexMap::new();
        let mut position = |sweep: &Option<String>, values: &Values| {
            let entry = problems.entry((
                sweep.clone(),
                describe(values),
                Vec::from_iter(values.values().map(Value::repr)),
            ));
            let position = entry.index();
            entry.or_insert_with(|| PageProblem {
                sweep: sweep.clone(),
                values: values.iter().map(|(name, value)| (name.clone(), value.into())).collect(),
                best: None,
            });
            position
        };
        let mut logs = IndexSet::new();
        let rows = Vec::from_iter(trials.iter().map(|trial| {
            let printed =
                (!trial.printed.is_empty()).then(|| format!("it printed:\n{}", trial.printed));
            let unmet = trial
                .unmet
                .iter()
                .filter(|reason| **reason != trial.log)
                .map(|reason| format!("it cannot win: {reason}"));
            let lines = [trial.log.clone()].into_iter().chain(unmet).chain(printed);
            let log = Vec::from_iter(lines).join("\n").trim_start().to_owned();
            PageTrial(
                position(&trial.sweep, &trial.problem),
                trial.status,
                trial.time_ms,
                trial.samples_ms.len(),
                logs.insert_full(log).0,
                cells(&trial.params),
                figures(&trial.metrics),
                resources.iter().map(|name| trial.resources.get(*name).copied()).collect(),
                trial.unmet.is_empty(),
                trial.failed_probe.clone(),
            )
        }));
        let positions =
            Vec::from_iter(best.iter().map(|best| position(&best.sweep, &best.problem)));
        let first_samples =
            HashSet::<_>::from_iter(trials.iter().map(|trial| Digest::of_value(&trial.samples_ms)));
        for (best, at) in best.iter().zip(positions) {
            let Best { winner, metrics, audit, host_clock, ties, finalists, .. } = best;
            let finalists = [winner].into_iter().chain(finalists.iter().skip(1));
            problems[at].best = Some(PageWinner {
                checked: best.checked,
                is_beyond_doubt: best.is_beyond_doubt(),
                verdict: best.verdict(),
                audit: audit.clone(),
                baselines: best.baselines.clone(),
                is_raced: !first_samples.contains(&Digest::of_value(&winner.samples_ms)),
                doubts: audit.doubts().collect(),
                ties: ties.iter().filter(|tie| **tie != winner.params).map(cells).collect(),
                few_samples: winner.samples_ms.len() < CONFIDENT_SAMPLES,
                host_clock: *host_clock,
                metrics: figures(metrics),
                finalists: finalists
                    .map(|one| (cells(&one.params), one.time_ms, one.interval_ms))
                    .collect(),
            });
        }
        Self {
            device,
            objective,
            quick,
            possible_trials,
            bandwidth_gb_s,
            params: params.into_iter().cloned().collect(),
            metrics: metrics.into_iter().cloned().collect(),
            resources: resources.into_iter().cloned().collect(),
            problems: problems.into_values().collect(),
            logs,
            trials: rows,
        }
    }
}
