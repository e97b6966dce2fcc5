//! The command line: one module for each command.

mod cache;
mod choices;
mod compare;
mod devices;
mod explain;
mod export;
mod generate;
mod graph;
mod init;
mod kernels;
mod list;
mod make;
mod output;
mod pack;
mod plan;
mod replay;
mod report;
mod verify;

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;

use crate::cli::output::say;
use crate::input::error::Exit;
use crate::recipe::terminal::tell;

/// Builds, runs, validates and tunes OpenCL kernels, and does only what is out of date
#[derive(clap::Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "Example:\n  graphrun init demo && graphrun make -C demo"
)]
pub struct Cli {
    /// Works in this folder instead of the current one
    #[arg(short = 'C', long = "directory", global = true, value_name = "DIR", display_order = 100)]
    folder: Option<PathBuf>,

    /// Prints one JSON object on standard output, and nothing else
    #[arg(long, global = true, display_order = 100)]
    json: bool,

    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Make(make::Make),
    Plan(plan::Plan),
    Export(export::Export),
    Replay(replay::Replay),
    Explain(explain::Explain),
    List(list::List),
    Kernels(kernels::Kernels),
    Pack(pack::Pack),
    Graph(graph::Graph),
    Report(report::Report),
    Compare(compare::Compare),
    Verify(verify::Verify),
    Bundle(verify::Bundle),
    Devices(devices::Devices),
    Cache(cache::Cache),
    Init(init::Init),
    Generate(generate::Generate),
    /// Serves a scheduler on standard input and output
    #[command(hide = true)]
    Worker,
    /// Does the same on another machine, through a worker that it can replace
    #[command(hide = true)]
    Relay,
}

/// A command's JSON after an error.
fn failure(mut object: serde_json::Value, error: &anyhow::Error) -> serde_json::Value {
    object["ok"] = false.into();
    object["error"] = format!("{error:#}").into();
    object
}

impl Cli {
    pub fn run(self) -> Exit {
        self.dispatch().unwrap_or_else(|error| {
            tell(format!("error: {error:#}"));
            if self.json {
                let object = match self.command {
                    Command::Make(_) => crate::make::Report::default().json(),
                    _ => json!({}),
                };
                say(failure(object, &error));
            }
            Exit::Refused
        })
    }

    fn dispatch(&self) -> Result<Exit> {
        if let Some(folder) = &self.folder {
            std::env::set_current_dir(folder)
                .with_context(|| format!("cannot enter {}", folder.display()))?;
        }
        let json = self.json;
        match &self.command {
            Command::Make(command) => command.run(json),
            Command::Plan(command) => command.run(json),
            Command::Export(command) => command.run(json),
            Command::Replay(command) => command.run(json),
            Command::Explain(command) => command.run(json),
            Command::List(command) => command.run(json),
            Command::Kernels(command) => command.run(json),
            Command::Pack(command) => command.run(json),
            Command::Graph(command) => command.run(json),
            Command::Report(command) => command.run(json),
            Command::Compare(command) => command.run(json),
            Command::Verify(command) => command.run(json),
            Command::Bundle(command) => command.run(json),
            Command::Devices(command) => command.run(json),
            Command::Cache(command) => command.run(json),
            Command::Init(command) => command.run(json),
            Command::Generate(command) => command.run(json),
            Command::Relay => graphrun_kernels::worker::relay().map(|()| Exit::Done),
            Command::Worker => graphrun_kernels::worker::serve().map(|()| Exit::Done),
        }
    }
}
