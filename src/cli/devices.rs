//! `graphrun devices`.

use anyhow::Result;
use bytesize::ByteSize;
use graphrun_kernels::worker::Worker;
use graphrun_kernels::{Device, Language};
use serde_json::{Value, json};

use super::executor::ExecutorArgs;
use super::output::answer;
use crate::input::{Exit, device_values};
use crate::recipe::tell;
use crate::results::table;

/// Lists the devices with their back ends, and marks those that `make` would use
#[derive(clap::Args)]
#[command(after_help = "Example:\n  graphrun devices --json")]
pub struct DevicesArgs {
    /// The device to mark: gpu, cpu, an index or part of a name
    #[arg(long, env = "GRAPHRUN_DEVICE", value_name = "SELECTOR")]
    device: Option<String>,

    #[command(flatten)]
    executor: ExecutorArgs,
}

impl DevicesArgs {
    pub fn run(&self, json: bool) -> Result<Exit> {
        let launcher = self.executor.resolve()?.launcher()?;
        let selector = self.device.as_deref().filter(|text| !text.is_empty());
        let list = |language| anyhow::Ok(Worker::start(&launcher)?.inventory(language)?.devices);
        let (opencl, cuda) = (list(Language::OpenCl)?, list(Language::Cuda));
        let has_nvidia = opencl.iter().any(|device| device.compute_capability > 0);
        if let (Err(error), true) = (&cuda, has_nvidia) {
            tell(format!("warning: {error:#}"));
        }
        let cuda = cuda.unwrap_or_default();
        let chosen = [&opencl, &cuda].map(|devices| Device::select(devices, selector));
        if let [Err(error), Err(_)] = chosen {
            return Err(error);
        }
        let chosen = chosen.map(Result::ok);
        // A card that both back ends reach is listed once.
        let mut rows: Vec<Row> = Vec::new();
        for (devices, chosen) in [&opencl, &cuda].into_iter().zip(chosen) {
            for (index, device) in devices.iter().enumerate() {
                let is_same = |row: &Row| {
                    device.language == Language::Cuda && row.device.lock() == device.lock()
                };
                let position = rows.iter().position(is_same).unwrap_or(rows.len());
                rows.extend((position == rows.len()).then(|| Row {
                    device,
                    index,
                    is_chosen: false,
                    languages: Vec::new(),
                }));
                rows[position].languages.push(device.language);
                rows[position].is_chosen |= chosen == Some(index);
            }
        }
        let chosen = chosen[0].or(rows.iter().position(|row| row.is_chosen));
        let object =
            json!({ "devices": Vec::from_iter(rows.iter().map(Row::json)), "chosen": chosen });
        let header = ["", "", "type", "name", "driver", "units", "memory", "back ends"];
        let mut cells = vec![header.map(String::from).to_vec()];
        cells.extend(rows.iter().map(Row::cells));
        answer(json, &object, table("", &cells))?;
        Ok(Exit::Done)
    }
}

struct Row<'a> {
    device: &'a Device,
    /// The device's position in the list of its first back end.
    index: usize,
    is_chosen: bool,
    languages: Vec<Language>,
}

impl Row<'_> {
    fn json(&self) -> Value {
        let mut object = json!(device_values(self.device));
        object["backends"] = json!(self.languages);
        object
    }

    fn cells(&self) -> Vec<String> {
        let Self { device, index, is_chosen, languages } = self;
        vec![
            if *is_chosen { "*" } else { "" }.into(),
            index.to_string(),
            device.kind.name().into(),
            device.name.clone(),
            device.driver.clone(),
            device.compute_units.to_string(),
            ByteSize(device.global_memory).to_string(),
            Vec::from_iter(languages.iter().map(Language::to_string)).join(", "),
        ]
    }
}
