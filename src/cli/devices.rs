//! `graphrun devices`.

use anyhow::Result;
use bytesize::ByteSize;
use graphrun_kernels::Device;
use graphrun_kernels::worker::Worker;
use serde_json::json;

use super::executor::ExecutorArgs;
use super::output::{say, say_json};
use crate::input::error::Exit;
use crate::input::formula::device_values;
use crate::results::text::table;

/// Lists the OpenCL devices, and marks the one that `make` would use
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
        let devices = Worker::start(&self.executor.resolve()?.launcher()?)?.inventory()?.devices;
        let chosen = Device::select(
            &devices,
            self.device.as_deref().filter(|selector| !selector.is_empty()),
        )?;
        if json {
            let devices: Vec<_> = devices.iter().map(device_values).collect();
            return say_json(&json!({ "devices": devices, "chosen": chosen })).map(|()| Exit::Done);
        }
        let mut rows =
            vec![["", "", "type", "name", "driver", "units", "memory"].map(String::from).to_vec()];
        rows.extend(devices.into_iter().enumerate().map(|(index, device)| {
            let mark = if index == chosen { "*" } else { "" };
            let (units, memory) =
                (device.compute_units.to_string(), ByteSize(device.global_memory).to_string());
            vec![
                mark.into(),
                index.to_string(),
                device.kind.name().into(),
                device.name,
                device.driver,
                units,
                memory,
            ]
        }));
        say(table("", &rows))?;
        Ok(Exit::Done)
    }
}
