//! Launches a job several times in the same buffers, which shows races, and kernels that keep
//! something from one launch for the next.

use super::open_device::OpenDevice;
use super::output::Output;
use super::prepared::PreparedJobs;
use crate::backend::traits::Session;
use crate::model::argument::Buffer;
use crate::model::fault::{DeviceError, Fault, Status};
use crate::model::job::Job;
use crate::model::staging::Poison;

/// A job is repeated at least this often. After that, it stops when its kernels have
/// taken so many milliseconds, or so many bytes of outputs have been read.
const LEAST_LAUNCHES: usize = 3;
const MOST_MS: f64 = 100.0;
const MOST_BYTES: usize = 128 << 20;
/// Sums in a changing order give a new answer in each launch. A few of those are enough.
const MOST_ANSWERS: usize = 12;

/// A launch on new data may take this many times as long as one on the same data, plus these
/// milliseconds. Caches and branch predictors gain less.
const MOST_GAIN: f64 = 5.0;
const SLACK_MS: f64 = 0.05;
/// Noise only ever adds time, so a gain counts only if it shows in each of this many rounds.
const GAIN_ROUNDS: usize = 12;

/// The outputs of one launch.
pub(super) struct Answer {
    /// The launch's number, counting from 1.
    pub launch: usize,
    pub outputs: Vec<Output>,
}

impl Answer {
    /// Keeps the answer, unless an earlier launch has given the same.
    pub fn add_to(self, answers: &mut Vec<Self>) {
        let is_same = |other: &Self| {
            self.outputs.iter().zip(&other.outputs).all(|(ours, theirs)| ours.bytes == theirs.bytes)
        };
        if !answers.iter().any(is_same) {
            answers.push(self);
        }
    }
}

/// Launches the job over and over, as the stopwatch does, and collects its answers. The last answer
/// stays on the device, and its launch's number is returned. A large job gives only that one.
pub(super) fn repeat<S: Session>(
    device: &OpenDevice<S>,
    prepared: &mut PreparedJobs<S>,
    job: &Job,
    most: usize,
    answers: &mut Vec<Answer>,
) -> Result<usize, DeviceError> {
    let bytes: usize = prepared.outputs().map(|buffer| buffer.spec.size()).sum();
    let (mut launch, mut spent_ms) = (1, prepared.run_checked(device)?);
    let has_room = |launch: usize, spent_ms, answers: usize| {
        launch < most && spent_ms < MOST_MS && launch * bytes < MOST_BYTES && answers < MOST_ANSWERS
    };
    while launch < LEAST_LAUNCHES || has_room(launch, spent_ms, answers.len()) {
        if !job.is_large() {
            let read =
                prepared.outputs().map(|buffer| Output::read(device, buffer, Poison::Marker));
            Answer { launch, outputs: read.collect::<Result<_, _>>()? }.add_to(answers);
        }
        prepared.reset(device, 0)?;
        spent_ms += prepared.run(device, 1)?;
        launch += 1;
    }
    prepared.check_memory(device).map(|()| launch)
}

/// Launches the job on the `earlier` contents and then on its own, and leaves that answer on the
/// device. A kernel that is far quicker on data that it has just seen is at fault, since its time in
/// a trial would mean nothing.
pub(super) fn after<S: Session>(
    device: &OpenDevice<S>,
    prepared: &mut PreparedJobs<S>,
    earlier: &[Buffer],
) -> Result<(), DeviceError> {
    let mut launch = |contents: &[Buffer]| -> Result<f64, DeviceError> {
        prepared.fill(device, contents, Poison::Marker)?;
        prepared.run(device, 1)
    };
    let (mut new_ms, mut same_ms) = (f64::INFINITY, f64::INFINITY);
    for _ in 0..GAIN_ROUNDS {
        launch(earlier)?;
        new_ms = new_ms.min(launch(&[])?);
        same_ms = same_ms.min(launch(&[])?);
        if new_ms <= MOST_GAIN * same_ms + SLACK_MS {
            launch(earlier)?;
            return launch(&[]).map(drop);
        }
    }
    let log = format!(
        "it takes {new_ms:.3} ms, but {same_ms:.3} ms if the launch before had the same data, so it \
         must be keeping results between launches"
    );
    Err(Fault::new(Status::Wrong, log).into())
}
