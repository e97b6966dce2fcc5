//! An argument as a manifest describes it, and its value in one variant.

use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::{
    Access, Argument, DataType, Element, ImageFormat, Language, Sampler, Scalar, Storage,
};
use graphrun_tune::Term;

use super::fill::Fill;
use crate::input::{Formula, Place, Scope};
use crate::sweep::{ArrayFile, Data};

/// The most elements in a buffer. No device holds this many, and smaller sizes cannot overflow.
pub const MOST_ELEMENTS: usize = 1 << 48;

pub struct Arg {
    pub name: String,
    pub place: Place,
    pub kind: ArgKind,
}

pub enum ArgKind {
    Value(TypeSpec, Fill),
    Sampler(Sampler),
    Null,
    TensorMap(TensorMapSpec),
    /// The addresses of the buffers at these positions among the target's arguments.
    Pointers(Vec<usize>),
    /// Local memory of this shape.
    Local(TypeSpec, Vec<Formula>),
    Buffer(Box<BufferSpec>),
}

pub struct TensorMapSpec {
    /// The position of the buffer among the target's arguments.
    pub buffer: usize,
    /// The extents of a tile, slowest axis first like a shape.
    pub tile: Vec<Formula>,
    pub swizzle: Option<Formula>,
    pub place: Place,
}

pub struct BufferSpec {
    pub element: TypeSpec,
    /// A buffer without a shape takes the shape of its file.
    pub shape: Option<Vec<Formula>>,
    pub initial: Initial,
    pub access: Access,
    /// Whether the buffer is an output whose first content is part of the kernel's work, and no input.
    pub is_cleared: bool,
    pub storage: StorageSpec,
}

/// What a buffer holds before the first launch.
pub enum Initial {
    Poison,
    Fill(Fill),
    File(ArrayFile),
    /// Data that the front end has made.
    Given(Arc<Data>),
}

/// Where a buffer lies, and how it is passed.
pub enum StorageSpec {
    Global,
    /// The pointer is followed by a stride and a step for each axis, and an offset, as Arm's
    /// Compute Library has them. The formulas are the elements of a work-item along each axis.
    Tensor(Vec<Formula>),
    Image {
        is_normalized: bool,
    },
    Variable,
}

pub enum TypeSpec {
    Named(String),
    /// An expression that gives a type's name.
    Computed(Formula),
    Struct(Vec<(String, TypeSpec)>),
}

impl TypeSpec {
    pub const NAMES: &str = "i8 to i64, u8 to u64, f8e4m3, f8e5m2, f16, bf16, f32, f64, a vector such as f32x4, complex64 or complex128";

    /// The formulas that choose the type.
    pub fn formulas(&self) -> Vec<&Formula> {
        match self {
            Self::Named(_) => Vec::new(),
            Self::Computed(formula) => vec![formula],
            Self::Struct(fields) => fields.iter().flat_map(|(_, kind)| kind.formulas()).collect(),
        }
    }

    pub fn resolve(&self, scope: &Scope, language: Language) -> Result<DataType> {
        match self {
            Self::Named(name) => DataType::named(name, language)
                .ok_or_else(|| anyhow::anyhow!("`{name}` is no type")),
            Self::Computed(formula) => {
                let value = formula.value(scope)?;
                DataType::named(&value.to_string(), language).ok_or_else(|| {
                    let cause =
                        format!("this gives {}, and a type is {}", value.repr(), Self::NAMES);
                    formula.place().error(cause)
                })
            }
            Self::Struct(fields) => {
                let field = |(name, kind): &(String, Self)| {
                    Ok((name.clone(), kind.resolve(scope, language)?))
                };
                Ok(DataType::of_fields(fields.iter().map(field).collect::<Result<Vec<_>>>()?))
            }
        }
    }
}

impl Arg {
    pub fn as_buffer(&self) -> Option<&BufferSpec> {
        if let ArgKind::Buffer(buffer) = &self.kind { Some(buffer) } else { None }
    }

    pub fn is_output(&self) -> bool {
        self.as_buffer().is_some_and(|buffer| matches!(buffer.access, Access::Out | Access::InOut))
    }

    /// The positions of the buffers that the kernel reaches through this argument.
    pub fn reaches(&self) -> &[usize] {
        match &self.kind {
            ArgKind::TensorMap(map) => std::slice::from_ref(&map.buffer),
            ArgKind::Pointers(buffers) => buffers,
            _ => &[],
        }
    }

    /// What a launch passes for the argument. A buffer is passed by its name. What an argument
    /// [reaches](Self::reaches) depends on the swaps before the launch, so that is `None`.
    pub fn evaluate(&self, scope: &Scope, language: Language) -> Result<Option<Argument>> {
        Ok(Some(match &self.kind {
            ArgKind::TensorMap(_) | ArgKind::Pointers(_) => return Ok(None),
            ArgKind::Value(kind, fill) => match (kind.resolve(scope, language)?, fill) {
                (DataType::Number(element), Fill::Constant(formulas, _)) if formulas.len() == 1 => {
                    Argument::Scalar(formulas[0].scalar(element, scope)?)
                }
                (kind, _) => Argument::Value(kind.clone(), fill.value(&kind, scope)?),
            },
            ArgKind::Null => Argument::Null,
            ArgKind::Sampler(sampler) => Argument::Sampler(*sampler),
            ArgKind::Local(kind, shape) => {
                let count: usize = positive_sizes(shape, scope)?.iter().product();
                Argument::Local(count.saturating_mul(kind.resolve(scope, language)?.size()))
            }
            ArgKind::Buffer(_) => Argument::Buffer(self.name.clone()),
        }))
    }
}

impl StorageSpec {
    /// A reference in the other language gets an image or a variable as a plain buffer.
    pub fn resolve(
        &self,
        kind: &DataType,
        shape: &[usize],
        language: Language,
        place: &Place,
    ) -> Result<Storage> {
        let is_normalized = match self {
            Self::Variable if language.features().has_variables => return Ok(Storage::Variable),
            Self::Image { is_normalized } if language.features().has_images => *is_normalized,
            _ => return Ok(Storage::Global),
        };
        let (element, shape) = match *kind {
            DataType::Number(element) => (element, shape.to_vec()),
            DataType::Vector(element, lanes, _) => (element, [shape, &[lanes]].concat()),
            _ => (Element::F64, Vec::new()),
        };
        let is_small_integer = !element.is_float() && element.size() <= 2;
        if element.size() > 4 || element.is_exotic() || (is_normalized && !is_small_integer) {
            let cause = "an image holds f16, f32 or integers of up to 32 bits, and a normalized one integers of up to 16";
            return Err(place.at("type").error(cause));
        }
        let (height, width, channels) = match shape[..] {
            [height @ (1..), width @ (1..)] => (height, width, 1),
            [height @ (1..), width @ (1..), channels @ (1 | 2 | 4)] => (height, width, channels),
            _ => {
                return Err(place.at("shape").error(format!(
                    "an image's shape is [height, width], with a last axis for 2 or 4 channels, and not {shape:?}"
                )));
            }
        };
        Ok(Storage::Image(ImageFormat { width, height, channels, element, is_normalized }))
    }

    /// The scalars that follow the buffer's pointer.
    pub fn further_arguments(
        &self,
        kind: &DataType,
        shape: &[usize],
        scope: &Scope,
        place: &Place,
    ) -> Result<Vec<Argument>> {
        let Self::Tensor(steps) = self else { return Ok(Vec::new()) };
        let steps = positive_sizes(steps, scope)?;
        if steps.len() > shape.len() {
            return Err(place
                .at("tensor")
                .error(format!("this has more steps than the shape {shape:?} has axes")));
        }
        let number = |bytes: Term| {
            let whole = bytes.eval(&|_| None).and_then(|bytes| bytes.as_i64());
            let scalar = whole.and_then(|bytes| Scalar::integer(Element::U32, bytes.into()));
            scalar.map(Argument::Scalar).ok_or_else(|| {
                place.at("tensor").error(format!("a stride of {bytes} bytes does not fit 32 bits"))
            })
        };
        let [shape, steps] =
            [shape, &steps].map(|sizes| Vec::from_iter(sizes.iter().map(|&size| size.into())));
        Self::strides(kind, &shape, &steps).into_iter().map(number).collect()
    }

    /// A tensor's stride and step along each axis, and its offset, in bytes.
    pub fn strides(kind: &DataType, shape: &[Term], steps: &[Term]) -> Vec<Term> {
        let (mut numbers, mut stride) = (Vec::new(), Term::from(kind.size()));
        for (axis, extent) in shape.iter().rev().enumerate() {
            let step = steps.get(axis).cloned().unwrap_or(Term::Integer(1));
            numbers.extend([stride.clone(), stride.clone() * step]);
            stride = stride * extent.clone();
        }
        numbers.push(Term::Integer(0));
        numbers
    }
}

pub(super) fn sizes(formulas: &[Formula], scope: &Scope) -> Result<Vec<usize>> {
    let mut product = 1_usize;
    let size = |formula: &Formula| {
        let size = formula.size(scope)?;
        product = product.saturating_mul(size.max(1));
        if product > MOST_ELEMENTS {
            Err(formula.error(scope, "this makes more than 2^48 elements, which no device holds"))
        } else {
            Ok(size)
        }
    };
    formulas.iter().map(size).collect()
}

pub(super) fn positive_sizes(formulas: &[Formula], scope: &Scope) -> Result<Vec<usize>> {
    let sizes = sizes(formulas, scope)?;
    match sizes.iter().position(|&size| size == 0) {
        Some(zero) => Err(formulas[zero].error(scope, "this size must be at least 1, but is 0")),
        None => Ok(sizes),
    }
}
