//! `graphrun bundle`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use serde_json::json;

use super::output::{say, say_json};
use super::output_file::{OutputFile, OutputKind};
use super::selection::published_target_names;
use super::subfolder::RelativeArgs;
use crate::input::Exit;
use crate::inspect::verify::bundle;
use crate::recipe::tell;
use crate::results::counted;

/// Packs results, their provenance and their sources into one archive for `verify`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  graphrun bundle results/gemm -o gemm.tar.gz")]
pub struct BundleArgs {
    /// The targets to bundle, each as results/NAME [default: all that have results]
    #[arg(value_name = "TARGET")]
    goals: Vec<String>,

    /// The archive to write
    #[arg(short, long, value_name = "FILE", default_value = "graphrun-bundle.tar.gz")]
    output: PathBuf,
}

impl BundleArgs {
    pub fn relative_args(&mut self) -> RelativeArgs<'_> {
        RelativeArgs { goals: &mut self.goals, paths: vec![&mut self.output] }
    }

    pub fn run(&self, json: bool) -> Result<Exit> {
        if let Some(archive) = self.goals.iter().find(|word| word.ends_with(".tar.gz")) {
            bail!("write `-o {archive}` to name the archive");
        }
        let contents = bundle::BundleContents::gather(&published_target_names(&self.goals)?)?;
        for name in &contents.left_out {
            tell(format!(
                "warning: results/{name} is left out, since no run in this folder made it"
            ));
        }
        for (path, _) in contents.secrets.values() {
            tell(format!(
                "warning: {} is left out, since it may hold credentials; to pack it, name it in `inputs`",
                path.display()
            ));
        }
        for name in contents.redacted.keys() {
            tell(format!("warning: {name} is packed without the credentials in its URLs"));
        }
        let inputs = contents.files.values().chain(contents.secrets.values());
        let inputs = Vec::from_iter(inputs.map(|(path, _)| path.clone()));
        OutputFile::new(&self.output, OutputKind::Bundle, &inputs)?
            .write(|out| contents.write(out))?;
        let bytes = std::fs::metadata(&self.output)?.len();
        let (path, targets) = (self.output.display().to_string(), &contents.targets);
        if json {
            let files = Vec::from_iter(contents.files.keys());
            say_json(
                &json!({ "ok": true, "path": path, "bytes": bytes, "targets": targets, "files": files }),
            )?;
        } else {
            let (targets, files) =
                (counted(targets.len(), "target"), counted(contents.files.len(), "file"));
            say(format!("{path}: {targets}, {files}, {}", ByteSize(bytes)))?;
        }
        Ok(Exit::Done)
    }
}
