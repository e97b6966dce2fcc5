//! The device that a worker has opened, with the programs and data that the scheduler has sent.

use std::cell::OnceCell;
use std::collections::HashMap;

use anyhow::{Context, Result};
use graphrun_cache::Digest;

use super::local_memory;
use super::watchdog::Watchdog;
use crate::backend::traits::Session;
use crate::model::argument::Buffer;
use crate::model::compare::Values;
use crate::model::device::DeviceKind;
use crate::model::element::Element;
use crate::model::program::Binary;

pub(super) struct OpenDevice<S: Session> {
    pub programs: HashMap<Digest, S::Program>,
    pub data: HashMap<Digest, (Element, Vec<u8>)>,
    /// The program that fills local memory.
    filler: OnceCell<S::Program>,
    pub session: S,
    pub watchdog: Watchdog,
}

impl<S: Session> OpenDevice<S> {
    pub fn new(session: S, watchdog: Watchdog) -> Self {
        let (programs, data, filler) = Default::default();
        Self { programs, data, filler, session, watchdog }
    }

    /// Whether the device is the host's own processor, which compiling and comparing use too.
    pub fn is_host(&self) -> bool {
        self.session.device().kind == DeviceKind::Cpu
    }

    pub fn program(&self, name: Digest) -> Result<&S::Program> {
        self.programs.get(&name).context("the worker was not sent a program")
    }

    pub fn data(&self, name: Digest) -> Result<Values<'_>> {
        let (element, bytes) = self.data.get(&name).context("the worker was not sent some data")?;
        Ok(Values { element: *element, bytes })
    }

    /// A buffer's initial content, or `None` if it starts out poisoned.
    pub fn content(&self, buffer: &Buffer) -> Result<Option<&[u8]>> {
        buffer.content.map(|name| Ok(self.data(name)?.bytes)).transpose()
    }

    /// Loads the program that fills local memory from a stored binary. Without a binary that the
    /// driver accepts, builds the program and returns the binary to store.
    pub fn load_filler(&self, stored: Option<&Binary>) -> Result<Option<Binary>> {
        let (program, binary) =
            self.watchdog.compiling(|| local_memory::load_or_build(&self.session, stored))?;
        self.filler.get_or_init(|| program);
        Ok(binary)
    }

    /// The program that fills local memory. It is built now if it has not been loaded.
    pub fn filler(&self) -> Result<&S::Program> {
        if self.filler.get().is_none() {
            self.load_filler(None)?;
        }
        self.filler.get().context("the kernel that fills local memory is missing")
    }
}
