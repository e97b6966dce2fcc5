//! Tells by its content what kind of file the user has given as an array, and reads it.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::picture::{self, Depth};
use super::{Array, npy, safetensors, text};
use crate::input::suggestion;

/// How many of an archive's names an error lists.
const MOST_LISTED: usize = 20;

pub(super) const PICKLE_ADVICE: &str = "it is a PyTorch file or a pickle, which only Python can read; \
    load it there, and save the tensor with `numpy.save(\"x.npy\", tensor.detach().cpu().numpy())` \
    or `safetensors.torch.save_file({\"x\": tensor.contiguous()}, \"x.safetensors\")`";

/// What a file leaves open about its array.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum FileKind {
    /// The file states its type and its shape.
    #[default]
    Typed,
    /// The array is the picture in grey, and the file can give other channels too.
    Picture,
    /// The numbers have no type of their own.
    Text { rows: usize, columns: usize },
    /// The user has called the file raw, though it is a `.npy` file or a table.
    NotRaw,
}

/// Which array to take from a file that may hold several.
pub struct Member<'a> {
    /// The value of the key `member`.
    pub given: Option<&'a str>,
    /// Without that key, a file gives its only array, or the one of this name.
    pub default: &'a str,
    /// The keys that the user could add, which an error may therefore name.
    pub keys: &'a [&'a str],
}

impl Member<'_> {
    pub(super) fn position(&self, names: &[&str]) -> Result<usize> {
        let name = self.given.unwrap_or(self.default);
        let only = (names.len() == 1 && self.given.is_none()).then_some(0);
        if let Some(position) = names.iter().position(|other| *other == name).or(only) {
            return Ok(position);
        }
        let more = if names.len() > MOST_LISTED { ", ..." } else { "" };
        let listed = names[..names.len().min(MOST_LISTED)].join(", ") + more;
        let hint = self.given.map(|name| suggestion(name, names.iter().copied()));
        match self.keys.contains(&"member") {
            _ if names.is_empty() => bail!("it holds no array"),
            true => bail!(
                "it has no array `{name}`; set `member` to one of: {listed}{}",
                hint.unwrap_or_default()
            ),
            false => bail!("it has {listed}; save the array as `{name}`, or in a file of its own"),
        }
    }
}

impl Array {
    /// Reads any kind of file that a user may give for an array.
    pub fn of_user_file(file: Vec<u8>, member: &Member) -> Result<(Self, FileKind)> {
        let array = match file[..] {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
                npy::decode(npy::member(&file, member)?)?
            }
            _ if safetensors::recognises(&file) => safetensors::decode(file, member)?,
            // The second pattern is a pickle's first frame, and the first is PyTorch's magic number.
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
        let (element, shape) = (graphrun_kernels::Element::U8.into(), vec![bytes.len()]);
        let kind = if is_readable { FileKind::NotRaw } else { FileKind::Typed };
        (Self { element, shape, bytes }, kind)
    }
}

fn is_binary(file: &[u8]) -> bool {
    !file.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
}
