//! Arrays as files: NumPy's own, safetensors, tables of numbers, and pictures.

mod npy;
mod picture;
mod safetensors;
#[cfg(test)]
mod tests;
mod text;
mod user_file;

use anyhow::{Result, bail};
use graphrun_kernels::{DataType, Element, Field, Items};
use serde::{Deserialize, Serialize};

pub use user_file::{FileKind, Member};

/// An array in memory. Its elements are little-endian and in row-major order, without gaps.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub element: DataType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

/// The kind of file that an array is written as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Npy,
    /// A grey image, which can hold only a `u8` array with two axes.
    Png,
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Npy => "npy",
            Self::Png => "png",
        }
    }
}

/// What an array is, without its elements.
#[derive(Clone, Serialize, Deserialize)]
pub struct ArrayType {
    pub element: DataType,
    pub shape: Vec<usize>,
}

impl ArrayType {
    /// The array's type and shape if it is read as values like `wanted`. A file has a vector's lanes
    /// as its last axis. Returns `None` if the array has other lanes or fields.
    pub fn grouped_like(&self, wanted: &DataType) -> Option<(DataType, Vec<usize>)> {
        let (shape, inner) =
            self.shape.split_at(self.shape.len().checked_sub(axes_of(wanted).1.len())?);
        let group = |item: DataType, length: &usize| DataType::Array(item.into(), *length);
        let grouped = (inner == axes_of(wanted).1)
            .then(|| inner.iter().rfold(self.element.clone(), group))?;
        grouped.paired_with(wanted).map(|_| (grouped, shape.into()))
    }

    /// The axes that a file has for values of this type in this shape.
    pub fn axes_in_file(kind: &DataType, shape: &[usize]) -> Vec<usize> {
        [shape, &axes_of(kind).1].concat()
    }

    /// The type and the shape for a message, such as "f32 [3, 4]".
    pub fn describe(&self) -> String {
        format!("{} {:?}", self.element, self.shape)
    }

    pub fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.element.size()
    }
}

impl Array {
    pub fn kind(&self) -> ArrayType {
        ArrayType { element: self.element.clone(), shape: self.shape.clone() }
    }

    pub fn items(&self) -> Items<'_> {
        Items { kind: &self.element, bytes: &self.bytes }
    }

    /// Every number in the array, one field after another.
    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        self.element.parts().into_iter().flat_map(|part| {
            let bytes = part.gather(&self.bytes);
            (0..bytes.len() / part.element.size()).map(move |index| part.element.get(&bytes, index))
        })
    }

    /// Reads a `.npy` file, or a picture as 8-bit grey, which is what OpenCV gives a program.
    pub fn decode(file: Vec<u8>) -> Result<Self> {
        match picture::recognises(&file) {
            true => picture::decode(&file, 1, picture::Depth::Byte),
            false if file.starts_with(npy::MAGIC) => npy::decode(file),
            false => bail!("it is neither a .npy file nor a JPEG, PNG or PNM image"),
        }
    }

    /// The array as a file. A `.npy` file reuses the array's memory.
    pub fn encode(self, format: Format) -> Result<Vec<u8>> {
        match (format, &self.shape[..]) {
            (Format::Npy, shape) => {
                let kind = in_files(&self.element);
                let bytes = self.element.convert(self.bytes, &kind).unwrap_or_default();
                let (item, inner) = axes_of(&kind);
                npy::encode(&item, &[shape, &inner].concat(), bytes)
            }
            (Format::Png, &[height, width]) if self.element == Element::U8.into() => {
                picture::encode_png(width, height, &self.bytes)
            }
            (Format::Png, _) => bail!("{} cannot be written as an image", self.kind().describe()),
        }
    }
}

/// Splits a vector or an array type into its innermost type and its extents.
fn axes_of(kind: &DataType) -> (DataType, Vec<usize>) {
    match kind {
        DataType::Vector(element, lanes, _) => ((*element).into(), vec![*lanes]),
        DataType::Array(item, length) => {
            let (innermost, inner) = axes_of(item);
            (innermost, [vec![*length], inner].concat())
        }
        _ => (kind.clone(), Vec::new()),
    }
}

/// The type that stands for this one in NumPy, which has neither vectors nor `bf16`. A struct keeps
/// its layout unless a field has to grow.
fn in_files(kind: &DataType) -> DataType {
    let has_bf16 = kind.parts().iter().any(|part| part.element == Element::BF16);
    match kind {
        DataType::Number(Element::BF16) => Element::F32.into(),
        DataType::Vector(element, lanes, _) => {
            DataType::Array(in_files(&(*element).into()).into(), *lanes)
        }
        DataType::Array(item, length) => DataType::Array(in_files(item).into(), *length),
        DataType::Struct { fields, .. } if has_bf16 => DataType::of_fields(
            fields.iter().map(|field| (field.name.clone(), in_files(&field.kind))),
        ),
        DataType::Struct { fields, size } => {
            let fields =
                fields.iter().map(|field| Field { kind: in_files(&field.kind), ..field.clone() });
            DataType::Struct { fields: fields.collect(), size: *size }
        }
        _ => kind.clone(),
    }
}
