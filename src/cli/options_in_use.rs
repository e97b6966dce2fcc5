//! Which of the shared options each command uses. Its help shows no others, and it refuses them.

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command};

use super::choices::ChoiceArgs;
use crate::input::refusal;

/// These decide which targets there are, and what each of them needs.
const TARGETS: &str = "set reference command with";
const COMPILER: &str = "set command with dataset device pack";
const SEARCH: &str = "budget strategy seed warm_start quick flush_cache no_audit";

/// The options that a command uses, and why it uses no others. `None` stands for all options. `has`
/// tells whether one of the command's own options is given.
fn in_use(command: &str, has: impl Fn(&str) -> bool) -> Option<(String, &'static str)> {
    let building = (&[COMPILER, "reference budget"][..], "nothing is timed here");
    let (groups, reason) = match command {
        "plan" => (&[TARGETS, "tune"][..], "it counts the variants, and needs no device"),
        "export" => (&["set"][..], "it lists a whole space, and needs no device"),
        "list" => (&[TARGETS][..], "it only names the targets"),
        "graph" if !has("nodes") => (&[TARGETS][..], "without --nodes, it only draws the targets"),
        "show" => (&[COMPILER][..], "it compiles one variant, and times nothing"),
        "build" => building,
        "pack" if has("capability") => building,
        "pack" if has("kernel") => (&["device pack"][..], "--kernel names all that is compiled"),
        "pack" => (&[COMPILER, SEARCH, "reference"][..], "it runs no CK program"),
        _ => return None,
    };
    Some((groups.join(" "), reason))
}

/// The shared options that are not among these names.
fn others(used: &str) -> Vec<Arg> {
    let shared = ChoiceArgs::augment_args(Command::new("shared"));
    let is_unused = |option: &&Arg| used.split(' ').all(|name| option.get_id() != name);
    shared.get_arguments().filter(is_unused).cloned().collect()
}

/// Hides the options that a command never uses. They still parse, so that their refusal can say why.
pub fn hide_unused(command: Command) -> Command {
    let Some((used, _)) = in_use(command.get_name(), |own| own == "nodes") else { return command };
    let hide =
        |command: Command, option: &Arg| command.mut_arg(option.get_id(), |it| it.hide(true));
    others(&used).iter().fold(command, hide)
}

pub fn refuse_unused(matches: &ArgMatches) -> Result<()> {
    let Some((command, matches)) = matches.subcommand() else { return Ok(()) };
    // A variable such as GRAPHRUN_DEVICE is set for all commands, so it does not count.
    let has = |option: &str| matches.value_source(option) == Some(ValueSource::CommandLine);
    let Some((used, reason)) = in_use(command, has) else { return Ok(()) };
    match others(&used).iter().find(|option| has(option.get_id().as_str())).and_then(Arg::get_long)
    {
        Some(option) => Err(refusal(format!("`{command}` has no use for --{option}: {reason}"))),
        None => Ok(()),
    }
}
