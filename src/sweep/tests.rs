//! The whole sweep over a fake runner, which needs no device and starts no process.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use graphrun_cache::{Digest, Store};
use graphrun_graph::{Engine, Facts, History, Policy, Snapshot};
use graphrun_kernels::worker::Samples;
use graphrun_kernels::{Device, Fault, Measurements, Status, TIME_MS, Timing};
use graphrun_tune::{Parameter, Space, Strategy, Value};
use parking_lot::Mutex;

use super::*;
use crate::input::{Budget, Choices, Document, Values};
use crate::recipe::{Context, Devices, Executor, Files, Progress, RunContext};
use crate::results::provenance::RecordedWinner;
use crate::results::{Goal, Metrics, Objective, Results};

/// How the variant `X` behaves at each stage.
#[derive(Clone)]
struct Behaviour {
    trial: Result<f64, Status>,
    race: Result<f64, Status>,
    delivery: Result<(), Status>,
    /// What each of the audit's two probes finds.
    probes: [Finding; 2],
    meets_requirements: bool,
    /// Variants with the same number here have the same code.
    code: Option<u8>,
}

fn takes(time_ms: f64) -> Behaviour {
    let (trial, race) = (Ok(time_ms), Ok(time_ms));
    let probes = [Finding::Passed, Finding::Passed];
    Behaviour { trial, race, delivery: Ok(()), probes, meets_requirements: true, code: None }
}

fn fails(status: Status) -> Behaviour {
    Behaviour { trial: Err(status), ..takes(1.0) }
}

fn fault(status: Status) -> Fault {
    Fault::new(status, "as planned")
}

fn values(name: &str, number: usize) -> Values {
    Values::from([(name.into(), Value::Int(number as i64))])
}

fn x_of(params: &Values) -> usize {
    params["X"].as_i64().unwrap() as usize
}

/// What the sweep has asked of the runners.
#[derive(Default)]
struct Requests {
    trials: Vec<usize>,
    races: Vec<Vec<usize>>,
    probes: Vec<(usize, i64)>,
}

struct FakeRunner<'a> {
    variants: &'a [Behaviour],
    settings: Arc<Settings>,
    requests: &'a Mutex<Requests>,
}

impl Runner for FakeRunner<'_> {
    fn batch(&self, variants: Vec<Values>) -> Result<Batch<'_>> {
        let trial = |params: Values| -> RunTrial<'_> {
            Box::new(move |tried, _| {
                self.requests.lock().trials.push(x_of(&params));
                let time_ms = match self.variants[x_of(&params)].trial {
                    Ok(time_ms) => time_ms,
                    Err(status) => return Err(anyhow::Error::msg(fault(status))),
                };
                tried.run = Some(self.work(params.clone())?);
                let repeats = self.settings.timing.repeats.unwrap_or(5);
                tried.trial.samples_ms = vec![time_ms; repeats as usize];
                tried.measurements.insert(TIME_MS.into(), time_ms);
                Ok(())
            })
        };
        Ok(Batch { trials: variants.into_iter().map(trial).collect(), at_once: 1 })
    }

    fn race(&self, finalists: Vec<Values>, _: &Timing) -> Result<RaceResult> {
        self.requests.lock().races.push(finalists.iter().map(x_of).collect());
        let samples = finalists.iter().enumerate().map(|(position, params)| {
            let time_ms = self.variants[x_of(params)].race;
            let time_ms = time_ms.map_err(|status| (position, fault(status)))?;
            Ok(Samples { times_ms: vec![time_ms; 9], ..Samples::default() })
        });
        let samples = samples.collect::<Result<_, _>>();
        Ok(samples.map(|samples| Race { samples, ..Race::default() }))
    }

    fn deliver(&self, winner: Values) -> Result<Delivery> {
        self.variants[x_of(&winner)].delivery.map_err(fault).map_err(anyhow::Error::msg)?;
        Ok(Delivery { is_checked: true, ..Delivery::default() })
    }

    fn test_checks(&self, _: Values) -> Result<CheckTests> {
        Ok(vec![None])
    }

    fn probes(&self, _: Values) -> Result<Vec<Probe>> {
        Ok([1, 2].map(|seed| Probe::Data(Draw::fresh(seed))).into())
    }

    fn probe(&self, variant: Values, probe: &Probe) -> Result<Finding> {
        let Probe::Data(Draw { seed_offset, .. }) = probe else { unreachable!() };
        self.requests.lock().probes.push((x_of(&variant), *seed_offset));
        Ok(self.variants[x_of(&variant)].probes[*seed_offset as usize - 1].clone())
    }

    fn code(&self, variant: Values) -> Result<Vec<Digest>> {
        let x = x_of(&variant);
        Ok(vec![Digest::of_value(&self.variants[x].code.ok_or(x))])
    }

    fn metrics(&self, params: &Values, measurements: &Measurements) -> Result<Metrics> {
        Ok(Metrics::from([("rate".into(), x_of(params) as f64 / measurements[TIME_MS])]))
    }

    fn unmet(&self, params: &Values, _: &Measurements) -> Result<Vec<String>> {
        let is_met = self.variants[x_of(params)].meets_requirements;
        Ok(Vec::from_iter((!is_met).then(|| "it is too large".into())))
    }
}

/// A target whose sweeps share one store.
struct FakeTarget {
    folder: tempfile::TempDir,
    /// The variants of each problem `n`.
    problems: Vec<Vec<Behaviour>>,
    settings: Settings,
    choices: Choices,
    recorded: Option<Vec<RecordedWinner>>,
}

struct Swept {
    /// The results to publish, or else those that the failed sweep has left.
    results: Results,
    error: Option<String>,
    programs: Vec<RecordedWinner>,
    files: Vec<String>,
    requests: Requests,
}

impl FakeTarget {
    fn new(variants: impl IntoIterator<Item = Behaviour>) -> Self {
        let (settings, choices, recorded) = Default::default();
        let (folder, problems) = (tempfile::tempdir().unwrap(), vec![Vec::from_iter(variants)]);
        Self { folder, problems, settings, choices, recorded }
    }

    fn runners<'a>(
        &'a self,
        settings: Arc<Settings>,
        requests: &'a Mutex<Requests>,
    ) -> SweptProblems<'a> {
        let each = self.problems.iter().enumerate().map(move |(n, variants)| {
            let xs = (0..variants.len() as i64).map(Value::Int).collect();
            let space =
                Space::new(vec![Parameter { name: "X".into(), values: xs }], &[], &|_| None)?;
            let runner: Box<dyn Runner> =
                Box::new(FakeRunner { variants, settings: Arc::clone(&settings), requests });
            Ok(ProblemOf::new(format!("n={n}"), values("n", n), space.into(), runner))
        });
        SweptProblems { count: self.problems.len() as u64, each: Box::new(each) }
    }

    fn sweep(&self) -> Swept {
        let (store, progress) =
            (Store::open(self.folder.path()).unwrap(), Progress::new(true, None));
        let (facts, policy) = (Facts::default(), Policy::default());
        let engine = Engine::new(&store, &progress, policy, 1).unwrap();
        let run = RunContext {
            store: &store,
            progress: &progress,
            choices: &self.choices,
            policy,
            devices: &Devices::new(&Executor::Local, None, &Snapshot::default()).unwrap(),
            packs: Default::default(),
            residents: Default::default(),
            probes: Default::default(),
            jobs: 1,
            origin: "graphrun.toml",
            rivals: None,
            manifests: Default::default(),
            measures: false,
            offline: true,
            winners: self.recorded.as_deref(),
        };
        let cx = Context {
            name: "fake",
            run: &run,
            files: Files::new(&facts),
            scope: engine.scope("fake", History::default()),
            failed_sweep: Default::default(),
            untraced: Default::default(),
        };
        let place = Document::new(Path::new(run.origin), String::new()).unwrap().root();
        let (device, requests) = (&Device::typical_gpu(), Mutex::default());
        let outcome = super::run(&cx, &place, device.into(), &self.settings, |settings| {
            Ok(self.runners(settings, &requests))
        });
        let requests = std::mem::take(&mut *requests.lock());
        match outcome {
            Ok(outputs) => {
                assert!(cx.failed_sweep.get().is_none());
                let (results, programs) = (outputs.results.clone(), outputs.programs.clone());
                let files = outputs.publish(Default::default(), None).unwrap().files.into_keys();
                Swept { results, error: None, programs, files: files.collect(), requests }
            }
            Err(error) => {
                let (results, error) =
                    (cx.failed_sweep.get().unwrap().clone(), Some(error.to_string()));
                Swept { results, error, programs: Vec::new(), files: Vec::new(), requests }
            }
        }
    }
}

impl Swept {
    fn winners(&self) -> Vec<usize> {
        self.results.best.iter().map(|best| x_of(&best.winner.params)).collect()
    }

    fn status_of(&self, x: usize) -> Status {
        self.results.trials.iter().find(|trial| x_of(&trial.params) == x).unwrap().status
    }
}

fn sorted(mut xs: Vec<usize>) -> Vec<usize> {
    xs.sort();
    xs
}

/// Variants whose times grow with their distance from `fastest`.
fn bowl(count: usize, fastest: usize) -> impl Iterator<Item = Behaviour> {
    (0..count).map(move |x| takes(1.0 + x.abs_diff(fastest) as f64))
}

mod audit;

#[test]
fn a_small_space_is_tried_in_full_and_published() {
    let swept = FakeTarget::new(bowl(20, 7)).sweep();
    assert_eq!(swept.winners(), [7]);
    assert_eq!(sorted(swept.requests.trials), Vec::from_iter(0..20));
    let files = [
        "best.h",
        "best.json",
        "provenance.json",
        "results.csv",
        "results.json",
        "results.t4.json",
    ];
    assert_eq!(swept.files, files);
}

#[test]
fn a_search_keeps_to_its_budget_and_its_seed() {
    for strategy in [Strategy::Random, Strategy::Guided] {
        let mut target = FakeTarget::new(bowl(300, 211));
        (target.settings.strategy, target.settings.budget) =
            (Some(strategy), Some(Budget::Evaluations(12)));
        let swept = target.sweep();
        let tried = &swept.requests.trials;
        assert_eq!((tried.len(), swept.results.possible_trials), (12, Some(300)));
        assert_eq!(
            swept.winners()[0].abs_diff(211),
            tried.iter().map(|x| x.abs_diff(211)).min().unwrap()
        );
        assert_eq!(target.sweep().requests.trials, *tried);
        target.choices.search.seed = Some(1);
        assert_ne!(target.sweep().requests.trials, *tried);
    }
}

#[test]
fn skipped_and_equal_variants_use_up_no_budget() {
    let mut target = FakeTarget::new((0..90).map(|x| match x % 3 {
        0 => fails(Status::Skipped),
        1 => Behaviour { code: Some(0), ..takes(5.0) },
        _ => takes(5.0),
    }));
    target.settings.strategy = Some(Strategy::Random);
    target.settings.budget = Some(Budget::Evaluations(10));
    let trials = target.sweep().results.trials;
    let counted =
        trials.iter().filter(|trial| trial.status == Status::Ok && trial.same_as.is_none());
    assert_eq!(counted.count(), 10);
    assert!(trials.iter().any(|trial| trial.status == Status::Skipped));
    assert!(trials.iter().any(|trial| trial.same_as.is_some()));
}

#[test]
fn a_budget_in_seconds_is_spent_only_once() {
    // One of these launches takes longer than the whole budget, so only the first trial fits.
    let mut target = FakeTarget::new(vec![takes(1e6); 20]);
    target.settings.budget = Some(Budget::Seconds(100.0));
    let first = target.sweep().requests;
    assert_eq!((first.trials.len(), first.races.len()), (1, 0));
    target.problems[0].fill(takes(1.0));
    assert_eq!(target.sweep().requests.trials, first.trials);
    // Other code is another search.
    target.problems[0][0].code = Some(0);
    assert_eq!(target.sweep().requests.trials.len(), 20);
}

#[test]
fn the_finals_overturn_a_lucky_trial() {
    let lucky = Behaviour { race: Ok(2.0), ..takes(1.0) };
    let mut target = FakeTarget::new([lucky, takes(1.2), takes(9.0)]);
    let swept = target.sweep();
    assert_eq!(swept.winners(), [1]);
    assert_eq!(swept.requests.races, [[0, 1]]);
    let finalists = &swept.results.best[0].finalists;
    assert_eq!(Vec::from_iter(finalists.iter().map(|finalist| finalist.time_ms)), [1.2, 2.0]);

    target.settings.no_finals = true;
    let swept = target.sweep();
    assert_eq!((swept.winners(), swept.requests.races.len()), (vec![0], 0));
}

#[test]
fn a_finalist_that_fails_gives_way_to_the_next() {
    let crashes = Behaviour { race: Err(Status::Crash), ..takes(1.1) };
    let is_wrong = Behaviour { delivery: Err(Status::Wrong), ..takes(1.0) };
    let swept = FakeTarget::new([takes(9.0), crashes, is_wrong]).sweep();
    assert_eq!(swept.winners(), [0]);
    assert_eq!([0, 1, 2].map(|x| swept.status_of(x)), [Status::Ok, Status::Crash, Status::Wrong]);
    assert_eq!(swept.requests.races, [vec![2, 1], vec![2], vec![0]]);
    assert_eq!(swept.results.trials.iter().filter(|trial| trial.time_ms.is_some()).count(), 1);
}

#[test]
fn close_times_tie_and_equal_code_races_once() {
    let twin = Behaviour { code: Some(0), ..takes(1.02) };
    let swept = FakeTarget::new([takes(1.1), twin.clone(), twin, takes(1.0)]).sweep();
    let ties = Vec::from_iter(swept.results.best[0].ties.iter().map(x_of));
    assert_eq!((ties[0], sorted(ties)), (3, vec![1, 2, 3]));
    assert_eq!(swept.requests.races[0].len(), 3);
}

#[test]
fn the_objective_decides() {
    let mut target = FakeTarget::new([takes(1.0), takes(1.5), takes(2.0), takes(9.0)]);
    target.settings.objective = Objective { name: "rate".into(), goal: Goal::Max };
    assert_eq!(target.sweep().winners(), [2]);
}

#[test]
fn a_variant_that_misses_a_requirement_cannot_win() {
    let too_large = Behaviour { meets_requirements: false, ..takes(1.0) };
    let swept = FakeTarget::new([too_large.clone(), takes(3.0)]).sweep();
    assert_eq!((swept.winners(), swept.status_of(0)), (vec![1], Status::Ok));
    let error = FakeTarget::new([too_large]).sweep().error.unwrap();
    assert!(error.contains("X=0: it is too large"), "{error}");
}

#[test]
fn each_problem_has_its_winner() {
    let mut target = FakeTarget::new(bowl(4, 3));
    target.problems.push(bowl(4, 1).collect());
    let swept = target.sweep();
    assert_eq!(swept.winners(), [3, 1]);
    assert_eq!(swept.results.best[1].problem, values("n", 1));
    assert_eq!((swept.results.trials.len(), swept.results.possible_trials), (8, Some(8)));
}

#[test]
fn a_failed_sweep_keeps_its_trials_and_no_winner() {
    let mut target = FakeTarget::new(bowl(3, 0));
    target.problems.extend([vec![fails(Status::Compile), fails(Status::Wrong)], vec![takes(1.0)]]);
    let Swept { results, error, .. } = target.sweep();
    assert!(error.unwrap().contains("on n=1, no variant is valid"));
    assert_eq!((results.trials.len(), results.best.len(), results.checked), (5, 0, false));

    target.settings.failure_policy = FailurePolicy::Never;
    assert_eq!(target.sweep().winners(), [0, 0]);
}

#[test]
fn a_strict_policy_fails_the_target_for_one_variant() {
    let mut target = FakeTarget::new([fails(Status::Skipped), fails(Status::Crash), takes(1.0)]);
    target.problems.push(vec![takes(1.0)]);
    assert_eq!(target.sweep().winners(), [2, 0]);
    target.settings.failure_policy = FailurePolicy::AnyFailure;
    assert!(target.sweep().error.unwrap().starts_with("1 of 4 trials failed"));
    target.settings.failure_policy = FailurePolicy::FirstFailure;
    let swept = target.sweep();
    assert!(swept.error.is_some());
    assert_eq!(swept.requests.trials.last(), Some(&1));
}

#[test]
fn a_verification_tries_only_the_recorded_winners() {
    let mut target = FakeTarget::new(bowl(4, 2));
    target.settings.failure_policy = FailurePolicy::Never;
    target.problems.push(vec![fails(Status::Wrong)]);
    target.recorded = Some(target.sweep().programs);
    target.problems[0][0] = takes(0.1);
    let swept = target.sweep();
    assert_eq!(swept.winners(), [2]);
    assert_eq!((swept.requests.trials, swept.requests.races.len()), (vec![2], 0));
    assert_eq!(swept.results.trials[0].samples_ms.len(), 1);

    target.problems[0][2] = fails(Status::Wrong);
    assert!(target.sweep().error.is_some());
}

#[test]
fn a_quick_run_tries_the_last_winner_and_its_ties() {
    let mut target = FakeTarget::new([takes(5.0), takes(1.01), takes(3.0), takes(1.0)]);
    target.sweep();
    target.choices.search.quick = true;
    assert_eq!(target.sweep().requests.trials, [3, 1]);
}

#[test]
fn a_warm_start_begins_at_the_last_winner() {
    let mut target = FakeTarget::new(bowl(100, 61));
    target.sweep();
    target.choices.search.budget = Some(Budget::Evaluations(1));
    target.choices.search.warm_start = true;
    assert_eq!(target.sweep().requests.trials, [61]);
}
