//! The machine on which a whole program is built and timed.

use std::fs;
use std::sync::LazyLock;

use graphrun_graph::Key;

use crate::results::DeviceInfo;

static PROCESSOR: LazyLock<String> = LazyLock::new(|| {
    let fields = |names: &[&str]| {
        Vec::from_iter(names.iter().filter_map(|name| field("/proc/cpuinfo", name)))
    };
    // Only some architectures give a model's name. Arm gives numbers, and POWER and RISC-V other keys.
    fields(&["model name"]).pop().unwrap_or_else(|| {
        let others = fields(&["CPU implementer", "CPU part", "cpu", "uarch"]);
        format!("{} {}", std::env::consts::ARCH, others.join(" ")).trim().into()
    })
});

pub fn describe() -> DeviceInfo {
    let (name, (vendor, platform, driver)) = (PROCESSOR.clone(), Default::default());
    let compute_units = std::thread::available_parallelism().map_or(1, |count| count.get() as u32);
    DeviceInfo { name, kind: "cpu".into(), vendor, platform, driver, compute_units }
}

/// Adds the processor to a build's key, since a compiler's flags may ask for its own instructions.
pub fn add_processor(key: Key) -> Key {
    key.text("processor", &*PROCESSOR)
}

/// Adds the machine to the key of a timed action, since a shared cache must not lend one machine's
/// times to another. graphrun cannot tell whether the program uses a GPU, so NVIDIA's cards count too.
pub fn add_to(key: Key) -> Key {
    let cards = fs::read_dir("/proc/driver/nvidia/gpus").into_iter().flatten().flatten();
    let mut cards =
        Vec::from_iter(cards.filter_map(|card| field(card.path().join("information"), "Model")));
    cards.sort();
    cards.extend(field("/proc/driver/nvidia/version", "NVRM version"));
    add_processor(key).text("cores", describe().compute_units).text("GPUs", cards.join(", "))
}

/// The value of the first line `name: value` in a file of the operating system.
fn field(path: impl AsRef<std::path::Path>, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(label, _)| label.trim() == name).map(|(_, value)| value.trim().into())
}
