//! A run as the history keeps it, and what a series of runs tells.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use graphrun_cache::{Digest, Series};
use serde::{Deserialize, Serialize};

use super::trials::{Best, DeviceInfo};

pub const FORMAT: u32 = 1;

/// One run that has changed a target's answer.
#[derive(Serialize, Deserialize)]
pub struct PastRun {
    pub format: u32,
    /// The id follows from the stored bytes, so it is not among them.
    #[serde(skip)]
    pub id: String,
    /// When the run ended, in RFC 3339.
    pub time: String,
    /// The git commit that was checked out. The files may have differed from it.
    pub commit: Option<String>,
    pub manifest: String,
    /// The words of the command line that could change the answer.
    pub options: Vec<String>,
    pub device: DeviceInfo,
    /// The digest of `results.json`.
    pub results: Digest,
    /// The project's files that the target, and the targets before it, have read.
    pub files: BTreeMap<String, PastFile>,
    /// The files that differ from those of the run before.
    pub changed: Vec<String>,
    pub winners: Vec<Best>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PastFile {
    pub digest: Digest,
    /// The file's permissions.
    pub mode: u32,
    pub is_secret: bool,
    /// The digest of the history's copy. A large or secret file has none, and a manifest's lacks any
    /// credentials.
    pub copy: Option<Digest>,
}

impl PastRun {
    /// The run at a position of a series, unless it is damaged or from a later release.
    pub fn read(series: &Series, position: usize) -> Option<Self> {
        let run = serde_json::from_slice::<Self>(&series.read(position)?)
            .ok()
            .filter(|run| run.format == FORMAT)?;
        Some(Self { id: series.ids().nth(position)?.into(), ..run })
    }

    pub fn newest_first(series: &Series) -> impl Iterator<Item = Self> {
        (0..series.ids().len()).rev().filter_map(|position| Self::read(series, position))
    }

    /// The names of the files that are not in both runs with the same content.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let digest = |run: &Self, name: &String| run.files.get(name).map(|file| file.digest);
        let names = BTreeSet::from_iter(self.files.keys().chain(earlier.files.keys()));
        names
            .into_iter()
            .filter(|name| digest(self, name) != digest(earlier, name))
            .cloned()
            .collect()
    }

    /// The geometric mean of the winners' times.
    pub fn time_ms(&self) -> Option<f64> {
        geometric_mean(self.winners.iter().map(|best| best.winner.time_ms))
    }

    pub fn is_checked(&self) -> bool {
        self.winners.iter().all(|best| best.checked)
    }

    /// The change in percent of the time, on the problems that both runs have on one device.
    pub fn change_since(&self, earlier: &Self) -> Option<f64> {
        let before = HashMap::<_, _>::from_iter(
            earlier.winners.iter().map(|best| (best.identity(), best.winner.time_ms)),
        );
        let ratios = self
            .winners
            .iter()
            .filter_map(|best| Some(best.winner.time_ms / before.get(&best.identity())?));
        geometric_mean(ratios)
            .filter(|_| self.device.name == earlier.device.name)
            .map(|ratio| 100.0 * (ratio - 1.0))
    }

    /// Runs with the same digest have times that can be compared: they have the same device and problems,
    /// and either all are validated or none is.
    pub fn league(&self) -> Digest {
        let problems = BTreeSet::from_iter(self.winners.iter().map(Best::identity));
        Digest::of_value(&(&self.device.name, problems, self.is_checked()))
    }

    /// The fastest run of a series among those that can be compared with this one.
    pub fn fastest_like(&self, series: &Series) -> Option<Self> {
        let add = |fastest: &mut BTreeMap<Digest, (f64, usize)>, position| {
            let Some((time, run)) =
                Self::read(series, position).and_then(|run| Some((run.time_ms()?, run)))
            else {
                return;
            };
            let known = fastest.entry(run.league()).or_insert((time, position));
            if time <= known.0 {
                *known = (time, position);
            }
        };
        Self::read(series, series.fold("fastest 1", add).get(&self.league())?.1)
    }
}

fn geometric_mean(numbers: impl Iterator<Item = f64>) -> Option<f64> {
    let logs = Vec::from_iter(numbers.map(f64::ln));
    Some((logs.iter().sum::<f64>() / logs.len() as f64).exp()).filter(|mean| mean.is_finite())
}
