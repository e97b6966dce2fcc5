//! The nodes that measure something other than a variant's time.

use anyhow::{Error, Result};
use graphrun_graph::{Key, Kind, Node, Plain};
use graphrun_kernels::worker::{Lease, Worker};
use graphrun_kernels::{DeviceError, Measurements};

use super::run::Runnable;

impl Runnable<'_> {
    /// What the variant's kernels take of the device. Nothing is launched.
    pub fn resources(&self, lease: &mut Lease) -> Result<Measurements> {
        let key = Key::new(Kind::Validate, "resources 1").content("the launch", self.identity());
        self.measure(lease, "resources", key, |worker| {
            self.builds.iter().try_for_each(|build| build.install(worker))?;
            worker.resources(&self.job)
        })
    }

    /// The energy of one run of the variant, and the card's power meanwhile.
    pub fn energy(&self, lease: &mut Lease) -> Result<Measurements> {
        self.measure(lease, "energy", self.key("energy 2"), |worker| {
            self.install(worker)?;
            worker.energy(&self.job)
        })
    }

    fn measure(
        &self,
        lease: &mut Lease,
        what: &str,
        key: Key,
        ask: impl Fn(&mut Worker) -> Result<Measurements, DeviceError> + Send,
    ) -> Result<Measurements> {
        let node =
            Node::new(format!("{what} of {}", self.name), key).after(self.job.programs.clone());
        let measured = self.cx.demand(&node, || Ok(self.attempt(lease, ask)?.map(Plain)))?;
        Ok(measured.map_err(Error::msg)?.0)
    }
}
