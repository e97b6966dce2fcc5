//! Reads and writes NumPy's `.npy` files.

use anyhow::{Context, Result, bail, ensure};
use graphrun_kernels::{Element, Layout};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself reads no longer header than this.
const LONGEST_HEADER: usize = 10_000;

/// Returns the type, the shape, and the elements as little-endian bytes in row-major order.
pub fn decode(mut bytes: Vec<u8>) -> Result<(Element, Vec<usize>, Vec<u8>)> {
    check_header(&bytes)?;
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
    let element: Element = serde_json::from_value(name.into()).ok().with_context(unsupported)?;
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
    Ok((element, shape, bytes))
}

pub fn encode(element: Element, shape: &[usize], mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    let mut header = Vec::new();
    let size = element.size();
    let name = format!("{}{:.1}{size}", if size == 1 { '|' } else { '<' }, element.to_string());
    let shape: Vec<_> = shape.iter().map(|&extent| extent as u64).collect();
    let options = WriteOptions::new_header_only().dtype(DType::Plain(name.parse()?));
    options.shape(&shape).writer(&mut header).write_header_only()?;
    bytes.reserve_exact(header.len());
    bytes.splice(..0, header);
    Ok(bytes)
}

/// Refuses a header that would harm npyz's parser. That parser allocates the announced length, takes
/// exponential time in nested brackets, and multiplies the extents without checking for overflow.
fn check_header(file: &[u8]) -> Result<()> {
    let (length, rest) = match file[MAGIC.len()..] {
        [1, _, a, b, ref rest @ ..] => (u32::from_le_bytes([a, b, 0, 0]) as usize, rest),
        [_, _, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]) as usize, rest),
        _ => bail!("its .npy header is damaged"),
    };
    ensure!(
        length <= LONGEST_HEADER,
        "its .npy header has {length} bytes, and the limit is {LONGEST_HEADER}"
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
