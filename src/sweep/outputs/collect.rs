//! Gathers a target's trials and winners into the files that it publishes.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use graphrun_kernels::Language;

use super::folders::{self, ProblemFolders};
use super::messages::{self, WinnerDetails};
use super::shipment::Shipment;
use super::{csv, header};
use crate::recipe::{Artifact, Context, Product};
use crate::results::provenance::{Provenance, RecordedWinner};
use crate::results::{self, Best, DeviceInfo, Objective, Results, t4};
use crate::sweep::finals::Winner;
use crate::sweep::runner::{OutputFile, SweepTrial, SweptProblem};

/// What a sweep has found, ready to be published.
pub struct SweepOutputs<'a> {
    cx: &'a Context<'a>,
    pub results: Results,
    /// The language that `best.json` and T4 state. They need one even for a program.
    pub language: Language,
    outputs: BTreeMap<String, Artifact>,
    folders: ProblemFolders,
    pub programs: Vec<RecordedWinner>,
    winners: Vec<WinnerDetails>,
    problems: usize,
    shipped: Shipment,
}

impl<'a> SweepOutputs<'a> {
    pub(in crate::sweep) fn new(
        cx: &'a Context<'a>,
        device: DeviceInfo,
        objective: Objective,
    ) -> Self {
        let results = Results {
            format: results::FORMAT,
            target: cx.name.into(),
            device,
            checked: true,
            quick: cx.run.choices.search.quick,
            objective,
            ..Results::default()
        };
        Self {
            cx,
            results,
            language: Language::default(),
            outputs: BTreeMap::new(),
            folders: ProblemFolders::default(),
            programs: Vec::new(),
            winners: Vec::new(),
            problems: 0,
            shipped: Shipment::default(),
        }
    }

    /// Adds a problem's trials, and its winner if it has one.
    pub(in crate::sweep) fn add(
        &mut self,
        problem: &SweptProblem,
        trials: Vec<SweepTrial>,
        winner: Option<Winner>,
    ) {
        self.problems += 1;
        let possible = self.results.possible_trials.get_or_insert(0);
        *possible = possible.saturating_add(problem.space.len());
        if let Some(Winner { mut best, kernel, files, trial }) = winner {
            for sentence in &trials[trial].unwritten {
                self.cx.warn(format!("{sentence}; give the argument a `fill` if that is meant"));
            }
            let warnings = best.audit.weaknesses.iter().chain(&best.audit.time_doubt);
            warnings.for_each(|sentence| self.cx.warn(sentence));
            best.folder = self.add_files(&problem.label, files);
            self.shipped.add(&best, kernel.as_ref());
            let programs = kernel.as_ref().map_or(&[][..], |kernel| &kernel.programs);
            let sources = programs.iter().flat_map(|program| program.source.files());
            let as_define =
                |(name, value): (&String, &graphrun_tune::Value)| (name.clone(), value.to_string());
            self.programs.push(RecordedWinner {
                sweep: best.sweep.clone(),
                problem: best.problem.clone(),
                params: best.winner.params.clone(),
                point: Some(problem.params(trials[trial].point))
                    .filter(|point| *point != best.winner.params),
                options: programs.first().map(|first| first.options.clone()).unwrap_or_default(),
                defines: match programs.first() {
                    Some(first) => first.defines.iter().cloned().collect(),
                    None => best.winner.params.iter().map(as_define).collect(),
                },
                sources: sources.cloned().collect(),
            });
            self.winners.push(WinnerDetails {
                label: problem.label.clone(),
                name: problem.variants.name(&best.winner.params),
                trial: self.results.trials.len() + trial,
            });
            self.results.checked &= best.checked;
            let known = self.results.unchecked.clone();
            self.results
                .unchecked
                .extend(best.unchecked.iter().filter(|name| !known.contains(name)).cloned());
            self.results.best.push(best);
        }
        self.results.trials.extend(trials.into_iter().map(|evaluated| evaluated.trial));
    }

    /// Adds a winner's outputs in its problem's folder. Returns the folder if its name is unusual.
    fn add_files(&mut self, label: &str, files: Vec<OutputFile>) -> Option<String> {
        if files.is_empty() {
            return None;
        }
        let usual = folders::usual_name(label);
        let folder = self.folders.take(&usual);
        for file in files {
            let path =
                if folder.is_empty() { file.name } else { format!("{folder}/{}", file.name) };
            self.outputs.insert(path, Artifact::Stored(file.blob.into()));
        }
        if folder == usual {
            return None;
        }
        self.cx.warn(format!(
            "the outputs of {label} are in {folder}/, because the usual name is taken or too long"
        ));
        Some(folder)
    }

    /// Hands over the trials of a target that has failed. The winners of the problems that had
    /// finished are dropped, so that nothing can take them for a result.
    pub(in crate::sweep) fn keep_as_failed(self) {
        if !self.results.trials.is_empty() {
            let results = Results { checked: false, best: Vec::new(), ..self.results };
            self.cx.failed_sweep.get_or_init(|| results);
        }
    }

    /// The first of the files that the winners have written.
    pub fn first_output(&self) -> Result<Option<Vec<u8>>> {
        let read = |(name, file): (&String, &Artifact)| match file {
            Artifact::Bytes(bytes) => Ok(bytes.clone()),
            Artifact::Stored(content) => (self.cx.store().blob(content.digest))
                .with_context(|| format!("{name} has vanished from the store; run again")),
        };
        self.outputs.first_key_value().map(read).transpose()
    }

    pub fn summary(&self) -> String {
        messages::summary(&self.results, &self.winners, self.problems)
    }

    /// `results.csv`.
    pub fn table(&self) -> Result<Artifact> {
        csv::table(&self.results, self.winners.iter().map(|winner| winner.trial))
            .map(Artifact::Bytes)
    }

    /// Returns every file that the target publishes. `reports` are the front end's own files of
    /// timings.
    pub fn publish(
        mut self,
        mut reports: BTreeMap<String, Artifact>,
        how_to_check: Option<String>,
    ) -> Result<Product> {
        self.results.checked &= !self.results.best.is_empty();
        let (results, mut summary) = (&self.results, self.summary());
        // A front end may have written the results itself, to add a key of its own.
        reports.entry(results::FILE.into()).or_insert(Artifact::json(results)?);
        reports.insert("results.csv".into(), self.table()?);
        if self.programs.iter().any(|program| !program.params.is_empty()) {
            reports.insert(
                "best.h".into(),
                Artifact::Bytes(
                    header::defines(results, &self.programs, &self.shipped.winners).into(),
                ),
            );
        }
        reports.extend(self.shipped.files(results, self.language)?);
        if results.trials.iter().any(|trial| !trial.params.is_empty()) {
            reports.insert(t4::FILE.into(), Artifact::Bytes(t4::render(results, self.language)));
            let has_no_check = |best: &Best| !best.checked && best.audit.weaknesses.is_empty();
            summary.extend(
                how_to_check
                    .filter(|_| results.best.iter().all(has_no_check))
                    .map(|line| format!("\n  {line}")),
            );
        }
        let provenance = Provenance::new(self.cx, Some(self.results.device), self.programs);
        provenance.publish(self.outputs, reports, summary)
    }
}
