//! The race node: times a problem's finalists in turns, so that noise affects them all alike.

use std::collections::BTreeMap;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Node, Outcome};
use graphrun_kernels::worker::{Lease, Timed};
use graphrun_kernels::{Fault, Timing, WARM_TIME_MS};
use serde::{Deserialize, Serialize};

use super::run::{Runnable, warn_about, with_timing};
use crate::recipe::Context;
use crate::sweep::{Race, RaceResult};

/// What was measured of each finalist, by its [`Runnable::identity`].
#[derive(Serialize, Deserialize)]
struct RaceOutcome(BTreeMap<Digest, Result<Timed, Fault>>);

impl Outcome for RaceOutcome {
    fn failed(&self) -> bool {
        self.0.values().any(Result::is_err)
    }
}

/// Races the finalists of the problem with this label. Finalists with equal work are timed once.
pub fn race(
    cx: &Context,
    lease: &mut Lease,
    label: &str,
    finalists: &[Runnable],
    timing: &Timing,
) -> Result<RaceResult> {
    let distinct: BTreeMap<_, _> =
        finalists.iter().map(|finalist| (finalist.identity(), finalist)).collect();
    let all = Vec::from_iter(distinct.values().copied());
    let timing = Timing { is_final: true, ..timing.clone() };
    let key = Key::new(Kind::Run, "finals 3")
        .content("the finalists", Digest::of_value(&Vec::from_iter(distinct.keys())));
    let node = Node::new(
        format!("{label} finalists").trim(),
        with_timing(key, &timing, finalists[0].device),
    )
    .after(all.iter().flat_map(|finalist| finalist.job.programs.clone()));
    let RaceOutcome(timed) = cx.demand(&node, || {
        let timed = time_all(lease, &all, &timing)?;
        timed.iter().flatten().for_each(|timed| warn_about(cx, &timed.disturbances));
        Ok(RaceOutcome(distinct.keys().copied().zip(timed).collect()))
    })?;
    let timer_is_faulty = timed.values().flatten().any(|timed| timed.timer_is_faulty);
    let warm = |finalist: &Runnable| {
        timed[&finalist.identity()].as_ref().ok()?.measurements.get(WARM_TIME_MS).copied()
    };
    let samples = finalists.iter().enumerate().map(|(position, finalist)| {
        let timed = timed[&finalist.identity()].clone();
        timed.map(|timed| timed.samples).map_err(|fault| (position, fault))
    });
    Ok(samples.collect::<Result<_, _>>().map(|samples| Race {
        samples,
        timer_is_faulty,
        warm_ms: finalists.iter().map(warm).collect(),
        ..Race::default()
    }))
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
            worker.race(
                &Vec::from_iter(runnables.iter().map(|runnable| runnable.job.clone())),
                timing,
            )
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
