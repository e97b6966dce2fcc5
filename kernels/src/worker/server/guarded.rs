//! Device buffers that show what a kernel did wrong.
//!
//! A guard zone on each side shows a write out of bounds. Poison, which is a value that no kernel
//! would compute, shows an element that was never written.

use anyhow::anyhow;

use crate::backend::traits::Session;
use crate::model::argument::{Access, Buffer};
use crate::model::element::Element;
use crate::model::fault::{DeviceError, Fault, Status};

/// The bytes in each guard zone. This is a multiple of the alignment that any device asks for.
const GUARD: usize = 64 << 10;

/// The value that a buffer without content holds before a launch. There are two, because the right
/// answer for an integer may equal either one.
#[derive(Clone, Copy)]
pub(super) enum Poison {
    First,
    Second,
}

impl Poison {
    /// One poisoned element.
    pub fn bytes(self, element: Element) -> Vec<u8> {
        let seed = match self {
            Self::First => 0,
            Self::Second => 0xff,
        };
        marker(element, seed)
    }
}

/// One element that no kernel would write. For floats it is a signalling NaN: reading it spoils the
/// answer, and arithmetic on it changes its bits. The marker differs by `seed`, so that a copy of one
/// buffer's guard zone over another's shows too.
fn marker(element: Element, seed: u8) -> Vec<u8> {
    let seed = u64::from(seed);
    let bits = match element {
        Element::F16 => 0x7d00 | seed,
        Element::F32 => 0x7fa5_5a00 | seed,
        Element::F64 => 0x7ff5_5aa5_5aa5_5a00 | seed,
        _ => 0xa5a5_a5a5_a5a5_a5a5 ^ (seed * 0x0101_0101_0101_0101),
    };
    bits.to_le_bytes()[..element.size()].to_vec()
}

/// A buffer on the device, between two guard zones.
pub(super) struct GuardedBuffer<S: Session> {
    pub spec: Buffer,
    /// The part that kernels get.
    pub inner: S::Memory,
    /// The buffer with both guard zones.
    whole: S::Memory,
    /// What each guard zone must hold.
    guard: Vec<u8>,
    /// The initial content of an `inout` buffer, from which it is restored.
    initial: Option<S::Memory>,
}

impl<S: Session> GuardedBuffer<S> {
    /// Allocates a buffer. Each buffer of a job gets another `number`, and so other guard bytes.
    pub fn new(session: &S, spec: &Buffer, number: usize) -> Result<Self, DeviceError> {
        let size = spec.size();
        // A simulator sees every access outside an allocation, so a guard zone would only blind it.
        // It times nothing, so it needs no copy to restore from. And its addresses tell the buffers
        // apart only if each buffer is one allocation.
        let simulated = session.device().is_simulator;
        let margin = if simulated { 0 } else { GUARD };
        let allocate = || {
            let mut whole = session.allocate(size + 2 * margin)?;
            let guard =
                marker(spec.element, 1 + (number % 60) as u8).repeat(margin / spec.element.size());
            session.write(&mut whole, 0, &guard)?;
            session.write(&mut whole, margin + size, &guard)?;
            let inner = session.slice(&whole, margin..margin + size)?;
            let initial = (spec.access == Access::InOut && !simulated)
                .then(|| session.allocate(size))
                .transpose()?;
            anyhow::Ok(Self { spec: spec.clone(), inner, whole, guard, initial })
        };
        allocate().map_err(|error| {
            anyhow!("the device has no room for the {size} bytes of {}: {error}", spec.name).into()
        })
    }

    /// Sets the buffer's content, which [`Self::restore`] brings back.
    pub fn upload(&mut self, session: &S, bytes: &[u8]) -> Result<(), DeviceError> {
        let (name, size) = (&self.spec.name, self.spec.size());
        if bytes.len() != size {
            return Err(
                anyhow!("{name} needs {size} bytes of data, and got {}", bytes.len()).into()
            );
        }
        let mut copies = std::iter::once(&mut self.inner).chain(&mut self.initial);
        copies.try_for_each(|memory| session.write(memory, 0, bytes))
    }

    /// Fills the buffer with poison.
    pub fn poison(&mut self, session: &S, poison: Poison) -> Result<(), DeviceError> {
        session.fill(&mut self.inner, &poison.bytes(self.spec.element), self.spec.size())
    }

    /// Gives an `inout` buffer its initial content again.
    pub fn restore(&mut self, session: &S) -> Result<(), DeviceError> {
        match &self.initial {
            Some(initial) => session.copy(initial, &mut self.inner, self.spec.size()),
            None => Ok(()),
        }
    }

    /// The buffer's bytes, including the gaps between its elements.
    pub fn download(&self, session: &S) -> Result<Vec<u8>, DeviceError> {
        let mut bytes = vec![0; self.spec.size()];
        session.read(&self.inner, 0, &mut bytes)?;
        Ok(bytes)
    }

    /// Blames the variant if either guard zone has changed.
    pub fn check_guards(&self, session: &S) -> Result<(), DeviceError> {
        let Buffer { name, element, layout, .. } = &self.spec;
        let (size, mut zone) = (element.size(), vec![0; self.guard.len()]);
        for offset in [GUARD + self.spec.size(), 0] {
            session.read(&self.whole, offset, &mut zone)?;
            if zone == self.guard {
                continue;
            }
            let pairs = zone.chunks(size).zip(self.guard.chunks(size)).enumerate();
            let changed: Vec<_> = pairs
                .filter_map(|(index, (now, before))| (now != before).then_some(index))
                .collect();
            let first = (offset as i64 - GUARD as i64) / size as i64 + changed[0] as i64;
            let (count, length) = (changed.len(), layout.span());
            let log = format!(
                "it wrote outside {name}, which has {length} elements: {count} in all, the first at \
                 index {first}"
            );
            return Err(Fault::new(Status::Bounds, log).into());
        }
        Ok(())
    }
}
