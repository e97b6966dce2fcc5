//! What the image readers share: the conversion to 8-bit grey, and the limit on an image's size.

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;

/// The most memory that decoding an image may take.
pub const MOST_IMAGE_BYTES: usize = 2 << 30;

/// An image with one byte for each pixel, row by row.
pub struct GreyImage {
    pub width: usize,
    pub height: usize,
    pub pixels: Vec<u8>,
}

impl GreyImage {
    /// Converts 8-bit samples: grey or RGB, either of which may be followed by an alpha channel.
    /// The alpha channel is ignored.
    pub fn from_samples(width: usize, height: usize, channels: usize, samples: Vec<u8>) -> Self {
        let pixels = samples.chunks_exact(channels);
        let pixels = match channels {
            1 => samples,
            _ => pixels.map(|pixel| pixel.first_chunk().map_or(pixel[0], from_rgb)).collect(),
        };
        Self { width, height, pixels }
    }
}

/// Converts a colour to grey with BT.601's weights, as OpenCV and JPEG do.
pub fn from_rgb(&[r, g, b]: &[u8; 3]) -> u8 {
    ((9798 * u32::from(r) + 19235 * u32::from(g) + 3735 * u32::from(b) + (1 << 14)) >> 15) as u8
}

/// Rounds a 16-bit sample to the nearest 8-bit one.
pub fn to_8_bits(sample: u16) -> u8 {
    ((u32::from(sample) + 128) / 257) as u8
}

/// Refuses an image that is too large to decode, before anything is allocated for it.
pub fn check_size(width: usize, height: usize, pixel_bytes: usize) -> Result<()> {
    let size = width.saturating_mul(height).saturating_mul(pixel_bytes);
    let announced = format!("its {width} by {height} pixels take {}", ByteSize(size as u64));
    let limit = ByteSize(MOST_IMAGE_BYTES as u64);
    ensure!(size <= MOST_IMAGE_BYTES, "{announced}, and the limit is {limit}");
    // A decoder would abort the process if it could not allocate, so the allocation is tried here.
    std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(size).context(announced)
}
