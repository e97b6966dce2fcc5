//! The number types of kernel arguments, and their little-endian bytes.

use std::fmt;
use std::sync::LazyLock;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use super::small_float::SmallFloat;

/// The type of a scalar or of a buffer's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names are Rust's own")]
pub enum Element {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
    BF16,
    F8E4M3,
    F8E5M2,
}

impl Element {
    /// Every type.
    pub const ALL: [Self; 14] = {
        use Element::*;
        [I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, BF16, F8E4M3, F8E5M2]
    };

    /// The type with this name, such as `f32`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|element| element.to_string() == name)
    }

    /// Bytes in one element.
    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::F8E4M3 | Self::F8E5M2 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The least and greatest value of an integer type; `None` for floating point.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        let bits = 8 * self.size();
        match self {
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => {
                Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1))
            }
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Some((0, (1 << bits) - 1)),
            _ => None,
        }
    }

    /// Whether this is a floating-point type.
    pub fn is_float(self) -> bool {
        self.integer_range().is_none()
    }

    /// Whether this is a float that neither NumPy nor OpenCL C has. Files hold it as an `f32`, and a
    /// kernel may take its bits as an integer.
    pub fn is_exotic(self) -> bool {
        matches!(self, Self::BF16 | Self::F8E4M3 | Self::F8E5M2)
    }

    /// The largest finite number.
    pub fn largest(self) -> f64 {
        match self {
            Self::F8E4M3 => 448.0,
            Self::F8E5M2 => 57344.0,
            Self::F16 => f16::MAX.to_f64(),
            Self::BF16 => bf16::MAX.to_f64(),
            Self::F32 => f32::MAX.into(),
            _ => self.integer_range().map_or(f64::MAX, |(_, most)| most as f64),
        }
    }

    /// For a float, the gap between 1 and the next number, and the smallest number that has all its
    /// digits.
    pub fn precision(self) -> (f64, f64) {
        let (mantissa_bits, least_exponent) = match self {
            Self::F8E4M3 => (3, -6),
            Self::F8E5M2 => (2, -14),
            Self::F16 => (10, -14),
            Self::BF16 => (7, -126),
            Self::F32 => (23, -126),
            _ => (52, -1022),
        };
        (2f64.powi(-mantissa_bits), 2f64.powi(least_exponent))
    }

    /// The type's name in OpenCL C, which holds an exotic float as its bits.
    pub fn opencl_name(self) -> &'static str {
        match self {
            Self::I8 => "char",
            Self::I16 => "short",
            Self::I32 => "int",
            Self::I64 => "long",
            Self::U8 | Self::F8E4M3 | Self::F8E5M2 => "uchar",
            Self::U16 | Self::BF16 => "ushort",
            Self::U32 => "uint",
            Self::U64 => "ulong",
            Self::F16 => "half",
            Self::F32 => "float",
            Self::F64 => "double",
        }
    }

    /// Rounds each value to this type, and returns their bytes.
    pub fn encode(self, values: impl IntoIterator<Item = f64>) -> Vec<u8> {
        let values = values.into_iter();
        let mut bytes = Vec::with_capacity(values.size_hint().0 * self.size());
        match self {
            Self::F8E4M3 => bytes.extend(values.map(|v| SmallFloat::E4M3.encode(v))),
            Self::F8E5M2 => bytes.extend(values.map(|v| SmallFloat::E5M2.encode(v))),
            Self::F16 => values.for_each(|v| bytes.extend(f16::from_f64(v).to_le_bytes())),
            Self::BF16 => values.for_each(|v| bytes.extend(bf16::from_f64(v).to_le_bytes())),
            Self::F32 => values.for_each(|v| bytes.extend((v as f32).to_le_bytes())),
            Self::F64 => values.for_each(|v| bytes.extend(v.to_le_bytes())),
            _ => values.for_each(|v| bytes.extend(&(v as i128).to_le_bytes()[..self.size()])),
        }
        bytes
    }

    /// Element `index` of `bytes`. Integers beyond 2^53 are rounded.
    #[inline]
    pub fn get(self, bytes: &[u8], index: usize) -> f64 {
        match self {
            Self::F8E4M3 => SmallFloat::E4M3.decode(bytes[index]),
            Self::F8E5M2 => SmallFloat::E5M2.decode(bytes[index]),
            Self::F16 => f16::from_le_bytes(bytes.as_chunks().0[index]).to_f64(),
            Self::BF16 => bf16::from_le_bytes(bytes.as_chunks().0[index]).to_f64(),
            Self::F32 => f32::from_le_bytes(bytes.as_chunks().0[index]).into(),
            Self::F64 => f64::from_le_bytes(bytes.as_chunks().0[index]),
            _ => self.get_integer(bytes, index) as f64,
        }
    }

    /// Element `index` of `bytes`, exactly, for an integer type.
    #[inline]
    pub(crate) fn get_integer(self, bytes: &[u8], index: usize) -> i128 {
        match self {
            Self::I8 => (bytes[index] as i8).into(),
            Self::U8 | Self::F8E4M3 | Self::F8E5M2 => bytes[index].into(),
            Self::I16 => i16::from_le_bytes(bytes.as_chunks().0[index]).into(),
            Self::U16 | Self::F16 | Self::BF16 => {
                u16::from_le_bytes(bytes.as_chunks().0[index]).into()
            }
            Self::I32 => i32::from_le_bytes(bytes.as_chunks().0[index]).into(),
            Self::U32 | Self::F32 => u32::from_le_bytes(bytes.as_chunks().0[index]).into(),
            Self::I64 => i64::from_le_bytes(bytes.as_chunks().0[index]).into(),
            Self::U64 | Self::F64 => u64::from_le_bytes(bytes.as_chunks().0[index]).into(),
        }
    }

    /// Converts numbers of this type to another, as a cast in C does.
    pub fn convert(self, bytes: &[u8], to: Self) -> Vec<u8> {
        if self == to {
            return bytes.into();
        }
        if self.is_float() || to.is_float() {
            return to.encode(self.decode(bytes));
        }
        let exact =
            |index| self.get_integer(bytes, index).to_le_bytes().into_iter().take(to.size());
        (0..bytes.len() / self.size()).flat_map(exact).collect()
    }

    /// The first number in `bytes` that is beyond the range of the type `to`. A float keeps its
    /// infinities and NaNs, but must not gain any.
    pub fn first_overflow(self, bytes: &[u8], to: Self) -> Option<f64> {
        let overflows = |&index: &usize| {
            let number = self.get(bytes, index);
            match (to.integer_range(), to) {
                (Some((least, most)), _) if self.is_float() => {
                    number.is_nan() || !(least..=most).contains(&(number as i128))
                }
                (Some((least, most)), _) => {
                    !(least..=most).contains(&self.get_integer(bytes, index))
                }
                _ if !number.is_finite() => false,
                (_, Self::F8E4M3) => SmallFloat::E4M3.saturates(number),
                (_, Self::F8E5M2) => SmallFloat::E5M2.saturates(number),
                (_, Self::F16) => f16::from_f64(number).is_infinite(),
                (_, Self::BF16) => bf16::from_f64(number).is_infinite(),
                (_, Self::F32) => (number as f32).is_infinite(),
                _ => false,
            }
        };
        let count = if self == to { 0 } else { bytes.len() / self.size() };
        (0..count).find(overflows).map(|index| self.get(bytes, index))
    }

    /// Appends every element of `bytes` to `numbers`. For floats this is far quicker than [`Self::decode`].
    pub(crate) fn decode_into(self, bytes: &[u8], numbers: &mut Vec<f64>) {
        match self {
            Self::F32 => numbers
                .extend(bytes.as_chunks().0.iter().map(|v| f64::from(f32::from_le_bytes(*v)))),
            Self::F64 => numbers.extend(bytes.as_chunks().0.iter().map(|v| f64::from_le_bytes(*v))),
            Self::F16 => {
                static ALL: LazyLock<Vec<f32>> = LazyLock::new(|| {
                    (0..=u16::MAX).map(|bits| f16::from_bits(bits).into()).collect()
                });
                let (all, bits) =
                    (&ALL[..], bytes.as_chunks().0.iter().map(|v| u16::from_le_bytes(*v)));
                numbers.extend(bits.map(|bits| f64::from(all[usize::from(bits)])));
            }
            Self::BF16 => {
                let widened = bytes
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&[low, high]| f32::from_le_bytes([0, 0, low, high]));
                numbers.extend(widened.map(f64::from));
            }
            _ => numbers.extend(self.decode(bytes)),
        }
    }

    /// The least and the greatest of 0 and the finite elements of `bytes`, and whether all are finite.
    pub fn finite_range(self, bytes: &[u8]) -> ([f64; 2], bool) {
        let (mut low, mut high, mut are_finite, mut numbers) = (0.0, 0.0, true, Vec::new());
        for block in bytes.chunks(self.size() << 12) {
            numbers.clear();
            self.decode_into(block, &mut numbers);
            for &number in &numbers {
                if !number.is_finite() {
                    are_finite = false;
                } else if number < low {
                    low = number;
                } else if number > high {
                    high = number;
                }
            }
        }
        ([low, high], are_finite)
    }

    /// Every element of `bytes`.
    pub fn decode(self, bytes: &[u8]) -> impl ExactSizeIterator<Item = f64> {
        (0..bytes.len() / self.size()).map(move |index| self.get(bytes, index))
    }
}

impl fmt::Display for Element {
    /// The name that manifests use, such as `f32`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A number passed to a kernel by value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scalar {
    element: Element,
    bytes: Vec<u8>,
}

impl Scalar {
    /// A scalar that holds `value`, rounded to the type.
    pub fn new(element: Element, value: f64) -> Self {
        Self { element, bytes: element.encode([value]) }
    }

    /// A scalar that holds `value` exactly, or `None` if `element` is an integer type that cannot
    /// hold it.
    pub fn integer(element: Element, value: i128) -> Option<Self> {
        let Some((least, greatest)) = element.integer_range() else {
            return Some(Self::new(element, value as f64));
        };
        let bytes = value.to_le_bytes()[..element.size()].to_vec();
        (least..=greatest).contains(&value).then_some(Self { element, bytes })
    }

    /// The number's type.
    pub fn element(&self) -> Element {
        self.element
    }

    /// The number's little-endian bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.element {
            Element::F32 => write!(f, "{:?}", self.element.get(&self.bytes, 0) as f32),
            float if float.is_float() => write!(f, "{:?}", float.get(&self.bytes, 0)),
            _ => write!(f, "{}", self.element.get_integer(&self.bytes, 0)),
        }
    }
}
