//! `graphrun show`.

use anyhow::Result;
use serde_json::json;

use super::architecture::ArchitectureArg;
use super::output::{say_json, write_stdout};
use super::selection::Selection;
use crate::input::paths::results_of;
use crate::input::{Exit, encoding, refusal};
use crate::make::{MakeRequest, ReadOnlySession};
use crate::recipe::{Progress, tell};
use crate::results::provenance::Provenance;
use crate::targets::kernel::View;

/// Prints what the compiler saw, made or said, for the winner or the variant that --set names
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("view").required(true),
    after_help = "Examples:\n  graphrun show results/blur --asm\n  graphrun show results/blur --source --set GROUP=64"
)]
pub struct ShowArgs {
    /// Prints the source, with its defines and headers
    #[arg(long, group = "view")]
    source: bool,

    /// Prints the assembly: PTX on an NVIDIA GPU, and disassembled machine code elsewhere
    #[arg(long, group = "view")]
    asm: bool,

    /// Prints the compiler's messages
    #[arg(long, group = "view")]
    log: bool,

    #[command(flatten)]
    architecture: ArchitectureArg,

    #[command(flatten)]
    pub selection: Selection,
}

impl ShowArgs {
    pub fn run(&self, json: bool) -> Result<Exit> {
        let (request, targets) = (
            MakeRequest { architecture: self.architecture.capability, ..self.selection.request()? },
            self.selection.named()?,
        );
        let [(target, kernel)] =
            Vec::from_iter(targets.iter().filter_map(|target| Some((target, target.as_kernel()?))))
                [..]
        else {
            return Err(refusal(
                "name one kernel target, as in results/NAME; `graphrun list` shows them",
            ));
        };
        let (key, view) = match (self.source, self.asm) {
            (true, _) => ("source", View::Source),
            (_, true) => ("asm", View::Assembly),
            _ => ("log", View::Log),
        };
        let winners = Provenance::read(&results_of(&target.name))
            .map(|provenance| provenance.programs)
            .unwrap_or_default();
        let needs = target.needs.iter().map(|(name, _)| name.clone()).collect();
        let progress = Progress::new(true, None);
        let (variant, texts) = ReadOnlySession::after(needs, &request, &progress, |session| {
            session.require_all()?;
            kernel.show(&session.context(&target.name), &winners, view)
        })?;
        let text = texts.join(&b'\n');
        if json {
            let text = encoding::decode(&text);
            return say_json(&json!({ "variant": variant, key: text })).map(|()| Exit::Done);
        }
        tell(format!("results/{} {variant}", target.name).trim_end());
        match text.trim_ascii() {
            [] => tell("the compiler said nothing"),
            text => write_stdout(|out| out.write_all(&[text, b"\n"].concat()))?,
        }
        Ok(Exit::Done)
    }
}
