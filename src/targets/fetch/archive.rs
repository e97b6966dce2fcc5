//! Reads zip and tar archives into a tree. The format is recognised by content, never by file name.

use std::cell::Cell;
use std::fs;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use graphrun_cache::Store;
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};
use tar::EntryType;

use super::download::LARGEST_DOWNLOAD;
use super::tree::{
    Allowance, Builder, Fetched, LONGEST_NAME, OutwardLinks, check_count, too_large,
};
use crate::input::name_to_text;
use crate::recipe::Listing;

/// Any archive may expand to this size, and a large one to `MOST_EXPANSION` times its own.
const ALWAYS_ALLOWED: ByteSize = ByteSize::mib(256);
const MOST_EXPANSION: u64 = 100;
/// The tar reader holds an entry's long names and attributes in memory.
const LARGEST_TAR_HEADER: u64 = 1 << 20;
const LARGEST_XZ_DICTIONARY_KIB: u32 = 512 << 10;
const TAR_BLOCK: usize = 512;

/// Opens a zip or tar archive, or a single compressed file.
pub fn unpack(archive: &Path, store: &Store) -> Result<Fetched> {
    let size = archive.metadata()?.len();
    let limit =
        ByteSize(size.saturating_mul(MOST_EXPANSION)).clamp(ALWAYS_ALLOWED, LARGEST_DOWNLOAD);
    let open = || fs::File::open(archive).map(BufReader::new);
    let mut file = open()?;
    let head = file.fill_buf()?;
    // A tar archive starts with a file's name, which could look like anything.
    if !is_tar(head) && matches!(head, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..]) {
        return read_zip(file, store, limit).map(Fetched::Tree);
    }
    refuse_a_swarm(decompressed(file)?)?;
    read_decompressed(decompressed(open()?)?, store, limit)
}

fn decompressed(mut file: BufReader<fs::File>) -> Result<Box<dyn Read>> {
    Ok(match file.fill_buf()? {
        head if is_tar(head) => Box::new(file),
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(file, true, LARGEST_XZ_DICTIONARY_KIB))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(ZstdFrames(Some(StreamingDecoder::new(file)?))),
        _ => bail!("it is not zip, tar, gzip, bzip2, xz or zstd; remove `unpack = true`"),
    })
}

/// Refuses a tar archive with too many tiny entries. Counting them is far quicker than storing
/// them. The count stops early if the entries are not tiny.
pub fn refuse_a_swarm(stream: impl Read) -> Result<()> {
    const TINY: u64 = 4096;
    let (mut count, mut bytes) = (0, 0_u64);
    // Other errors are ignored here, since unpacking reports them.
    let _ = each_tar_entry(stream, |entry| {
        count += 1;
        bytes = bytes.saturating_add(entry.size());
        ensure!(bytes <= TINY * (count as u64).max(1000), "they are not tiny");
        check_count(count)
    });
    check_count(count)
}

fn read_decompressed(mut stream: impl Read, store: &Store, limit: ByteSize) -> Result<Fetched> {
    let mut head = Vec::new();
    stream.by_ref().take(TAR_BLOCK as u64).read_to_end(&mut head)?;
    let is_tar = is_tar(&head);
    let stream = Cursor::new(head).chain(stream);
    if is_tar {
        return read_tar(stream, store, limit, OutwardLinks::Refuse).map(Fetched::Tree);
    }
    let remaining = Cell::new(limit.as_u64());
    let excess = too_large(limit);
    Ok(Fetched::File(store.put_stream(&mut Limited {
        stream,
        remaining: &remaining,
        excess,
    })??))
}

/// Recognises a tar archive by its header's checksum, since old tar formats have no magic number.
fn is_tar(head: &[u8]) -> bool {
    head.get(..TAR_BLOCK).map(tar::Header::from_byte_slice).is_some_and(|stated| {
        let mut computed = stated.clone();
        computed.set_cksum();
        stated.cksum().ok() == computed.cksum().ok()
    })
}

pub fn read_tar(
    stream: impl Read,
    store: &Store,
    limit: ByteSize,
    outward: OutwardLinks,
) -> Result<Listing> {
    let mut tree = Builder::new(store, limit);
    each_tar_entry(stream, |entry| {
        let size = entry.size();
        let name = name_to_text(entry.path()?.as_ref());
        let target = name_to_text(entry.link_name()?.unwrap_or_default().as_ref());
        match entry.header().entry_type() {
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse
                if !name.ends_with('/') =>
            {
                tree.file(&name, entry.header().mode().unwrap_or(0), size, entry)?;
            }
            EntryType::Symlink if size == 0 => tree.symbolic_link(&name, &target)?,
            EntryType::Link => tree.hard_link(&name, &target)?,
            // A global header's name has no meaning, and GNU tar makes it absolute, so it is not
            // checked.
            EntryType::XGlobalHeader => tree.other("", size)?,
            _ => tree.other(&name, size)?,
        }
        Ok(())
    })?;
    tree.finish(outward)
}

/// Unpacks a tar archive into a folder, within the limits for the largest download. The compression
/// ratio is not limited, since results such as an array of zeros compress extremely well.
pub fn unpack_tar_in(stream: impl Read, folder: &Path) -> Result<()> {
    let mut allowance = Allowance::new(LARGEST_DOWNLOAD);
    each_tar_entry(stream, |entry| {
        allowance.spend(entry.size())?;
        entry.unpack_in(folder)?;
        Ok(())
    })
}

fn each_tar_entry<R: Read>(
    stream: R,
    mut visit: impl FnMut(&mut tar::Entry<Limited<R>>) -> Result<()>,
) -> Result<()> {
    let remaining = Cell::new(LARGEST_TAR_HEADER);
    let excess = format!("a header in it is larger than {}", ByteSize(LARGEST_TAR_HEADER));
    let mut archive = tar::Archive::new(Limited { stream, remaining: &remaining, excess });
    for entry in archive.entries()? {
        let mut entry = entry?;
        remaining.set(entry.size().saturating_add(LARGEST_TAR_HEADER));
        visit(&mut entry)?;
        remaining.set(remaining.get().min(LARGEST_TAR_HEADER));
    }
    Ok(())
}

fn read_zip(file: BufReader<fs::File>, store: &Store, limit: ByteSize) -> Result<Listing> {
    let mut archive = zip::ZipArchive::new(file)?;
    // A zip states all its sizes at once, so an excess is refused before anything is written.
    check_count(archive.len())?;
    let stated = archive.decompressed_size().unwrap_or(0);
    Allowance::new(limit).spend(stated.try_into().unwrap_or(u64::MAX))?;
    let mut tree = Builder::new(store, limit);
    for index in 0..archive.len() {
        let entry = archive
            .by_index(index)
            .with_context(|| format!("cannot read its entry {}", index + 1))?;
        // Most tools write UTF-8 without saying so, and some on Windows write backslashes.
        let name = match str::from_utf8(entry.name_raw()) {
            Ok(name) => name.replace('\\', "/"),
            Err(_) => entry.name()?.replace('\\', "/"),
        };
        if entry.is_dir() {
            tree.other(&name, 0)?;
        } else if entry.is_symlink() {
            let target = io::read_to_string(entry.take(LONGEST_NAME as u64 + 1))?;
            tree.symbolic_link(&name, &target)?;
        } else {
            tree.file(&name, entry.unix_mode().unwrap_or(0), entry.size(), entry)?;
        }
    }
    tree.finish(OutwardLinks::Refuse)
}

/// A stream that fails once more than `remaining` bytes have been read.
struct Limited<'a, R> {
    stream: R,
    remaining: &'a Cell<u64>,
    excess: String,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        let left = self.remaining.get().checked_sub(count as u64);
        self.remaining.set(left.ok_or_else(|| io::Error::other(self.excess.as_str()))?);
        Ok(count)
    }
}

/// Reads all frames of a zstd file. The decoder by itself stops after the first.
struct ZstdFrames<R: BufRead>(Option<StreamingDecoder<R, FrameDecoder>>);

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(frame) = &mut self.0 {
            let count = frame.read(buffer)?;
            if count > 0 || buffer.is_empty() || frame.get_mut().fill_buf()?.is_empty() {
                return Ok(count);
            }
            let next = self.0.take().map(|frame| StreamingDecoder::new(frame.into_inner()));
            self.0 = next.transpose().map_err(io::Error::other)?;
        }
        Ok(0)
    }
}

/// The paths of the files in an archive.
pub fn names_in_archive(archive: &Path, store: &Store) -> Result<Vec<String>> {
    Ok(match unpack(archive, store)? {
        Fetched::Tree(files) => files.into_keys().collect(),
        Fetched::File(_) => Vec::new(),
    })
}
