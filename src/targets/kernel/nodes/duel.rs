//! Keeps a winner's launches, so that it can be timed against its successor once its sources are gone.

use anyhow::{Context as _, Error, Result};
use graphrun_cache::Digest;
use graphrun_graph::recall;
use graphrun_kernels::worker::Lease;
use graphrun_kernels::{Buffer, Compilation, Job, Timing};
use serde::{Deserialize, Serialize};

use super::run::Runnable;
use crate::recipe::SideRecord;
use crate::results::Referee;

const GONE: &str = "the store does not have the old winner for this device";

/// The job names its programs by their build nodes, and its inputs by their digests.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct KeptJob {
    job: Job,
    is_bundled: bool,
}

impl Runnable<'_> {
    fn kept(&self, work: Digest) -> SideRecord<KeptJob> {
        SideRecord::new("kept job 1", Digest::of_value(&(work, self.device.identity())))
    }

    /// Returns the name under which the variant is kept.
    pub fn keep(&self) -> Result<Digest> {
        let (work, now) =
            (self.identity(), KeptJob { job: self.job.clone(), is_bundled: self.is_bundled() });
        if !self.cx.run.policy.dry_run && self.kept(work).get(self.cx).as_ref() != Some(&now) {
            self.kept(work).set(self.cx, &now)?;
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
        let KeptJob { mut job, is_bundled } = self.kept(old).get(self.cx).context(GONE)?;
        job.buffers.iter_mut().try_for_each(|buffer| self.lend_input(buffer))?;
        let store = self.cx.store();
        let binary = |build: &Digest| recall::<Compilation>(store, *build)?.0.ok()?.load(store);
        let binaries = job.programs.iter().map(binary).collect::<Option<Vec<_>>>().context(GONE)?;
        let (programs, poison) = (job.programs.clone(), !(is_bundled && self.is_bundled()));
        let (mut jobs, mut is_swapped) = ([job, self.job.clone()], false);
        while let Some(rounds) = referee.next_rounds() {
            let timing = Timing { warmup: None, repeats: Some(rounds), poison, ..timing.clone() };
            let timed = self.attempt(lease, |worker| {
                self.install(worker)?;
                for (name, binary) in programs.iter().zip(&binaries) {
                    if !worker.holds(*name) {
                        worker.load(*name, binary.clone())?;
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

    /// Inputs are not kept, so an old one that has changed gets today's content.
    fn lend_input(&self, old: &mut Buffer) -> Result<()> {
        if old.content.is_some() && self.job.buffers.iter().all(|new| new.content != old.content) {
            let is_alike =
                |new: &&Buffer| (&new.element, &new.layout) == (&old.element, &old.layout);
            let content = self.job.buffer(&old.name).filter(is_alike).and_then(|new| new.content);
            old.content = Some(
                content
                    .with_context(|| format!("its input `{}` has changed its form", old.name))?,
            );
        }
        Ok(())
    }
}
