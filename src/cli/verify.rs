//! `graphrun verify`.

use std::collections::HashSet;

use anyhow::{Result, bail};

use super::output::{say, say_json};
use super::selection::{Selection, published_target_names};
use super::subfolder::RelativeArgs;
use crate::input::Exit;
use crate::inspect::verify::{
    FileDifference, Verification, VerifiedTarget, VerifyStatus, bundle, verify,
};
use crate::make::MakeRequest;
use crate::recipe::Progress;
use crate::results::{counted, indented};

/// Reruns targets without the cache, and names each file that differs from its provenance
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  graphrun verify results/gemm\n  graphrun verify graphrun-bundle.tar.gz"
)]
pub struct VerifyArgs {
    /// The targets, each as results/NAME, or a bundle's archive [default: all that have results]
    #[arg(value_name = "TARGET|BUNDLE")]
    goals: Vec<String>,

    /// The device to use: gpu, cpu, an index or part of a name [default: the recorded one, if present]
    #[arg(long, env = "GRAPHRUN_DEVICE", value_name = "SELECTOR")]
    device: Option<String>,

    /// Executes at most this many nodes at once [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<std::num::NonZeroU8>,

    /// Shows no progress
    #[arg(short, long)]
    quiet: bool,

    /// Forbids use of the network
    #[arg(long)]
    offline: bool,
}

impl VerifyArgs {
    pub fn relative_args(&mut self) -> RelativeArgs<'_> {
        RelativeArgs { goals: &mut self.goals, paths: Vec::new() }
    }

    pub fn run(&self, json: bool) -> Result<Exit> {
        graphrun_kernels::end_when_interrupted();
        let (archives, words): (Vec<_>, Vec<_>) =
            self.goals.iter().cloned().partition(|word| is_archive(word));
        let unpacked = match &archives[..] {
            [] => None,
            [archive] => Some(bundle::unpack(archive.as_ref())?),
            _ => bail!("give one bundle at a time"),
        };
        if let Some((_, root)) = &unpacked {
            std::env::set_current_dir(root)?;
        }
        let mut request = MakeRequest { offline: self.offline, ..Selection::default().request()? };
        request.goals.targets = published_target_names(&words)?;
        request.choices.device = self.device.clone().filter(|selector| !selector.is_empty());
        request.jobs = self.jobs.map_or(request.jobs, |jobs| jobs.get().into());
        let progress = Progress::new(self.quiet, None);
        let verification = verify(&request, &progress);
        progress.finish();
        let verification = verification?;
        if json {
            say_json(&verification)?;
        } else {
            say(text(&verification))?;
        }
        Ok(verification.exit)
    }
}

fn is_archive(word: &str) -> bool {
    let mut magic = [0; 2];
    let read = std::fs::File::open(word)
        .and_then(|mut file| std::io::Read::read_exact(&mut file, &mut magic));
    word.ends_with(".tar.gz") || (read.is_ok() && magic == [0x1f, 0x8b])
}

/// Lists each target with the files that differ, and ends with the totals.
fn text(verification: &Verification) -> String {
    let mut lines = Vec::new();
    let of = |target: Option<&String>| {
        let differences = verification
            .differences
            .iter()
            .filter(|difference| difference.target.as_ref() == target);
        Vec::from_iter(
            differences.map(|FileDifference { file, cause, .. }| format!("  {file}: {cause}")),
        )
    };
    for VerifiedTarget { name, status, notes } in &verification.targets {
        let words = match status {
            VerifyStatus::Reproduced => "is reproduced",
            VerifyStatus::NotRerun => "was not rerun",
            VerifyStatus::Differs => "differs",
            VerifyStatus::Failed => "could not be rerun",
        };
        lines.push(format!("results/{name} {words}"));
        lines.extend(of(Some(name)));
        lines.extend(notes.iter().map(|note| indented("  ", note)));
    }
    let of_bundle = of(None);
    lines.extend((!of_bundle.is_empty()).then(|| "the bundle has been altered".into()));
    lines.extend(of_bundle);
    let files =
        HashSet::<_>::from_iter(verification.differences.iter().map(|difference| &difference.file));
    let reproduced =
        verification.targets.iter().filter(|target| target.status == VerifyStatus::Reproduced);
    lines.push(format!(
        "{} of {} reproduced; {}",
        reproduced.count(),
        counted(verification.targets.len(), "target"),
        match files.len() {
            0 => "no file differs".into(),
            1 => "1 file differs".into(),
            count => format!("{count} files differ"),
        }
    ));
    lines.join("\n")
}
