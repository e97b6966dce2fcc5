//! Finds the variants that skip writing an output which has no check. Doing less takes less time,
//! so such a variant would win.

use std::collections::BTreeMap;

use graphrun_kernels::worker::Coverage;
use graphrun_kernels::{Fault, Status};

use super::runner::SweepTrial;
use crate::input::describe;

/// Fails each valid trial that wrote less of an unchecked output than another valid trial did.
pub(super) fn fail_incomplete(trials: &mut [SweepTrial]) {
    let is_valid = |tried: &SweepTrial| tried.trial.status == Status::Ok;
    // For each output and each of its sizes, the trial that wrote the most of it.
    let mut fullest = BTreeMap::<(String, usize), (Coverage, String)>::new();
    for tried in trials.iter().filter(|tried| is_valid(tried)) {
        for (name, &coverage) in &tried.unchecked {
            let key = (name.clone(), coverage.elements);
            if fullest.get(&key).is_none_or(|(most, _)| most.written < coverage.written) {
                fullest.insert(key, (coverage, describe(&tried.trial.params)));
            }
        }
    }
    for tried in trials.iter_mut().filter(|tried| is_valid(tried)) {
        let complaint = fullest.iter().find_map(|((name, _), (most, other))| {
            let coverage =
                tried.unchecked.get(name).filter(|coverage| falls_short(**coverage, *most))?;
            Some(format!(
                "it wrote {} of {} elements of {name}, but {other} wrote {} of {}; if {name} only \
                 holds intermediate values, make it a scratch buffer or an input",
                coverage.written, coverage.elements, most.written, most.elements
            ))
        });
        if let Some(log) = complaint {
            tried.trial.fail(Fault::new(Status::Wrong, log));
        }
    }
}

/// Whether `coverage` clearly leaves out work that `other` does. Where the outputs' sizes differ, only a
/// full or an untouched output is clear, since the rest may be padding.
fn falls_short(coverage: Coverage, other: Coverage) -> bool {
    if coverage.elements == other.elements {
        return coverage.written < other.written;
    }
    coverage.written < coverage.elements
        && other.written > 0
        && (other.written == other.elements || coverage.written == 0)
}
