//! `graphrun generate`, which derives files for shells, `man` and editors from the code's
//! definitions.

use anyhow::Result;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use serde_json::json;

use super::output::answer;
use crate::input::Exit;

/// Prints shell completions, the man page, or the manifest's JSON Schema
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  graphrun generate bash > ~/.local/share/bash-completion/completions/graphrun\n  graphrun generate man | man -l -\n  graphrun generate schema > graphrun.schema.json"
)]
pub struct GenerateArgs {
    what: GeneratedFile,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum GeneratedFile {
    Bash,
    Zsh,
    Fish,
    Man,
    Schema,
}

impl GenerateArgs {
    /// `cli` is the definition of the whole command line.
    pub fn run(&self, mut cli: clap::Command, json: bool) -> Result<Exit> {
        let mut text = Vec::new();
        let mut complete = |shell| clap_complete::generate(shell, &mut cli, "graphrun", &mut text);
        match self.what {
            GeneratedFile::Bash => complete(Shell::Bash),
            GeneratedFile::Zsh => complete(Shell::Zsh),
            GeneratedFile::Fish => complete(Shell::Fish),
            GeneratedFile::Man => man_page(cli, &mut text)?,
            GeneratedFile::Schema => {
                serde_json::to_writer_pretty(&mut text, &crate::frontend::manifest::json_schema())?
            }
        }
        let text = String::from_utf8(text)?;
        let is_wrapped = json && !matches!(self.what, GeneratedFile::Schema);
        answer(is_wrapped, &json!({ "text": text }), text.trim_end())?;
        Ok(Exit::Done)
    }
}

/// Writes one man page for all commands, with a heading for each.
fn man_page(cli: clap::Command, page: &mut Vec<u8>) -> Result<()> {
    let mut cli = cli.disable_help_subcommand(true);
    cli.build();
    let man = Man::new(cli.clone());
    for section in [
        Man::render_title,
        Man::render_name_section,
        Man::render_synopsis_section,
        Man::render_options_section,
    ] {
        section(&man, page)?;
    }
    let mut open: Vec<_> = cli.get_subcommands().cloned().collect();
    open.reverse();
    while let Some(mut command) = open.pop() {
        if !command.is_hide_set() {
            let name = command.get_bin_name().unwrap_or_default().to_uppercase();
            let help = command.render_help().to_string();
            Roff::new()
                .control("SH", [name.as_str()])
                .control("nf", [])
                .text([roman(help)])
                .control("fi", [])
                .to_writer(page)?;
            open.extend(Vec::from_iter(command.get_subcommands().cloned()).into_iter().rev());
        }
    }
    Ok(())
}
