//! Keeps a copy of each input in a GPU's own memory. Buffers are filled from there and compared with
//! it far faster than over the bus, for every variant that the worker launches.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Deref;
use std::rc::Rc;

use graphrun_cache::Digest;

use crate::backend::traits::Session;
use crate::model::argument::{Access, Buffer, Storage};
use crate::model::fault::DeviceError;
use crate::system::MappedFile;

/// A larger input gets a copy only if it must be restored before every sample, or if it is mapped.
/// The pool sees to it that few workers have mapped data.
const MOST_BYTES: usize = 256 << 20;

/// The bytes of some data on the host.
pub(super) enum Held {
    Sent(Vec<u8>),
    Mapped(MappedFile),
}

impl Deref for Held {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Sent(bytes) => bytes,
            Self::Mapped(file) => file,
        }
    }
}

/// A buffer's first content.
pub(super) struct Content<'a, S: Session> {
    pub bytes: &'a [u8],
    pub on_device: Option<Rc<S::Memory>>,
}

pub(super) struct Originals<S: Session>(RefCell<HashMap<Digest, Rc<S::Memory>>>);

impl<S: Session> Originals<S> {
    pub fn new() -> Self {
        Self(RefCell::default())
    }

    /// The content of a buffer, whose bytes these are.
    pub fn content<'a>(
        &self,
        session: &S,
        buffer: &Buffer,
        bytes: &'a Held,
    ) -> Result<Content<'a, S>, DeviceError> {
        // A simulator's addresses tell the buffers apart only if each buffer is one allocation.
        let has_own_memory = session.device().is_gpu() && !session.device().is_simulator;
        let is_worth_it = bytes.len() <= MOST_BYTES
            || buffer.access == Access::InOut
            || matches!(bytes, Held::Mapped(_));
        let name = buffer
            .content
            .filter(|_| has_own_memory && is_worth_it && buffer.storage == Storage::Global);
        let mut all = self.0.borrow_mut();
        if let Some(name) = name.filter(|name| !all.contains_key(name))
            && let Ok(mut memory) = session.allocate(bytes.len())
        {
            session.write(&mut memory, 0, bytes)?;
            all.insert(name, memory.into());
        }
        Ok(Content { bytes, on_device: name.and_then(|name| all.get(&name).cloned()) })
    }

    pub fn retain(&self, is_kept: impl Fn(&Digest) -> bool) {
        self.0.borrow_mut().retain(|name, _| is_kept(name));
    }
}
