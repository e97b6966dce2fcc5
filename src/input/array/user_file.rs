//! Tells by its content what kind of file the user has given as an array, and reads it.

use anyhow::{Result, bail};
use graphrun_kernels::Element;

use super::member::{Member, PICKLE_ADVICE};
use super::picture::{self, Depth};
use super::types::{Array, FileKind};
use super::{npy, safetensors, text};

impl Array {
    /// Reads any kind of file that a user may give for an array.
    pub fn of_user_file(file: Vec<u8>, member: &Member) -> Result<(Self, FileKind)> {
        let array = match file[..] {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
                npy::decode(npy::member(&file, member)?)?
            }
            _ if safetensors::recognises(&file) => safetensors::decode(file, member)?,
            // These are PyTorch's old magic number, and a pickle's first frame.
            [0x80, 2, 0x8a, 0x0a, ..] | [0x80, 4 | 5, 0x95, ..] => bail!(PICKLE_ADVICE),
            _ if member.given.is_some() => {
                bail!("only .npz and safetensors files have members; drop `member`")
            }
            _ if file.starts_with(npy::MAGIC) => npy::decode(file)?,
            _ if picture::recognises(&file) => {
                return Ok((Self::of_picture(&file, 1)?, FileKind::Picture));
            }
            _ if text::recognises(&file) => return text::decode(&file),
            [] => bail!("it is empty"),
            _ => bail!(
                "it is no NumPy or safetensors file, no table of numbers, and no JPEG, PNG or PNM \
                 picture; save it as one of those{}",
                match member.keys.contains(&"raw") && is_binary(&file) {
                    true => ", or set `raw = true` if it holds just the buffer's bytes",
                    false => "",
                }
            ),
        };
        Ok((array, FileKind::Typed))
    }

    /// Reads a picture at its own depth, as grey, grey and alpha, RGB or RGBA.
    pub fn of_picture(file: &[u8], channels: usize) -> Result<Self> {
        picture::decode(file, channels, Depth::Own)
    }

    /// Takes a file's bytes as they are.
    pub fn of_raw_file(bytes: Vec<u8>) -> (Self, FileKind) {
        let is_readable = bytes.starts_with(npy::MAGIC) || text::ends_in_numbers(&bytes);
        let (element, shape) = (Element::U8.into(), vec![bytes.len()]);
        let kind = if is_readable { FileKind::NotRaw } else { FileKind::Typed };
        (Self { element, shape, bytes }, kind)
    }
}

fn is_binary(file: &[u8]) -> bool {
    let has_mark = encoding_rs::Encoding::for_bom(file).is_some();
    !has_mark && !file.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
}
