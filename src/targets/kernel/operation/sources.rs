//! Reads the sources that are compiled into graphrun.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::{BUNDLED, Source, WithBundled};
use parking_lot::Mutex;

/// Returns a bundled source with its headers. Each source is gathered only once.
pub fn bundled(name: &'static str) -> Result<Arc<Source>> {
    static GATHERED: Mutex<BTreeMap<&str, Arc<Source>>> = Mutex::new(BTreeMap::new());
    let mut gathered = GATHERED.lock();
    let gather = || {
        Source::gather(&Path::new(BUNDLED).join(name), &[], &[], &WithBundled(None)).map(Arc::new)
    };
    let source = gathered.get(name).cloned().map_or_else(gather, Ok)?;
    Ok(Arc::clone(gathered.entry(name).or_insert(source)))
}
