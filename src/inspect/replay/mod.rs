//! A recorded space: configurations with the times that they took, from any tuner.

mod evaluations;
mod kernel_tuner;
mod problems;
mod t4;
mod table;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use graphrun_tune::{Parameter, Space};

use self::evaluations::Evaluations;
use crate::input::{Document, encoding};

/// The size of the largest recording, after unpacking.
const MOST_BYTES: u64 = 500 << 20;

pub struct Recording {
    pub space: Space,
    /// The time of each point of the space, or `None` if that variant failed.
    times_ms: Vec<Option<f64>>,
}

impl Recording {
    /// Reads a table, T4 results or a Kernel Tuner cache. `problem` counts from 1.
    pub fn read(path: &Path, problem: Option<usize>) -> Result<Self> {
        let mut document = Document::unchecked(path, text(path)?);
        let is_json = document.text.trim_start().starts_with('{');
        // Python writes these for a metric that has no value, though JSON has no such words.
        for word in [": NaN", ": Infinity", ": -Infinity"] {
            if is_json && document.text.contains(word) {
                document.text = document.text.replace(word, ": null");
            }
        }
        let is_cache = is_json && document.text.contains("\"tune_params_keys\"");
        let evaluations = if is_cache {
            problems::choose(&[String::new()].into(), problem, path)?;
            kernel_tuner::read(document)?
        } else if is_json {
            t4::read(&document, problem)?
        } else {
            table::read(&document, problem)?
        };
        Self::new(evaluations).with_context(|| format!("cannot replay {}", path.display()))
    }

    /// Builds a recording. A variant that was evaluated several times gets the mean of the times in
    /// which it succeeded.
    fn new(Evaluations { names, rows }: Evaluations) -> Result<Self> {
        ensure!(!rows.is_empty(), "it records no evaluation");
        let (points, times): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let space = Space::from_points(&names, &points)?;
        let mut totals = vec![(0.0, 0u32); space.len() as usize];
        for (point, time) in points.iter().zip(times) {
            // A time of zero is a timer's fault, and must not win.
            if let Some(time) = time.filter(|time| *time > 0.0 && time.is_finite()) {
                let index = space.position(point).context("a parameter is not a number")?;
                let (sum, count) = &mut totals[index as usize];
                (*sum, *count) = (*sum + time, *count + 1);
            }
        }
        let mean = |(sum, count): (f64, u32)| (count > 0).then(|| sum / f64::from(count));
        Ok(Self { space, times_ms: totals.into_iter().map(mean).collect() })
    }

    /// Reads another recording, and returns its times at the points that this one has too.
    /// `problem` counts only if the other recording has several.
    pub fn prior_from(
        &self,
        path: &Path,
        problem: Option<usize>,
    ) -> Result<Vec<(u64, Option<f64>)>> {
        let Self { space: other, times_ms } =
            Self::read(path, None).or_else(|_| Self::read(path, problem))?;
        let mut columns = Vec::new();
        for Parameter { name, values } in self.space.params() {
            let column = other.params().iter().position(|param| param.name == *name);
            ensure!(
                column.is_some() || values.len() == 1,
                "{} has no parameter `{name}`; a prior must be of the same kernel",
                path.display()
            );
            columns.push((column, &values[0]));
        }
        let place = |(time, index)| {
            let values = other.point(index);
            let point =
                columns.iter().map(|(column, only)| column.map_or(*only, |at| &values[at]).clone());
            Some((self.space.position(&Vec::from_iter(point))?, time))
        };
        let prior = Vec::from_iter(times_ms.into_iter().zip(0..).filter_map(place));
        ensure!(!prior.is_empty(), "{} shares no configuration with the space", path.display());
        Ok(prior)
    }

    pub fn time_ms(&self, index: u64) -> Option<f64> {
        self.times_ms[index as usize]
    }

    pub fn optimum_ms(&self) -> Option<f64> {
        self.times_ms.iter().flatten().copied().min_by(f64::total_cmp)
    }
}

fn text(path: &Path) -> Result<String> {
    let read = || {
        let mut file = BufReader::new(File::open(path)?);
        let too_large =
            || format!("it holds more than {} MiB, which is the limit", MOST_BYTES >> 20);
        ensure!(file.get_ref().metadata()?.len() <= MOST_BYTES, too_large());
        let packed = file.fill_buf()?.starts_with(&[0x1f, 0x8b]);
        let source: Box<dyn Read> =
            if packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let mut bytes = Vec::new();
        source.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MOST_BYTES, too_large());
        Ok(encoding::decode(&bytes))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
