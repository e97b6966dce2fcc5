//! `graphrun ship`.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use bytesize::ByteSize;
use graphrun_kernels::Dispatcher;
use serde_json::json;

use super::executor::ExecutorArgs;
use super::output::answer;
use super::output_file::{OutputFile, OutputKind};
use super::run_report;
use super::selection::Selection;
use crate::input::paths::check_target_name;
use crate::input::{Exit, refusal};
use crate::recipe::Progress;
use crate::ship::{Shipped, header, ship};

/// Writes a target's winners as one C header, which picks a right and fast variant for each size
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  graphrun ship results/gemm -o shipped\n  graphrun ship results/gemm from-h100/ -o shipped"
)]
pub struct ShipArgs {
    /// One target's results, or a folder that was shipped on another machine
    #[arg(value_name = "FOLDER", required = true)]
    folders: Vec<PathBuf>,

    /// The folder in which to write NAME.h and NAME.ship.json
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// Names the files and the C functions [default: the target's name]
    #[arg(long)]
    name: Option<String>,

    /// Shows no progress
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    executor: ExecutorArgs,
}

impl ShipArgs {
    pub fn run(&self, json: bool) -> Result<Exit> {
        graphrun_kernels::end_when_interrupted();
        self.name.as_deref().map(check_target_name).transpose().map_err(refusal)?;
        if self.output.exists() && !self.output.is_dir() {
            return Err(refusal(format!(
                "{} is a file; name a folder to write in",
                self.output.display()
            )));
        }
        let (start, progress) = (Instant::now(), Progress::new(self.quiet, None));
        let request = Selection::default().request()?.on(self.executor.resolve()?);
        let shipped = ship(&self.folders, self.name.as_deref(), &request, &progress);
        progress.finish();
        let Shipped { dispatcher, summaries } = match shipped? {
            Ok(shipped) => shipped,
            Err(made) => {
                answer(json, &run_report::json(&made), run_report::text(&made, start.elapsed()))?;
                return Ok(made.exit());
            }
        };
        let paths = [".h", Dispatcher::ENDING]
            .map(|ending| self.output.join(format!("{}{ending}", dispatcher.name)));
        let texts = [header(&dispatcher)?, serde_json::to_string(&dispatcher)? + "\n"];
        let files = [
            OutputFile::new(&paths[0], OutputKind::Header, &[])?,
            OutputFile::new(&paths[1], OutputKind::Dispatcher, &[])?,
        ];
        for ((file, path), text) in files.iter().zip(&paths).zip(&texts) {
            // An unchanged header keeps its time, so that a build system compiles nothing again.
            if !fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
                file.write(|out| Ok(out.write_all(text.as_bytes())?))?;
            }
        }
        let devices = Vec::from_iter(dispatcher.devices.iter().map(|device| &*device.name));
        let lines = String::from_iter(summaries.iter().map(|summary| format!("{summary}\n")));
        let text = format!(
            "{lines}{}: {}, for {}",
            paths[0].display(),
            ByteSize(texts[0].len() as u64),
            devices.join(" and ")
        );
        let [header, description] = paths.each_ref().map(|path| path.to_string_lossy());
        let object = json!({ "ok": true, "header": header, "description": description, "devices": devices, "cases": summaries });
        answer(json, &object, text).map(|()| Exit::Done)
    }
}
