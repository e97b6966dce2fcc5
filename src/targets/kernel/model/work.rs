//! The work of one variant on one problem: its program, buffers, launches and checks.

use std::sync::Arc;

use graphrun_cache::Digest;
use graphrun_kernels::{Buffer, Expectation, Job, Launch, Program, Tolerance};

use super::Data;
use crate::input::array::Format;

/// The seconds that one launch may take unless the user says otherwise.
pub const TIMEOUT: f64 = 60.0;
/// How many mismatches are listed unless the user says otherwise.
pub const LISTED: usize = 5;

/// Everything that is needed to run and check a variant. Variants with equal work share their
/// nodes.
#[derive(Clone)]
pub struct Work {
    pub program: Program,
    pub buffers: Vec<WorkBuffer>,
    pub launches: Vec<Launch>,
    pub timeout: f64,
    pub checks: Vec<Check>,
}

impl Work {
    pub fn job(&self, program: Digest) -> Job {
        let buffers = self.buffers.iter().map(|slot| slot.buffer.clone()).collect();
        Job { program, buffers, launches: self.launches.clone(), timeout: self.timeout }
    }

    /// The digests of the inputs and references that a worker may need for this work.
    pub fn data_names(&self) -> impl Iterator<Item = Digest> {
        self.buffers
            .iter()
            .filter_map(|slot| slot.buffer.content)
            .chain(self.checks.iter().map(|check| check.reference.id()))
    }
}

/// A buffer together with its initial content.
#[derive(Clone)]
pub struct WorkBuffer {
    pub buffer: Buffer,
    pub data: Option<Arc<Data>>,
    /// The file format in which the buffer is published, if it is an output.
    pub format: Format,
}

impl WorkBuffer {
    /// `data` fills the whole buffer, including any gaps in its layout. A buffer without data
    /// starts out poisoned.
    pub fn new(buffer: Buffer, data: Option<Arc<Data>>) -> Self {
        let content = data.as_ref().map(|data| data.id());
        Self { buffer: Buffer { content, ..buffer }, data, format: Format::Npy }
    }
}

/// What an output must equal.
#[derive(Clone)]
pub struct Check {
    pub buffer: String,
    /// Every `step`-th element of the right answer, in row-major order.
    pub reference: Arc<Data>,
    pub step: usize,
    pub tolerance: Tolerance,
    /// Set if the tolerance is a default; see [`Expectation::share_of_scale`].
    pub share_of_scale: Option<f64>,
    /// How many mismatches to list.
    pub listed: usize,
}

impl Check {
    /// A check that compares every element.
    pub fn whole(buffer: &str, reference: Arc<Data>, tolerance: Tolerance) -> Self {
        Self {
            buffer: buffer.into(),
            reference,
            step: 1,
            tolerance,
            share_of_scale: None,
            listed: LISTED,
        }
    }

    /// Marks the tolerance as a default. Defaults are chosen for numbers near 1, so the absolute
    /// part shrinks in proportion if the whole reference is smaller.
    #[must_use]
    pub fn scaled_to_reference(self) -> Self {
        Self { share_of_scale: Some(self.tolerance.absolute_part()), ..self }
    }

    /// Replaces the tolerance with the user's own, which applies exactly as it is given.
    pub fn set_tolerance(&mut self, tolerance: Tolerance) {
        (self.tolerance, self.share_of_scale) = (tolerance, None);
    }

    pub fn expectation(&self) -> Expectation {
        let Self { step, tolerance, share_of_scale, listed, .. } = *self;
        Expectation {
            buffer: self.buffer.clone(),
            reference: self.reference.id(),
            step,
            tolerance,
            share_of_scale,
            listed,
        }
    }
}
