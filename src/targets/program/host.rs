//! The machine on which a whole program is timed.

use std::fs;
use std::sync::LazyLock;

use anyhow::Result;
use graphrun_graph::Key;

use crate::recipe::devices::{depend_on_machine, keyed_driver_variables};
use crate::recipe::files::Files;
use crate::results::DeviceInfo;

static PROCESSOR: LazyLock<Option<String>> = LazyLock::new(|| field("/proc/cpuinfo", "model name"));

pub fn describe() -> DeviceInfo {
    let (vendor, platform, driver) = Default::default();
    let name = PROCESSOR.clone().unwrap_or("the host".into());
    let compute_units = std::thread::available_parallelism().map_or(1, |count| count.get() as u32);
    DeviceInfo { name, kind: "cpu".into(), vendor, platform, driver, compute_units }
}

/// Adds the machine to a timing's key, since a shared cache must not lend one machine's times to
/// another. graphrun cannot tell whether the program uses a GPU, so NVIDIA's cards count too.
pub fn add_to(key: Key, files: &Files) -> Result<Key> {
    depend_on_machine(files)?;
    let DeviceInfo { name, compute_units, .. } = describe();
    let cards = fs::read_dir("/proc/driver/nvidia/gpus").into_iter().flatten().flatten();
    let mut cards =
        Vec::from_iter(cards.filter_map(|card| field(card.path().join("information"), "Model")));
    cards.sort();
    cards.extend(field("/proc/driver/nvidia/version", "NVRM version"));
    let key =
        key.text("processor", name).text("cores", compute_units).text("GPUs", cards.join(", "));
    let variables = keyed_driver_variables().iter();
    Ok(variables.fold(key, |key, (name, digest)| key.content(format!("variable {name}"), *digest)))
}

/// The value of the first line `name: value` in a file of the operating system.
fn field(path: impl AsRef<std::path::Path>, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(own, _)| own.trim() == name).map(|(_, value)| value.trim().into())
}
