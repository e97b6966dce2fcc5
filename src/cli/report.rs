//! `graphrun report`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::output::answer;
use super::output_file::{OutputFile, OutputKind};
use super::subfolder::RelativeArgs;
use crate::input::Exit;
use crate::inspect::html::ReportPage;
use crate::results::counted;

/// Writes all results as one HTML page, which opens without a network
#[derive(clap::Args)]
#[command(after_help = "Example:\n  graphrun report && xdg-open results/report.html")]
pub struct ReportArgs {
    /// The page to write
    #[arg(short, long, value_name = "FILE", default_value = "results/report.html")]
    output: PathBuf,
}

impl ReportArgs {
    pub fn relative_args(&mut self) -> RelativeArgs<'_> {
        RelativeArgs::default().and([&mut self.output])
    }

    pub fn run(&self, json: bool) -> Result<Exit> {
        let page = ReportPage::gather()?;
        OutputFile::new(&self.output, OutputKind::Report, &[])?.write(|out| page.write(out))?;
        let path = self.output.display().to_string();
        let targets = Vec::from_iter(page.targets.iter().map(|target| &target.name));
        let text = format!("{path}: {}", counted(targets.len(), "target"));
        answer(json, &json!({ "ok": true, "path": path, "targets": targets }), text)?;
        Ok(Exit::Done)
    }
}
