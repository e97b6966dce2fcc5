//! Reads and writes PNG images.

use std::io::Cursor;

use anyhow::Result;
use png::{BitDepth, Compression, Decoder, Encoder, Filter, Limits, Transformations};

use super::grey::{self, GreyImage, MOST_IMAGE_BYTES};

pub fn decode(file: &[u8]) -> Result<GreyImage> {
    let mut decoder =
        Decoder::new_with_limits(Cursor::new(file), Limits { bytes: MOST_IMAGE_BYTES });
    // Palettes and samples of fewer than 8 bits become plain 8-bit samples.
    decoder.set_transformations(Transformations::EXPAND);
    let mut reader = decoder.read_info()?;
    let (width, height) = (reader.info().width as usize, reader.info().height as usize);
    let (color, depth) = reader.output_color_type();
    let pixel_bytes = color.samples() * depth as usize / 8;
    grey::check_size(width, height, pixel_bytes)?;
    let mut samples = vec![0; width * height * pixel_bytes];
    reader.next_frame(&mut samples)?;
    if depth == BitDepth::Sixteen {
        let wide = samples.as_chunks().0.iter().copied().map(u16::from_be_bytes);
        samples = wide.map(grey::to_8_bits).collect();
    }
    Ok(GreyImage::from_samples(width, height, color.samples(), samples))
}

/// Writes 8-bit grey pixels, which is the encoder's default format.
pub fn encode(width: usize, height: usize, pixels: &[u8]) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, width.try_into()?, height.try_into()?);
    encoder.set_compression(Compression::Fast);
    encoder.set_filter(Filter::Sub);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels)?;
    writer.finish()?;
    Ok(file)
}
