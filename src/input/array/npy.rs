//! Reads and writes NumPy's `.npy` files, and reads the members of `.npz` archives.

use std::io::{Cursor, Read};
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use graphrun_kernels::{DataType, Element, Field, Layout};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};

use super::member::{Member, PICKLE_ADVICE};
use super::types::Array;
use crate::input::encoding;

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself reads no longer header than this.
const LONGEST_HEADER: usize = 10_000;
/// The most bytes in one record, and in one member of an archive.
const MOST_RECORD_BYTES: usize = 1 << 20;
const MOST_MEMBER_BYTES: u64 = 16 << 30;

pub fn decode(mut bytes: Vec<u8>) -> Result<Array> {
    check_header(&bytes)?;
    let mut rest = &bytes[..];
    let header = NpyHeader::from_reader(&mut rest).context("its .npy header is damaged")?;
    let mut big_endian = Vec::new();
    let kind = data_type(&header.dtype(), 0, &mut big_endian).with_context(|| {
        format!(
            "it holds {}; save it as integers, floats or complex numbers, or as records of those",
            header.dtype().descr()
        )
    })?;
    let shape: Vec<_> = header.shape().iter().map(|&extent| extent as usize).collect();
    let size = shape.iter().fold(kind.size(), |size, &extent| size.saturating_mul(extent));
    ensure!(
        size == rest.len(),
        "its header announces {kind} {shape:?}, which is {size} bytes, but {} follow",
        rest.len()
    );
    bytes.drain(..bytes.len() - size);
    for number in big_endian {
        bytes.chunks_mut(kind.size()).for_each(|item| item[number.clone()].reverse());
    }
    if header.order() == Order::Fortran && size > 0 {
        let strides = header.strides().iter().map(|&stride| stride as usize);
        bytes = Layout { offset: 0, axes: shape.iter().copied().zip(strides).collect() }
            .gather(kind.size(), bytes);
    }
    Ok(Array { element: kind, shape, bytes })
}

/// Translates a type that lies `offset` bytes into an element, and notes where its big-endian
/// numbers are.
fn data_type(dtype: &DType, offset: usize, big_endian: &mut Vec<Range<usize>>) -> Option<DataType> {
    let size = dtype.num_bytes().filter(|size| (1..=MOST_RECORD_BYTES).contains(size))?;
    match dtype {
        DType::Plain(plain) => {
            let (letter, numbers) = match plain.type_char() {
                TypeChar::Int => ('i', 1),
                TypeChar::Uint | TypeChar::Bool => ('u', 1),
                TypeChar::Float => ('f', 1),
                TypeChar::Complex => ('f', 2),
                _ => return None,
            };
            let element = Element::named(&format!("{letter}{}", 8 * size / numbers))?;
            if plain.endianness() == Endianness::Big {
                let starts = (offset..offset + size).step_by(element.size());
                big_endian.extend(starts.map(|start| start..start + element.size()));
            }
            Some(if numbers == 2 { DataType::Complex(element) } else { element.into() })
        }
        DType::Array(length, item) => {
            let starts = (offset..offset + size).step_by(item.num_bytes()?);
            let item =
                starts.map(|start| data_type(item, start, big_endian)).reduce(Option::and)??;
            Some(DataType::Array(item.into(), *length as usize))
        }
        DType::Record(all) => {
            let (mut fields, mut at) = (Vec::new(), 0);
            for npyz::Field { name, dtype } in all {
                // NumPy writes padding as a field without a name.
                if !name.is_empty() {
                    let kind = data_type(dtype, offset + at, big_endian)?;
                    fields.push(Field { name: name.clone(), offset: at, kind });
                }
                at += dtype.num_bytes()?;
            }
            Some(DataType::Struct { fields, size })
        }
    }
}

fn dtype(kind: &DataType) -> Result<DType> {
    let plain = |letter: &str, size: usize| {
        Ok(DType::Plain(format!("{}{letter}{size}", if size == 1 { '|' } else { '<' }).parse()?))
    };
    match kind {
        DataType::Number(element) => plain(&element.to_string()[..1], element.size()),
        DataType::Complex(_) => plain("c", kind.size()),
        DataType::Vector(element, lanes, _) => {
            dtype(&DataType::Array(Box::new((*element).into()), *lanes))
        }
        DataType::Array(item, length) => Ok(DType::Array(*length as u64, dtype(item)?.into())),
        DataType::Struct { fields, size } => {
            let ends = fields.iter().skip(1).map(|next| next.offset).chain([*size]);
            let mut all = Vec::new();
            for (Field { name, offset, kind }, end) in fields.iter().zip(ends) {
                let inner = dtype(kind)?;
                let padding = end - offset - inner.num_bytes().unwrap_or(0);
                all.push(npyz::Field { name: name.clone(), dtype: inner });
                if padding > 0 {
                    let dtype = DType::Plain(format!("|V{padding}").parse()?);
                    all.push(npyz::Field { name: String::new(), dtype });
                }
            }
            Ok(DType::Record(all))
        }
    }
}

pub fn encode(kind: &DataType, shape: &[usize], mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    let mut header = Vec::new();
    let shape: Vec<_> = shape.iter().map(|&extent| extent as u64).collect();
    let options = WriteOptions::new_header_only().dtype(dtype(kind)?);
    options.shape(&shape).writer(&mut header).write_header_only()?;
    bytes.reserve_exact(header.len());
    bytes.splice(..0, header);
    Ok(bytes)
}

/// Takes a `.npy` file out of a `.npz` archive.
pub fn member(archive: &[u8], member: &Member) -> Result<Vec<u8>> {
    let mut archive =
        zip::ZipArchive::new(Cursor::new(archive)).context("the archive is damaged")?;
    let files =
        (0..archive.len()).map(|index| Ok(archive.by_index_raw(index)?.name()?.into_owned()));
    let files = files.collect::<Result<Vec<String>>>()?;
    let names = Vec::from_iter(files.iter().map(|file| file.strip_suffix(".npy").unwrap_or(file)));
    ensure!(!files.iter().any(|file| file.ends_with("data.pkl")), PICKLE_ADVICE);
    ensure!(
        !names.contains(&"[Content_Types].xml") && !names.contains(&"content.xml"),
        "it is a spreadsheet; save its sheet as CSV"
    );
    let index = member.position(&names)?;
    let name = names[index];
    let (file, mut bytes) = (archive.by_index(index)?, Vec::new());
    let size = file.size();
    ensure!(
        size <= MOST_MEMBER_BYTES,
        "`{name}` has {size} bytes, and the limit is {MOST_MEMBER_BYTES}"
    );
    file.take(size).read_to_end(&mut bytes).context("the archive is damaged")?;
    ensure!(bytes.starts_with(MAGIC), "its `{name}` is no .npy file; unpack the archive");
    Ok(bytes)
}

/// Refuses a header that would harm npyz's parser. That parser allocates the announced length, takes
/// exponential time in nested brackets, and multiplies the extents without checking for overflow.
fn check_header(file: &[u8]) -> Result<()> {
    const MOST_STEPS: u64 = 1 << 20;
    let (length, rest) = match file[MAGIC.len()..] {
        [1, _, a, b, ref rest @ ..] => (u32::from_le_bytes([a, b, 0, 0]) as usize, rest),
        [_, _, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]) as usize, rest),
        _ => bail!("its .npy header is damaged"),
    };
    ensure!(
        length <= LONGEST_HEADER,
        "its .npy header has {length} bytes, and the limit is {LONGEST_HEADER}"
    );
    let header = encoding::decode(&rest[..length.min(rest.len())]);
    let (mut depth, mut steps, mut quote) = (0_u32, 0_u64, None);
    for c in header.chars() {
        match (c, quote) {
            ('\'' | '"', None) => quote = Some(c),
            (_, Some(open)) if c == open => quote = None,
            ('(' | '[' | '{', None) => depth += 1,
            (')' | ']' | '}', None) => depth = depth.saturating_sub(1),
            _ => {}
        }
        steps = steps.saturating_add(3_u64.saturating_pow(depth));
    }
    ensure!(
        steps <= MOST_STEPS && !header.contains('\\'),
        "its records are nested too deeply, or its header is damaged"
    );
    let product = |tuple: &str| {
        let numbers = tuple.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<f64>);
        numbers.map(|number| number.max(1.0)).product::<f64>()
    };
    ensure!(
        header.split(['(', '[']).all(|tuple| product(tuple) <= 2f64.powi(56)),
        "its header announces more than 2^56 bytes, which is the limit"
    );
    Ok(())
}
