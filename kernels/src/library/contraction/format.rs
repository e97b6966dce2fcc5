//! The formats in which a contraction's tensors hold their numbers.

use crate::model::element::Element;
use crate::model::small_float::SmallFloat;

/// `contraction.cl` knows the formats by their positions in this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberFormat {
    /// Half precision.
    F16,
    /// Single precision.
    F32,
    /// Double precision.
    F64,
    /// The upper half of an `f32`.
    BF16,
    /// An `f32` that is read without the 13 lowest bits of its mantissa.
    XF32,
    /// A float of 8 bits with 3 of mantissa, as AMD's E4M3 FNUZ.
    F8,
    /// A float of 8 bits with 2 of mantissa, as AMD's E5M2 FNUZ.
    BF8,
    /// A signed byte.
    I8,
    /// Four signed bytes. The product of two such elements is their dot product.
    I8x4,
    /// A 32-bit integer, which wraps around.
    I32,
    /// Two `f32`, the real part first.
    Complex64,
    /// Two `f64`, the real part first.
    Complex128,
    /// The Open Compute Project's E4M3, which only the CUDA form of GEMM reads.
    F8E4M3,
    /// Its E5M2, likewise.
    F8E5M2,
}

/// The only NaN among the 8-bit floats.
const NAN_BYTE: u8 = 0x80;

impl NumberFormat {
    /// The format of a plain number, if there is one.
    pub fn of(element: Element) -> Option<Self> {
        [Self::F16, Self::F32, Self::F64, Self::BF16, Self::I8, Self::I32]
            .into_iter()
            .find(|format| format.element() == element)
    }

    /// The type as which a buffer holds each number.
    pub fn element(self) -> Element {
        match self {
            Self::F16 => Element::F16,
            Self::F32 | Self::XF32 | Self::Complex64 => Element::F32,
            Self::F64 | Self::Complex128 => Element::F64,
            Self::BF16 => Element::BF16,
            Self::F8 | Self::BF8 => Element::U8,
            Self::I8 | Self::I8x4 => Element::I8,
            Self::I32 => Element::I32,
            Self::F8E4M3 => Element::F8E4M3,
            Self::F8E5M2 => Element::F8E5M2,
        }
    }

    /// The numbers in one element.
    pub fn lanes(self) -> usize {
        match self {
            Self::I8x4 => 4,
            _ => 1 + usize::from(self.is_complex()),
        }
    }

    /// The bytes in one element.
    pub fn size(self) -> usize {
        self.lanes() * self.element().size()
    }

    /// Whether an element has a real and an imaginary part.
    pub fn is_complex(self) -> bool {
        matches!(self, Self::Complex64 | Self::Complex128)
    }

    /// Whether the OpenCL kernel of GEMM reads and writes this format as it is.
    pub fn is_native(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether the numbers are integers.
    pub fn is_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I8x4 | Self::I32)
    }

    fn small_float(self) -> Option<SmallFloat> {
        match self {
            Self::F8 => Some(SmallFloat { mantissa_bits: 3, bias: 8, largest: 0x7f }),
            Self::BF8 => Some(SmallFloat { mantissa_bits: 2, bias: 16, largest: 0x7f }),
            _ => None,
        }
    }

    /// Number `index` of a buffer.
    pub fn get(self, bytes: &[u8], index: usize) -> f64 {
        let value = self.element().get(bytes, index);
        match self.small_float() {
            Some(_) if bytes[index] == NAN_BYTE => f64::NAN,
            Some(format) => format.decode(bytes[index]),
            None if self == Self::XF32 => f32::from_bits((value as f32).to_bits() & !0x1fff).into(),
            None => value,
        }
    }

    /// Rounds each value to the nearest number, and returns the bytes. An 8-bit float saturates.
    pub fn encode(self, values: impl IntoIterator<Item = f64>) -> Vec<u8> {
        let Some(format) = self.small_float() else { return self.element().encode(values) };
        let byte = |value: f64| match format.encode(value) {
            _ if !value.is_finite() => NAN_BYTE,
            // These formats have no negative zero, since its byte is their NaN.
            NAN_BYTE => 0,
            byte => byte,
        };
        values.into_iter().map(byte).collect()
    }
}
