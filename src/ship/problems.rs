//! A target's tuned problems, sorted into the functions and the cases of a dispatcher.

use anyhow::Result;
use graphrun_kernels::{CallerBuffer, VariableType};
use graphrun_tune::{Term, Value};
use indexmap::IndexMap;

use crate::input::{Values, describe, refusal};
use crate::results::provenance::RecordedWinner;
use crate::results::{Best, Results, Trial};
use crate::targets::kernel::{Examiner, OpenVariables, Planned, Problem, Shippable};

/// Each winner is timed on each problem, so the work grows faster than their number.
const MOST_PROBLEMS: usize = 10_000;

/// A problem that has a winner.
pub struct Tuned<'a> {
    pub problem: Problem<'a>,
    /// The variables as an application gives them.
    pub values: Values,
    pub best: &'a Best,
    /// The winner's point in the problem's space.
    pub winner: Values,
    pub trials: Vec<&'a Trial>,
}

impl Tuned<'_> {
    pub fn shippable(&self) -> &dyn Shippable {
        self.problem.variants.shippable().expect("`read` keeps no other problem")
    }
}

/// The problems that a function treats alike: they differ only in numbers.
pub struct CaseProblems<'a> {
    pub when: Values,
    pub open: OpenVariables,
    pub buffers: Vec<CallerBuffer>,
    /// The smallest is first.
    pub tuned: Vec<&'a Tuned<'a>>,
}

impl CaseProblems<'_> {
    /// Whether a buffer's size depends on the variable.
    pub fn is_size(&self, name: &str) -> bool {
        self.buffers.iter().any(|buffer| buffer.bytes.mentions(name))
    }

    /// The size of the inputs and outputs.
    pub fn bytes(&self, values: &Values) -> f64 {
        let bytes =
            |buffer: &CallerBuffer| buffer.bytes.eval(&|name| values.get(name).cloned())?.as_f64();
        self.buffers.iter().map(|buffer| bytes(buffer).unwrap_or(f64::INFINITY)).sum()
    }
}

/// The problems that have winners, by the name of their function.
pub fn read<'a>(
    examiner: &Examiner<'a>,
    results: &'a Results,
    winners: &[RecordedWinner],
) -> Result<IndexMap<String, Vec<Tuned<'a>>>> {
    if results.best.len() > MOST_PROBLEMS {
        return Err(refusal(format!(
            "the target has {} problems, and `ship` takes {MOST_PROBLEMS}; tune fewer",
            results.best.len()
        )));
    }
    let name = |sweep: &Option<String>, values: &Values| (sweep.clone(), describe(values));
    let winners = results.best.iter().zip(winners);
    let mut winners = IndexMap::<_, _>::from_iter(
        winners.map(|pair| (name(&pair.0.sweep, &pair.0.problem), (pair, Vec::new()))),
    );
    for trial in &results.trials {
        winners
            .entry(name(&trial.sweep, &trial.problem))
            .and_modify(|(_, trials)| trials.push(trial));
    }
    let mut functions = IndexMap::<_, Vec<_>>::new();
    for problem in examiner.problems()? {
        let problem = problem?;
        let Some(((best, winner), trials)) =
            winners.swap_remove(&name(&problem.sweep, &problem.values))
        else {
            continue;
        };
        let shippable = problem.variants.shippable().ok_or_else(|| {
            refusal("`ship` takes a manifest's kernels, T1 files and Tensile configs; describe this kernel in a manifest")
        })?;
        let (function, values) = (shippable.function(), shippable.variables());
        let winner = winner.point.as_ref().unwrap_or(&winner.params).clone();
        functions.entry(function).or_default().push(Tuned {
            problem,
            values,
            best,
            winner,
            trials,
        });
    }
    Ok(functions)
}

/// The type of each variable that any of a function's problems has.
pub fn variables(tuned: &[Tuned]) -> IndexMap<String, VariableType> {
    let mut types = IndexMap::new();
    for (name, value) in tuned.iter().flat_map(|tuned| &tuned.values) {
        let kind = match Term::of(value) {
            Some(Term::Integer(_)) => VariableType::Integer,
            Some(_) => VariableType::Real,
            None => VariableType::Text,
        };
        let known: &mut VariableType = types.entry(name.clone()).or_insert(kind);
        *known = kind.max(*known);
    }
    types
}

/// Sorts a function's problems into cases.
pub fn cases<'a>(
    examiner: &Examiner,
    all: &'a [Tuned<'a>],
    types: &IndexMap<String, VariableType>,
) -> Result<Vec<CaseProblems<'a>>> {
    let mut cases = Vec::<CaseProblems>::new();
    for tuned in all {
        let (mut when, mut open) = (Values::new(), OpenVariables::new());
        for (name, kind) in types {
            match (kind, tuned.values.get(name)) {
                (VariableType::Text, value) => {
                    _ = when.insert(
                        name.clone(),
                        value.map_or("".into(), |value| value.to_string().as_str().into()),
                    )
                }
                (VariableType::Integer, Some(&Value::Bool(truth))) => {
                    _ = when.insert(name.clone(), i64::from(truth).into())
                }
                (_, Some(_)) => {
                    _ = open.insert(name.clone(), Term::variable(name, *kind == VariableType::Real))
                }
                (_, None) => {}
            }
        }
        let buffers_of = |winner: &Values| {
            let planned = examiner.plan(tuned.shippable(), &Values::new(), winner, &open)?;
            anyhow::Ok(planned.map(|Planned { plan, .. }| plan.buffers))
        };
        let buffers = buffers_of(&tuned.winner)?.ok_or_else(|| {
            refusal(format!(
                "the winner of {} does not fit its own problem; make the target again",
                describe(&tuned.values)
            ))
        })?;
        let is_alike = |case: &CaseProblems| case.when == when && case.open == open;
        for other in cases.iter().filter(|case| is_alike(case) && case.buffers != buffers) {
            if other.tuned[0].problem.sweep == tuned.problem.sweep
                && buffers_of(&other.tuned[0].winner)?.is_some_and(|others| others != buffers)
            {
                return Err(refusal(
                    "the winners differ in the type or the shape of an input or an output, which an application \
                     must know; fix the parameter that decides it with `make --set`, or give the buffer access = \"scratch\"",
                ));
            }
        }
        match cases.iter_mut().find(|case| is_alike(case) && case.buffers == buffers) {
            Some(case) => case.tuned.push(tuned),
            None => cases.push(CaseProblems { when, open, buffers, tuned: vec![tuned] }),
        }
    }
    for case in &mut cases {
        let mut tuned = std::mem::take(&mut case.tuned);
        tuned.sort_by_cached_key(|tuned| case.bytes(&tuned.values) as u64);
        case.tuned = tuned;
    }
    Ok(cases)
}
