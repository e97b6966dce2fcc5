//! Reads JPEG, PNG and PNM pictures as 8-bit grey, and writes PNG.

use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{DynamicImage, ExtendedColorType, ImageDecoder, ImageEncoder, ImageReader, Limits};
use libjpeg_turbo_rs::{Decoder, PixelFormat};

/// The most memory that decoding a picture may take.
const MOST_BYTES: usize = 2 << 30;

/// A picture's height and width, and one byte for each pixel, row by row.
type GreyPicture = ([usize; 2], Vec<u8>);

/// Reads a PNG or PNM file. An alpha channel is ignored.
pub fn decode(file: &[u8]) -> Result<GreyPicture> {
    let mut reader = ImageReader::new(Cursor::new(file)).with_guessed_format()?;
    let mut limits = Limits::no_limits();
    limits.max_alloc = Some(MOST_BYTES as u64);
    reader.limits(limits);
    let decoder = reader.into_decoder()?;
    let shape = [decoder.dimensions().1, decoder.dimensions().0].map(|extent| extent as usize);
    check_size(shape, decoder.color_type().bytes_per_pixel().into())?;
    let picture = DynamicImage::from_decoder(decoder)?;
    match picture.color().has_color() {
        true => Ok((shape, picture.into_rgb8().as_chunks().0.iter().map(from_rgb).collect())),
        false => Ok((shape, picture.into_luma8().into_raw())),
    }
}

/// Reads the luma plane with libjpeg's rounding, and turns it upright. The pixels are exactly those
/// that OpenCV reads as grey, which the image crate's are not.
pub fn decode_jpeg(file: &[u8]) -> Result<GreyPicture> {
    let mut decoder = Decoder::new(file)?;
    decoder.set_max_memory(MOST_BYTES);
    let frame = decoder.header();
    let is_cmyk = frame.components.len() == 4;
    check_size([frame.height.into(), frame.width.into()], frame.components.len())?;
    decoder.set_output_format(if is_cmyk { PixelFormat::Cmyk } else { PixelFormat::Grayscale });
    let picture = decoder.decode_image()?.apply_orientation();
    let pixels = match is_cmyk {
        true => picture.data.as_chunks().0.iter().map(from_cmyk).collect(),
        false => picture.data,
    };
    Ok(([picture.height, picture.width], pixels))
}

pub fn encode_png(width: usize, height: usize, pixels: &[u8]) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let encoder = PngEncoder::new_with_quality(&mut file, CompressionType::Fast, FilterType::Sub);
    encoder.write_image(pixels, width.try_into()?, height.try_into()?, ExtendedColorType::L8)?;
    Ok(file)
}

/// Converts a colour to grey with BT.601's weights, as OpenCV and JPEG do.
fn from_rgb(&[r, g, b]: &[u8; 3]) -> u8 {
    ((9798 * u32::from(r) + 19235 * u32::from(g) + 3735 * u32::from(b) + (1 << 14)) >> 15) as u8
}

/// JPEG stores the four inks inverted, so the black channel scales the other three.
fn from_cmyk(&[cyan, magenta, yellow, black]: &[u8; 4]) -> u8 {
    let scaled = |ink: u8| black - (((255 - u16::from(ink)) * u16::from(black)) >> 8) as u8;
    from_rgb(&[cyan, magenta, yellow].map(scaled))
}

/// Refuses a picture that is too large to decode, before anything is allocated for it.
fn check_size([height, width]: [usize; 2], pixel_bytes: usize) -> Result<()> {
    let size = width.saturating_mul(height).saturating_mul(pixel_bytes);
    let announced = format!("its {width} by {height} pixels take {}", ByteSize(size as u64));
    ensure!(size <= MOST_BYTES, "{announced}, and the limit is {}", ByteSize(MOST_BYTES as u64));
    // A decoder would abort the process if it could not allocate, so the allocation is tried here.
    std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(size).context(announced)
}
