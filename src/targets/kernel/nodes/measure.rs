//! The nodes that measure something other than a variant's time.

use anyhow::Result;
use graphrun_graph::{Key, Kind, Node, Outcome};
use graphrun_kernels::worker::Lease;
use graphrun_kernels::{Fault, Measurements};
use serde::{Deserialize, Serialize};

use super::run::Runnable;

#[derive(Serialize, Deserialize)]
struct Measured(Result<Measurements, Fault>);

impl Outcome for Measured {
    fn failed(&self) -> bool {
        self.0.is_err()
    }
}

impl Runnable<'_> {
    /// What the variant's kernels take of the device. Nothing is launched.
    pub fn resources(&self, lease: &mut Lease) -> Result<Result<Measurements, Fault>> {
        let key = Key::new(Kind::Validate, "resources 1").content("the launch", self.identity());
        let node =
            Node::new(format!("resources of {}", self.name), key).after(self.job.programs.clone());
        let Measured(resources) = self.cx.demand(&node, || {
            self.ensure_loads(lease)?;
            let resources = lease.attempt(|worker| {
                self.builds.iter().try_for_each(|build| build.install(worker))?;
                worker.resources(&self.job)
            });
            resources.map(Measured)
        })?;
        Ok(resources)
    }

    /// The energy of one run of the variant, and the card's power meanwhile.
    pub fn energy(&self, lease: &mut Lease) -> Result<Result<Measurements, Fault>> {
        let node = Node::new(format!("energy of {}", self.name), self.key("energy 1"));
        let Measured(energy) = self.cx.demand(&node.after(self.job.programs.clone()), || {
            self.ensure_loads(lease)?;
            let energy = lease
                .attempt(|worker| self.install(worker).and_then(|()| worker.energy(&self.job)));
            energy.map(Measured)
        })?;
        Ok(energy)
    }
}
