//! Gives an application the winner that graphrun found for the nearest problem.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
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
    /// The number of work-items in the problem that was tuned.
    pub global: Vec<usize>,
    /// The size of a work-group, unless the driver chooses.
    pub local: Option<Vec<usize>>,
}

impl Registry {
    /// Builds the winner of the problem nearest to `sizes`, by the product of their ratios. `folder`
    /// holds a target's `best.json` and the sources that it names.
    ///
    /// # Errors
    /// If the files cannot be read, no problem has these variables, or a program does not compile.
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
        let distances =
            winners.iter().filter_map(|winner| Some((distance(winner, sizes)?, winner)));
        let (_, winner) = distances.min_by(|a, b| a.0.total_cmp(&b.0)).with_context(|| {
            format!(
                "no problem in best.json has the variables {:?}",
                Vec::from_iter(sizes.iter().map(|(name, _)| name))
            )
        })?;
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

/// The same measure as in `dispatch.h`.
fn distance(winner: &ShippedWinner, sizes: &[(&str, f64)]) -> Option<f64> {
    let ratio = |(name, size): &(&str, f64)| {
        let own = winner.problem.get(*name)?.as_f64()?;
        let (low, high) = (own.min(*size), own.max(*size));
        Some(if low > 0.0 { high / low } else { 1.0 + high - low })
    };
    sizes.iter().map(ratio).product()
}
