//! The part of a key that stands for a device and its compiler.

use graphrun_graph::Key;

use crate::model::device::Device;

pub(super) fn with_device(key: Key, device: &Device) -> Key {
    device.identity().into_iter().fold(key, |key, (label, value)| key.text(label, value))
}
