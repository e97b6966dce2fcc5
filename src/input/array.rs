//! Arrays as files: NumPy's `.npy`, and grey images.

use std::io::Cursor;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use graphrun_kernels::{Element, Layout, Values};
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{DynamicImage, ExtendedColorType, ImageDecoder, ImageEncoder, ImageReader};
use libjpeg_turbo_rs::PixelFormat;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};

const NPY_MAGIC: &[u8] = b"\x93NUMPY";
/// The most memory that decoding an image may take.
const MOST_IMAGE_BYTES: u64 = 2 << 30;
/// NumPy's own limit.
const LONGEST_NPY_HEADER: usize = 10_000;

/// Little-endian elements in row-major order, without gaps.
#[derive(Debug, PartialEq)]
pub struct Array {
    pub element: Element,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

/// The kind of file that an array is written as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Npy,
    /// For two axes of `u8`.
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
    pub fn values(&self) -> Values<'_> {
        Values { element: self.element, bytes: &self.bytes }
    }

    /// "f32 [3, 4]".
    pub fn describe(&self) -> String {
        format!("{} {:?}", self.element, self.shape)
    }

    /// Reads a `.npy` file, or an image as 8-bit grey.
    pub fn decode(file: Vec<u8>) -> Result<Self> {
        if file.starts_with(NPY_MAGIC) { Self::decode_npy(file) } else { Self::decode_image(&file) }
    }

    fn decode_npy(mut bytes: Vec<u8>) -> Result<Self> {
        check_npy_header(&bytes)?;
        let mut rest = &bytes[..];
        let header = NpyHeader::from_reader(&mut rest).context("its .npy header is damaged")?;
        let unsupported = || {
            format!(
                "it holds {}; save it as integers or floats of 8 to 64 bits",
                header.dtype().descr()
            )
        };
        let DType::Plain(kind) = header.dtype() else { bail!(unsupported()) };
        let letter = match kind.type_char() {
            TypeChar::Int => 'i',
            TypeChar::Uint | TypeChar::Bool => 'u',
            TypeChar::Float => 'f',
            _ => bail!(unsupported()),
        };
        let name = format!("{letter}{}", kind.size_field().saturating_mul(8));
        let element: Element =
            serde_json::from_value(name.into()).ok().with_context(unsupported)?;
        let shape: Vec<_> = header.shape().iter().map(|&extent| extent as usize).collect();
        let size = shape.iter().fold(element.size(), |size, &extent| size.saturating_mul(extent));
        ensure!(
            size == rest.len(),
            "its header announces {element} {shape:?}, which is {size} bytes, but {} follow",
            rest.len()
        );
        bytes.drain(..bytes.len() - size);
        if kind.endianness() == Endianness::Big {
            bytes.chunks_mut(element.size()).for_each(<[u8]>::reverse);
        }
        if header.order() == Order::Fortran && size > 0 {
            let strides = header.strides().iter().map(|&stride| stride as usize);
            bytes = Layout { offset: 0, axes: shape.iter().copied().zip(strides).collect() }
                .gather(element, bytes);
        }
        Ok(Self { element, shape, bytes })
    }

    fn decode_image(file: &[u8]) -> Result<Self> {
        let mut reader = ImageReader::new(Cursor::new(file)).with_guessed_format()?;
        ensure!(
            reader.format().is_some(),
            "it is neither a .npy file nor a JPEG, PNG or PNM image; numpy.save writes the former"
        );
        if reader.format() == Some(image::ImageFormat::Jpeg) {
            return Self::decode_jpeg(file);
        }
        let mut limits = image::Limits::default();
        limits.max_alloc = Some(MOST_IMAGE_BYTES);
        reader.limits(limits);
        let decoder = reader.into_decoder()?;
        let (width, height) = decoder.dimensions();
        check_image_size(
            width.into(),
            height.into(),
            decoder.color_type().bytes_per_pixel().into(),
        )?;
        let image = DynamicImage::from_decoder(decoder)?;
        let shape = vec![image.height() as usize, image.width() as usize];
        let bytes = match image.color().has_color() {
            true => image.into_rgb8().as_chunks().0.iter().map(grey).collect(),
            false => image.into_luma8().into_raw(),
        };
        Ok(Self { element: Element::U8, shape, bytes })
    }

    /// The luma plane with libjpeg's rounding, turned upright: to the bit what OpenCV reads as grey.
    fn decode_jpeg(file: &[u8]) -> Result<Self> {
        let mut decoder = libjpeg_turbo_rs::Decoder::new(file)?;
        decoder.set_max_memory(MOST_IMAGE_BYTES as usize);
        let is_inks = decoder.header().components.len() == 4;
        let frame = decoder.header();
        check_image_size(frame.width as u64, frame.height as u64, frame.components.len() as u64)?;
        decoder.set_output_format(if is_inks { PixelFormat::Cmyk } else { PixelFormat::Grayscale });
        let mut image = decoder.decode_image()?.apply_orientation();
        if is_inks {
            // JPEG stores inks inverted, so black scales the other three.
            let lit = |ink: u8, black: u8| {
                black - (((255 - u16::from(ink)) * u16::from(black)) >> 8) as u8
            };
            let of_inks = |&[c, m, y, k]: &[u8; 4]| grey(&[lit(c, k), lit(m, k), lit(y, k)]);
            image.data = image.data.as_chunks().0.iter().map(of_inks).collect();
        }
        Ok(Self { element: Element::U8, shape: vec![image.height, image.width], bytes: image.data })
    }

    pub fn encode(&self, format: Format) -> Result<Vec<u8>> {
        let mut file = Vec::new();
        match (format, &self.shape[..]) {
            (Format::Npy, shape) => {
                let size = self.element.size();
                let name = format!(
                    "{}{:.1}{size}",
                    if size == 1 { '|' } else { '<' },
                    self.element.to_string()
                );
                let shape: Vec<_> = shape.iter().map(|&extent| extent as u64).collect();
                let options = WriteOptions::new_header_only().dtype(DType::Plain(name.parse()?));
                options.shape(&shape).writer(&mut file).write_header_only()?;
                file.extend(&self.bytes);
            }
            (Format::Png, &[height, width]) if self.element == Element::U8 => {
                let encoder =
                    PngEncoder::new_with_quality(&mut file, CompressionType::Fast, FilterType::Sub);
                encoder.write_image(
                    &self.bytes,
                    width.try_into()?,
                    height.try_into()?,
                    ExtendedColorType::L8,
                )?;
            }
            (Format::Png, _) => bail!("{} cannot be written as an image", self.describe()),
        }
        Ok(file)
    }
}

/// By BT.601's weights, as in OpenCV and JPEG; the image crate's own are BT.709's.
fn grey(&[r, g, b]: &[u8; 3]) -> u8 {
    ((9798 * u32::from(r) + 19235 * u32::from(g) + 3735 * u32::from(b) + (1 << 14)) >> 15) as u8
}

fn check_image_size(width: u64, height: u64, pixel_bytes: u64) -> Result<()> {
    let size = (width * height).saturating_mul(pixel_bytes);
    let announced = format!("its {width} by {height} pixels take {}", ByteSize(size));
    ensure!(
        size <= MOST_IMAGE_BYTES,
        "{announced}, and the limit is {}",
        ByteSize(MOST_IMAGE_BYTES)
    );
    // A decoder would abort where it cannot allocate.
    std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(size as usize).context(announced)
}

/// The header's parser allocates what is announced, backtracks in brackets and multiplies unchecked.
fn check_npy_header(file: &[u8]) -> Result<()> {
    let (length, rest) = match file[NPY_MAGIC.len()..] {
        [1, _, a, b, ref rest @ ..] => (u32::from_le_bytes([a, b, 0, 0]) as usize, rest),
        [_, _, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]) as usize, rest),
        _ => bail!("its .npy header is damaged"),
    };
    ensure!(
        length <= LONGEST_NPY_HEADER,
        "its .npy header has {length} bytes, and the limit is {LONGEST_NPY_HEADER}"
    );
    let header = String::from_utf8_lossy(&rest[..length.min(rest.len())]);
    ensure!(
        header.matches(['(', '[', '{']).count() <= 4,
        "it holds records, or its header is damaged; save it as integers or floats of 8 to 64 bits"
    );
    let numbers = header.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<f64>);
    ensure!(
        numbers.map(|number| number.max(1.0)).product::<f64>() <= 2f64.powi(56),
        "its header announces more than 2^56 bytes, which is the limit"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn npy(header: &str, body: &[u8]) -> Vec<u8> {
        [NPY_MAGIC, &[1, 0, header.len() as u8 + 1, 0], header.as_bytes(), b"\n", body].concat()
    }

    #[test]
    fn both_formats_give_back_what_was_written() {
        let array =
            Array { element: Element::U8, shape: vec![2, 3], bytes: vec![1, 2, 3, 4, 5, 250] };
        for format in [Format::Npy, Format::Png] {
            assert_eq!(Array::decode(array.encode(format).unwrap()).unwrap(), array);
        }
    }

    #[test]
    fn fortran_order_and_big_endian_are_converted() {
        let file = npy(
            "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }",
            &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0],
        );
        let array = Array::decode(file).unwrap();
        assert_eq!(
            Vec::from_iter(array.element.decode(&array.bytes)),
            [1.0, 2.0, 3.0, 4.0, 5.0, 256.0]
        );
    }

    #[test]
    fn a_short_or_foreign_file_is_refused() {
        let error = |file| format!("{:#}", Array::decode(file).unwrap_err());
        assert!(
            error(npy("{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }", &[0; 7]))
                .contains("8 bytes, but 7 follow")
        );
        assert!(
            error(npy("{'descr': '<c8', 'fortran_order': False, 'shape': (1,), }", &[0; 8]))
                .contains("<c8")
        );
        assert!(error(b"1,2,3".to_vec()).contains("neither"));
    }
}
