//! The source and the assembly of a target's best variants, which the page compares. They come from
//! the project and the store, so a mere copy of the results has none. Nothing is compiled for them.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result};
use graphrun_graph::Facts;
use indexmap::IndexSet;
use serde::Serialize;

use crate::input::encoding;
use crate::make::{MakeRequest, Project, ReadOnlySession};
use crate::recipe::{Files, Progress};
use crate::results::provenance::Provenance;
use crate::results::{Results, Trial, identity};
use crate::targets::kernel::View;

const MOST_OF_A_TARGET: usize = 24;
/// Each variant costs a call of the disassembler, so a page with many targets stops at this many.
const MOST_OF_A_PAGE: usize = 240;
const MOST_BYTES_OF_A_TARGET: usize = 1 << 20;

#[derive(Default, Serialize)]
pub struct PageCode {
    /// Variants share most of their lines, so each line is here once.
    lines: IndexSet<String>,
    /// The lines of the source and of the assembly, by the trial's position.
    variants: BTreeMap<usize, [Option<Vec<usize>>; 2]>,
}

#[derive(Default)]
pub struct CodeReader {
    facts: Facts,
    /// The projects so far, by their manifest and choices.
    projects: HashMap<String, Project>,
    variants_read: usize,
}

impl CodeReader {
    pub fn read(&mut self, results: &Results, provenance: &Provenance) -> Result<PageCode> {
        let (mut wanted, mut code, mut bytes) = (best_trials(results), PageCode::default(), 0);
        wanted.truncate(MOST_OF_A_PAGE - self.variants_read);
        if wanted.len() < 2 {
            return Ok(code);
        }
        let request = MakeRequest::to_find_again(provenance, &results.device);
        let key = format!("{:?}", (&provenance.manifest, &provenance.choices));
        if !self.projects.contains_key(&key) {
            let project = Project::load(
                &Files::new(&self.facts),
                Path::new(&provenance.manifest),
                &provenance.choices,
            )?;
            self.projects.insert(key.clone(), project);
        }
        let project = &self.projects[&key];
        let target = &project.targets
            [project.graph.position(&results.target).context("the target is gone")?];
        let Some(kernel) = target.as_kernel() else { return Ok(code) };
        self.variants_read += wanted.len();
        let needs = target.needs.iter().map(|(name, _)| name.clone()).collect();
        ReadOnlySession::after(needs, &request, &Progress::new(true, None), |session| {
            let trials = Vec::from_iter(wanted.iter().map(|&at| &results.trials[at]));
            kernel.show_trials(&session.context(&target.name), &trials, |at, show| {
                let views = [View::Source, View::Assembly].map(|view| {
                    let text =
                        show(view).ok().filter(|_| bytes < MOST_BYTES_OF_A_TARGET)?.join(&b'\n');
                    let mut add = |line: &str| {
                        let (position, is_new) =
                            code.lines.insert_full(without_address(line).into());
                        bytes += 6 + if is_new { line.len() } else { 0 };
                        position
                    };
                    Some(encoding::decode(&text).lines().map(&mut add).collect())
                });
                code.variants.insert(wanted[at], views);
            })
        })?;
        Ok(code)
    }
}

/// The positions of the valid trials, with each problem's winner first, then its fastest other, and so on.
fn best_trials(Results { trials, best, .. }: &Results) -> Vec<usize> {
    let winners =
        HashMap::<_, _>::from_iter(best.iter().map(|best| (best.identity(), &best.winner.params)));
    let mut valid = Vec::from_iter(
        trials
            .iter()
            .enumerate()
            .filter(|(_, trial)| trial.time_ms.is_some() && !trial.params.is_empty()),
    );
    let problem = |trial: &Trial| identity(&trial.sweep, &trial.problem);
    valid.sort_by_cached_key(|(_, trial)| {
        (winners.get(&problem(trial)) != Some(&&trial.params), trial.time_ms.map(f64::to_bits))
    });
    let mut seen = HashMap::new();
    let rank = |(at, trial): (usize, &Trial)| {
        (*seen.entry(problem(trial)).and_modify(|count| *count += 1).or_insert(0), at)
    };
    let mut ranked = Vec::from_iter(valid.into_iter().map(rank));
    // The page opens at the last problem, and two variants of one problem are the least to compare.
    ranked.sort_by_key(|&(rank, at)| (rank / 2, std::cmp::Reverse(at)));
    ranked.into_iter().map(|(_, at)| at).take(MOST_OF_A_TARGET).collect()
}

/// An instruction's address changes with every instruction before it, which would drown a diff.
fn without_address(line: &str) -> &str {
    let is_address =
        |(start, _): &(&str, _)| start.trim_start().chars().all(|c| c.is_ascii_hexdigit());
    line.split_once(":\t").filter(is_address).map_or(line, |(_, instruction)| instruction)
}
