//! Reads JPEG, PNG and PNM pictures, and writes PNG.

use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use graphrun_kernels::Element;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::codecs::pnm::PnmDecoder;
use image::{DynamicImage, ExtendedColorType, ImageDecoder, ImageEncoder, ImageReader, Limits};
use libjpeg_turbo_rs::{Decoder, PixelFormat};

use super::types::Array;

/// The most memory that decoding a picture may take.
const MOST_BYTES: usize = 2 << 30;

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// A picture of more than 8 bits gives `u16`.
    Own,
    /// Such a picture is scaled to `u8`.
    Byte,
}

/// A decoded picture, row by row.
struct Pixels {
    shape: [usize; 2],
    /// The channels are grey, grey and alpha, RGB or RGBA.
    channels: usize,
    element: Element,
    /// The value of a full channel.
    white: u32,
    bytes: Vec<u8>,
}

pub fn recognises(file: &[u8]) -> bool {
    match file {
        [0xff, 0xd8, 0xff, ..] | [0x89, b'P', b'N', b'G', ..] | [b'P', b'7', b'\n', ..] => true,
        // A table's first column may be called P1, but no width or comment follows that.
        [b'P', b'1'..=b'6', rest @ ..] => {
            matches!(rest.trim_ascii_start(), [b'0'..=b'9' | b'#', ..]) && !rest[0].is_ascii_digit()
        }
        _ => false,
    }
}

/// Reads a picture with 1 to 4 channels. More than one make a last axis.
pub fn decode(file: &[u8], channels: usize, depth: Depth) -> Result<Array> {
    let pixels = match file {
        [0xff, ..] => decode_jpeg(file, channels)?,
        _ => decode_lossless(file, depth)?,
    };
    check_size(pixels.shape, channels * pixels.element.size())?;
    let shape = pixels.shape.into_iter().chain((channels > 1).then_some(channels)).collect();
    Ok(Array { element: pixels.element.into(), shape, bytes: pixels.with_channels(channels) })
}

fn decode_lossless(file: &[u8], depth: Depth) -> Result<Pixels> {
    let mut reader = ImageReader::new(Cursor::new(file)).with_guessed_format()?;
    let mut limits = Limits::no_limits();
    limits.max_alloc = Some(MOST_BYTES as u64);
    reader.limits(limits);
    let decoder = reader.into_decoder()?;
    let shape = [decoder.dimensions().1, decoder.dimensions().0].map(|extent| extent as usize);
    let colour = decoder.color_type();
    check_size(shape, colour.bytes_per_pixel().into())?;
    let bytes = DynamicImage::from_decoder(decoder)?.into_bytes();
    let channels = colour.channel_count().into();
    if colour.bytes_per_pixel() == colour.channel_count() {
        return Ok(Pixels { shape, channels, element: Element::U8, white: 255, bytes });
    }
    // The decoder stretches a PNM file of 10 or 12 bits to 16, and this scales it back exactly.
    let stated = PnmDecoder::new(file).map_or(65535, |pnm| pnm.header().maximal_sample());
    let (element, white) =
        if depth == Depth::Own { (Element::U16, stated) } else { (Element::U8, 255) };
    let scaled = |sample: &[u8; 2]| {
        let sample = (u32::from(u16::from_ne_bytes(*sample)) * white + 32767) / 65535;
        sample.to_le_bytes().into_iter().take(element.size())
    };
    let bytes = bytes.as_chunks().0.iter().flat_map(scaled).collect();
    Ok(Pixels { shape, channels, element, white, bytes })
}

/// Reads with libjpeg's rounding, and turns the picture upright. Grey is the luma plane, so its
/// pixels are exactly those that OpenCV reads, which the image crate's are not.
fn decode_jpeg(file: &[u8], wanted: usize) -> Result<Pixels> {
    let mut decoder = Decoder::new(file)?;
    decoder.set_max_memory(MOST_BYTES);
    let frame = decoder.header();
    let (format, channels) = match frame.components.len() {
        4 => (PixelFormat::Cmyk, 3),
        3 if wanted >= 3 => (PixelFormat::Rgb, 3),
        _ => (PixelFormat::Grayscale, 1),
    };
    check_size([frame.height.into(), frame.width.into()], frame.components.len())?;
    decoder.set_output_format(format);
    let picture = decoder.decode_image()?.apply_orientation();
    let shape = [picture.height, picture.width];
    let bytes = match format {
        PixelFormat::Cmyk => picture.data.as_chunks().0.iter().flat_map(from_cmyk).collect(),
        _ => picture.data,
    };
    Ok(Pixels { shape, channels, element: Element::U8, white: 255, bytes })
}

impl Pixels {
    /// A picture without alpha is opaque, and a grey one has equal colours.
    fn with_channels(self, wanted: usize) -> Vec<u8> {
        if wanted == self.channels {
            return self.bytes;
        }
        let size = self.element.size();
        let mut bytes = Vec::with_capacity(self.bytes.len() / self.channels * wanted);
        for pixel in self.bytes.chunks_exact(self.channels * size) {
            let at = |channel: usize| match size {
                1 => u32::from(pixel[channel]),
                _ => u16::from_le_bytes([pixel[2 * channel], pixel[2 * channel + 1]]).into(),
            };
            let [r, g, b] = if self.channels < 3 { [at(0); 3] } else { [at(0), at(1), at(2)] };
            let has_alpha = self.channels.is_multiple_of(2);
            let alpha = if has_alpha { at(self.channels - 1) } else { self.white };
            let samples = if wanted < 3 { [grey(r, g, b), alpha, 0, 0] } else { [r, g, b, alpha] };
            for sample in &samples[..wanted] {
                bytes.extend_from_slice(&sample.to_le_bytes()[..size]);
            }
        }
        bytes
    }
}

pub fn encode_png(width: usize, height: usize, pixels: &[u8]) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let encoder = PngEncoder::new_with_quality(&mut file, CompressionType::Fast, FilterType::Sub);
    encoder.write_image(pixels, width.try_into()?, height.try_into()?, ExtendedColorType::L8)?;
    Ok(file)
}

/// Converts a colour to grey with BT.601's weights, as OpenCV and JPEG do.
fn grey(r: u32, g: u32, b: u32) -> u32 {
    (9798 * r + 19235 * g + 3735 * b + (1 << 14)) >> 15
}

/// JPEG stores the four inks inverted, so the black channel scales the other three.
fn from_cmyk(&[cyan, magenta, yellow, black]: &[u8; 4]) -> [u8; 3] {
    let scaled = |ink: u8| black - (((255 - u16::from(ink)) * u16::from(black)) >> 8) as u8;
    [cyan, magenta, yellow].map(scaled)
}

/// Refuses a picture that is too large to decode, before anything is allocated for it.
fn check_size([height, width]: [usize; 2], pixel_bytes: usize) -> Result<()> {
    let size = width.saturating_mul(height).saturating_mul(pixel_bytes);
    let announced = format!("its {width} by {height} pixels take {}", ByteSize(size as u64));
    ensure!(size <= MOST_BYTES, "{announced}, and the limit is {}", ByteSize(MOST_BYTES as u64));
    // A decoder would abort the process if it could not allocate, so the allocation is tried here.
    std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(size).context(announced)
}
