//! A worker for an architecture whose card and driver are not here. It only compiles.

use anyhow::{Context, anyhow};

use crate::backend::cuda::compile::Compiler;
use crate::backend::cuda::devices::for_architecture;
use crate::model::fault::DeviceError;
use crate::worker::protocol::{Inventory, Reply, Request};

#[derive(Default)]
pub(super) struct CompileOnly(Option<Compiler>);

impl CompileOnly {
    pub fn answer(&mut self, request: Request) -> Result<Reply, DeviceError> {
        Ok(match request {
            Request::Architecture(capability) => {
                let (device, _) = for_architecture(capability)?;
                Reply::Inventory(Inventory { devices: vec![device], libraries: Vec::new() })
            }
            Request::Open(device) => {
                let (device, (toolkit, nvrtc)) = for_architecture(device.compute_capability)?;
                self.0 = Some(Compiler::new(&toolkit, nvrtc, &device)?);
                Reply::Done
            }
            Request::Build(_, program) => {
                Reply::Built(self.0.as_ref().context("no device is open")?.build(&program)?)
            }
            Request::KeepOnly(_)
            | Request::ExpectLaunches
            | Request::Patience(_)
            | Request::Canary => Reply::Done,
            _ => return Err(anyhow!("this needs the card itself, so drop --arch").into()),
        })
    }
}
