//! The arguments of a kernel: scalars, buffers and local memory.

use graphrun_cache::Digest;
use serde::{Deserialize, Serialize};

use super::data_type::DataType;
use super::device::Device;
use super::element::{Element, Scalar};
use super::tensor_map::TensorMap;

/// The bytes in a guard zone.
const GUARD: usize = 64 << 10;

/// One argument of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Argument {
    /// A number, passed by value.
    Scalar(Scalar),
    /// The buffer of this name.
    Buffer(String),
    /// This many bytes of local memory.
    Local(usize),
    /// A vector, a complex number or a struct, passed by value.
    Value(DataType, Vec<u8>),
    /// An OpenCL sampler.
    Sampler(Sampler),
    /// A description of matrices, for Hopper's bulk copies.
    TensorMap(TensorMap),
    /// A pointer to nothing, for a buffer that the kernel can do without.
    Null,
    /// An array of the addresses of the buffers of these names.
    Pointers(Vec<String>),
}

impl Argument {
    /// The value that both CUDA and OpenCL take as a null pointer.
    pub const NULL_BYTES: [u8; 8] = [0; 8];

    /// The name of the buffer that holds the addresses of these. No manifest can give a buffer such a name.
    pub fn pointer_table(buffers: &[String]) -> String {
        format!("the array of pointers [{}]", buffers.join(", "))
    }

    /// The names of the buffers that the kernel reaches through this argument.
    pub fn buffers_mut(&mut self) -> &mut [String] {
        match self {
            Self::Buffer(name) | Self::TensorMap(TensorMap { buffer: name, .. }) => {
                std::slice::from_mut(name)
            }
            Self::Pointers(names) => names,
            _ => &mut [],
        }
    }
}

/// How a kernel reads an image.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(default, deny_unknown_fields)]
pub struct Sampler {
    /// Whether coordinates run from 0 to 1, and do not count pixels.
    pub normalized: bool,
    /// What a read outside the image gives.
    pub address: Addressing,
    /// What a read between pixels gives.
    pub filter: Filter,
}

/// OpenCL's addressing modes, in the order of their numbers.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Addressing {
    None,
    #[default]
    ClampToEdge,
    Clamp,
    Repeat,
    MirroredRepeat,
}

/// OpenCL's filter modes, in the order of their numbers.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Filter {
    #[default]
    Nearest,
    Linear,
}

/// Where a buffer's elements are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Storage {
    /// In global memory, which kernels reach through a pointer.
    #[default]
    Global,
    /// In an OpenCL image.
    Image(ImageFormat),
    /// In the program's `__constant__` or `__device__` variable of the buffer's name.
    Variable,
}

/// The size of an image, and the form of its pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageFormat {
    /// The pixels in a row.
    pub width: usize,
    /// The number of rows.
    pub height: usize,
    /// The numbers in a pixel: 1, 2 or 4.
    pub channels: usize,
    /// The type of those numbers.
    pub element: Element,
    /// Whether kernels see integers as floats from 0 (or -1) to 1.
    pub is_normalized: bool,
}

/// An array in the device's global memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buffer {
    /// The name by which launches refer to the buffer.
    pub name: String,
    /// The type of the elements.
    pub element: DataType,
    /// Where the elements lie. A write to a gap between them counts as out of bounds.
    pub layout: Layout,
    /// How kernels use the buffer.
    pub access: Access,
    /// The name of the initial content, which the worker holds. A buffer without content starts out
    /// poisoned.
    pub content: Option<Digest>,
    /// Where the elements are kept.
    pub storage: Storage,
}

impl Buffer {
    /// A buffer starts at a multiple of this many bytes, which suits every device.
    pub(crate) const ALIGNMENT: usize = 4 << 10;

    /// A buffer in global memory, without content.
    pub fn new(name: &str, element: impl Into<DataType>, layout: Layout, access: Access) -> Self {
        let (name, element) = (name.into(), element.into());
        Self { name, element, layout, access, content: None, storage: Storage::Global }
    }

    /// The buffer's size in bytes, including the gaps between its elements.
    pub fn size(&self) -> usize {
        self.layout.span().saturating_mul(self.element.size())
    }

    /// The bytes in the guard zones before and after the buffer. The zones shrink if the device's
    /// largest allocation has no room for them.
    pub fn guard_zones(&self, device: &Device) -> [usize; 2] {
        // A simulator sees every access outside an allocation, so a guard zone would only blind it.
        let is_guarded = self.storage == Storage::Global && !device.is_simulator;
        let most = if is_guarded { device.max_allocation as usize } else { 0 };
        let room = most.saturating_sub(self.size()).min(2 * GUARD);
        let before = room / 2 / Self::ALIGNMENT * Self::ALIGNMENT;
        [before, (room - before) / self.element.size() * self.element.size()]
    }

    /// Whether the buffer holds a result after the launches.
    pub fn is_output(&self) -> bool {
        matches!(self.access, Access::Out | Access::InOut)
    }
}

/// How kernels use a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    /// Read only. A variant that changes it is wrong.
    In,
    /// Written in full. It starts poisoned, so that an unwritten element is noticed.
    Out,
    /// Read and written. Its content is restored before every timed launch.
    InOut,
    /// Passes values between the launches of a sequence. It starts poisoned and is not published.
    Scratch,
    /// An input that some kernel takes without `const`. If a kernel does write to it, it is
    /// restored before every timed launch.
    Writable,
}

/// Where an array's elements lie in a buffer. There may be gaps between them, as in a matrix whose
/// leading dimension is longer than its columns.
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
            && self
                .axes
                .iter()
                .zip(dense.axes)
                .all(|(actual, axis)| actual.0 <= 1 || *actual == axis)
    }

    /// The position of every element, in row-major order.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        let (extent, stride) = self.axes.last().copied().unwrap_or((1, 1));
        let rows = (0..self.count()).step_by(extent.max(1)).map(|index| self.position(index));
        rows.flat_map(move |row| (0..extent).map(move |column| row + column * stride))
    }

    /// Takes the bytes of a buffer with this layout, and returns its elements of `size` bytes in
    /// row-major order, without the gaps.
    pub fn gather(&self, size: usize, bytes: Vec<u8>) -> Vec<u8> {
        if self.is_dense() {
            return bytes;
        }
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
