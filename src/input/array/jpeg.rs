//! Reads JPEG images.

use anyhow::Result;
use libjpeg_turbo_rs::{Decoder, PixelFormat};

use super::grey::{self, GreyImage, MOST_IMAGE_BYTES};

/// Reads the luma plane with libjpeg's rounding, and turns it upright. The pixels are exactly those
/// that OpenCV reads as grey.
pub fn decode(file: &[u8]) -> Result<GreyImage> {
    let mut decoder = Decoder::new(file)?;
    decoder.set_max_memory(MOST_IMAGE_BYTES);
    let frame = decoder.header();
    let is_cmyk = frame.components.len() == 4;
    grey::check_size(frame.width.into(), frame.height.into(), frame.components.len())?;
    decoder.set_output_format(if is_cmyk { PixelFormat::Cmyk } else { PixelFormat::Grayscale });
    let image = decoder.decode_image()?.apply_orientation();
    let pixels = match is_cmyk {
        true => image.data.as_chunks().0.iter().map(from_cmyk).collect(),
        false => image.data,
    };
    Ok(GreyImage { width: image.width, height: image.height, pixels })
}

/// JPEG stores the four inks inverted, so the black channel scales the other three.
fn from_cmyk(&[cyan, magenta, yellow, black]: &[u8; 4]) -> u8 {
    let scaled = |ink: u8| black - (((255 - u16::from(ink)) * u16::from(black)) >> 8) as u8;
    grey::from_rgb(&[cyan, magenta, yellow].map(scaled))
}
