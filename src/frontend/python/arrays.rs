//! The arrays of a call from Python. Each is read when the first variant names it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use graphrun_cache::Digest;
use graphrun_kernels::MappedFile;
use parking_lot::Mutex;
use rayon::prelude::*;
use serde_json::json;

use super::caller::ask;
use super::request::{RequestArray, Snapshot};
use crate::input::{ArrayType, Place, Values};
use crate::recipe::Context;
use crate::sweep::{ArrayFile, Data, FileName};

/// A snapshot is hashed in pieces of this many bytes, side by side.
const PIECE: usize = 4 << 20;

pub struct Arrays<'a> {
    cx: &'a Context<'a>,
    socket: &'a Path,
    place: &'a Place,
    by_file: Mutex<HashMap<String, Arc<Data>>>,
}

impl<'a> Arrays<'a> {
    pub fn new(cx: &'a Context<'a>, socket: &'a Path, place: &'a Place) -> Self {
        Self { cx, socket, place, by_file: Mutex::default() }
    }

    pub fn get(&self, RequestArray { file, snapshot }: &RequestArray) -> Result<Arc<Data>> {
        let mut by_file = self.by_file.lock();
        if let Some(data) = by_file.get(file) {
            return Ok(Arc::clone(data));
        }
        let name = FileName { path: file.clone(), place: self.place.clone() };
        let mut data = ArrayFile::plain(name, "").read(self.cx, &Values::new())?;
        if let Some((snapshot, empty)) = snapshot.as_ref().zip(data.as_given()) {
            let kind = ArrayType { element: empty.element.clone(), shape: vec![snapshot.elements] };
            let digest = snapshot.digest.map_or_else(|| self.hash(snapshot), Ok)?;
            let id = Digest::of_value(&("snapshot", &kind.element, digest));
            data = Data::shared(id, snapshot.path.clone(), kind);
        }
        by_file.insert(file.clone(), Arc::clone(&data));
        Ok(data)
    }

    /// Takes a snapshot's digest, and leaves it with the package for later calls.
    fn hash(&self, Snapshot { path, .. }: &Snapshot) -> Result<Digest> {
        let _busy = self.cx.busy()?;
        let file =
            MappedFile::open(path).with_context(|| format!("cannot map {}", path.display()))?;
        let pieces: Vec<_> = file.par_chunks(PIECE).map(Digest::of).collect();
        let digest = Digest::of_value(&pieces);
        ask::<()>(self.socket, &json!({ "hashed": path, "digest": digest }))?;
        Ok(digest)
    }
}
