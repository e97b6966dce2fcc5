//! The device that a worker has opened, with the programs and data that the scheduler has sent.

use std::collections::HashMap;

use anyhow::{Context, Result};
use graphrun_cache::Digest;

use super::watchdog::Watchdog;
use crate::backend::traits::Session;
use crate::model::compare::Values;
use crate::model::element::Element;

pub(super) struct OpenDevice<S: Session> {
    pub programs: HashMap<Digest, S::Program>,
    pub data: HashMap<Digest, (Element, Vec<u8>)>,
    pub session: S,
    pub watchdog: Watchdog,
}

impl<S: Session> OpenDevice<S> {
    pub fn new(session: S, watchdog: Watchdog) -> Self {
        Self { session, watchdog, programs: HashMap::new(), data: HashMap::new() }
    }

    pub fn program(&self, name: Digest) -> Result<&S::Program> {
        self.programs.get(&name).context("the worker was not sent a program")
    }

    pub fn data(&self, name: Digest) -> Result<Values<'_>> {
        let (element, bytes) = self.data.get(&name).context("the worker was not sent some data")?;
        Ok(Values { element: *element, bytes })
    }
}
