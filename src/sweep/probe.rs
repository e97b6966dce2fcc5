//! The ways in which the audit tries to prove a variant wrong.

use graphrun_kernels::{Fault, Poison};

use crate::sweep::check::draw::Draw;

/// One thing that the audit tries. Each kind of target says which of them apply to it.
#[derive(Clone, Debug, PartialEq)]
pub enum Probe {
    /// Many launches as they are timed, in a new process, each with its answer checked.
    Repeats,
    /// A launch that follows one on other data, in the same buffers.
    AfterOtherData,
    /// Another value in the memory that a kernel must not read.
    Poison(Poison),
    /// Poison in an output that the user has filled, although it may be one that is only written.
    PoisonedOutput(String),
    /// Another value in the memory that a program gets from `malloc`.
    PoisonedHeap,
    Data(Draw),
    /// A tighter tolerance for an output whose default lets an impostor pass.
    Tighter(String),
    Sanitizer,
}

/// What a probe says about a variant.
#[derive(Clone, Debug)]
pub enum Finding {
    Passed,
    /// The probe could tell nothing, as when the reference has no answer for its data.
    Dropped,
    /// The variant fails where the user may not need it to work. It loses to any that passes.
    Limited(Fault),
    Wrong(Fault),
}

impl Probe {
    /// What the results call the probe.
    pub fn name(&self) -> String {
        match self {
            Self::Repeats => "repeated launches".into(),
            Self::AfterOtherData => "a launch after other data".into(),
            Self::Poison(poison) => format!("{} in unused memory", poison.describe()),
            Self::PoisonedOutput(output) => format!("other content in {output}"),
            Self::PoisonedHeap => "other content in new memory".into(),
            Self::Data(draw) => draw.name.clone(),
            Self::Tighter(output) => format!("a tighter tolerance for {output}"),
            Self::Sanitizer => "the sanitizer".into(),
        }
    }

    /// Starts a sentence about what happened under the probe.
    pub fn circumstance(&self) -> String {
        let word = match self {
            Self::Repeats | Self::AfterOtherData => "in",
            Self::Data(_) => "on",
            Self::Sanitizer => "under",
            _ => "with",
        };
        format!("{word} {}", self.name())
    }
}
