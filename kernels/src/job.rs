//! What a worker is asked to do, as plain data.

use graphrun_cache::Digest;
use serde::{Deserialize, Serialize};

use crate::{Element, Scalar};

/// One variant's launches on one problem.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// The name of a program that the worker holds.
    pub program: Digest,
    /// The buffers that the launches share.
    pub buffers: Vec<Buffer>,
    /// The launches, in order.
    pub launches: Vec<Launch>,
    /// The seconds that one launch may take.
    pub timeout: f64,
}

impl Job {
    /// The buffer of this name.
    pub fn buffer(&self, name: &str) -> Option<&Buffer> {
        self.buffers.iter().find(|buffer| buffer.name == name)
    }
}

/// An array in the device's global memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buffer {
    /// Its name in launches.
    pub name: String,
    /// The type of its elements.
    pub element: Element,
    /// Where they lie. A write to a gap counts as out of bounds.
    pub layout: Layout,
    /// How it is used.
    pub access: Access,
    /// The name of data that the worker holds; without any, it starts poisoned.
    pub content: Option<Digest>,
}

impl Buffer {
    /// Its bytes, gaps included.
    pub fn size(&self) -> usize {
        self.layout.span().saturating_mul(self.element.size())
    }

    /// Whether it holds a result.
    pub fn is_output(&self) -> bool {
        matches!(self.access, Access::Out | Access::InOut)
    }
}

/// How a job is timed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// Untimed runs before the first sample; by default, as many as fit in a few milliseconds.
    pub warmup: Option<u32>,
    /// The number of samples; by default, as many as the noise calls for.
    pub repeats: Option<u32>,
    /// Runs enqueued back to back for each sample, which is their mean.
    pub enqueues: u32,
    /// Use the host's clock around the launches instead of the device's events.
    pub host_clock: bool,
    /// Overwrite the device's cache before each sample.
    pub flush_cache: bool,
}

impl Default for Timing {
    fn default() -> Self {
        Self { warmup: None, repeats: None, enqueues: 1, host_clock: false, flush_cache: false }
    }
}

/// How kernels use a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    /// Read only.
    In,
    /// Written in full. It starts poisoned, so that an unwritten element is noticed.
    Out,
    /// Read and written. Its content is restored before every timed launch.
    InOut,
    /// Passes values between the launches of a sequence. It starts poisoned and is not published.
    Scratch,
    /// An input that a kernel is free to write to. If one does, it is restored before every timed launch.
    Writable,
}

/// One argument of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Argument {
    /// A number.
    Scalar(Scalar),
    /// The buffer of this name.
    Buffer(String),
    /// This many bytes of local memory.
    Local(usize),
}

/// One launch of one kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    /// The kernel's name.
    pub entry: String,
    /// Work-items along each of one to three axes. With a zero, nothing is launched.
    pub global: Vec<usize>,
    /// The work-group's size; the driver chooses if there is none.
    pub local: Option<Vec<usize>>,
    /// The arguments, in order.
    pub arguments: Vec<Argument>,
}

/// Where an array's elements lie in a buffer that has gaps, as a matrix with a leading dimension has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// The position of the first element.
    pub offset: usize,
    /// The extent and stride of each axis, in elements, slowest axis first.
    pub axes: Vec<(usize, usize)>,
}

impl Layout {
    /// A row-major array without gaps.
    pub fn dense(shape: &[usize]) -> Self {
        let stride = |axis: usize| shape[axis + 1..].iter().product();
        let axes = shape.iter().enumerate().map(|(axis, &extent)| (extent, stride(axis))).collect();
        Self { offset: 0, axes }
    }

    /// The extent of each axis.
    pub fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|&(extent, _)| extent).collect()
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.axes.iter().map(|&(extent, _)| extent).product()
    }

    /// The length of the shortest buffer that holds every element.
    pub fn span(&self) -> usize {
        match self.count() {
            0 => self.offset,
            count => self.position(count - 1) + 1,
        }
    }

    /// Whether the elements fill the buffer in order.
    pub fn is_dense(&self) -> bool {
        let dense = Self::dense(&self.shape());
        self.offset == 0
            && self.axes.iter().zip(dense.axes).all(|(own, axis)| own.0 <= 1 || *own == axis)
    }

    /// The position of every element, in row-major order.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        let (extent, stride) = self.axes.last().copied().unwrap_or((1, 1));
        let rows = (0..self.count()).step_by(extent.max(1)).map(|index| self.position(index));
        rows.flat_map(move |row| (0..extent).map(move |column| row + column * stride))
    }

    /// The elements of a buffer of this layout, in row-major order and without the gaps.
    pub fn gather(&self, element: Element, bytes: Vec<u8>) -> Vec<u8> {
        if self.is_dense() {
            return bytes;
        }
        let size = element.size();
        let mut dense = Vec::with_capacity(self.count() * size);
        self.positions().for_each(|position| dense.extend(&bytes[position * size..][..size]));
        dense
    }

    /// The position in the buffer of element `index`, counting in row-major order.
    pub fn position(&self, mut index: usize) -> usize {
        let mut position = self.offset;
        for &(extent, stride) in self.axes.iter().rev() {
            position += index % extent * stride;
            index /= extent;
        }
        position
    }
}

/// How far an element may lie from its reference. NaN never passes; equal infinities do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tolerance {
    /// `|got - want| <= atol + rtol * |want|`.
    Close {
        /// The absolute part.
        atol: f64,
        /// The relative part.
        rtol: f64,
    },
    /// `|got - want| / (|got| + |want| + 1) < limit`.
    Symmetric(f64),
    /// The sum of `|got - want|` over all elements is at most this.
    Summed(f64),
}
