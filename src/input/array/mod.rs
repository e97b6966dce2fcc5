//! Arrays as files: NumPy's own, safetensors, tables of numbers, and pictures.

mod member;
mod npy;
mod picture;
mod safetensors;
#[cfg(test)]
mod tests;
mod text;
mod types;
mod user_file;

use anyhow::{Result, bail};
use graphrun_kernels::{DataType, Element, Field};

pub use member::Member;
use types::axes_of;
pub use types::{Array, ArrayType, FileKind};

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

impl Array {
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

/// The type that stands for this one in NumPy, which has neither vectors nor exotic floats. A struct keeps
/// its layout unless a field has to grow.
fn in_files(kind: &DataType) -> DataType {
    let must_grow = kind.parts().iter().any(|part| part.element.is_exotic());
    match kind {
        DataType::Number(element) if element.is_exotic() => Element::F32.into(),
        DataType::Vector(element, lanes, _) => {
            DataType::Array(in_files(&(*element).into()).into(), *lanes)
        }
        DataType::Array(item, length) => DataType::Array(in_files(item).into(), *length),
        DataType::Struct { fields, .. } if must_grow => DataType::of_fields(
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
