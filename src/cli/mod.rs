//! The command line: one module for each command.

mod architecture;
mod build;
mod bundle;
mod cache;
mod choices;
mod compare;
mod devices;
mod executor;
mod explain;
mod export;
mod generate;
mod graph;
mod init;
mod kernels;
mod list;
mod log;
mod make;
mod options_in_use;
mod output;
mod output_file;
mod pack;
mod plan;
mod replay;
mod report;
mod restore;
mod run_report;
mod selection;
mod ship;
mod show;
mod subfolder;
mod time_changes;
mod verify;
mod wrap;

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::error::{ContextKind, ContextValue};
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};
use serde_json::json;

use self::output::{say_failure, stdout_is_closed, write_stdout};
use self::subfolder::RelativeArgs;
use crate::input::Exit;
use crate::make::RunSummary;
use crate::recipe::tell;

/// Builds, runs, validates and tunes OpenCL and CUDA kernels, and does only what is out of date
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "Example:\n  graphrun init demo && graphrun make -C demo"
)]
struct Cli {
    /// Works in this folder instead of the current one
    #[arg(short = 'C', long = "directory", global = true, value_name = "DIR", display_order = 100)]
    folder: Option<PathBuf>,

    /// Prints one JSON object on standard output, and nothing else
    #[arg(long, global = true, display_order = 100)]
    json: bool,

    #[command(subcommand)]
    command: CliCommand,
}

#[derive(clap::Subcommand)]
enum CliCommand {
    Make(make::MakeArgs),
    Build(build::BuildArgs),
    Plan(plan::PlanArgs),
    Export(export::ExportArgs),
    Replay(replay::ReplayArgs),
    Explain(explain::ExplainArgs),
    Show(show::ShowArgs),
    List(list::ListArgs),
    Kernels(kernels::KernelsArgs),
    Ship(ship::ShipArgs),
    Pack(pack::PackArgs),
    Graph(graph::GraphArgs),
    Report(report::ReportArgs),
    Compare(compare::CompareArgs),
    Log(log::LogArgs),
    Restore(restore::RestoreArgs),
    Verify(verify::VerifyArgs),
    Bundle(bundle::BundleArgs),
    Devices(devices::DevicesArgs),
    Cache(cache::CacheArgs),
    Init(init::InitArgs),
    Generate(generate::GenerateArgs),
    /// Compiles and launches kernels for the graphrun on standard input and output
    #[command(hide = true)]
    Worker,
    /// Runs a worker on a remote machine, and restarts it after a crash
    #[command(hide = true)]
    Relay,
}

fn definition() -> clap::Command {
    Cli::command().mut_subcommands(options_in_use::hide_unused)
}

/// Runs the command that this process's arguments name.
pub fn run() -> Exit {
    let parsed = definition().try_get_matches();
    match parsed.and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches))) {
        Ok((cli, matches)) => cli.run(&matches),
        Err(mistake) if mistake.use_stderr() => suggest_make(mistake).exit(),
        Err(help) => print_help(&help).map_or_else(|error| report_error(&error), |()| Exit::Done),
    }
}

/// Other tools have commands of these names for what `make` does here.
fn suggest_make(mut mistake: clap::Error) -> clap::Error {
    const SYNONYMS: [&str; 5] = ["tune", "autotune", "run", "bench", "benchmark"];
    let word = mistake.get(ContextKind::InvalidSubcommand).map(ToString::to_string);
    if word.is_some_and(|word| SYNONYMS.contains(&word.as_str())) {
        let tip = "`graphrun make` builds, runs and tunes whatever is out of date";
        mistake.remove(ContextKind::SuggestedSubcommand);
        mistake.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    mistake
}

/// Prints the text of `--help` or `--version`. clap's own `exit` would ignore a failed write.
fn print_help(help: &clap::Error) -> Result<()> {
    write_stdout(|out| match std::io::stdout().is_terminal() {
        // clap decides on the colours.
        true => help.print(),
        false => write!(out, "{}", help.render()),
    })
}

fn report_error(error: &anyhow::Error) -> Exit {
    tell(format!("error: {error:#}"));
    Exit::Refused
}

impl CliCommand {
    /// Returns `None` for a command that does not work on a project.
    fn relative_args(&mut self) -> Option<RelativeArgs<'_>> {
        Some(match self {
            Self::Make(command) => command.relative_args(),
            Self::Build(command) => command.selection.relative_args(),
            Self::Plan(command) => command.selection.relative_args(),
            Self::Export(command) => command.selection.relative_args(),
            Self::Explain(command) => command.selection.relative_args(),
            Self::Show(command) => command.selection.relative_args(),
            Self::List(command) => command.selection.relative_args(),
            Self::Graph(command) => command.selection.relative_args(),
            Self::Pack(command) => command.relative_args(),
            Self::Report(command) => command.relative_args(),
            Self::Verify(command) => command.relative_args(),
            Self::Bundle(command) => command.relative_args(),
            Self::Compare(command) => command.relative_args()?,
            Self::Log(command) => command.relative_args(),
            Self::Restore(command) => command.relative_args(),
            Self::Kernels(_) => RelativeArgs::default(),
            _ => return None,
        })
    }
}

impl Cli {
    fn run(mut self, matches: &ArgMatches) -> Exit {
        options_in_use::refuse_unused(matches).and_then(|()| self.dispatch()).unwrap_or_else(
            |error| {
                let exit = report_error(&error);
                if self.json && !stdout_is_closed() {
                    let object = match self.command {
                        CliCommand::Make(_) => run_report::json(&RunSummary::default()),
                        _ => json!({}),
                    };
                    if let Err(error) = say_failure(object, &error) {
                        report_error(&error);
                    }
                }
                exit
            },
        )
    }

    fn dispatch(&mut self) -> Result<Exit> {
        if let Some(folder) = &self.folder {
            std::env::set_current_dir(folder)
                .with_context(|| format!("cannot enter {}", folder.display()))?;
        }
        self.command.relative_args().map(RelativeArgs::enter_root).transpose()?;
        let json = self.json;
        match &self.command {
            CliCommand::Make(command) => command.run(json),
            CliCommand::Build(command) => command.run(json),
            CliCommand::Plan(command) => command.run(json),
            CliCommand::Export(command) => command.run(json),
            CliCommand::Replay(command) => command.run(json),
            CliCommand::Explain(command) => command.run(json),
            CliCommand::Show(command) => command.run(json),
            CliCommand::List(command) => command.run(json),
            CliCommand::Kernels(command) => command.run(json),
            CliCommand::Ship(command) => command.run(json),
            CliCommand::Pack(command) => command.run(json),
            CliCommand::Graph(command) => command.run(json),
            CliCommand::Report(command) => command.run(json),
            CliCommand::Compare(command) => command.run(json),
            CliCommand::Log(command) => command.run(json),
            CliCommand::Restore(command) => command.run(json),
            CliCommand::Verify(command) => command.run(json),
            CliCommand::Bundle(command) => command.run(json),
            CliCommand::Devices(command) => command.run(json),
            CliCommand::Cache(command) => command.run(json),
            CliCommand::Init(command) => command.run(json),
            CliCommand::Generate(command) => command.run(definition(), json),
            CliCommand::Relay => graphrun_kernels::worker::relay().map(|()| Exit::Done),
            CliCommand::Worker => graphrun_kernels::worker::serve().map(|()| Exit::Done),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example_that_parses() {
        let mut open = vec![Cli::command()];
        while let Some(command) = open.pop() {
            open.extend(
                command.get_subcommands().filter(|command| !command.is_hide_set()).cloned(),
            );
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<_> = help
                .split(['\n', '&', '|', '>'])
                .map(str::trim)
                .filter(|line| line.starts_with("graphrun "))
                .collect();
            assert!(!examples.is_empty(), "{} has no example", command.get_name());
            for example in examples {
                let matches = definition().try_get_matches_from(shlex::split(example).unwrap());
                options_in_use::refuse_unused(&matches.expect(example)).expect(example);
            }
        }
    }
}
