//! The audit, which tries to prove a problem's winner wrong before it is published.
//!
//! The sweep has checked each variant once, on one input. The audit puts the winner through the
//! [`Probe`]s that its runner offers, and tests the check itself. A variant that fails is out, and
//! the next best takes its place. Those that follow it must pass the same probe before they race.

mod own_time;

use std::time::Instant;

use anyhow::Result;
use graphrun_kernels::{Fault, Status};
use parking_lot::Mutex;

use super::check::impostors::{Cause, Weakness};
use super::probe::{Finding, Probe};
use super::runner::{CheckTests, SweepTrial};
use super::settings::AuditLimit;
use super::trials::Sweep;
use crate::results::{AuditReport, Extent};

/// With up to this many valid variants, the user is comparing them by hand, so each is audited.
const FEW_VARIANTS: usize = 3;

/// The audit of one problem.
pub(super) struct Audit<'a> {
    sweep: &'a Sweep<'a>,
    /// The seconds that remain, if the user has limited them.
    seconds: Option<f64>,
    /// What is known, by the position of the trial.
    findings: Mutex<Vec<(usize, Probe, Finding)>>,
    /// The probes that have caught a variant, in that order.
    catchers: Vec<Probe>,
    /// The probes under which every valid variant is limited, so that none loses by them.
    waived: Vec<Probe>,
}

impl<'a> Audit<'a> {
    /// `share` is the problem's part of a limit in seconds.
    pub fn new(sweep: &'a Sweep<'a>, share: f64) -> Self {
        let seconds = match sweep.settings.audit {
            AuditLimit::Seconds(seconds) => Some(seconds * share),
            AuditLimit::Unlimited | AuditLimit::Off => None,
        };
        let (findings, catchers, waived) = Default::default();
        Self { sweep, seconds, findings, catchers, waived }
    }

    /// Audits every valid variant, if there are only a few.
    pub fn examine_if_few(&mut self, trials: &mut [SweepTrial]) -> Result<()> {
        let valid = Vec::from_iter((0..trials.len()).filter(|&at| trials[at].can_win()));
        if (2..=FEW_VARIANTS).contains(&valid.len()) && self.seconds.is_none() {
            valid.into_iter().try_for_each(|at| self.examine(trials, at).map(drop))?;
        }
        Ok(())
    }

    /// Puts the finalists through the probes that have caught another variant, which is cheaper than
    /// a race for each of them. Returns whether all remain.
    pub fn screen(&mut self, trials: &mut [SweepTrial], finalists: &[usize]) -> Result<bool> {
        for probe in self.catchers.clone() {
            // Only a sanitizer has a device of its own.
            let at_once = if probe == Probe::Sanitizer { usize::MAX } else { 1 };
            let findings = self.sweep.cx.scope.map(finalists, at_once, |&at| {
                trials[at].can_win().then(|| self.find(trials, at, &probe)).transpose()
            })?;
            for (&at, finding) in finalists.iter().zip(findings) {
                finding
                    .into_iter()
                    .for_each(|finding| self.apply(&mut trials[at], &probe, finding));
            }
        }
        Ok(finalists.iter().all(|&at| trials[at].can_win()))
    }

    /// Audits one variant. Returns `None` if it is out.
    pub fn examine(&mut self, trials: &mut [SweepTrial], at: usize) -> Result<Option<AuditReport>> {
        let (runner, variant) =
            (&self.sweep.problem.variants, self.sweep.problem.params(trials[at].point));
        let mut weaknesses = real_weaknesses(runner.test_checks(variant.clone())?);
        let mut probes = Vec::new();
        if self.sweep.settings.audit != AuditLimit::Off {
            probes = runner.probes(variant)?;
            let cures = weaknesses.iter().filter_map(|weakness| weakness.cure.clone());
            let further = Vec::from_iter(cures.filter(|cure| !probes.contains(cure)));
            probes.splice(..0, further);
        }
        let findings = self.try_all(trials, at, &probes)?;
        let extent = match self.sweep.settings.audit {
            AuditLimit::Off => Extent::Off,
            _ if findings.len() < probes.len() => Extent::CutShort,
            _ => Extent::Whole,
        };
        let mut report = AuditReport { extent, inputs: 1, ..AuditReport::default() };
        for (probe, finding) in findings {
            match (&finding, probe) {
                (Finding::Passed, _) => {
                    report.passed.push(probe.name());
                    report.inputs += usize::from(matches!(probe, Probe::Data(_)));
                    weaknesses.retain(|weakness| weakness.cure.as_ref() != Some(probe));
                }
                // If no variant passes one of these, it asks for more than the task has.
                (Finding::Dropped, _) | (_, Probe::Tighter(_) | Probe::PoisonedOutput(_)) => {
                    report.dropped.push(probe.name())
                }
                (Finding::Limited(fault) | Finding::Wrong(fault), _) => {
                    report.limits.insert(probe.circumstance(), fault.log.clone());
                }
            }
            self.apply(&mut trials[at], probe, finding);
        }
        report.weaknesses = weaknesses.into_iter().map(|weakness| weakness.reason).collect();
        report.time_doubt = own_time::doubt(trials, at);
        Ok(trials[at].can_win().then_some(report))
    }

    /// Tries probes until the variant is out or the time is up. They run in rounds of fixed lanes, so
    /// that which of them are tried does not depend on which ends first.
    fn try_all<'p>(
        &mut self,
        trials: &[SweepTrial],
        at: usize,
        probes: &'p [Probe],
    ) -> Result<Vec<(&'p Probe, Finding)>> {
        let start = Instant::now();
        let is_late = || self.seconds.is_some_and(|left| start.elapsed().as_secs_f64() >= left);
        let run_lane = |lane: &Vec<&'p Probe>| {
            let mut findings = Vec::new();
            for &probe in lane.iter().take_while(|_| !is_late()) {
                findings.push((probe, self.find(trials, at, probe)?));
                if findings.iter().any(|(probe, finding)| self.rules_out(probe, finding)) {
                    break;
                }
            }
            Ok(findings)
        };
        let mut findings = Vec::new();
        for lanes in rounds(probes) {
            findings.extend(self.sweep.cx.scope.map(&lanes, usize::MAX, run_lane)?.concat());
            if findings.iter().any(|(probe, finding)| self.rules_out(probe, finding)) {
                break;
            }
        }
        self.seconds.iter_mut().for_each(|left| *left -= start.elapsed().as_secs_f64());
        Ok(findings)
    }

    fn find(&self, trials: &[SweepTrial], at: usize, probe: &Probe) -> Result<Finding> {
        let is_it = |(trial, tried, _): &&(usize, Probe, Finding)| *trial == at && tried == probe;
        if let Some((.., finding)) = self.findings.lock().iter().find(is_it) {
            return Ok(finding.clone());
        }
        let problem = self.sweep.problem;
        let finding = problem.variants.probe(problem.params(trials[at].point), probe)?;
        self.findings.lock().push((at, probe.clone(), finding.clone()));
        Ok(finding)
    }

    fn rules_out(&self, probe: &Probe, finding: &Finding) -> bool {
        match finding {
            Finding::Passed | Finding::Dropped => false,
            Finding::Limited(_) => !self.waived.contains(probe),
            Finding::Wrong(_) => true,
        }
    }

    fn apply(&mut self, tried: &mut SweepTrial, probe: &Probe, finding: Finding) {
        if !self.rules_out(probe, &finding) || tried.trial.has_failed() {
            return;
        }
        if !self.catchers.contains(probe) {
            self.catchers.push(probe.clone());
        }
        match finding {
            Finding::Wrong(fault) => disqualify(tried, probe, fault),
            Finding::Limited(fault) => _ = tried.limit.get_or_insert((probe.clone(), fault)),
            Finding::Passed | Finding::Dropped => {}
        }
    }

    /// When no variant is left, lets back those that the latest probe has only found limited. Returns
    /// `false` if there are none.
    pub fn waive_a_probe(&mut self, trials: &mut [SweepTrial]) -> bool {
        let is_limited_by = |tried: &SweepTrial, probe: &Probe| {
            tried.limit.as_ref().is_some_and(|(other, _)| other == probe)
        };
        let has_limited = |probe: &&Probe| trials.iter().any(|tried| is_limited_by(tried, probe));
        let Some(probe) = self.catchers.iter().rfind(has_limited) else { return false };
        let limited = trials.iter_mut().filter(|tried| is_limited_by(tried, probe));
        limited.for_each(|tried| tried.limit = None);
        self.waived.push(probe.clone());
        true
    }

    /// Ends the audit. The variants that are still set aside have lost to one that passes.
    pub fn close(self, trials: &mut [SweepTrial]) {
        for tried in trials {
            if let Some((probe, fault)) = tried.limit.take() {
                disqualify(tried, &probe, fault);
            }
        }
    }
}

/// Arranges probes in rounds, each of lanes that run side by side. The first other data has to wait
/// for its reference, and the sanitizer for its compiler, so all the quick probes run beside those.
fn rounds(probes: &[Probe]) -> Vec<Vec<Vec<&Probe>>> {
    let (data, others): (Vec<_>, Vec<_>) =
        probes.iter().partition(|probe| matches!(probe, Probe::Data(_)));
    let (sanitizer, quick) = others.into_iter().partition(|probe| **probe == Probe::Sanitizer);
    let (first, later) = data.split_at(data.len().min(1));
    let pairs = later.chunks(2).map(|pair| pair.chunks(1).map(Vec::from).collect());
    [vec![quick, first.into(), sanitizer]].into_iter().chain(pairs).collect()
}

fn disqualify(tried: &mut SweepTrial, probe: &Probe, Fault { status, log }: Fault) {
    let status = if status == Status::Timeout { status } else { Status::Wrong };
    (tried.limit, tried.trial.failed_probe) = (None, Some(probe.name()));
    tried.trial.fail(Fault::new(status, format!("{}, {log}", probe.circumstance())));
}

/// One output that takes no work, such as an error flag, is no weakness if another check is sound.
fn real_weaknesses(tests: CheckTests) -> Vec<Weakness> {
    let has_sound_check = tests.iter().any(Option::is_none);
    let is_real = |weakness: &Weakness| weakness.cause != Cause::Answer || !has_sound_check;
    tests.into_iter().flatten().filter(is_real).collect()
}
