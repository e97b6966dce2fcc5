//! Reads the Netpbm image formats, `P1` to `P7`.
//!
//! The `image` crate reads them too, but it is slow to build, so only the tests use it, to check
//! this reader. The light `zune-ppm` lacks the formats `P1` to `P3`.

use anyhow::{Context, Result, ensure};

use super::grey::{self, GreyImage};

const DAMAGED_HEADER: &str = "its PNM header is damaged";
const DAMAGED_PIXELS: &str = "its pixels are damaged, or fewer than its header announces";

/// Reads a file that starts with `P` and a digit from 1 to 7.
pub fn decode(file: &[u8]) -> Result<GreyImage> {
    let (kind, mut text) = (file[1], Text(&file[2..]));
    let [width, height, channels, max] = text.header(kind).context(DAMAGED_HEADER)?;
    ensure!((1..=4).contains(&channels) && (1..=0xffff).contains(&max), DAMAGED_HEADER);
    let sample_bytes = if max > 0xff { 2 } else { 1 };
    grey::check_size(width, height, channels * sample_bytes)?;

    let count = width * height * channels;
    let scale = scale_table(max);
    let scaled = |sample: usize| scale[sample.min(max)];
    let mut samples = Vec::with_capacity(count);
    match kind {
        // In the two bitmap formats, 1 is black.
        b'1' => {
            let bits = text.0.iter().filter(|&&byte| !is_space(byte));
            let bits = bits.map_while(|&byte| char::from(byte).to_digit(2));
            samples.extend(bits.take(count).map(|bit| scaled(1 - bit as usize)));
        }
        b'4' => {
            for row in text.0.chunks_exact(width.div_ceil(8).max(1)).take(height) {
                let bits = (0..width).map(|x| row[x / 8] >> (7 - x % 8) & 1);
                samples.extend(bits.map(|bit| scaled(1 - usize::from(bit))));
            }
        }
        b'2' | b'3' => samples.extend((0..count).map_while(|_| text.number()).map(scaled)),
        _ if max == 0xff => samples.extend(&text.0[..count.min(text.0.len())]),
        _ => {
            let big_endian = |bytes: &[u8]| bytes.iter().fold(0, |sum, &b| sum << 8 | b as usize);
            samples
                .extend(text.0.chunks_exact(sample_bytes).take(count).map(big_endian).map(scaled));
        }
    }
    ensure!(samples.len() == count, DAMAGED_PIXELS);
    Ok(GreyImage::from_samples(width, height, channels, samples))
}

/// The 8-bit value of each sample from 0 to `max`. Samples of two bytes are scaled to 16 bits
/// first, so that they are rounded like those of a PNG image.
fn scale_table(max: usize) -> Vec<u8> {
    let scale = |sample: usize, full: f32| (sample as f32 * (full / max as f32)).round();
    let entry = |sample| match max {
        ..=0xff => scale(sample, 255.0) as u8,
        _ => grey::to_8_bits(scale(sample, 65535.0) as u16),
    };
    (0..=max).map(entry).collect()
}

/// Netpbm counts the vertical tab as white space, and Rust does not.
fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}

/// The part of a file that has not been read yet.
struct Text<'a>(&'a [u8]);

impl Text<'_> {
    /// Reads the width, the height, the number of channels and the largest value of a sample.
    fn header(&mut self, kind: u8) -> Option<[usize; 4]> {
        match kind {
            b'1' | b'4' => Some([self.number()?, self.number()?, 1, 1]),
            b'2' | b'5' => Some([self.number()?, self.number()?, 1, self.number()?]),
            b'3' | b'6' => Some([self.number()?, self.number()?, 3, self.number()?]),
            _ => {
                const NAMES: [&[u8]; 4] = [b"WIDTH", b"HEIGHT", b"DEPTH", b"MAXVAL"];
                let mut values = [None; 4];
                while let Some(word) = Some(self.word()?).filter(|word| word != b"ENDHDR") {
                    if let Some(index) = NAMES.iter().position(|&name| name == word) {
                        values[index] = self.number();
                    }
                }
                Some([values[0]?, values[1]?, values[2]?, values[3]?])
            }
        }
    }

    fn number(&mut self) -> Option<usize> {
        str::from_utf8(&self.word()?).ok()?.parse::<u32>().ok().map(|number| number as usize)
    }

    /// Reads the next word, and the one byte of white space that ends it. A comment runs from `#`
    /// through the end of its line, and may stand even in the middle of a word.
    fn word(&mut self) -> Option<Vec<u8>> {
        let (mut word, mut in_comment) = (Vec::new(), false);
        while let Some(&byte) = self.0.split_off_first() {
            if in_comment || byte == b'#' {
                in_comment = !matches!(byte, b'\n' | b'\r');
            } else if !is_space(byte) {
                word.push(byte);
            } else if !word.is_empty() {
                break;
            }
        }
        (!word.is_empty()).then_some(word)
    }
}
