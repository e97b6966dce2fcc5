//! Gives an application the winner that graphrun found for a tuned problem.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use opencl3::kernel::Kernel;

use super::application::Registry;
use crate::model::language::Language;
use crate::model::program::Program;
use crate::model::shipped::{ShippedLaunch, ShippedWinner, ShippedWinners};
use crate::model::source::Source;

/// A tuned variant, built and ready to launch.
#[non_exhaustive]
pub struct Winner {
    /// The variables of the problem that the variant won, as far as they are numbers.
    pub problem: BTreeMap<String, f64>,
    /// The variant's parameters, as far as they are numbers.
    pub params: BTreeMap<String, f64>,
    /// The launches, in order.
    pub launches: Vec<WinnerLaunch>,
}

/// One launch of a [`Winner`].
#[non_exhaustive]
pub struct WinnerLaunch {
    /// The kernel, with no arguments set.
    pub kernel: Kernel,
    /// The number of work-items in the problem.
    pub global: Vec<usize>,
    /// The size of a work-group, unless the driver chooses.
    pub local: Option<Vec<usize>>,
}

impl Registry {
    /// Builds the winner of the tuned problem that has these `sizes`. `folder` holds a target's
    /// `best.json` and the sources that it names. [`Registry::load`] serves any other size.
    ///
    /// # Errors
    /// If the files cannot be read, no problem or several have these sizes, or a program does not
    /// compile.
    pub fn winner(&self, folder: impl AsRef<Path>, sizes: &[(&str, f64)]) -> Result<Winner> {
        let read = |name: &str| {
            let path = folder.as_ref().join(name);
            fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let ShippedWinners { format, language, winners, .. } =
            serde_json::from_slice(&read(ShippedWinners::FILE)?).context("best.json is damaged")?;
        ensure!(
            format == ShippedWinners::FORMAT,
            "best.json has format {format}; use a newer graphrun-kernels"
        );
        ensure!(
            language == Language::OpenCl,
            "the winners are in {language}, and a registry builds OpenCL"
        );
        let has_sizes = |winner: &&ShippedWinner| {
            sizes.iter().all(|(name, size)| {
                winner.problem.get(*name).and_then(|value| value.as_f64()) == Some(*size)
            })
        };
        let way_out = "run `graphrun ship`, and give its folder to `Registry::load`";
        let winner = match Vec::from_iter(winners.iter().filter(has_sizes))[..] {
            [winner] => winner,
            [] => bail!("no problem with {sizes:?} was tuned; for other sizes, {way_out}"),
            _ => bail!("several problems have {sizes:?}; name more variables, or {way_out}"),
        };
        let launch = |launch: &ShippedLaunch| {
            let source = Arc::new(Source::of_text(&launch.source, read(&launch.source)?));
            let defines = launch.defines().map(|(name, text)| (name.into(), text.into())).collect();
            let kernel = self
                .kernel_of(&Program::new(source, launch.options.clone(), defines), &launch.entry)?;
            Ok(WinnerLaunch { kernel, global: launch.global.clone(), local: launch.local.clone() })
        };
        let [problem, params] = [&winner.problem, &winner.params].map(|table| {
            table.iter().filter_map(|(name, value)| Some((name.clone(), value.as_f64()?))).collect()
        });
        Ok(Winner {
            problem,
            params,
            launches: winner.launches.iter().map(launch).collect::<Result<_>>()?,
        })
    }
}
