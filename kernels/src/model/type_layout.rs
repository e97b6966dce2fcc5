//! The types of kernel parameters, reduced to what decides whether an argument fits.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::data_type::{DataType, Part};
use super::element::Element;
use super::language::Language;

/// A description of more numbers than this is cut off in messages.
const MOST_LISTED: usize = 12;

/// What the compiler has said about a program's own types, by their names.
pub type DeclaredTypes = BTreeMap<String, DeclaredType>;

/// What a type's name stands for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeclaredType {
    /// A number, a vector, a struct or a union.
    Data(TypeLayout),
    /// An image of this built-in type, such as `image2d_t`.
    Image(String),
    /// A sampler.
    Sampler,
    /// `void`, an incomplete struct, or anything else about which the compiler tells nothing.
    Unknown,
}

impl DeclaredType {
    /// The meaning of a name that is part of the language, and not declared by a program.
    pub(crate) fn built_in(name: &str) -> Option<Self> {
        let shapes = ["1d", "1d_array", "1d_buffer", "2d", "2d_array", "2d_depth", "3d"];
        match name.strip_prefix("image").and_then(|rest| rest.strip_suffix("_t")) {
            Some(shape) if shapes.contains(&shape) => Some(Self::Image(name.into())),
            _ if name == "sampler_t" => Some(Self::Sampler),
            _ if name == "void" => Some(Self::Unknown),
            _ => TypeLayout::built_in(name).map(Self::Data),
        }
    }
}

/// One number inside a type. A signed and an unsigned integer count as the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Number {
    pub offset: usize,
    pub size: usize,
    pub is_float: bool,
}

impl Number {
    /// Whether a kernel that declares `self` reads `given` rightly. Without fp16 support, kernels
    /// take halves as `ushort`.
    fn takes(self, given: Self) -> bool {
        self.size == given.size
            && (self.is_float == given.is_float || given.size == 2 && given.is_float)
    }
}

/// A type's size and the numbers in it. Scalars, vectors, structs and arrays all reduce to this.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TypeLayout {
    pub(crate) size: usize,
    /// The numbers, in the order of their offsets.
    pub(crate) numbers: Vec<Number>,
    /// How many of the type's bytes `numbers` describes. This is less than `size` for a union, and
    /// for a struct with very many numbers.
    pub(crate) described: usize,
}

impl TypeLayout {
    /// The layout of an argument's type.
    pub(crate) fn of(kind: &DataType) -> Self {
        let mut numbers = Vec::new();
        for Part { element, offsets, .. } in kind.parts() {
            let (size, is_float) = (element.size(), element.is_float() && !element.is_exotic());
            numbers.extend(offsets.into_iter().map(|offset| Number { offset, size, is_float }));
        }
        numbers.sort_by_key(|number| number.offset);
        Self { size: kind.size(), numbers, described: kind.size() }
    }

    /// The layout of a built-in type such as `float` or `uint4`. CUDA's back end also writes
    /// `float[3]`, and `struct(24 bytes)` for a type of which it knows only the size.
    pub(crate) fn built_in(name: &str) -> Option<Self> {
        if let Some(size) =
            name.strip_prefix("struct(").and_then(|rest| rest.strip_suffix(" bytes)"))
        {
            return Some(Self { size: size.parse().ok()?, numbers: Vec::new(), described: 0 });
        }
        let name = name.replace("unsigned ", "u").replace("bfloat16", "ushort");
        let (scalar, lanes) =
            name.split_at(name.find(|c: char| !c.is_alphabetic()).unwrap_or(name.len()));
        let element = Element::ALL.into_iter().find(|element| element.opencl_name() == scalar)?;
        let times = if lanes.starts_with(|c: char| c.is_ascii_digit()) { "x" } else { "" };
        DataType::named(&format!("{element}{times}{lanes}"), Language::OpenCl)
            .map(|kind| Self::of(&kind))
    }

    /// Whether a parameter of this type can take a value of the type `given`.
    pub(crate) fn takes_value(&self, given: &Self) -> bool {
        let comparable = given.numbers.iter().take_while(|number| number.offset < self.described);
        // The compiler fills the padding of a `char3` like a fourth lane.
        let may_be_padding = |declared: &Number| {
            let is_given = |offset| given.numbers.iter().any(|number| number.offset == offset);
            declared.size == 1
                && declared.offset % 4 == 3
                && is_given(declared.offset - 1)
                && !is_given(declared.offset)
        };
        let numbers =
            Vec::from_iter(self.numbers.iter().filter(|declared| !may_be_padding(declared)));
        self.size == given.size
            && comparable.count() == numbers.len()
            && (numbers.iter().zip(&given.numbers))
                .all(|(declared, given)| declared.offset == given.offset && declared.takes(*given))
    }

    /// Whether a pointer to this type can take a buffer of the type `given`.
    pub(crate) fn takes_buffer(&self, given: &Self) -> bool {
        let is_bytes = |layout: &Self| layout.numbers.iter().all(|number| number.size == 1);
        let is_vector = || {
            let first = self.numbers.first();
            self.numbers.iter().all(|declared| first.is_some_and(|first| first.takes(*declared)))
        };
        match (&self.numbers[..], &given.numbers[..]) {
            _ if self.takes_value(given) => true,
            // A kernel may address any buffer as bytes.
            ([_, ..], [_]) | ([_], _) if is_bytes(self) && self.described == self.size => true,
            ([declared], numbers) => numbers.iter().all(|given| declared.takes(*given)),
            // Plain numbers may stand for vectors, or for structs that have such a field. Raw bytes
            // may stand for structs of mixed fields.
            (numbers, [number]) => {
                numbers.iter().any(|declared| declared.takes(*number))
                    || self.described < self.size
                    || is_bytes(given) && !is_vector()
            }
            _ => false,
        }
    }
}

impl fmt::Display for TypeLayout {
    /// Describes the type as in "a 64-bit integer" or "8 bytes with a 32-bit float at 0, ...".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = |number: &Number| {
            let article = if number.size == 1 { "an" } else { "a" };
            let class = if number.is_float { "float" } else { "integer" };
            format!("{article} {}-bit {class}", 8 * number.size)
        };
        match &self.numbers[..] {
            [] => write!(f, "{} bytes", self.size),
            [only] if only.size == self.size => f.write_str(&kind(only)),
            numbers => {
                let placed = |number| format!("{} at {}", kind(number), number.offset);
                let list = Vec::from_iter(numbers.iter().take(MOST_LISTED).map(placed)).join(", ");
                let more = if numbers.len() > MOST_LISTED { ", and more" } else { "" };
                write!(f, "{} bytes with {list}{more}", self.size)
            }
        }
    }
}
