//! The one sweep, which finds the fastest correct variant of anything that can be tuned.
//!
//! A kind of target implements [`Runner`], and hands its problems to [`run`]. For each problem,
//!
//! 1. `search` proposes variants until the budget is spent, starting from what `earlier` recalls;
//! 2. `trials` has the runner build, time and check each of them;
//! 3. `finals` times the best ones again in turns, and picks the winner;
//! 4. `audit` tries to prove the winner wrong, and sends the finals back if it succeeds;
//! 5. `outputs` turns the trials and the winner into published files and a summary.
//!
//! `spec` and `settings` are what the user says about a sweep. `check` has the parts of a check that
//! do not depend on what wrote the output.

mod audit;
mod check;
mod driver;
mod earlier;
mod fault;
mod file_name;
mod finals;
mod outputs;
mod probe;
mod problem;
mod retrial;
mod runner;
mod search;
mod settings;
mod spec;
#[cfg(test)]
mod tests;
mod time_budget;
mod trials;
mod unwritten;

pub use check::array_file::{ArrayFile, CheckSpec, Conversion};
pub use check::compare::{compare_stored, stored_output};
pub use check::data::{Data, INDEX};
pub use check::draw::Draw;
pub use check::impostors::{Cause, Input, Subject, Weakness};
pub use check::rule::{Check, CheckRule};
pub use driver::{for_this_run, run};
pub use fault::{blame_baseline, catch_fault, demand_or_fault, fault};
pub use file_name::FileName;
pub use outputs::{SweepOutputs, csv};
pub use probe::{Finding, Probe};
pub use problem::{ProblemOf, ProblemsOf, reference_params};
pub use retrial::{CostedTrial, Retrial};
pub use runner::{
    BaselineSamples, Batch, BestMs, CheckTests, Delivery, KernelCode, OutputFile, Race, RaceResult,
    RunTrial, Runner, SweepTrial, SweptProblems,
};
pub use settings::{AuditLimit, EnergyUse, FailurePolicy, Settings, TIMEOUT, with_counts};
pub use spec::SweepSpec;
pub use time_budget::LEAST_ROUNDS;
