//! `graphrun verify` and `graphrun bundle`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use serde_json::json;

use crate::cli::output::{say, say_json};
use crate::input::error::Exit;
use crate::inspect::verify::{Request, bundle, verify};
use crate::make::project::Goals;
use crate::recipe::progress::Progress;
use crate::recipe::terminal::tell;
use crate::results::text::counted;

/// Reruns targets without the cache, and names each file that differs from its provenance
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  graphrun verify results/gemm\n  graphrun verify graphrun-bundle.tar.gz"
)]
pub struct Verify {
    /// results/NAME for a target, or a bundle's archive [default: all that have results]
    #[arg(value_name = "TARGET|BUNDLE")]
    goals: Vec<String>,

    /// The device: gpu, cpu, an index or part of a name [default: the recorded one, if it is here]
    #[arg(long, env = "GRAPHRUN_DEVICE", value_name = "SELECTOR")]
    device: Option<String>,

    /// Executes at most this many nodes at once [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<std::num::NonZeroU8>,

    /// Prints no line for each node
    #[arg(short, long)]
    quiet: bool,

    /// Forbids the network
    #[arg(long)]
    offline: bool,
}

impl Verify {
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
        let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let request = Request {
            targets: targets(&words)?,
            device: self.device.clone().filter(|selector| !selector.is_empty()),
            jobs: self.jobs.map_or_else(cores, |jobs| jobs.get().into()),
            offline: self.offline,
        };
        let progress = Progress::new(self.quiet, None);
        let verification = verify(&request, &progress);
        progress.finish();
        let verification = verification?;
        if json {
            say_json(&verification)?;
        } else {
            say(verification.text());
        }
        Ok(verification.exit())
    }
}

fn is_archive(word: &str) -> bool {
    let mut magic = [0; 2];
    let read = std::fs::File::open(word)
        .and_then(|mut file| std::io::Read::read_exact(&mut file, &mut magic));
    word.ends_with(".tar.gz") || (read.is_ok() && magic == [0x1f, 0x8b])
}

fn targets(words: &[String]) -> Result<Vec<String>> {
    match Goals::parse(words)? {
        Goals { file: Some(file), .. } => {
            bail!("name the results of {}, as in results/NAME, or nothing for all", file.display())
        }
        goals => Ok(goals.targets),
    }
}

/// Packs results, their provenance and their sources into one archive for `verify`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  graphrun bundle results/gemm -o gemm.tar.gz")]
pub struct Bundle {
    /// results/NAME for a target [default: all that have results]
    #[arg(value_name = "TARGET")]
    goals: Vec<String>,

    /// The archive to write
    #[arg(short, long, value_name = "FILE", default_value = "graphrun-bundle.tar.gz")]
    output: PathBuf,
}

impl Bundle {
    pub fn run(&self, json: bool) -> Result<Exit> {
        if let Some(archive) = self.goals.iter().find(|word| word.ends_with(".tar.gz")) {
            bail!("write `-o {archive}` to name the archive");
        }
        let contents = bundle::Contents::gather(&targets(&self.goals)?)?;
        for name in &contents.left_out {
            tell(format!(
                "warning: results/{name} is left out, since no run in this folder made it"
            ));
        }
        let bytes = contents.write(&self.output)?;
        let (path, targets) = (self.output.display().to_string(), &contents.targets);
        if json {
            let files = Vec::from_iter(contents.files.keys());
            say_json(
                &json!({ "ok": true, "path": path, "bytes": bytes, "targets": targets, "files": files }),
            )?;
        } else {
            let (targets, files) =
                (counted(targets.len(), "target"), counted(contents.files.len(), "file"));
            say(format!("{path}: {targets}, {files}, {}", ByteSize(bytes)));
        }
        Ok(Exit::Done)
    }
}
