//! `graphrun init`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use graphrun_kernels::Language;
use serde_json::json;

use super::output::answer;
use crate::input::Exit;

/// Writes a small working project
#[derive(clap::Args)]
#[command(after_help = "Example:\n  graphrun init demo && graphrun make -C demo")]
pub struct InitArgs {
    /// The folder to write the project to
    #[arg(default_value = ".", value_name = "DIR")]
    destination: PathBuf,
    /// The kernel's language
    #[arg(long, default_value = "opencl", value_parser = ["opencl", "cuda"])]
    language: String,
}

impl InitArgs {
    pub fn run(&self, json: bool) -> Result<Exit> {
        let folder = &self.destination;
        let kernel = match serde_json::from_value(json!(self.language))? {
            Language::OpenCl => ("blur.cl", include_str!("template/blur.cl")),
            Language::Cuda => ("blur.cu", include_str!("template/blur.cu")),
        };
        let manifest = include_str!("template/graphrun.toml").replace("blur.cl", kernel.0);
        let reference = ("reference.py", include_str!("template/reference.py"));
        let files = [("graphrun.toml", manifest.as_str()), kernel, reference];
        let names = files.map(|(name, _)| name);
        let mut paths = names.iter().chain(&["graphrun.json"]).map(|name| folder.join(name));
        if let Some(taken) = paths.find(|path| path.symlink_metadata().is_ok()) {
            bail!("{} exists already; give `init` another folder", taken.display());
        }
        let write = |(name, text)| {
            fs::create_dir_all(folder).and_then(|()| fs::write(folder.join(name), text))
        };
        let written = files.into_iter().try_for_each(write);
        written.with_context(|| format!("cannot write to {}", folder.display()))?;
        let paths = names.map(|name| folder.join(name).display().to_string());
        let place = shlex::try_quote(&folder.to_string_lossy())?.into_owned();
        let option = if place == "." { String::new() } else { format!(" -C {place}") };
        let text = format!("wrote {}; now run: graphrun make{option}", names.join(", "));
        answer(json, &json!({ "files": paths }), text)?;
        Ok(Exit::Done)
    }
}
