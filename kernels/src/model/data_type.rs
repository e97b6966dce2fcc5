//! The type of an argument or of a buffer's elements: a number, or several numbers together.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::element::Element;
use super::language::Language;

/// The most bytes in one value of a type.
const MOST_BYTES: usize = 1 << 20;

/// A type with its layout in memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DataType {
    /// One number.
    Number(Element),
    /// A real part and an imaginary part.
    Complex(Element),
    /// A vector of this many lanes, laid out as a language does.
    Vector(Element, usize, Language),
    /// This many values in a row.
    Array(Box<DataType>, usize),
    /// A struct.
    Struct {
        /// The fields, in order.
        fields: Vec<Field>,
        /// The bytes in the struct, including padding.
        size: usize,
    },
}

/// A member of a struct.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// The field's name.
    pub name: String,
    /// The field's distance from the start of the struct, in bytes.
    pub offset: usize,
    /// The field's type.
    pub kind: DataType,
}

/// The numbers of one innermost field. A type that is no struct has only one part.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    /// The way to the field, such as `.body.mass`. It is empty if the type is no struct.
    pub path: String,
    /// The type of the numbers.
    pub element: Element,
    /// Whether the numbers are pairs of real and imaginary parts.
    pub is_complex: bool,
    /// Where each number lies within one value of the whole type.
    pub offsets: Vec<usize>,
    /// The size of the whole type.
    stride: usize,
}

impl DataType {
    /// Reads a name such as `f32`, `i32x4`, `complex64` or `f32[8]`.
    pub fn named(name: &str, language: Language) -> Option<Self> {
        if let Some((item, length)) = name.strip_suffix(']').and_then(|rest| rest.rsplit_once('['))
        {
            let item = Some(item).filter(|item| item.matches('[').count() < 4)?;
            let (item, length) = (Self::named(item, language)?, length.parse().ok()?);
            let fits = (1..=MOST_BYTES / item.size()).contains(&length);
            return fits.then(|| Self::Array(item.into(), length));
        }
        Some(match (name, name.split_once('x')) {
            ("complex64", _) => Self::Complex(Element::F32),
            ("complex128", _) => Self::Complex(Element::F64),
            (_, Some((lane, lanes @ ("2" | "3" | "4" | "8" | "16")))) => {
                Self::Vector(Element::named(lane)?, lanes.parse().ok()?, language)
            }
            _ => Self::Number(Element::named(name)?),
        })
    }

    /// A struct of these fields, with the padding that C puts between them.
    pub fn of_fields(fields: impl IntoIterator<Item = (String, Self)>) -> Self {
        let (mut size, mut alignment) = (0_usize, 1);
        let place = |(name, kind): (String, Self)| {
            let offset = size.next_multiple_of(kind.alignment());
            (size, alignment) = (offset + kind.size(), alignment.max(kind.alignment()));
            Field { name, offset, kind }
        };
        let fields = fields.into_iter().map(place).collect();
        Self::Struct { fields, size: size.next_multiple_of(alignment) }
    }

    /// Bytes in one value, including padding.
    pub fn size(&self) -> usize {
        match self {
            Self::Number(element) => element.size(),
            Self::Complex(element) => 2 * element.size(),
            Self::Vector(element, 3, Language::OpenCl) => 4 * element.size(),
            Self::Vector(element, lanes, _) => lanes * element.size(),
            Self::Array(item, length) => item.size() * length,
            Self::Struct { size, .. } => *size,
        }
    }

    fn alignment(&self) -> usize {
        match self {
            Self::Vector(element, 3, Language::Cuda) => element.size(),
            Self::Vector(.., Language::Cuda) => self.size().min(16),
            Self::Array(item, _) => item.alignment(),
            Self::Struct { fields, .. } => {
                fields.iter().map(|field| field.kind.alignment()).fold(1, usize::max)
            }
            _ => self.size(),
        }
    }

    /// The number's type, if the type is one plain number.
    pub fn as_number(&self) -> Option<Element> {
        if let Self::Number(element) = self { Some(*element) } else { None }
    }

    /// The type's numbers, grouped by field.
    pub fn parts(&self) -> Vec<Part> {
        let stride = self.size();
        let lanes = |element: Element, count: usize, is_complex| {
            let offsets = (0..count).map(|lane| lane * element.size()).collect();
            vec![Part { path: String::new(), element, is_complex, offsets, stride }]
        };
        let moved = |part: Part, starts: &[usize], name: &str| Part {
            path: format!("{name}{}", part.path),
            offsets: starts
                .iter()
                .flat_map(|at| part.offsets.iter().map(move |offset| at + offset))
                .collect(),
            stride,
            ..part
        };
        match self {
            Self::Number(element) => lanes(*element, 1, false),
            Self::Complex(element) => lanes(*element, 2, true),
            Self::Vector(element, count, _) => lanes(*element, *count, false),
            Self::Array(item, length) => {
                let starts = Vec::from_iter((0..*length).map(|index| index * item.size()));
                item.parts().into_iter().map(|part| moved(part, &starts, "")).collect()
            }
            Self::Struct { fields, .. } => {
                let of_field = |Field { name, offset, kind }: &Field| {
                    let parts = kind.parts().into_iter();
                    Vec::from_iter(parts.map(|part| moved(part, &[*offset], &format!(".{name}"))))
                };
                fields.iter().flat_map(of_field).collect()
            }
        }
    }

    /// Pairs each part with the part of `other` that has the same field and as many numbers.
    /// Returns `None` unless every part of both types has such a partner.
    pub fn paired_with(&self, other: &Self) -> Option<Vec<(Part, Part)>> {
        let mut others = other.parts();
        let pair = |unpaired: Part| {
            let is_partner = |part: &Part| {
                (&part.path, part.offsets.len(), part.is_complex)
                    == (&unpaired.path, unpaired.offsets.len(), unpaired.is_complex)
            };
            let partner = others.swap_remove(others.iter().position(is_partner)?);
            Some((unpaired, partner))
        };
        let pairs: Option<_> = self.parts().into_iter().map(pair).collect();
        pairs.filter(|_| others.is_empty())
    }

    /// Converts values of this type to the type `to`, whose padding becomes zero. Returns `None`
    /// if the types have different fields.
    pub fn convert(&self, bytes: Vec<u8>, to: &Self) -> Option<Vec<u8>> {
        let pairs = self.paired_with(to)?;
        if let [(part, other)] = &pairs[..]
            && part == other
            && part.is_dense()
        {
            return Some(bytes);
        }
        let mut converted = vec![0; bytes.len() / self.size() * to.size()];
        for (part, other) in pairs {
            other.scatter(
                &part.element.convert(&part.gather(&bytes), other.element),
                &mut converted,
            );
        }
        Some(converted)
    }
}

impl Part {
    /// Whether the part's numbers fill the whole type.
    fn is_dense(&self) -> bool {
        self.offsets.len() * self.element.size() == self.stride
    }

    /// Takes values of the whole type, and returns this part's numbers without gaps.
    pub fn gather<'a>(&self, values: &'a [u8]) -> Cow<'a, [u8]> {
        if self.is_dense() {
            return values.into();
        }
        let mut numbers = Vec::new();
        for value in values.chunks_exact(self.stride) {
            self.offsets.iter().for_each(|&at| numbers.extend(&value[at..][..self.element.size()]));
        }
        numbers.into()
    }

    /// Puts numbers in their places in values of the whole type.
    pub fn scatter(&self, numbers: &[u8], values: &mut [u8]) {
        let mut numbers = numbers.chunks_exact(self.element.size());
        for value in values.chunks_exact_mut(self.stride) {
            for (&at, number) in self.offsets.iter().zip(&mut numbers) {
                value[at..][..number.len()].copy_from_slice(number);
            }
        }
    }
}

impl From<Element> for DataType {
    fn from(element: Element) -> Self {
        Self::Number(element)
    }
}

impl fmt::Display for DataType {
    /// The type as a manifest writes it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(element) => element.fmt(f),
            Self::Complex(element) => write!(f, "complex{}", 16 * element.size()),
            Self::Vector(element, lanes, _) => write!(f, "{element}x{lanes}"),
            Self::Array(item, length) => write!(f, "{item}[{length}]"),
            Self::Struct { fields, .. } => {
                let field = |Field { name, kind, .. }: &Field| format!("{name} = {kind}");
                write!(f, "{{ {} }}", Vec::from_iter(fields.iter().map(field)).join(", "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_names(names: &[&str], language: Language) -> DataType {
        DataType::of_fields(
            names.iter().map(|name| (name.to_string(), DataType::named(name, language).unwrap())),
        )
    }

    #[test]
    fn each_language_lays_out_three_lanes_in_its_own_way() {
        let names = ["u8", "f32x3", "i16[3]", "f64"];
        for (language, starts, size) in
            [(Language::OpenCl, [0, 16, 32, 40], 48), (Language::Cuda, [0, 4, 16, 24], 32)]
        {
            let kind = of_names(&names, language);
            assert_eq!(Vec::from_iter(kind.parts().iter().map(|part| part.offsets[0])), starts);
            assert_eq!(kind.size(), size);
        }
    }

    #[test]
    fn fields_are_converted_by_name() {
        let [from, to] =
            [["u8", "i16"], ["i16", "u8"]].map(|names| of_names(&names, Language::OpenCl));
        assert_eq!(from.convert(vec![1, 9, 2, 3], &to).unwrap(), [2, 3, 1, 0]);
        assert_eq!(from.convert(vec![1, 9, 2, 3], &Element::I32.into()), None);
    }
}
