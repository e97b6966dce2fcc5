//! `graphrun init`.

mod draft;
mod guess;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use graphrun_graph::Facts;
use graphrun_kernels::{Language, Prototype};
use serde_json::json;

use self::draft::MARK;
use super::output::answer;
use crate::input::paths::{self, MANIFESTS};
use crate::input::{Exit, name_to_text, shell_line};
use crate::recipe::Files;

/// Writes a manifest for the kernels in a file of yours, or a small working project
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  graphrun init saxpy.cl && graphrun make\n  graphrun init demo && graphrun make -C demo"
)]
pub struct InitArgs {
    /// An OpenCL, CUDA or Triton file, or the folder to write an example to
    #[arg(default_value = ".", value_name = "FILE|DIR")]
    path: PathBuf,

    /// The example's language [default: opencl]
    #[arg(long, value_parser = ["opencl", "cuda"])]
    language: Option<String>,

    /// Prints the file's targets, to add to a manifest that you have
    #[arg(long, conflicts_with = "language")]
    print: bool,
}

impl InitArgs {
    pub fn run(&self, json: bool) -> Result<Exit> {
        let is_source = Language::of_file(&self.path).is_some() && !self.path.is_dir();
        match is_source || self.path.is_file() {
            true => self.draft(json),
            false => self.example(json),
        }
        .map(|()| Exit::Done)
    }

    fn draft(&self, json: bool) -> Result<()> {
        ensure!(self.language.is_none(), "--language is for the example; a file tells its own");
        let (source, facts) = (name_to_text(paths::tidy(&self.path)), Facts::default());
        let (language, kernels) = Prototype::all_in(source.as_ref(), &Files::new(&facts))
            .with_context(|| format!("cannot write a manifest for {}", self.path.display()))?;
        let mut names = HashSet::new();
        let target = |kernel: &Prototype| {
            let short =
                kernel.name.rsplit("::").next().filter(|short| names.insert(short.to_string()));
            let name = short.map_or_else(|| kernel.name.replace("::", "-"), String::from);
            draft::target(&name, &source, language, kernel)
        };
        let text = Vec::from_iter(kernels.iter().map(target)).join("\n");
        if self.print {
            return answer(json, &json!({ "text": text }), text.trim_end());
        }
        if let Some(taken) = first_taken(Path::new(""), &[]) {
            bail!("{} exists already; --print shows the targets to add to it", taken.display());
        }
        fs::write(MANIFESTS[0], text).with_context(|| format!("cannot write {}", MANIFESTS[0]))?;
        let text = format!(
            "wrote {}; check each line with a {MARK}, and run: graphrun make",
            MANIFESTS[0]
        );
        answer(json, &json!({ "files": [MANIFESTS[0]] }), text)
    }

    fn example(&self, json: bool) -> Result<()> {
        ensure!(
            !self.print,
            "--print needs the file of a kernel, as in: graphrun init k.cl --print"
        );
        let folder = &self.path;
        let kernel = match self.language.as_deref() {
            Some("cuda") => ("blur.cu", include_str!("template/blur.cu")),
            _ => ("blur.cl", include_str!("template/blur.cl")),
        };
        let manifest = include_str!("template/graphrun.toml").replace("blur.cl", kernel.0);
        let reference = ("reference.py", include_str!("template/reference.py"));
        let files = [(MANIFESTS[0], manifest.as_str()), kernel, reference];
        let names = files.map(|(name, _)| name);
        if let Some(taken) = first_taken(folder, &names) {
            bail!("{} exists already; give `init` another folder", taken.display());
        }
        let write = |(name, text)| {
            fs::create_dir_all(folder).and_then(|()| fs::write(folder.join(name), text))
        };
        let written = files.into_iter().try_for_each(write);
        written.with_context(|| format!("cannot write to {}", folder.display()))?;
        let paths = names.map(|name| folder.join(name).display().to_string());
        let place = shell_line(&[folder.display().to_string()]).filter(|place| place != ".");
        let option = place.map(|place| format!(" -C {place}")).unwrap_or_default();
        let text = format!("wrote {}; now run: graphrun make{option}", names.join(", "));
        answer(json, &json!({ "files": paths }), text)
    }
}

/// A manifest in the folder, or else the first of these files that it has.
fn first_taken(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    let mut paths = MANIFESTS.iter().chain(names).map(|name| folder.join(name));
    paths.find(|path| path.symlink_metadata().is_ok())
}
