//! Device buffers between guard zones.

use anyhow::anyhow;
use opencl3::error_codes::ClError;
use opencl3::memory::{Buffer as ClBuffer, CL_MEM_READ_WRITE};
use opencl3::types::CL_BLOCKING;

use super::{Session, driver_trouble};
use crate::{Access, Buffer, Element, Fault, Status, Trouble};

/// Bytes on each side. It is a multiple of every device's alignment for sub-buffers.
const GUARD: usize = 64 << 10;

/// A buffer on the device.
pub(crate) struct Memory {
    pub spec: Buffer,
    /// The part that kernels get.
    pub(super) inner: ClBuffer<u8>,
    whole: ClBuffer<u8>,
    guard: Vec<u8>,
    /// The initial content of an `inout` buffer, to restore it from.
    pristine: Option<ClBuffer<u8>>,
}

/// One element that no kernel would write. For floats it is a signalling NaN: reading it spoils the
/// answer, and arithmetic on it changes its bits. It differs by `seed`, so that copying one
/// buffer's guard over another's shows too.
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

impl Memory {
    /// What an output holds before a launch. There are two, since an integer may equal either by right.
    pub fn poison(&self, second: bool) -> Vec<u8> {
        marker(self.spec.element, if second { 0xff } else { 0 })
    }
}

impl Session {
    /// `number` tells a job's buffers apart.
    pub fn allocate(&self, spec: &Buffer, number: usize) -> Result<Memory, Trouble> {
        let size = spec.size();
        // A simulator sees every access outside an allocation, so a guard zone would only blind it.
        // It times nothing either, and its addresses tell the buffers apart if each is one allocation.
        let simulated = self.device.is_simulator();
        let margin = if simulated { 0 } else { GUARD };
        let allocate = || {
            // SAFETY: no host pointer is given.
            let create = |size| unsafe {
                ClBuffer::create(&self.context, CL_MEM_READ_WRITE, size, std::ptr::null_mut())
            };
            let mut whole = create((size + 2 * margin).max(1))?;
            let guard =
                marker(spec.element, 1 + (number % 60) as u8).repeat(margin / spec.element.size());
            self.write(&mut whole, 0, &guard)?;
            self.write(&mut whole, margin + size, &guard)?;
            // SAFETY: the region lies within `whole`. OpenCL has no empty buffer, hence the one byte.
            let inner = unsafe { whole.create_sub_buffer(CL_MEM_READ_WRITE, margin, size.max(1))? };
            let pristine = (spec.access == Access::InOut && !simulated)
                .then(|| create(size.max(1)))
                .transpose()?;
            Ok::<_, ClError>(Memory { spec: spec.clone(), inner, whole, guard, pristine })
        };
        allocate().map_err(|error| {
            anyhow!("the device has no room for the {size} bytes of {}: {error}", spec.name).into()
        })
    }

    fn write(&self, buffer: &mut ClBuffer<u8>, offset: usize, bytes: &[u8]) -> Result<(), ClError> {
        if !bytes.is_empty() {
            // SAFETY: the call blocks, so `bytes` outlives it; the driver checks the range.
            unsafe { self.queue.enqueue_write_buffer(buffer, CL_BLOCKING, offset, bytes, &[])? };
        }
        Ok(())
    }

    fn read_part(
        &self,
        buffer: &ClBuffer<u8>,
        offset: usize,
        size: usize,
    ) -> Result<Vec<u8>, Trouble> {
        let mut bytes = vec![0; size];
        if size > 0 {
            // SAFETY: the call blocks, so `bytes` outlives it; the driver checks the range.
            let read = unsafe {
                self.queue.enqueue_read_buffer(buffer, CL_BLOCKING, offset, &mut bytes, &[])
            };
            read.map_err(driver_trouble("read a buffer"))?;
        }
        Ok(bytes)
    }

    /// Sets a buffer's content, which [`Session::restore`] brings back.
    pub fn upload(&self, memory: &mut Memory, bytes: &[u8]) -> Result<(), Trouble> {
        if bytes.len() != memory.spec.size() {
            let Buffer { name, .. } = &memory.spec;
            return Err(anyhow!(
                "{name} needs {} bytes of data, and got {}",
                memory.spec.size(),
                bytes.len()
            )
            .into());
        }
        let mut buffers = std::iter::once(&mut memory.inner).chain(&mut memory.pristine);
        buffers
            .try_for_each(|buffer| self.write(buffer, 0, bytes))
            .map_err(driver_trouble("write a buffer"))
    }

    /// Repeats `pattern` over a buffer.
    pub fn fill(&self, memory: &mut Memory, pattern: &[u8]) -> Result<(), Trouble> {
        let size = memory.spec.size();
        if size > 0 {
            // SAFETY: the driver copies the pattern before it returns, and checks the range.
            let filled =
                unsafe { self.queue.enqueue_fill_buffer(&mut memory.inner, pattern, 0, size, &[]) };
            filled.map_err(driver_trouble("fill a buffer"))?;
        }
        Ok(())
    }

    /// Gives an `inout` buffer its initial content again.
    pub fn restore(&self, memory: &mut Memory) -> Result<(), Trouble> {
        let size = memory.spec.size();
        if let Some(pristine) = memory.pristine.as_ref().filter(|_| size > 0) {
            // SAFETY: no host memory is involved, and the driver checks the range.
            let copied = unsafe {
                self.queue.enqueue_copy_buffer(pristine, &mut memory.inner, 0, 0, size, &[])
            };
            copied.map_err(driver_trouble("copy a buffer"))?;
        }
        Ok(())
    }

    /// A buffer's bytes, gaps included.
    pub fn download(&self, memory: &Memory) -> Result<Vec<u8>, Trouble> {
        self.read_part(&memory.inner, 0, memory.spec.size())
    }

    /// Blames the variant if either guard zone has changed.
    pub fn check_guards(&self, memory: &Memory) -> Result<(), Trouble> {
        let Buffer { name, element, layout, .. } = &memory.spec;
        let size = element.size();
        for offset in [GUARD + memory.spec.size(), 0] {
            let zone = self.read_part(&memory.whole, offset, memory.guard.len())?;
            if zone == memory.guard {
                continue;
            }
            let changed =
                zone.chunks(size).zip(memory.guard.chunks(size)).map(|(now, before)| now != before);
            let changed: Vec<_> = changed
                .enumerate()
                .filter_map(|(index, changed)| changed.then_some(index))
                .collect();
            let first = (offset as i64 - GUARD as i64) / size as i64 + changed[0] as i64;
            let (count, length) = (changed.len(), layout.span());
            let log = format!(
                "it wrote outside {name}, which has {length} elements: {count} in all, the first at index {first}"
            );
            return Err(Fault::new(Status::Bounds, log).into());
        }
        Ok(())
    }
}
