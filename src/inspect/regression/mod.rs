//! Finds the regressions between two sets of results.

mod change;
mod compare;

pub use change::{TimeBasis, TimeChange};
pub use compare::{
    CompareRules, ComparedProblem, ComparedWinner, ProblemChange, ResultsComparison, compare,
};
