//! Examines a target's results on their device, and assembles what is shipped from there.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_kernels::{
    Bytes, Case, Function, LaunchTerms, Program, Region, ShippedProgram, ShippedVariant, Step,
    TunedDevice, build_node,
};
use graphrun_tune::{Operator, Term};
use indexmap::IndexMap;

use super::candidate::Candidate;
use super::case_summary::CaseSummary;
use super::coverage::Coverage;
use super::problems::{self, CaseProblems};
use super::selection;
use crate::input::{describe, refusal};
use crate::results::Results;
use crate::results::provenance::RecordedWinner;
use crate::targets::kernel::{Examiner, Planned};

/// Even an index of 24 bits with a sign reaches this many elements.
const SAFE_ELEMENTS: i64 = 1 << 23;

/// The programs that the variants use, by their builds.
type Programs = IndexMap<Digest, Program>;

pub fn device(
    examiner: &Examiner,
    results: &Results,
    winners: &[RecordedWinner],
) -> Result<(TunedDevice, Vec<CaseSummary>)> {
    let (mut functions, mut programs, mut summaries) = (Vec::new(), Programs::new(), Vec::new());
    for (name, tuned) in &problems::read(examiner, results, winners)? {
        let (variables, mut cases) = (problems::variables(tuned), Vec::new());
        for problems in &problems::cases(examiner, tuned, &variables)? {
            let coverage = Coverage::of(examiner, problems)?;
            if coverage.shipped.is_empty() {
                return Err(refusal(format!(
                    "the winner of {} has failed when it was tried again; run `make --remeasure`",
                    describe(&problems.tuned[0].values)
                )));
            }
            summaries.push(CaseSummary::new(&examiner.device().name, name, problems, &coverage));
            cases.push(case(examiner, problems, &coverage, &mut programs));
        }
        let buffers = cases[0].buffers.iter().map(|buffer| buffer.name.clone()).collect();
        functions.push(Function { name: name.clone(), buffers, variables, cases });
    }
    if programs.is_empty() {
        return Err(refusal(
            "the target has no winner that launches anything, so there is nothing to ship",
        ));
    }
    let (device, mut sources, mut shipped) = (examiner.device(), Vec::new(), Vec::new());
    for program in programs.values() {
        let (text, binary) = (Bytes(program.standalone_text(device)), examiner.binary(program)?);
        let source = sources.iter().position(|known| *known == text).unwrap_or(sources.len());
        sources.extend((source == sources.len()).then_some(text));
        shipped.push(ShippedProgram {
            source,
            defines: program
                .defines
                .iter()
                .map(|(name, text)| (name.clone(), text.replace('\n', " ")))
                .collect(),
            options: program.options.clone(),
            binaries: binary.forms(device).into_iter().map(Bytes).collect(),
            symbols: binary.symbols(device),
        });
    }
    let (name, driver, is_gpu) = (device.name.clone(), device.driver.clone(), device.is_gpu());
    Ok((TunedDevice { name, driver, is_gpu, sources, programs: shipped, functions }, summaries))
}

fn case(
    examiner: &Examiner,
    problems: &CaseProblems,
    coverage: &Coverage,
    programs: &mut Programs,
) -> Case {
    let (mut variants, mut positions) = (Vec::new(), Vec::new());
    for candidate in &coverage.shipped {
        let first = variants.len();
        for Planned { plan, programs: own, .. } in &candidate.plans {
            let mut steps = plan.steps_sparing(&candidate.overwritten);
            Step::walk(&mut steps, &mut |step| {
                if let Step::Launch(LaunchTerms { program, .. }) | Step::SetSymbol { program, .. } =
                    step
                {
                    let build = build_node("", &own[*program], examiner.device()).digest();
                    *program = programs.insert_full(build, own[*program].clone()).0;
                }
            });
            let (params, conditions) = (candidate.params.clone(), plan.conditions.clone());
            variants.push(ShippedVariant {
                params,
                ranges: ranges(problems, candidate),
                conditions,
                steps,
            });
        }
        positions.push(first..variants.len());
    }
    let region = |(at, order): (usize, Vec<usize>)| {
        let tuned = problems.tuned[at];
        Region {
            problem: tuned.best.problem.clone(),
            time_ms: tuned.best.winner.time_ms,
            distance: selection::distance(problems, tuned),
            order: order.into_iter().flat_map(|candidate| positions[candidate].clone()).collect(),
        }
    };
    let first = problems.tuned[0];
    let is_fixed = |name: &&String| {
        problems.tuned.iter().all(|tuned| tuned.values[*name] == first.values[*name])
    };
    let fixed = problems
        .open
        .keys()
        .filter(is_fixed)
        .filter_map(|name| Some((name.clone(), Term::of(&first.values[name])?)));
    Case {
        when: problems.when.clone(),
        is_checked: coverage.is_checked(),
        defaults: fixed.chain(first.shippable().usual_values()).collect(),
        buffers: problems.buffers.clone(),
        regions: selection::regions(problems, &coverage.shipped).into_iter().map(region).collect(),
        variants,
    }
}

/// Each size has grown alone, so several large ones might overflow a kernel's index. A buffer is
/// therefore offered only up to the largest size that it has had.
fn ranges(problems: &CaseProblems, candidate: &Candidate) -> Vec<Vec<Term>> {
    let limit = |shape: &Vec<Term>| {
        let elements = shape.iter().cloned().fold(Term::Integer(1), |all, extent| all * extent);
        let tried = problems.tuned.iter().map(|tuned| &tuned.values).chain(&candidate.successes);
        let counts =
            tried.filter_map(|values| elements.eval(&|name| values.get(name).cloned())?.as_i64());
        let most = counts.fold(SAFE_ELEMENTS, i64::max);
        elements.with(Operator::AtMost, most)
    };
    let mut limits = Vec::from_iter(
        problems
            .buffers
            .iter()
            .filter(|_| !candidate.is_bundled)
            .map(|buffer| limit(&buffer.shape)),
    );
    limits.dedup();
    limits.retain(|limit| *limit != Term::Integer(1));
    candidate
        .ranges
        .iter()
        .map(|range| [range.conditions(&problems.open), limits.clone()].concat())
        .collect()
}
