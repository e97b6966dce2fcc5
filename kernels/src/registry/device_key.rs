//! The part of a key that stands for a device and its compiler.

use graphrun_graph::Key;

use crate::model::device::{Device, SETTINGS_LABEL};

pub(super) fn with_device(key: Key, device: &Device) -> Key {
    let parts = device.unmasked_identity().into_iter().zip(device.identity());
    parts.fold(key, |key, ((label, value), (_, masked))| match label {
        SETTINGS_LABEL => key.masked(label, value, masked),
        _ => key.text(label, value),
    })
}
