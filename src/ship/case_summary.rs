//! What covers which sizes, and at what cost.

use std::fmt;

use graphrun_tune::{Operator, Term};
use serde::Serialize;

use super::candidate::Candidate;
use super::coverage::Coverage;
use super::problems::CaseProblems;
use crate::input::{Values, describe};
use crate::results::counted;

/// How many ranges of a variant, and how many gaps, the text shows.
const MOST_SHOWN: usize = 3;

#[derive(Serialize)]
pub struct CaseSummary {
    device: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    function: String,
    when: Values,
    problems: usize,
    checked: bool,
    variants: Vec<VariantSummary>,
    /// Awkward problems that a call would be refused for.
    refused: Vec<Gap>,
}

#[derive(Serialize)]
struct VariantSummary {
    #[serde(skip)]
    name: String,
    params: Values,
    is_fallback: bool,
    /// On how many tuned problems no shipped variant is faster.
    fastest_on: usize,
    /// The largest share that a winner loses on those, or what a fallback loses where it was timed.
    loss: Option<f64>,
    ranges: Vec<String>,
    conditions: Vec<String>,
}

#[derive(Serialize)]
struct Gap {
    problem: Values,
    reason: String,
}

impl CaseSummary {
    pub(super) fn new(
        device: &str,
        function: &str,
        case: &CaseProblems,
        coverage: &Coverage,
    ) -> Self {
        let winners = &coverage.shipped[..coverage.winners];
        let fastest = |at: usize| {
            let losses = winners
                .iter()
                .enumerate()
                .filter_map(|(number, winner)| Some((number, winner.losses[at]?)));
            losses.min_by(|a, b| a.1.total_cmp(&b.1))
        };
        let fastest = Vec::from_iter((0..case.tuned.len()).filter_map(fastest));
        let variant = |(number, candidate): (usize, &Candidate)| {
            let own = Vec::from_iter(
                fastest.iter().filter(|(at, _)| *at == number).map(|(_, loss)| *loss),
            );
            let (is_fallback, ranges) = (
                number >= winners.len(),
                Vec::from_iter(candidate.ranges.iter().map(ToString::to_string)),
            );
            let losses = if is_fallback {
                candidate.losses.iter().flatten().copied().collect()
            } else {
                own.clone()
            };
            let is_news = |condition: &&Term| {
                !candidate.ranges.iter().all(|range| range.implies(condition, &case.open))
            };
            let conditions = shared_conditions(candidate).filter(is_news).map(Term::to_string);
            VariantSummary {
                name: candidate.home.problem.variants.name(&candidate.params),
                params: candidate.params.clone(),
                is_fallback,
                fastest_on: own.len(),
                loss: losses.into_iter().reduce(f64::max),
                conditions: conditions.collect(),
                ranges,
            }
        };
        let gap = |(problem, reason): &(Values, String)| Gap {
            problem: problem.clone(),
            reason: reason.clone(),
        };
        Self {
            device: device.into(),
            function: function.into(),
            when: case.when.clone(),
            problems: case.tuned.len(),
            checked: coverage.is_checked(),
            variants: coverage.shipped.iter().enumerate().map(variant).collect(),
            refused: coverage.gaps.iter().map(gap).collect(),
        }
    }
}

/// The conditions of all a variant's plans, without the limits that only absurd sizes reach.
fn shared_conditions<'a>(candidate: &'a Candidate) -> impl Iterator<Item = &'a Term> {
    let is_limit = |condition: &Term| {
        let Term::Operation(Operator::AtMost | Operator::Less | Operator::NotEqual, sides) =
            condition
        else {
            return false;
        };
        let number = |side: &Term| side.eval(&|_| None).and_then(|value| value.as_f64());
        number(&sides[0]).is_some_and(|least| least <= 1.0)
            || number(&sides[1]).is_some_and(|most| most == 0.0 || most >= f64::from(u16::MAX))
    };
    let first = candidate.plans.iter().take(1).flat_map(|planned| &planned.plan.conditions);
    let is_shared = |condition: &&Term| {
        candidate.plans.iter().all(|planned| planned.plan.conditions.contains(condition))
    };
    first.filter(is_shared).filter(move |condition| !is_limit(condition))
}

impl fmt::Display for CaseSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = format!("{} {}", self.function, describe(&self.when));
        let title =
            if title.trim().is_empty() { String::new() } else { format!("{} ", title.trim()) };
        let (variants, problems) =
            (counted(self.variants.len(), "variant"), counted(self.problems, "problem"));
        write!(f, "{title}on {}: {variants} from {problems}", self.device)?;
        if !self.checked {
            write!(
                f,
                "\n  NOT CHECKED, so offered only for the tuned problems; add a `reference` for other sizes"
            )?;
        }
        for VariantSummary { name, is_fallback, fastest_on, loss, ranges, conditions, .. } in
            &self.variants
        {
            let cost = match (is_fallback, loss) {
                (true, Some(loss)) => {
                    format!("a fallback, {:.2} times the winner's cost", 1.0 + loss)
                }
                (true, None) => "a fallback, which fits no tuned problem".into(),
                (false, Some(loss)) if *loss > 0.0 => format!(
                    "within {:.1}% of the best on {}",
                    100.0 * loss,
                    counted(*fastest_on, "problem")
                ),
                (false, _) => format!("the best on {}", counted(*fastest_on, "problem")),
            };
            write!(f, "\n  {}: {cost}", if name.is_empty() { "the kernel" } else { name })?;
            for range in ranges.iter().filter(|range| !range.is_empty()).take(MOST_SHOWN) {
                write!(f, "\n    for {range}")?;
            }
            if let Some(more @ 1..) = ranges.len().checked_sub(MOST_SHOWN) {
                write!(f, "\n    and for {}", counted(more, "further range"))?;
            }
            if !conditions.is_empty() {
                write!(f, "\n    if {}", conditions.join(", "))?;
            }
        }
        for Gap { problem, reason } in self.refused.iter().take(MOST_SHOWN) {
            let reason = reason.lines().next().map(|line| format!(" ({line})")).unwrap_or_default();
            write!(f, "\n  refused: {}{reason}", describe(problem))?;
        }
        Ok(())
    }
}
