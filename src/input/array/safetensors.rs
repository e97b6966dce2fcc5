//! Reads a tensor from a safetensors file: the header's length, a JSON header, and then the data.

use anyhow::{Context, Result, bail, ensure};
use graphrun_kernels::{DataType, Element};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::member::Member;
use super::types::Array;

const MOST_HEADER_BYTES: usize = 16 << 20;
const MOST_AXES: usize = 64;

#[derive(Deserialize)]
struct Tensor {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [usize; 2],
}

pub fn recognises(file: &[u8]) -> bool {
    matches!(file, [_, _, _, _, 0, 0, 0, 0, b'{', ..])
}

pub fn decode(mut file: Vec<u8>, member: &Member) -> Result<Array> {
    let (length, rest) = file.split_first_chunk().context("it is cut off")?;
    let length = u64::from_le_bytes(*length) as usize;
    ensure!(
        length <= MOST_HEADER_BYTES,
        "its safetensors header has {length} bytes, and the limit is {MOST_HEADER_BYTES}"
    );
    let (header, data) = rest.split_at_checked(length).context("it is cut off")?;
    let damaged = "its safetensors header is damaged";
    let mut tensors: IndexMap<String, &RawValue> =
        serde_json::from_slice(header).context(damaged)?;
    tensors.shift_remove("__metadata__");
    let chosen = member.position(&Vec::from_iter(tensors.keys().map(String::as_str)))?;
    let Tensor { dtype, shape, data_offsets: [start, end] } =
        serde_json::from_str(tensors[chosen].get()).context(damaged)?;
    let element = match (dtype.as_str(), Element::named(&dtype.to_lowercase().replace('_', ""))) {
        (_, Some(element)) => element.into(),
        ("BOOL", _) => Element::U8.into(),
        ("C64", _) => DataType::Complex(Element::F32),
        _ => bail!("it holds {dtype}, which graphrun lacks; save `tensor.float()` instead"),
    };
    // An empty tensor's other extents must not overflow a size either.
    let most =
        shape.iter().fold(element.size(), |size, &extent| size.saturating_mul(extent.max(1)));
    ensure!(
        shape.len() <= MOST_AXES && most <= 1 << 56,
        "a tensor may have at most {MOST_AXES} axes and 2^56 bytes"
    );
    let size = if shape.contains(&0) { 0 } else { most };
    ensure!(
        data.get(start..end).is_some_and(|bytes| bytes.len() == size),
        "its header announces {element} {shape:?}, which is {size} bytes, but the file lacks them"
    );
    file.truncate(8 + length + end);
    file.drain(..8 + length + start);
    file.shrink_to_fit();
    Ok(Array { element, shape, bytes: file })
}
