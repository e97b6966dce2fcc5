//! Repeats a whole program by the rules that decide a kernel's number of samples.
//!
//! A program may report a time that is a tiny part of its run. The rules therefore see the wall
//! clock, which keeps the cost in bounds, while the samples are the times that the program reports.

use graphrun_kernels::Timing;
use graphrun_kernels::worker::{Samples, sampling};

#[derive(Clone, Copy)]
pub struct RunTime {
    pub wall_ms: f64,
    /// The time that the program has reported.
    pub own_ms: Option<f64>,
}

impl RunTime {
    pub fn counted_ms(self) -> f64 {
        self.own_ms.unwrap_or(self.wall_ms)
    }
}

/// Takes a trial's samples, after the checked run `first`.
pub fn trial<E>(
    timing: &Timing,
    first: RunTime,
    slow_ms: Option<f64>,
    mut run: impl FnMut() -> Result<RunTime, E>,
) -> Result<Samples, E> {
    let (slow_ms, mut times) = (slow_ms.filter(|_| first.own_ms.is_none()), Vec::new());
    let samples =
        sampling::trial(timing, first.wall_ms, slow_ms, &mut |_| noted(&mut times, run()))?;
    Ok(counted(samples, &times))
}

/// Runs several programs in turns. `run` gets a program's position.
pub fn race<E>(
    count: usize,
    timing: &Timing,
    mut run: impl FnMut(usize) -> Result<RunTime, E>,
) -> Result<Vec<Samples>, E> {
    let mut times = vec![Vec::new(); count];
    let all = sampling::race(count, timing, &mut |at| noted(&mut times[at], run(at)))?;
    Ok(all.into_iter().zip(&times).map(|(samples, times)| counted(samples, times)).collect())
}

fn noted<E>(times: &mut Vec<f64>, time: Result<RunTime, E>) -> Result<f64, E> {
    time.inspect(|time| times.push(time.counted_ms())).map(|time| time.wall_ms)
}

/// The earlier times are those of warm-ups.
fn counted(samples: Samples, times: &[f64]) -> Samples {
    Samples { times_ms: times[times.len() - samples.times_ms.len()..].into(), ..samples }
}
