//! How a sweep searches, times and decides, as the user's file says.

use std::path::PathBuf;

use graphrun_graph::Key;
use graphrun_kernels::Timing;
use graphrun_tune::Strategy;

use crate::input::Budget;
use crate::results::Objective;

/// The seconds that one launch or run may take unless the user says otherwise.
pub const TIMEOUT: f64 = 60.0;

/// How a target is searched and timed, and what decides its winner. Options on the command line
/// override these settings.
#[derive(Clone, Default)]
pub struct Settings {
    pub strategy: Option<Strategy>,
    pub budget: Option<Budget>,
    /// The most trials under a budget in seconds.
    pub most_trials: Option<u64>,
    pub seed: u64,
    pub timing: Timing,
    pub objective: Objective,
    pub failure_policy: FailurePolicy,
    /// Whether to publish only the measurements, without the winners' outputs.
    pub timings_only: bool,
    /// The packs that may already hold the target's compiled programs.
    pub packs: Vec<PathBuf>,
    /// Whether the best trial wins at once, without the finalists being timed again.
    pub no_finals: bool,
    /// Whether a metric or a requirement needs a variant's resources, such as its registers.
    pub needs_resources: bool,
    pub energy: EnergyUse,
    pub audit: AuditLimit,
    /// A limit on one launch, if it is lower than the target's own.
    pub most_seconds: Option<f64>,
    /// The user's limit on one compilation.
    pub compile_seconds: Option<f64>,
}

/// How long the winners may be audited.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum AuditLimit {
    #[default]
    Unlimited,
    /// No further probe starts after this time, which all problems share.
    Seconds(f64),
    Off,
}

/// Which variants have their energy measured, which takes more than a second for each.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum EnergyUse {
    #[default]
    None,
    Finalists,
    /// Every valid variant, because the objective or a requirement depends on the energy.
    Trials,
}

/// Decides when failed variants fail the whole target. A skipped variant has not failed, so only
/// `NeedsWinner` fails a problem whose variants are all skipped.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum FailurePolicy {
    /// The target fails if a problem has no valid variant.
    #[default]
    NeedsWinner,
    /// The target fails after its last trial if any variant has failed.
    AnyFailure,
    /// The target fails as soon as a variant fails.
    FirstFailure,
    /// The target succeeds whatever happens to its variants.
    Never,
}

/// Adds the numbers of warm-ups and of samples to a key.
pub fn with_counts(key: Key, timing: &Timing) -> Key {
    let text = |count: Option<u32>| count.map_or("adaptive".into(), |count| count.to_string());
    let key = key.text("warm-ups", text(timing.warmup)).text("repeats", text(timing.repeats));
    key.text("the beaten drop out", timing.drops_beaten)
}
