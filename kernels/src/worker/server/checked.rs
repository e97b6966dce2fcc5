//! The checked launch: runs a job once on fresh memory, and reads back what it wrote.

use anyhow::{Context, Result};

use super::folder::Folder;
use super::guarded::{GuardedBuffer, Poison};
use super::open_device::OpenDevice;
use super::prepared::PreparedJobs;
use crate::backend::traits::Session;
use crate::model::argument::Buffer;
use crate::model::compare::coordinates;
use crate::model::data_type::DataType;
use crate::model::fault::{DeviceError, Fault, Status};
use crate::model::job::{Job, LocalPoison};
use crate::worker::protocol::{Coverage, Launched};

/// How many of an output's unwritten elements a message lists.
const LISTED: usize = 4;

/// A job that has been launched, with its outputs.
pub(super) struct CheckedLaunch<S: Session> {
    job: Job,
    /// The job's buffers on the device, which are kept for timing it unless the job is large.
    prepared: Option<PreparedJobs<S>>,
    /// About how long the job's kernels took.
    pub time_ms: f64,
    outputs: Vec<Output>,
}

/// One output of a launch, without gaps between its elements.
pub(super) struct Output {
    pub spec: Buffer,
    pub bytes: Vec<u8>,
    /// The elements that still hold poison. The set is empty if the buffer started with content.
    poisoned: ElementSet,
    /// Whether the buffer started with content, and still holds exactly that.
    unchanged: bool,
}

impl<S: Session> CheckedLaunch<S> {
    /// Launches a job, and reports what it printed and which elements it left unwritten.
    pub fn new(
        device: &OpenDevice<S>,
        folder: &Folder,
        job: Job,
        local: LocalPoison,
    ) -> Result<(Self, Launched), DeviceError> {
        folder.take_printed()?;
        let launch = Self::once(device, job, Poison::First, local);
        let printed = folder.take_printed()?;
        let launch = launch.map_err(|mut error| {
            if let DeviceError::Variant(fault) = &mut error
                && !printed.is_empty()
            {
                fault.log += &format!("\nit printed:\n{printed}");
            }
            error
        })?;
        let launch = launch.confirm_unwritten(device, local)?;
        let name = |output: &Output| output.spec.name.clone();
        let outputs = || launch.outputs.iter();
        let unwritten =
            outputs().filter_map(|output| Some((name(output), output.describe_unwritten()?)));
        let coverage = outputs().map(|output| (name(output), output.coverage())).collect();
        let launched = Launched { printed, unwritten: unwritten.collect(), coverage };
        Ok((launch, launched))
    }

    fn once(
        device: &OpenDevice<S>,
        job: Job,
        poison: Poison,
        local: LocalPoison,
    ) -> Result<Self, DeviceError> {
        let mut prepared = PreparedJobs::new(device, std::slice::from_ref(&job), poison, local)?;
        let time_ms = prepared.run_checked(device)?;
        let read = |buffer: &GuardedBuffer<S>| Output::read(device, buffer, poison);
        let (outputs, prepared): (Result<_, _>, _) = match job.is_large() {
            true => {
                (prepared.into_outputs().into_iter().map(|buffer| read(&buffer)).collect(), None)
            }
            false => (prepared.outputs().map(read).collect(), Some(prepared)),
        };
        Ok(Self { job, prepared, time_ms, outputs: outputs? })
    }

    /// The right answer for an integer may equal the poison. If an integer does, this launches the
    /// job again over the other poison, and only elements that hold both count as unwritten.
    fn confirm_unwritten(
        self,
        device: &OpenDevice<S>,
        local: LocalPoison,
    ) -> Result<Self, DeviceError> {
        let is_doubtful = |output: &Output| {
            output.poisoned.count() > 0
                && output.spec.element.parts().iter().any(|part| !part.element.is_float())
        };
        if !self.outputs.iter().any(is_doubtful) {
            return Ok(self);
        }
        drop(self.prepared);
        let suspects = Vec::from_iter(self.outputs.into_iter().map(|output| output.poisoned));
        let mut again = Self::once(device, self.job, Poison::Second, local)?;
        for (output, suspects) in again.outputs.iter_mut().zip(suspects) {
            output.poisoned.intersect(&suspects);
            // An unwritten element is always published as the first poison.
            let (pattern, size) =
                (Poison::First.bytes(&output.spec.element), output.spec.element.size());
            let poison = pattern.repeat(size / pattern.len());
            for index in output.poisoned.indices() {
                output.bytes[index * poison.len()..][..poison.len()].copy_from_slice(&poison);
            }
        }
        Ok(again)
    }

    /// The output of this name.
    pub fn output(&self, name: &str) -> Result<&Output> {
        let found = self.outputs.iter().find(|output| output.spec.name == name);
        found.with_context(|| format!("there is no output `{name}`"))
    }

    /// The job's buffers on the device, for timing it. A large job gives up its outputs for them.
    pub fn take_prepared(
        &mut self,
        device: &OpenDevice<S>,
    ) -> Result<PreparedJobs<S>, DeviceError> {
        if self.job.is_large() {
            self.outputs.clear();
        }
        let jobs = std::slice::from_ref(&self.job);
        let prepare = || PreparedJobs::new(device, jobs, Poison::First, LocalPoison::NAN);
        self.prepared.take().map_or_else(prepare, Ok)
    }
}

impl Output {
    /// Downloads an output. A write to a gap between its elements is out of bounds.
    fn read<S: Session>(
        device: &OpenDevice<S>,
        buffer: &GuardedBuffer<S>,
        poison: Poison,
    ) -> Result<Self, DeviceError> {
        let Buffer { name, element, layout, .. } = &buffer.spec;
        let (bytes, content) = (buffer.download(&device.session)?, device.content(&buffer.spec)?);
        let (poison, size) = (poison.bytes(element), element.size());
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
            ElementSet::poisoned(element, &poison, if content.is_none() { &bytes } else { &[] });
        Ok(Self { spec: buffer.spec.clone(), bytes, poisoned, unchanged })
    }

    fn coverage(&self) -> Coverage {
        let elements = self.spec.layout.count();
        let unwritten = if self.unchanged { elements } else { self.poisoned.count() };
        Coverage { written: elements - unwritten, elements }
    }

    /// A sentence about the elements that still hold poison, if there are any.
    fn describe_unwritten(&self) -> Option<String> {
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
struct ElementSet(Vec<u64>);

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

    fn count(&self) -> usize {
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
