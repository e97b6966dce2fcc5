//! Gathers a kernel target's trials and winners into the files that it publishes.

use std::collections::BTreeMap;

use anyhow::Result;
use graphrun_kernels::Device;

use super::summary::{self, WinnerDetails};
use super::{csv, header};
use crate::recipe::context::Context;
use crate::recipe::target::{Artifact, Product};
use crate::results::provenance::{Provenance, WinnerProgram};
use crate::results::{self, Results, t4};
use crate::targets::kernel::model::{Problem, Settings};
use crate::targets::kernel::sweep::{SweepTrial, Winner};

pub struct KernelOutputs<'a> {
    cx: &'a Context<'a>,
    pub results: Results,
    outputs: BTreeMap<String, Artifact>,
    programs: Vec<WinnerProgram>,
    winners: Vec<WinnerDetails>,
    problems: usize,
    /// The number of variants that all the problems have together.
    points: u64,
}

impl<'a> KernelOutputs<'a> {
    pub fn new(cx: &'a Context<'a>, device: &Device, settings: &Settings) -> Self {
        let (target, objective) = (cx.name.into(), settings.objective.clone());
        let results = Results {
            format: results::FORMAT,
            target,
            device: device.into(),
            checked: true,
            objective,
            trials: Vec::new(),
            best: Vec::new(),
        };
        Self {
            cx,
            results,
            outputs: BTreeMap::new(),
            programs: Vec::new(),
            winners: Vec::new(),
            problems: 0,
            points: 0,
        }
    }

    pub fn add(&mut self, problem: &Problem, trials: Vec<SweepTrial>, winner: Option<Winner>) {
        self.problems += 1;
        self.points = self.points.saturating_add(problem.space.len());
        if let Some(Winner { best, work, files, trial }) = winner {
            for sentence in &trials[trial].unwritten {
                self.cx.warn(format!("{sentence}; give the argument a `fill` if that is meant"));
            }
            let folder = problem
                .label
                .replace(' ', ",")
                .replace(|c: char| c.is_control() || matches!(c, '/' | '\\'), "_");
            for file in files {
                let path =
                    if folder.is_empty() { file.name } else { format!("{folder}/{}", file.name) };
                self.outputs.insert(path, Artifact::Stored(file.blob.into()));
            }
            let outputs = work.buffers.iter().filter(|slot| slot.buffer.is_output());
            let unchecked = outputs
                .map(|slot| slot.buffer.name.clone())
                .filter(|name| work.checks.iter().all(|check| check.buffer != *name))
                .collect();
            self.programs.push(WinnerProgram {
                sweep: best.sweep.clone(),
                problem: best.problem.clone(),
                params: best.winner.params.clone(),
                point: Some(problem.params(trials[trial].point))
                    .filter(|point| *point != best.winner.params),
                options: work.program.options,
                defines: work.program.defines.into_iter().collect(),
                sources: work.program.source.files().iter().cloned().collect(),
            });
            self.winners.push(WinnerDetails {
                label: problem.label.clone(),
                name: problem.variants.name(&best.winner.params),
                trial: self.results.trials.len() + trial,
                unchecked,
            });
            self.results.checked &= best.checked;
            self.results.best.push(best);
        }
        self.results.trials.extend(trials.into_iter().map(|evaluated| evaluated.trial));
    }

    /// Returns every file that the target publishes. `reports` are the front end's own files of
    /// timings.
    pub fn publish(mut self, mut reports: BTreeMap<String, Artifact>) -> Result<Product> {
        self.results.checked &= !self.results.best.is_empty();
        let results = &self.results;
        reports.insert(results::FILE.into(), Artifact::json(results)?);
        reports.insert(
            "results.csv".into(),
            Artifact::Bytes(csv::table(results, self.winners.iter().map(|winner| winner.trial))?),
        );
        if self.programs.iter().any(|program| !program.params.is_empty()) {
            reports.insert(
                "best.h".into(),
                Artifact::Bytes(header::defines(results, &self.programs).into()),
            );
        }
        if results.trials.iter().any(|trial| !trial.params.is_empty()) {
            reports.insert(t4::FILE.into(), Artifact::Bytes(t4::render(results)));
        }
        let summary = summary::of_target(results, &self.winners, self.problems, self.points);
        Provenance::new(self.cx, Some(self.results.device), self.programs).publish(
            self.outputs,
            reports,
            summary,
        )
    }
}
