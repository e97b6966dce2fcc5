//! The race node: times a problem's finalists in turns, so that noise affects them all alike.

use std::collections::BTreeMap;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Node, Outcome};
use graphrun_kernels::worker::{Lease, Samples, Timed};
use graphrun_kernels::{Fault, Timing};
use serde::{Deserialize, Serialize};

use super::record::needs_confirming;
use super::run::{Runnable, measured_again, warn_about, with_timing};
use crate::recipe::context::Context;
use crate::recipe::records::none_at_the_end;

#[derive(Serialize, Deserialize)]
pub struct RaceOutcome {
    /// The finalists' samples, by each finalist's [`Runnable::identity`].
    samples: BTreeMap<Digest, Result<Samples, Fault>>,
    /// Whether the device's timer proved faulty in the race. A record of release 0.1.0 ends before
    /// this field.
    #[serde(deserialize_with = "none_at_the_end")]
    timer_is_faulty: Option<bool>,
}

impl Outcome for RaceOutcome {
    fn failed(&self) -> bool {
        self.samples.values().any(Result::is_err)
    }
}

impl RaceOutcome {
    /// A finalist's samples, or its fault.
    pub fn of(&self, runnable: &Runnable) -> Option<&Result<Samples, Fault>> {
        self.samples.get(&runnable.identity())
    }

    pub fn timer_is_faulty(&self) -> bool {
        self.timer_is_faulty == Some(true)
    }
}

/// Races the finalists of the problem with this label. Finalists with equal work are timed once.
pub fn race(
    cx: &Context,
    lease: &mut Lease,
    label: &str,
    runnables: &[Runnable],
    timing: &Timing,
) -> Result<RaceOutcome> {
    let distinct: BTreeMap<_, _> = runnables.iter().map(|own| (own.identity(), own)).collect();
    let all = Vec::from_iter(distinct.values().copied());
    let timing = Timing { poison: all.iter().any(|own| own.needs_poison()), ..timing.clone() };
    let key = Key::new(Kind::Run, "finals 1")
        .content("the finalists", Digest::of_value(&Vec::from_iter(distinct.keys())));
    let key = with_timing(key, &timing, &all);
    let mut demand = |key| {
        let node = Node::new(format!("{label} finalists").trim(), key);
        cx.demand(
            &node.after(all.iter().flat_map(|runnable| runnable.job.programs.clone())),
            || {
                let timed = time_all(lease, &all, &timing)?;
                timed.iter().flatten().for_each(|own| warn_about(cx, &own.disturbances));
                let timer_is_faulty = Some(timed.iter().flatten().any(|own| own.timer_is_faulty));
                let samples = timed.into_iter().map(|timed| timed.map(|timed| timed.samples));
                let samples = distinct.keys().copied().zip(samples).collect();
                Ok(RaceOutcome { samples, timer_is_faulty })
            },
        )
    };
    let outcome = demand(key.clone())?;
    let mut faults = outcome.samples.values().filter_map(|samples| samples.as_ref().err());
    if outcome.timer_is_faulty.is_none() && faults.any(needs_confirming) {
        return demand(measured_again(key));
    }
    Ok(outcome)
}

fn time_all(
    lease: &mut Lease,
    all: &[&Runnable],
    timing: &Timing,
) -> Result<Vec<Result<Timed, Fault>>> {
    all.iter().try_for_each(|runnable| runnable.ensure_loads(lease))?;
    let mut time = |runnables: &[&Runnable]| {
        lease.attempt(|worker| {
            runnables.iter().try_for_each(|runnable| runnable.install(worker))?;
            worker.race(&Vec::from_iter(runnables.iter().map(|own| own.job.clone())), timing)
        })
    };
    match time(all)? {
        Ok(timed) => Ok(timed.into_iter().map(Ok).collect()),
        // One finalist has failed. Timing each one alone shows which.
        Err(_) => {
            let alone = |one| Ok(time(one)?.map(|mut timed| timed.pop().unwrap_or_default()));
            all.chunks(1).map(alone).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_the_first_release_is_read() {
        let samples = Samples { times_ms: vec![1.5], ..Samples::default() };
        let samples = BTreeMap::from([(Digest::of("a"), Ok::<_, Fault>(samples))]);
        let outcome: RaceOutcome =
            postcard::from_bytes(&postcard::to_stdvec(&samples).unwrap()).unwrap();
        assert!(outcome.samples == samples && outcome.timer_is_faulty.is_none());
    }
}
