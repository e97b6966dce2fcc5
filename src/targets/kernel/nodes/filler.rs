//! Keeps the binary of the kernel that poisons local memory, so that it is compiled once for a
//! device and not once in every worker. It is no node, since no target asks for it.

use graphrun_cache::{Digest, Record, Store};
use graphrun_kernels::worker::Worker;
use graphrun_kernels::{Binary, Device, DeviceError};

/// Gives a worker the stored binary, or stores the one that the worker compiles.
pub(super) fn install(
    store: &Store,
    device: &Device,
    worker: &mut Worker,
) -> Result<(), DeviceError> {
    // Raise the number whenever a back end's filling kernel changes.
    let key = Digest::of_value(&("fill local 1", device.identity()));
    let stored = store.record(key).and_then(|record| Binary::from_bytes(&record.payload));
    if let Some(binary) = worker.load_filler(stored)? {
        let record =
            Record { kind: "filler".into(), payload: binary.to_bytes(), blobs: Vec::new() };
        store.put_record(key, &record)?;
    }
    Ok(())
}
