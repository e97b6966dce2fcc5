//! The circumstances of a launch that is checked. A right kernel gives its answer under all of them.

use serde::{Deserialize, Serialize};

use super::argument::Buffer;
use super::data_type::DataType;
use super::element::Element;

/// What happens around a checked launch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Staging {
    /// One launch in new buffers.
    Once(Poison),
    /// Up to this many launches in the same buffers, made as the timed ones are. Every answer counts.
    Repeated(usize),
    /// A launch in buffers that an earlier launch has used with these other contents.
    After(Vec<Buffer>),
}

impl Default for Staging {
    fn default() -> Self {
        Self::Once(Poison::Marker)
    }
}

/// What fills the memory that a kernel must not read: guard zones, local memory, and the buffers
/// without content. No one poison spoils every answer, since `fmax` ignores NaN and `min` a large
/// number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Poison {
    /// A value that no kernel would write, so it also shows an unwritten element. Floats are NaN.
    Marker,
    /// Another such value, because the right answer for an integer may equal the first.
    OtherMarker,
    /// A very large number.
    High,
    /// A very large negative number, or zero for an unsigned type.
    Low,
    /// Zero.
    Zero,
}

impl Poison {
    /// Whether an element that still holds this poison was certainly not written.
    pub(crate) fn is_marker(self) -> bool {
        matches!(self, Self::Marker | Self::OtherMarker)
    }

    /// The 32 bits that have this meaning in every floating-point type, and in a signed integer.
    pub(crate) fn word(self) -> u32 {
        match self {
            Self::Marker | Self::OtherMarker => 0x7ff5_7ff5,
            Self::High => 0x7bff_7bff,
            Self::Low => 0xfbff_fbff,
            Self::Zero => 0,
        }
    }

    /// The pattern of 1, 2, 4 or 8 bytes that fills a buffer of this type.
    pub(crate) fn pattern(self, kind: &DataType) -> Vec<u8> {
        self.numbered_pattern(kind, if self == Self::OtherMarker { 0xff } else { 0 })
    }

    /// Like [`Self::pattern`]. A marker differs by `number`, so that a copy of one buffer's guard
    /// zone over another's shows too.
    pub(crate) fn numbered_pattern(self, kind: &DataType, number: u8) -> Vec<u8> {
        let parts = kind.parts();
        let widest = parts.iter().map(|part| part.element).max_by_key(|element| element.size());
        let only = widest
            .filter(|only| only.size() == 1 || parts.iter().all(|part| part.element == *only));
        match (self, only, only.and_then(Element::integer_range)) {
            (Self::Marker | Self::OtherMarker, Some(only), _) => marker(only, number),
            // These two bytes, repeated, are a NaN in every floating-point type.
            (Self::Marker | Self::OtherMarker, ..) => vec![0xf0 | number, 0x7f | number],
            (Self::High, Some(only), Some((_, most))) => most.to_le_bytes()[..only.size()].into(),
            (Self::Low, Some(only), Some((least, _))) => least.to_le_bytes()[..only.size()].into(),
            (Self::High, Some(only), _) if only.size() == 1 => only.encode([only.largest()]),
            (Self::Low, Some(only), _) if only.size() == 1 => only.encode([-only.largest()]),
            _ => self.word().to_le_bytes().repeat(2)[..only.map_or(2, Element::size)].into(),
        }
    }

    /// What messages call the poison.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Marker | Self::OtherMarker => "NaN",
            Self::High => "a large number",
            Self::Low => "a large negative number",
            Self::Zero => "zeros",
        }
    }
}

/// One element that no kernel would write. For floats it is a signalling NaN: reading it spoils the
/// answer, and arithmetic on it changes its bits.
fn marker(element: Element, number: u8) -> Vec<u8> {
    let number = u64::from(number);
    let bits = match element {
        // CUDA's conversions give the NaN 0x7f, and E4M3 has only one other.
        Element::F8E4M3 => 0xff ^ ((number & 1) << 7),
        Element::F8E5M2 => 0xfd ^ ((number & 1) << 7),
        Element::F16 => 0x7d00 | number,
        Element::BF16 => 0x7f81 + number % 63,
        Element::F32 => 0x7fa5_5a00 | number,
        Element::F64 => 0x7ff5_5aa5_5aa5_5a00 | number,
        _ => 0xa5a5_a5a5_a5a5_a5a5 ^ (number * 0x0101_0101_0101_0101),
    };
    bits.to_le_bytes()[..element.size()].to_vec()
}
