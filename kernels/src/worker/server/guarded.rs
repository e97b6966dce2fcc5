//! Device buffers that show what a kernel did wrong.
//!
//! A guard zone on each side shows a write out of bounds. Poison, which is a value that no kernel
//! would compute, shows an element that was never written.

use anyhow::anyhow;

use crate::backend::traits::Session;
use crate::model::argument::{Access, Buffer, Storage};
use crate::model::device::DeviceKind;
use crate::model::fault::{DeviceError, Fault, Status};
use crate::model::staging::Poison;

/// How many bytes of an input are read back at a time, to compare them with its content.
const PIECE: usize = 1 << 20;

/// A buffer on the device, between two guard zones.
pub(super) struct GuardedBuffer<S: Session> {
    pub spec: Buffer,
    /// The part that kernels get.
    pub inner: S::Memory,
    /// The buffer with both guard zones. An image or a variable has none.
    whole: Option<S::Memory>,
    /// What the guard zones before and after the buffer must hold.
    guards: [Vec<u8>; 2],
    /// A copy of an `inout` buffer's content, which is faster to restore from than the host's.
    initial: Option<S::Memory>,
}

impl<S: Session> GuardedBuffer<S> {
    /// Allocates a buffer. Each buffer of a job gets another `number`, and so other guard bytes.
    pub fn new(
        session: &S,
        spec: &Buffer,
        (poison, number): (Poison, usize),
        programs: &[&S::Program],
    ) -> Result<Self, DeviceError> {
        let (name, size, device) = (&spec.name, spec.size(), session.device());
        let unguarded = |inner| Self {
            spec: spec.clone(),
            inner,
            whole: None,
            guards: Default::default(),
            initial: None,
        };
        let refuse = |reason| DeviceError::from(Fault::new(Status::Launch, reason));
        match &spec.storage {
            Storage::Global => {}
            Storage::Image(format) => {
                let image = session.allocate_image(format).map(unguarded);
                return image
                    .map_err(|error| refuse(format!("the device cannot hold {name}: {error:#}")));
            }
            Storage::Variable => {
                let found =
                    programs.iter().find_map(|program| session.variable(program, name).transpose());
                return match found.transpose()? {
                    Some((memory, room)) if room >= size => Ok(unguarded(memory)),
                    Some((_, room)) => Err(refuse(format!(
                        "the variable {name} has {room} bytes, and is given {size}"
                    ))),
                    None => Err(refuse(format!("the program has no variable {name}"))),
                };
            }
        }
        let marker = poison.numbered_pattern(&spec.element, 1 + (number % 60) as u8);
        let guards = spec.guard_zones(device).map(|bytes| marker.repeat(bytes / marker.len()));
        let [before, after] = guards.each_ref().map(Vec::len);
        // A simulator's addresses tell the buffers apart only if each buffer is one allocation.
        let has_own_memory = device.kind != DeviceKind::Cpu && !device.is_simulator;
        let allocate = || {
            let mut whole = session.allocate(before + size + after)?;
            session.write(&mut whole, 0, &guards[0])?;
            session.write(&mut whole, before + size, &guards[1])?;
            let inner = session.slice(&whole, before..before + size)?;
            let initial = (spec.access == Access::InOut && has_own_memory)
                .then(|| session.allocate(size))
                .transpose()?;
            anyhow::Ok(Self { spec: spec.clone(), inner, whole: Some(whole), guards, initial })
        };
        allocate().map_err(|error| {
            anyhow!("the device has no room for the {size} bytes of {}: {error}", spec.name).into()
        })
    }

    /// Sets the buffer's content.
    pub fn upload(&mut self, session: &S, content: &[u8]) -> Result<(), DeviceError> {
        let (name, size) = (&self.spec.name, self.spec.size());
        if content.len() != size {
            let given = content.len();
            return Err(anyhow!("{name} needs {size} bytes of data, and got {given}").into());
        }
        let mut copies = std::iter::once(&mut self.inner).chain(&mut self.initial);
        copies.try_for_each(|memory| session.write(memory, 0, content))
    }

    /// Gives the buffer the content that was uploaded before.
    pub fn restore(&mut self, session: &S, content: &[u8]) -> Result<(), DeviceError> {
        match &self.initial {
            Some(initial) => session.copy(initial, &mut self.inner, self.spec.size()),
            None => session.write(&mut self.inner, 0, content),
        }
    }

    /// Fills the buffer with poison.
    pub fn poison(&mut self, session: &S, poison: Poison) -> Result<(), DeviceError> {
        let (one, size) = (poison.pattern(&self.spec.element), self.spec.size());
        // Some drivers store the pattern one copy at a time, so a longer pattern is faster.
        let copies = if size.is_multiple_of(8) { 8 / one.len() } else { 1 };
        session.fill(&mut self.inner, &one.repeat(copies), size)
    }

    /// The buffer's bytes, including the gaps between its elements.
    pub fn download(&self, session: &S) -> Result<Vec<u8>, DeviceError> {
        let mut bytes = vec![0; self.spec.size()];
        session.read(&self.inner, 0, &mut bytes)?;
        Ok(bytes)
    }

    /// The index of the first element that differs from `content`, if any does.
    pub fn first_change(&self, session: &S, content: &[u8]) -> Result<Option<usize>, DeviceError> {
        let step = if self.whole.is_some() { PIECE } else { content.len().max(1) };
        let mut piece = vec![0; step.min(content.len())];
        for (before, offset) in content.chunks(step).zip((0..).step_by(step)) {
            let now = &mut piece[..before.len()];
            session.read(&self.inner, offset, now)?;
            if now != before {
                let equal = now.iter().zip(before).take_while(|(now, before)| now == before);
                return Ok(Some((offset + equal.count()) / self.spec.element.size()));
            }
        }
        Ok(None)
    }

    /// Blames the variant if either guard zone has changed.
    pub fn check_guards(&self, session: &S) -> Result<(), DeviceError> {
        let Buffer { name, element, layout, .. } = &self.spec;
        let Some(whole) = &self.whole else { return Ok(()) };
        let (size, [before, after]) = (element.size(), &self.guards);
        for (offset, guard) in [(before.len() + self.spec.size(), after), (0, before)] {
            let mut zone = vec![0; guard.len()];
            session.read(whole, offset, &mut zone)?;
            if zone == *guard {
                continue;
            }
            let bytes = (offset as i64 - before.len() as i64..).zip(zone.iter().zip(guard));
            let bytes = bytes.filter(|(_, (now, before))| now != before);
            let mut changed = Vec::from_iter(bytes.map(|(byte, _)| byte.div_euclid(size as i64)));
            changed.dedup();
            let (count, first, length) = (changed.len(), changed[0], layout.span());
            let log = format!(
                "it wrote outside {name}, which has {length} elements: {count} in all, the first at \
                 index {first}"
            );
            return Err(Fault::new(Status::Bounds, log).into());
        }
        Ok(())
    }
}
