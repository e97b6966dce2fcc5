//! The checked launch: runs a job as its staging says, and keeps the answers that it gave.

use anyhow::{Context, Result};

use super::folder::Folder;
use super::guarded::GuardedBuffer;
use super::open_device::OpenDevice;
use super::output::Output;
use super::prepared::PreparedJobs;
use super::relaunch::{self, Answer};
use crate::backend::traits::Session;
use crate::model::compare::{Comparison, Expectation};
use crate::model::compare_items::Items;
use crate::model::fault::DeviceError;
use crate::model::job::Job;
use crate::model::staging::{Poison, Staging};
use crate::worker::protocol::Launched;

/// A job that has been launched, with its outputs.
pub(super) struct CheckedLaunch<S: Session> {
    job: Job,
    /// The job's buffers on the device, which are kept for timing it unless the job is large.
    prepared: Option<PreparedJobs<S>>,
    /// About how long the job's kernels took.
    pub time_ms: f64,
    /// The distinct answers, in the order of their launches.
    answers: Vec<Answer>,
    overwritten: Vec<String>,
}

impl<S: Session> CheckedLaunch<S> {
    /// Launches a job, and reports what it printed and which elements it left unwritten.
    pub fn new(
        device: &OpenDevice<S>,
        folder: &Folder,
        job: Job,
        staging: &Staging,
    ) -> Result<(Self, Launched), DeviceError> {
        folder.take_printed()?;
        let launch = Self::staged(device, job, staging);
        let printed = folder.take_printed()?;
        let mut launch = launch.map_err(|mut error| {
            if let DeviceError::Variant(fault) = &mut error
                && !printed.is_empty()
            {
                fault.log += &format!("\nit printed:\n{printed}");
            }
            error
        })?;
        let is_once = matches!(staging, Staging::Once(_));
        if is_once && launch.outputs().any(Output::is_in_doubt) {
            launch = launch.confirm_unwritten(device)?;
        }
        let name = |output: &Output| output.spec.name.clone();
        let certain = launch.outputs().filter(|output| is_once || !output.is_in_doubt());
        let unwritten =
            certain.filter_map(|output| Some((name(output), output.describe_unwritten()?)));
        let coverage = launch.outputs().map(|output| (name(output), output.coverage())).collect();
        let launched = Launched {
            printed,
            unwritten: unwritten.collect(),
            coverage,
            overwritten: launch.overwritten.clone(),
            position: device.session.device().position,
        };
        Ok((launch, launched))
    }

    fn staged(device: &OpenDevice<S>, job: Job, staging: &Staging) -> Result<Self, DeviceError> {
        let poison = if let Staging::Once(poison) = staging { *poison } else { Poison::Marker };
        let mut prepared = PreparedJobs::new(device, std::slice::from_ref(&job), poison)?;
        let (mut time_ms, mut answers) = (0.0, Vec::new());
        let mut launch = 1;
        match staging {
            Staging::Once(_) => time_ms = prepared.run_checked(device)?,
            Staging::Repeated(most) => {
                launch = relaunch::repeat(device, &mut prepared, &job, *most, &mut answers)?
            }
            Staging::After(earlier) => relaunch::after(device, &mut prepared, earlier)?,
        }
        let overwritten = prepared.overwritten();
        let read = |buffer: &GuardedBuffer<S>| Output::read(device, buffer, poison);
        let (outputs, prepared): (Result<_, _>, _) = match job.is_large() {
            true => {
                (prepared.into_outputs().into_iter().map(|buffer| read(&buffer)).collect(), None)
            }
            false => (prepared.outputs().map(read).collect(), Some(prepared)),
        };
        Answer { launch, outputs: outputs? }.add_to(&mut answers);
        Ok(Self { job, prepared, time_ms, answers, overwritten })
    }

    /// Launches the job again over the other marker, which tells an integer that equals the first
    /// from one that was never written.
    fn confirm_unwritten(self, device: &OpenDevice<S>) -> Result<Self, DeviceError> {
        drop(self.prepared);
        let outputs = self.answers.into_iter().flat_map(|answer| answer.outputs);
        let suspects = Vec::from_iter(outputs.map(|output| output.poisoned));
        let mut again = Self::staged(device, self.job, &Staging::Once(Poison::OtherMarker))?;
        let outputs = again.answers.iter_mut().flat_map(|answer| &mut answer.outputs);
        outputs.zip(&suspects).for_each(|(output, suspects)| output.confirm_unwritten(suspects));
        Ok(again)
    }

    fn outputs(&self) -> impl DoubleEndedIterator<Item = &Output> {
        self.answers.iter().flat_map(|answer| &answer.outputs)
    }

    /// The bytes of an output, in the latest answer that differed from those before it.
    pub fn output(&self, name: &str) -> Result<&[u8]> {
        let found = self.outputs().rfind(|output| output.spec.name == name);
        Ok(&found.with_context(|| format!("there is no output `{name}`"))?.bytes)
    }

    /// Compares an output of each answer with the reference, until one fails.
    pub fn compare(&self, rule: &Expectation, want: Items) -> Result<Comparison> {
        let mut latest = None;
        for Answer { launch, outputs } in &self.answers {
            let Some(output) = outputs.iter().find(|output| output.spec.name == rule.buffer) else {
                break;
            };
            let got = Items { kind: &output.spec.element, bytes: &output.bytes };
            let comparison = latest.insert(rule.compare(&output.spec.layout.shape(), got, want));
            if let Some(mismatch) = &mut comparison.mismatch {
                if *launch > 1 {
                    *mismatch = format!("in launch {launch}, {mismatch}");
                }
                break;
            }
        }
        latest.with_context(|| format!("there is no output `{}`", rule.buffer))
    }

    /// The job's buffers on the device, for timing it. A large job gives up its outputs for them.
    pub fn take_prepared(
        &mut self,
        device: &OpenDevice<S>,
    ) -> Result<PreparedJobs<S>, DeviceError> {
        if self.job.is_large() {
            self.answers.clear();
        }
        let prepare = || PreparedJobs::new(device, std::slice::from_ref(&self.job), Poison::Marker);
        self.prepared.take().map_or_else(prepare, Ok)
    }
}
