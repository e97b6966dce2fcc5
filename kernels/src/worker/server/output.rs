//! An output that has been read back from the device, and which of its elements were written.

use super::guarded::GuardedBuffer;
use super::open_device::OpenDevice;
use crate::backend::traits::Session;
use crate::model::argument::Buffer;
use crate::model::compare::coordinates;
use crate::model::data_type::DataType;
use crate::model::fault::{DeviceError, Fault, Status};
use crate::model::staging::Poison;
use crate::worker::protocol::Coverage;

/// How many of an output's unwritten elements a message lists.
const LISTED: usize = 4;

/// One output of a launch, without gaps between its elements.
pub(super) struct Output {
    pub spec: Buffer,
    pub bytes: Vec<u8>,
    /// The elements that still hold poison. The set is empty if the buffer started with content.
    pub poisoned: ElementSet,
    /// Whether the buffer started with content, and still holds exactly that.
    unchanged: bool,
}

impl Output {
    /// Downloads an output. A write to a gap between its elements is out of bounds.
    pub fn read<S: Session>(
        device: &OpenDevice<S>,
        buffer: &GuardedBuffer<S>,
        poison: Poison,
    ) -> Result<Self, DeviceError> {
        let Buffer { name, element, layout, .. } = &buffer.spec;
        let (bytes, content) = (buffer.download(&device.session)?, device.content(&buffer.spec)?);
        let content = content.map(|content| content.bytes);
        let shows_unwritten = content.is_none() && poison.is_marker();
        let (poison, size) = (poison.pattern(element), element.size());
        if !layout.is_dense() {
            let mut expected =
                content.map_or_else(|| poison.repeat(bytes.len() / poison.len()), Vec::from);
            layout.positions().for_each(|at| {
                expected[at * size..][..size].copy_from_slice(&bytes[at * size..][..size])
            });
            if let Some(byte) = expected.iter().zip(&bytes).position(|(old, new)| old != new) {
                let index = byte / size;
                let log = format!("it wrote to the padding of {name}, first at index {index}");
                return Err(Fault::new(Status::Bounds, log).into());
            }
        }
        let unchanged = content == Some(&bytes[..]);
        let bytes = layout.gather(size, bytes);
        let poisoned =
            ElementSet::poisoned(element, &poison, if shows_unwritten { &bytes } else { &[] });
        Ok(Self { spec: buffer.spec.clone(), bytes, poisoned, unchanged })
    }

    /// Whether some integer or 8-bit float equals the poison, which the right answer may do too.
    pub fn is_in_doubt(&self) -> bool {
        self.poisoned.count() > 0
            && self
                .spec
                .element
                .parts()
                .iter()
                .any(|part| !part.element.is_float() || part.element.size() == 1)
    }

    /// Takes what a launch over the first marker left poisoned. Only the elements that have held both
    /// markers count as unwritten, and those are always published as the first.
    pub fn confirm_unwritten(&mut self, suspects: &ElementSet) {
        self.poisoned.intersect(suspects);
        let (pattern, size) =
            (Poison::Marker.pattern(&self.spec.element), self.spec.element.size());
        let poison = pattern.repeat(size / pattern.len());
        for index in self.poisoned.indices() {
            self.bytes[index * poison.len()..][..poison.len()].copy_from_slice(&poison);
        }
    }

    pub fn coverage(&self) -> Coverage {
        let elements = self.spec.layout.count();
        let unwritten = if self.unchanged { elements } else { self.poisoned.count() };
        Coverage { written: elements - unwritten, elements }
    }

    /// A sentence about the elements that still hold poison, if there are any.
    pub fn describe_unwritten(&self) -> Option<String> {
        let Buffer { name, layout, .. } = &self.spec;
        let place = |index| format!("{name}{:?}", coordinates(index, &layout.shape()));
        let places = Vec::from_iter(self.poisoned.indices().take(LISTED).map(place)).join(", ");
        let (count, all) = (self.poisoned.count(), layout.count());
        (count > 0).then(|| {
            format!("{count} of {all} elements of {name} were never written, first {places}")
        })
    }
}

/// A set of an array's indices. It has one bit for each element, so it is always smaller than the
/// array.
pub(super) struct ElementSet(Vec<u64>);

impl ElementSet {
    /// The elements in which some number still consists of the poison's pattern.
    fn poisoned(kind: &DataType, pattern: &[u8], bytes: &[u8]) -> Self {
        if kind.as_number().is_some() {
            return Self::equal_to(pattern, bytes);
        }
        let parts = kind.parts();
        let poison = pattern.repeat(kind.size() / pattern.len());
        let is_poisoned = |value: &[u8]| {
            let mut numbers = parts
                .iter()
                .flat_map(|part| part.offsets.iter().map(|&at| at..at + part.element.size()));
            numbers.any(|number| value[number.clone()] == poison[number])
        };
        Self::equal_to(
            &[1],
            &Vec::from_iter(bytes.chunks(kind.size()).map(|value| is_poisoned(value).into())),
        )
    }

    /// The elements of `bytes` that equal `pattern`.
    fn equal_to(pattern: &[u8], bytes: &[u8]) -> Self {
        fn of_size<const SIZE: usize>(pattern: &[u8], bytes: &[u8]) -> Vec<u64> {
            let pattern = pattern.as_chunks::<SIZE>().0[0];
            let word = |elements: &[[u8; SIZE]]| {
                elements.iter().rfold(0, |bits, element| bits << 1 | u64::from(*element == pattern))
            };
            bytes.as_chunks::<SIZE>().0.chunks(64).map(word).collect()
        }
        Self(match pattern.len() {
            1 => of_size::<1>(pattern, bytes),
            2 => of_size::<2>(pattern, bytes),
            4 => of_size::<4>(pattern, bytes),
            _ => of_size::<8>(pattern, bytes),
        })
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    fn intersect(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word &= other);
    }

    fn indices(&self) -> impl Iterator<Item = usize> {
        let words = self.0.iter().enumerate().filter(|(_, word)| **word != 0);
        words.flat_map(|(number, word)| {
            (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| 64 * number + bit)
        })
    }
}
