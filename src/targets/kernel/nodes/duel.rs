//! Keeps a winner's launches, so that it can be timed against its successor once its sources are gone.

use std::collections::BTreeMap;

use anyhow::{Context as _, Error, Result};
use graphrun_cache::Digest;
use graphrun_graph::recall;
use graphrun_kernels::worker::Lease;
use graphrun_kernels::{Buffer, Compilation, DataType, Job, Timing};
use serde::{Deserialize, Serialize};

use super::run::Runnable;
use crate::recipe::SideRecord;
use crate::results::Referee;

const GONE: &str = "the store does not have the old winner for this device";
/// A larger input is not kept, so it must still be the same when the job is timed again.
const MOST_INPUT_BYTES: usize = 256 << 10;

/// The job names its programs by their build nodes, and its inputs by their digests.
#[derive(Clone, Serialize, Deserialize)]
struct KeptJob {
    job: Job,
    /// The type and the blob of each small input, by its digest.
    inputs: BTreeMap<Digest, (DataType, Digest)>,
}

impl Runnable<'_> {
    fn kept(&self, work: Digest) -> SideRecord<KeptJob> {
        SideRecord::new("kept job 1", Digest::of_value(&(work, self.device.identity())))
    }

    /// Returns the name under which the variant is kept.
    pub fn keep(&self) -> Result<Digest> {
        let (cx, work) = (self.cx, self.identity());
        if !cx.run.policy.dry_run && self.kept(work).get(cx).is_none_or(|kept| kept.job != self.job)
        {
            let (small, mut inputs) = (
                self.work.buffers.iter().filter(|slot| slot.buffer.size() <= MOST_INPUT_BYTES),
                BTreeMap::new(),
            );
            for data in small.filter_map(|slot| slot.data.as_ref()) {
                let array = data.load(cx)?;
                inputs
                    .insert(data.id(), (array.element.clone(), cx.store().put_blob(&array.bytes)?));
            }
            self.kept(work).set(cx, &KeptJob { job: self.job.clone(), inputs })?;
        }
        Ok(work)
    }

    /// Times the kept work `old` and this variant in turns, for as long as the referee asks.
    pub fn duel(
        &self,
        lease: &mut Lease,
        old: Digest,
        timing: &Timing,
        referee: &mut Referee,
    ) -> Result<()> {
        let KeptJob { job, inputs } = self.kept(old).get(self.cx).context(GONE)?;
        let store = self.cx.store();
        // On today's inputs the old code might do other work than it did, so it gets its own.
        let has_changed = |old: &&Buffer| {
            old.content.is_some() && self.job.buffers.iter().all(|new| new.content != old.content)
        };
        let input = |old: &Buffer| {
            let (name, (element, blob)) = inputs.get_key_value(&old.content?)?;
            Some((*name, element, store.blob(*blob)?))
        };
        let input = |old: &Buffer| {
            input(old).with_context(|| format!("the input `{}` has changed", old.name))
        };
        let inputs =
            job.buffers.iter().filter(has_changed).map(input).collect::<Result<Vec<_>>>()?;
        let binary = |build: &Digest| recall::<Compilation>(store, *build)?.0.ok()?.load(store);
        let binaries = job.programs.iter().map(binary).collect::<Option<Vec<_>>>().context(GONE)?;
        let programs = job.programs.clone();
        let (mut jobs, mut is_swapped) = ([job, self.job.clone()], false);
        while let Some(rounds) = referee.next_rounds() {
            let timing = Timing { warmup: None, repeats: Some(rounds), ..timing.clone() };
            let timed = self.attempt(lease, |worker| {
                self.install(worker)?;
                for (name, binary) in programs.iter().zip(&binaries) {
                    if !worker.holds(*name) {
                        worker.load(*name, binary.clone())?;
                    }
                }
                for (name, element, bytes) in &inputs {
                    if !worker.holds(*name) {
                        worker.hold(*name, element, bytes)?;
                    }
                }
                worker.race(&jobs, &timing)
            })?;
            let mut timed = timed.map_err(Error::msg)?;
            timed.rotate_left(is_swapped.into());
            referee.add([timed.remove(0).samples, timed.remove(0).samples]);
            // Neither side may always get the buffers that were allocated first.
            jobs.reverse();
            is_swapped = !is_swapped;
        }
        Ok(())
    }
}
