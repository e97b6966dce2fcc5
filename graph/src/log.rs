//! A file of checksummed entries, which is appended to. Reading ends at the first entry that a kill
//! has cut short, or that is damaged.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use graphrun_cache::Digest;
use parking_lot::Mutex;

const MAGIC: &[u8] = b"graphrun log 2\n";
/// An entry starts with its kind, its length and its checksum.
const HEADER: usize = 1 + 8 + 32;

#[derive(Default)]
pub(crate) struct Log {
    path: PathBuf,
    /// The file once it is open for writing, and the end of its last whole entry.
    end: Mutex<(Option<File>, u64)>,
}

impl Log {
    /// Gives `take` the kind and the bytes of each entry, until it returns `None`.
    pub fn read(path: &Path, mut take: impl FnMut(u8, Vec<u8>) -> Option<()>) -> Self {
        let mut end = 0;
        let mut read = || -> Option<()> {
            let (mut file, mut magic) = (File::open(path).ok()?, [0; MAGIC.len()]);
            file.read_exact(&mut magic).ok().filter(|()| magic == MAGIC)?;
            let size = file.metadata().ok()?.len();
            end = MAGIC.len() as u64;
            loop {
                let mut header = [0; HEADER];
                file.read_exact(&mut header).ok()?;
                let length = Some(u64::from_le_bytes(*header[1..].first_chunk()?))
                    .filter(|length| *length <= size)?;
                let mut bytes = vec![0; length as usize];
                file.read_exact(&mut bytes)
                    .ok()
                    .filter(|()| header == Self::header(header[0], &bytes)[..])?;
                take(header[0], bytes)?;
                end += HEADER as u64 + length;
            }
        };
        read();
        Self { path: path.into(), end: (None, end).into() }
    }

    fn header(kind: u8, bytes: &[u8]) -> Vec<u8> {
        [&[kind][..], &(bytes.len() as u64).to_le_bytes(), Digest::of(bytes).as_bytes()].concat()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn len(&self) -> u64 {
        self.end.lock().1
    }

    /// The caller must hold the project's lock.
    pub fn append(&self, kind: u8, bytes: &[u8]) -> io::Result<()> {
        let (file, end) = &mut *self.end.lock();
        let file = match file {
            Some(file) => file,
            None => {
                let opened =
                    File::options().write(true).create(true).truncate(false).open(&self.path)?;
                opened.set_len(*end)?;
                file.insert(opened)
            }
        };
        let entry =
            [if *end == 0 { MAGIC } else { &[] }, &Self::header(kind, bytes), bytes].concat();
        file.write_all_at(&entry, *end)?;
        *end += entry.len() as u64;
        Ok(())
    }

    /// Replaces the whole file at once.
    pub fn replace(&mut self, entries: &[(u8, Vec<u8>)]) -> io::Result<()> {
        let new = Self { path: self.path.with_extension("new"), ..Self::default() };
        entries.iter().try_for_each(|(kind, bytes)| new.append(*kind, bytes))?;
        fs::rename(&new.path, &self.path)?;
        self.end = new.end;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(path: &Path) -> (Log, Vec<Vec<u8>>) {
        let mut all = Vec::new();
        (Log::read(path, |_, bytes| Some(_ = all.push_mut(bytes))), all)
    }

    #[test]
    fn a_log_that_is_cut_anywhere_keeps_its_whole_entries_and_goes_on() {
        let folder = tempfile::tempdir().unwrap();
        let (path, written) = (folder.path().join("log"), [&b"first"[..], b"", b"third"]);
        let log = entries(&path).0;
        let ends = written.map(|bytes| log.append(1, bytes).map(|()| log.len()).unwrap());
        let whole = fs::read(&path).unwrap();
        for cut in 0..=whole.len() {
            fs::write(&path, &whole[..cut]).unwrap();
            entries(&path).0.append(1, b"later").unwrap();
            let kept = ends.iter().filter(|end| **end <= cut as u64).count();
            assert_eq!(entries(&path).1, [&written[..kept], &[b"later"]].concat());
        }
    }
}
