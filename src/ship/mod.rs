//! Turns a target's winners into a dispatcher, which an application calls with any size.
//!
//! For each folder of results (`folders`), and each case of problems that differ only in numbers
//! (`problems`),
//!
//! 1. `selection` times every winner on every problem, and keeps a few;
//! 2. `range_search` finds the `range` of values for which each such `candidate` is right;
//! 3. `coverage` adds fallbacks for the awkward `samples` that remain;
//! 4. `assembly` writes the variants as formulas, with their programs.
//!
//! `header` generates `NAME.h` from the result. Python and Rust read it as JSON.

mod assembly;
mod candidate;
mod case_summary;
mod coverage;
mod folders;
mod header;
mod problems;
mod range;
mod range_search;
mod samples;
mod selection;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use graphrun_kernels::{Dispatcher, Function, TunedDevice};

pub use self::folders::Part as Shipped;
pub use self::header::{TITLE as HEADER_TITLE, header};
use crate::make::{MakeRequest, RunSummary};
use crate::recipe::Progress;

/// Joins one target's folders, of which there is at least one. The inner error is a run of `make`
/// that has failed.
pub fn ship(
    folders: &[PathBuf],
    name: Option<&str>,
    request: &MakeRequest,
    progress: &Progress,
) -> Result<Result<Shipped, RunSummary>> {
    let mut all: Option<Shipped> = None;
    for folder in folders {
        let mut part = match folders::read(folder, request, progress)? {
            Ok(part) => part,
            failed => return Ok(failed),
        };
        name.inspect(|name| part.dispatcher.name = (*name).into());
        let Some(all) = &mut all else {
            all = Some(part);
            continue;
        };
        join(&mut all.dispatcher, part.dispatcher).map_err(|error| {
            error.context(format!("cannot ship {} with {}", folder.display(), folders[0].display()))
        })?;
        all.summaries.extend(part.summaries);
    }
    all.map(Ok).ok_or_else(|| anyhow::anyhow!("name a folder of results"))
}

fn join(all: &mut Dispatcher, part: Dispatcher) -> Result<()> {
    ensure!(
        all.name == part.name,
        "they hold the targets {} and {}; ship each by itself",
        part.name,
        all.name
    );
    ensure!(
        all.language == part.language,
        "a header is for one language, and these are {} and {}",
        part.language,
        all.language
    );
    let signatures = |device: &TunedDevice| {
        let signature = |Function { name, buffers, variables, .. }: &Function| {
            (name.clone(), buffers.clone(), Vec::from_iter(variables.clone()))
        };
        Vec::from_iter(device.functions.iter().map(signature))
    };
    for device in part.devices {
        if all
            .devices
            .iter()
            .any(|known| (&known.name, &known.driver) == (&device.name, &device.driver))
        {
            bail!("both are for {} with one driver; name only the newer", device.name);
        }
        ensure!(
            signatures(&device) == signatures(&all.devices[0]),
            "their buffers or variables differ; make both from one manifest"
        );
        all.devices.push(device);
    }
    Ok(())
}
