//! A `CUtensorMap`: the description of an array from which Hopper copies one tile at a time.

use serde::{Deserialize, Serialize};

use super::element::Element;

/// An array in a buffer. Each list starts with the axis along which elements are neighbours.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TensorMap<N = u64> {
    /// The name of the buffer.
    pub buffer: String,
    /// The bytes before the first element.
    pub offset: N,
    /// The bytes in an element.
    pub element_size: usize,
    /// The elements' `CUtensorMapDataType`.
    pub data_type: u32,
    /// The elements along each of one to five axes.
    pub extents: Vec<N>,
    /// The bytes from one element to the next along each axis but the first.
    pub strides: Vec<N>,
    /// The extents of what one copy takes.
    pub tile: Vec<u32>,
    /// The `CUtensorMapSwizzle`, which is a position in [`TensorMap::SWIZZLES`].
    pub swizzle: u32,
}

impl TensorMap {
    /// The size of the value that a kernel gets.
    pub(crate) const BYTES: usize = 128;
    /// The bytes within which each kind of swizzle exchanges pieces of a tile's lines.
    pub const SWIZZLES: [usize; 4] = [0, 32, 64, 128];
    /// Strides, and the lines of a tile, are multiples of this many bytes.
    pub const ALIGNMENT: usize = 16;

    /// The `CUtensorMapDataType` of an element. Only a copy that also adds looks at more than its size.
    pub fn data_type(element: Element) -> u32 {
        use Element::*;
        match element {
            I8 | U8 | F8E4M3 | F8E5M2 => 0,
            I16 | U16 => 1,
            U32 => 2,
            I32 => 3,
            U64 => 4,
            I64 => 5,
            F16 => 6,
            F32 => 7,
            F64 => 8,
            BF16 => 9,
        }
    }

    /// Says which of CUDA's rules the map breaks, since the driver only calls it invalid.
    pub(crate) fn broken_rule(&self) -> Option<String> {
        let Self { buffer, element_size, extents, strides, tile, swizzle, .. } = self;
        let (line, width) = (tile[0] as usize * element_size, Self::SWIZZLES[*swizzle as usize]);
        let cause = if extents.iter().any(|extent| !(1..=1 << 32).contains(extent)) {
            "each axis needs from 1 to 2^32 elements".into()
        } else if let Some(stride) = strides.iter().find(|stride| **stride % 16 != 0) {
            format!("a row has {stride} bytes, and needs a multiple of 16")
        } else if tile.iter().any(|side| *side > 256) {
            "a side of `box` has at most 256 elements".into()
        } else if !line.is_multiple_of(Self::ALIGNMENT) {
            format!("a row of `box` has {line} bytes, and needs a multiple of 16")
        } else if width > 0 && line > width {
            format!(
                "a row of `box` has {line} bytes, which is more than `swizzle = {width}` allows"
            )
        } else {
            return None;
        };
        Some(format!("CUDA has no such tensor map over {buffer}: {cause}"))
    }
}

impl<N> TensorMap<N> {
    /// The same map with each number converted, if all can be.
    pub fn try_map<M>(&self, convert: impl Fn(&N) -> Option<M>) -> Option<TensorMap<M>> {
        let all = |numbers: &[N]| numbers.iter().map(&convert).collect::<Option<_>>();
        Some(TensorMap {
            buffer: self.buffer.clone(),
            offset: convert(&self.offset)?,
            element_size: self.element_size,
            data_type: self.data_type,
            extents: all(&self.extents)?,
            strides: all(&self.strides)?,
            tile: self.tile.clone(),
            swizzle: self.swizzle,
        })
    }
}
