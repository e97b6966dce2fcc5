//! Arrays as files: NumPy's `.npy`, and grey images.

mod npy;
mod picture;

use anyhow::{Result, bail};
use graphrun_kernels::{DataType, Element, Field, Items};
use serde::{Deserialize, Serialize};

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

    /// Reads an array from a `.npz` archive, or else as [`Array::decode`] does. Without `member`,
    /// an archive gives its only array, or the one called `default`.
    pub fn decode_member(file: Vec<u8>, member: Option<&str>, default: &str) -> Result<Self> {
        match (file.starts_with(b"PK"), member) {
            (true, _) => {
                Self::decode(npy::member(&file, member.unwrap_or(default), member.is_some())?)
            }
            (false, Some(_)) => bail!("it is no .npz archive, so it has no `member`"),
            (false, None) => Self::decode(file),
        }
    }

    /// Reads a `.npy` file, or an image as 8-bit grey.
    pub fn decode(file: Vec<u8>) -> Result<Self> {
        if file.starts_with(npy::MAGIC) {
            let (element, shape, bytes) = npy::decode(file)?;
            return Ok(Self { element, shape, bytes });
        }
        let (shape, bytes) = match file[..] {
            [0xff, 0xd8, 0xff, ..] => picture::decode_jpeg(&file)?,
            [0x89, b'P', b'N', b'G', ..] | [b'P', b'1'..=b'7', ..] => picture::decode(&file)?,
            _ => bail!(
                "it is neither a .npy file nor a JPEG, PNG or PNM image; \
                 numpy.save writes the former, and a file of bare numbers needs `raw = true`"
            ),
        };
        Ok(Self { element: Element::U8.into(), shape: shape.into(), bytes })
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

#[cfg(test)]
mod tests {
    use super::*;

    fn npy(header: &str, body: &[u8]) -> Vec<u8> {
        [npy::MAGIC, &[1, 0, header.len() as u8 + 1, 0], header.as_bytes(), b"\n", body].concat()
    }

    #[test]
    fn both_formats_give_back_what_was_written() {
        let array = Array {
            element: Element::U8.into(),
            shape: vec![2, 3],
            bytes: vec![1, 2, 3, 4, 5, 250],
        };
        for format in [Format::Npy, Format::Png] {
            assert_eq!(Array::decode(array.clone().encode(format).unwrap()).unwrap(), array);
        }
    }

    #[test]
    fn fortran_order_and_big_endian_are_converted() {
        let file = npy(
            "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }",
            &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0],
        );
        let array = Array::decode(file).unwrap();
        assert_eq!(Vec::from_iter(array.numbers()), [1.0, 2.0, 3.0, 4.0, 5.0, 256.0]);
    }

    #[test]
    fn a_short_or_foreign_file_is_refused() {
        let error = |file| format!("{:#}", Array::decode(file).unwrap_err());
        assert!(
            error(npy("{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }", &[0; 7]))
                .contains("8 bytes, but 7 follow")
        );
        assert!(
            error(npy("{'descr': '<U2', 'fortran_order': False, 'shape': (1,), }", &[0; 8]))
                .contains("<U2")
        );
        assert!(error(b"1,2,3".to_vec()).contains("neither"));
    }

    #[test]
    fn every_kind_of_pnm_is_read_as_grey() {
        let pam = b"P7\nWIDTH 2\nHEIGHT 1\nDEPTH 2\nMAXVAL 255\nTUPLTYPE GRAYSCALE_ALPHA\nENDHDR\n\x07\x00\x09\x80";
        for (file, pixels) in [
            (&b"P1 2 1\n01"[..], [255, 0]),
            (b"P2\n# 1 2\n2\t1 #\n15\n1\r\n 15\r\n", [17, 255]),
            (b"P3 2 1 255 255 0 0 0 0 255", [76, 29]),
            (b"P4 2 1\n\x80", [0, 255]),
            (b"P5 2 1 65535\n\x00\x80\x00\x81", [0, 1]),
            (b"P5 2 1 1023\n\x02\x00\x03\xff", [128, 255]),
            (b"P6 2 1 255\n\x00\xff\x00\x09\x09\x09", [150, 9]),
            (pam, [7, 9]),
        ] {
            let Array { shape, bytes, .. } = Array::decode(file.into()).unwrap();
            assert_eq!((shape, bytes), (vec![1, 2], pixels.into()), "{}", file.escape_ascii());
        }
    }

    #[test]
    fn a_png_with_wide_colours_and_alpha_is_read_as_grey() {
        let samples = vec![0xffff_u16, 0, 0, 0, 0x0981, 0x0981, 0x0981, 0x8000];
        let picture = image::ImageBuffer::<image::Rgba<u16>, _>::from_raw(2, 1, samples).unwrap();
        let mut file = std::io::Cursor::new(Vec::new());
        picture.write_to(&mut file, image::ImageFormat::Png).unwrap();
        assert_eq!(Array::decode(file.into_inner()).unwrap().bytes, [76, 9]);
    }

    #[test]
    fn a_cut_off_image_is_refused() {
        let array =
            Array { element: Element::U8.into(), shape: vec![2, 2], bytes: vec![1, 2, 3, 4] };
        let png = array.encode(Format::Png).unwrap();
        let pam = b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 2\nMAXVAL 9\nENDHDR\n12";
        for file in [&png[..45], b"P1 2 1 01", b"P2 2 1 9 1 2", b"P4 9 1 ab", b"P6 1 1 9 abc", pam]
        {
            for length in 0..file.len() {
                assert!(Array::decode(file[..length].into()).is_err(), "{:?}", &file[..length]);
            }
        }
    }
}
