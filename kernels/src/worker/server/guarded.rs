//! Device buffers that show what a kernel did wrong.
//!
//! A guard zone on each side shows a write out of bounds. Poison, which is a value that no kernel
//! would compute, shows an element that was never written.

use anyhow::anyhow;

use super::originals::Content;
use crate::backend::traits::Session;
use crate::model::argument::{Buffer, Storage};
use crate::model::fault::{DeviceError, Fault, Status};
use crate::model::staging::Poison;

/// How many bytes of an input are read back at a time, to compare them with its content.
const PIECE: usize = 1 << 20;

/// A buffer on the device, between two guard zones.
pub(super) struct GuardedBuffer<S: Session> {
    pub spec: Buffer,
    /// The part that kernels get.
    inner: S::Memory,
    /// The buffer with both guard zones. An image or a variable has none.
    whole: Option<S::Memory>,
    /// What the guard zones before and after the buffer must hold.
    guards: [Vec<u8>; 2],
    /// Further copies for the runs of a batch, and the allocations that they are parts of.
    copies: Vec<S::Memory>,
    allocations: Vec<S::Memory>,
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
            copies: Vec::new(),
            allocations: Vec::new(),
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
        let allocate = || {
            let mut whole = session.allocate(before + size + after)?;
            session.write(&mut whole, 0, &guards[0])?;
            session.write(&mut whole, before + size, &guards[1])?;
            let inner = session.slice(&whole, before..before + size)?;
            anyhow::Ok(Self { whole: Some(whole), guards, ..unguarded(inner) })
        };
        allocate().map_err(|error| {
            anyhow!("the device has no room for the {size} bytes of {}: {error}", spec.name).into()
        })
    }

    /// The memory that kernels get for one run of a batch. That of the first run has the guard zones.
    pub fn memory(&self, run: usize) -> &S::Memory {
        run.checked_sub(1).map_or(&self.inner, |copy| &self.copies[copy])
    }

    /// Makes a copy of the buffer for each of so many runs. Returns whether the device had room.
    pub fn make_copies(&mut self, session: &S, runs: usize) -> Result<bool, DeviceError> {
        let missing = runs.saturating_sub(1 + self.copies.len());
        if missing == 0 {
            return Ok(true);
        }
        // A kernel that reads a little past a buffer must find memory there, as in a guard zone.
        let (size, gap) = (self.spec.size(), self.guards[0].len());
        let stride = size.next_multiple_of(Buffer::ALIGNMENT) + gap;
        let Ok(all) = session.allocate(gap + missing * stride) else { return Ok(false) };
        for start in (0..missing).map(|copy| gap + copy * stride) {
            let mut copy = session.slice(&all, start..start + size)?;
            session.copy(&self.inner, &mut copy, size)?;
            self.copies.push(copy);
        }
        self.allocations.push(all);
        session.finish().map(|()| true)
    }

    /// Frees the copies. No kernel that was given one may be launched afterwards.
    pub fn drop_copies(&mut self) {
        self.copies.clear();
        self.allocations.clear();
    }

    /// Sets the content of the buffer and of its copies.
    pub fn set(&mut self, session: &S, content: &Content<S>) -> Result<(), DeviceError> {
        let (name, size) = (&self.spec.name, self.spec.size());
        if content.bytes.len() != size {
            let given = content.bytes.len();
            return Err(anyhow!("{name} needs {size} bytes of data, and got {given}").into());
        }
        match &content.on_device {
            Some(original) if size > 0 => session.copy(original, &mut self.inner, size)?,
            _ => session.write(&mut self.inner, 0, content.bytes)?,
        }
        self.copies.iter_mut().try_for_each(|copy| session.copy(&self.inner, copy, size))
    }

    /// Fills the buffer with poison.
    pub fn poison(&mut self, session: &S, poison: Poison) -> Result<(), DeviceError> {
        let (one, size) = (poison.pattern(&self.spec.element), self.spec.size());
        // Some drivers store the pattern one copy at a time, so a longer pattern is faster.
        let copies = if size.is_multiple_of(8) { 8 / one.len() } else { 1 };
        let (pattern, mut all) =
            (one.repeat(copies), std::iter::once(&mut self.inner).chain(&mut self.copies));
        all.try_for_each(|memory| session.fill(memory, &pattern, size))
    }

    /// The buffer's bytes, including the gaps between its elements.
    pub fn download(&self, session: &S) -> Result<Vec<u8>, DeviceError> {
        let mut bytes = vec![0; self.spec.size()];
        session.read(&self.inner, 0, &mut bytes)?;
        Ok(bytes)
    }

    /// The index of the first element that differs from `content`, if any does.
    pub fn first_change(
        &self,
        session: &S,
        content: &Content<S>,
    ) -> Result<Option<usize>, DeviceError> {
        if let Some(original) = &content.on_device
            && session.are_surely_equal(original, &self.inner, self.spec.size())?
        {
            return Ok(None);
        }
        let content = content.bytes;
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
