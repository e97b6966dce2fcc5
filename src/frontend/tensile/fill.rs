//! Tensile's DataInitType codes: what the matrices, alpha and beta hold.

use std::sync::Arc;

use graphrun_cache::Digest;
use graphrun_kernels::library::NumberFormat;
use graphrun_kernels::{Element, Layout};
use half::f16;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::yaml::{Map, Result};
use crate::input::Array;
use crate::sweep::Data;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fill {
    Constant(f64),
    /// Whole numbers, small enough that sums of their products are exact.
    Random,
    /// A random sign and mantissa, with an exponent of at most 0.
    Narrow,
    Serial,
    Row,
    Column,
    Identity,
    Sin,
    Cos,
    AbsSin,
    AbsCos,
    Largest,
    LeastDenormal,
    LargestDenormal,
}

impl Fill {
    /// Reads the code under a key. The code -1 asks for the default.
    pub fn read(map: &Map, key: &str, default: Self) -> Result<Self> {
        Ok(match map.int(key, -1, -1..=20)? {
            code @ 0..=2 => Self::Constant(code as f64),
            3 => Self::Random,
            4 | 6 => Self::Constant(f64::NAN),
            5 | 7 => Self::Constant(f64::INFINITY),
            8 => Self::Serial,
            9 => Self::Row,
            10 => Self::Column,
            11 => Self::Identity,
            12 => Self::Sin,
            13 => Self::Cos,
            14 => Self::AbsSin,
            15 => Self::AbsCos,
            16 => Self::Narrow,
            17 => Self::Constant(-1.0),
            18 => Self::Largest,
            19 => Self::LeastDenormal,
            20 => Self::LargestDenormal,
            _ => default,
        })
    }

    /// Reads the code for alpha or beta. The codes that depend on a position in a matrix are
    /// refused.
    pub fn read_factor(map: &Map, key: &str) -> Result<Self> {
        if let Some(node) = map.get(key).filter(|node| node.int(key, 8..=15).is_ok()) {
            return Err(
                node.error(format!("{key} cannot be 8 to 15: those codes are for matrices"))
            );
        }
        Self::read(map, key, Self::Constant(2.0))
    }

    /// The real and imaginary parts of alpha or beta, rounded to their format.
    pub fn factor(self, format: NumberFormat, seed: u64) -> [f64; 2] {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let bytes = format.encode(self.lanes(format, &mut random, [0; 3]));
        [0, 1].map(|lane| if lane < format.lanes() { format.get(&bytes, lane) } else { 0.0 })
    }

    /// The content of an operand. It is generated only when a node needs it.
    pub fn data(self, format: NumberFormat, layout: Layout, seed: u64) -> Arc<Data> {
        if !matches!(self, Self::Random | Self::Narrow) {
            return self.seeded(format, layout, seed);
        }
        // The operands' seeds are small numbers, which another draw must not meet.
        Data::seeded(move |offset| {
            self.seeded(format, layout.clone(), seed + ((offset as u64) << 8))
        })
    }

    fn seeded(self, format: NumberFormat, layout: Layout, seed: u64) -> Arc<Data> {
        let element = format.element();
        let is_plain = NumberFormat::of(element) == Some(format);
        let name = if is_plain { format!("{self:?}") } else { format!("{self:?} {format:?}") };
        let id = Digest::of_value(&("tensile fill 1", name, element, &layout, seed));
        // The magnitude is not given, since only the library's own tolerance uses it, and Tensile's
        // tolerance replaces that.
        Data::made(id, f64::INFINITY, move |cx| {
            let _busy = cx.busy()?;
            Ok(Array {
                element: element.into(),
                shape: vec![layout.span()],
                bytes: self.buffer(format, &layout, seed),
            })
        })
    }

    /// Generates a whole buffer, whose last axes are column, row and any lanes. The gaps between its
    /// elements hold NaN, so that a kernel that reads a gap gives a wrong answer.
    pub fn buffer(self, format: NumberFormat, layout: &Layout, seed: u64) -> Vec<u8> {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let (size, mut bytes) =
            (format.element().size(), format.encode([f64::NAN]).repeat(layout.span()));
        // An axis with a stride of 0 repeats the same elements, so they are written once.
        let once =
            |&(extent, stride)| (if stride == 0 { usize::min(extent, 1) } else { extent }, stride);
        let axes = &layout.axes[..layout.axes.len() - usize::from(format.lanes() > 1)];
        let layout = &Layout { offset: layout.offset, axes: axes.iter().map(once).collect() };
        let [(rows, stride), (columns, _)] =
            [0, 1].map(|back| layout.axes.iter().nth_back(back).copied().unwrap_or((1, 0)));
        for line in 0..layout.count() / rows.max(1) {
            let lanes =
                |row| self.lanes(format, &mut random, [line * rows + row, row, line % columns]);
            let values = format.encode((0..rows).flat_map(lanes));
            let to = &mut bytes[layout.position(line * rows) * size..];
            if stride == format.lanes() {
                to[..values.len()].copy_from_slice(&values);
                continue;
            }
            for (row, value) in values.chunks(format.size()).enumerate() {
                to[row * stride * size..][..value.len()].copy_from_slice(value);
            }
        }
        bytes
    }

    /// The numbers of the element with this serial number, row and column.
    fn lanes(
        self,
        format: NumberFormat,
        random: &mut Xoshiro256PlusPlus,
        place: [usize; 3],
    ) -> impl Iterator<Item = f64> + use<> {
        let is_first_only = match self {
            Self::Constant(value) => value.is_finite() && format.is_complex(),
            _ => matches!(self, Self::Serial | Self::Row | Self::Column | Self::Identity),
        };
        let mut lanes = [0.0; 4];
        lanes[..if is_first_only { 1 } else { format.lanes() }]
            .fill_with(|| self.value(format, random, place));
        lanes.into_iter().take(format.lanes())
    }

    fn value(
        self,
        format: NumberFormat,
        random: &mut Xoshiro256PlusPlus,
        [serial, row, column]: [usize; 3],
    ) -> f64 {
        let element = format.element();
        let of_type = |half: f64, single: f32, double: f64| match element {
            Element::F32 => single.into(),
            Element::F64 => double,
            _ => half,
        };
        let least_denormal =
            || of_type(f16::MIN_POSITIVE_SUBNORMAL.into(), f32::from_bits(1), f64::from_bits(1));
        match self {
            Self::Constant(value) => value,
            Self::Random => {
                let bound = of_type(3.0, 100.0, 1000.0) as i32;
                random.random_range(-bound..=bound).into()
            }
            Self::Narrow if format.is_integer() => Self::Random.value(format, random, [0; 3]),
            Self::Narrow => {
                let exponent = random.random_range(of_type(-14.0, -100.0, -189.0) as i32..=0);
                let sign = if random.random() { 1.0 } else { -1.0 };
                sign * random.random_range(1.0..2.0) * 2f64.powi(exponent)
            }
            Self::Serial => serial as f64,
            Self::Row => row as f64,
            Self::Column => column as f64,
            Self::Identity => u8::from(row == column).into(),
            Self::Sin => (serial as f64).sin(),
            Self::Cos => (serial as f64).cos(),
            Self::AbsSin => (serial as f64).sin().abs(),
            Self::AbsCos => (serial as f64).cos().abs(),
            Self::Largest => of_type(f16::MAX.into(), f32::MAX, f64::MAX),
            Self::LeastDenormal => least_denormal(),
            Self::LargestDenormal => {
                of_type(f16::MIN_POSITIVE.into(), f32::MIN_POSITIVE, f64::MIN_POSITIVE)
                    - least_denormal()
            }
        }
    }
}
