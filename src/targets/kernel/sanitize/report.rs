//! What the simulator found in a target, for people and as JSON.

use graphrun_kernels::{Program, Status};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::log::Finding;
use super::simulate::Simulation;
use super::size::Coverage;
use crate::input::{Values, describe};
use crate::results::{Trial, at_most, counted, indented};
use crate::targets::kernel::model::{Problem, Variant};

const MOST_SHOWN: usize = 20;
const MOST_UNFINISHED: usize = 3;

pub struct SanitizerReport {
    tool: &'static str,
    /// How many problems the target has.
    count: u64,
    pub problems: Vec<ProblemFindings>,
}

/// What the simulator found in one problem's variants.
pub struct ProblemFindings {
    values: Values,
    /// The variables that were made smaller.
    smaller: Values,
    pub coverage: Coverage,
    space: u64,
    /// How many variants ran to their end.
    finished: u64,
    unfinished: Vec<Trial>,
    findings: IndexMap<String, FindingInVariants>,
}

struct FindingInVariants {
    finding: Finding,
    /// The finding as the user reads it, with its lines of source.
    text: String,
    variants: Vec<Values>,
}

impl ProblemFindings {
    pub fn new(problem: &Problem, smaller: &Values, coverage: Coverage, space: u64) -> Self {
        let (values, smaller) = (problem.values.clone(), smaller.clone());
        let (finished, unfinished, findings) = Default::default();
        Self { values, smaller, coverage, space, finished, unfinished, findings }
    }

    pub fn add(&mut self, Variant { params, work }: &Variant, outcome: Simulation) {
        match outcome.fault {
            None => self.finished += 1,
            Some(fault) => {
                let mut trial = Trial::new(None, params.clone(), self.simulated());
                trial.fail(fault);
                self.unfinished.push(trial);
            }
        }
        let Ok(work) = work else { return };
        for finding in outcome.findings {
            let found =
                self.findings.entry(finding.identity()).or_insert_with(|| FindingInVariants {
                    text: with_source(&finding, &work.programs),
                    finding,
                    variants: Vec::new(),
                });
            found.variants.push(params.clone());
        }
    }

    /// The variables at which the problem is simulated.
    pub fn simulated(&self) -> Values {
        self.values.clone().into_iter().chain(self.smaller.clone()).collect()
    }

    fn text(&self) -> String {
        let variants = match self.space {
            1 if self.finished == 1 => "the kernel".into(),
            space => format!("{} of {}", self.finished, counted(space, "variant")),
        };
        let mut original = self.values.clone();
        original.retain(|name, _| self.smaller.contains_key(name));
        let size = match (self.smaller.is_empty(), self.values.is_empty()) {
            (false, _) => {
                format!(" at {}, reduced from {}", describe(&self.smaller), describe(&original))
            }
            (true, false) => format!(" at {}", describe(&self.values)),
            (true, true) => String::new(),
        };
        let outcome = match (self.findings.len(), self.finished) {
            (0, 0) => "nothing was checked".into(),
            (0, _) => "nothing found".into(),
            (count, _) => counted(count, "fault"),
        };
        let mut lines = vec![format!("{variants}{size}: {outcome}")];
        if self.coverage != Coverage::Whole {
            let races = if self.coverage == Coverage::Ends { "" } else { ", and not for races" };
            lines.push(format!(
                "only the first and the last work-group were checked{races}: the problem is large \
                 and could not be reduced; --set can give it a smaller size"
            ));
        }
        let findings = self.findings.values().map(
            |FindingInVariants { text, variants, .. }| match &variants[..] {
                [only] if only.is_empty() => text.clone(),
                [only] => format!("{text}\n  in {}", describe(only)),
                all => format!("{text}\n  in {} variants, first {}", all.len(), describe(&all[0])),
            },
        );
        let rest = |more| format!("and {more} more, which --json lists");
        lines.extend(at_most(MOST_SHOWN, findings, rest));
        if !self.findings.is_empty() && !self.smaller.is_empty() {
            lines.push("if the kernel is not meant for this size, give it one with --set".into());
        }
        let worth_telling = |trial: &&Trial| self.finished == 0 || trial.status != Status::Skipped;
        let unfinished = self.unfinished.iter().filter(worth_telling).map(Trial::describe_failure);
        lines.extend(at_most(MOST_UNFINISHED, unfinished, rest));
        lines.join("\n")
    }

    fn json(&self) -> Value {
        let finding = |FindingInVariants { finding, variants, .. }: &FindingInVariants| {
            let mut object = json!(finding);
            object["variants"] = json!(variants);
            object
        };
        let unfinished = |trial: &Trial| json!({ "params": trial.params, "status": trial.status, "log": trial.log });
        json!({
            "problem": self.simulated(),
            "all_work_groups": self.coverage == Coverage::Whole,
            "races": self.coverage != Coverage::EndsWithoutRaces,
            "variants": self.space,
            "checked": self.finished,
            "findings": Vec::from_iter(self.findings.values().map(finding)),
            "unchecked": Vec::from_iter(self.unfinished.iter().map(unfinished)),
        })
    }
}

/// Formats a finding like a compiler's error, so that editors can jump to its place.
fn with_source(finding: &Finding, programs: &[Program]) -> String {
    let Finding { message, kernel, places, .. } = finding;
    let mut lines = Vec::new();
    for (position, spot) in places.iter().enumerate() {
        let what = if position == 0 { message } else { "with this" };
        let who = spot.work_item.as_ref().map(|item| format!("work-item {item} of "));
        let (file, line, column) = (&spot.file, spot.line, spot.column);
        lines.push(format!("{file}:{line}:{column}: {what} ({}{kernel})", who.unwrap_or_default()));
        let text = programs.iter().find_map(|program| program.source.line(file, line));
        lines.extend(text.map(|text| format!("    {}", text.trim())));
    }
    if lines.is_empty() { format!("{message} ({kernel})") } else { lines.join("\n") }
}

impl SanitizerReport {
    pub fn new(tool: &'static str, count: u64) -> Self {
        Self { tool, count, problems: Vec::new() }
    }

    pub fn text(&self, target: &str) -> String {
        let mut lines = vec![format!("{target} under {}", self.tool)];
        lines.extend(self.problems.iter().map(|problem| indented("  ", &problem.text())));
        let left = self.count.saturating_sub(self.problems.len() as u64);
        lines.extend(
            (left > 0).then(|| format!("  not checked: {}", counted(left, "more problem"))),
        );
        lines.join("\n")
    }

    pub fn json(&self) -> Value {
        self.problems.iter().map(ProblemFindings::json).collect()
    }

    /// Why the target fails, if it does. A variant that the compiler or the device refuses can do
    /// no harm, so it is no failure. But if no variant ran at all, nothing was checked, and that is
    /// one.
    pub fn failure(&self) -> Option<String> {
        let faults: usize = self.problems.iter().map(|problem| problem.findings.len()).sum();
        let mut unfinished = self.problems.iter().flat_map(|problem| &problem.unfinished);
        let is_harmful = |trial: &&Trial| {
            matches!(trial.status, Status::Crash | Status::Timeout | Status::Bounds)
        };
        if faults > 0 {
            Some(format!("{} found {}", self.tool, counted(faults, "fault")))
        } else if let Some(trial) = unfinished.find(is_harmful) {
            Some(trial.describe_failure())
        } else {
            let none_ran = self.problems.iter().all(|problem| problem.finished == 0);
            none_ran.then(|| format!("no variant ran under {}", self.tool))
        }
    }
}
