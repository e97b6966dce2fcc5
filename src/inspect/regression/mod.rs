//! Finds the regressions between two sets of results, or between a project and a revision of it.

mod compare;
mod gate;
mod revision;

pub use compare::{
    CompareRules, ComparedProblem, ComparedWinner, Method, ProblemChange, ResultsComparison,
    compare,
};
pub use gate::{compare_folders, compare_with_revision};
