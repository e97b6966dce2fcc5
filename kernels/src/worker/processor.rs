//! What a CPU device's samples cost in processor time, which other programs hardly change.

use std::fs;
use std::hint::black_box;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Samples;
use crate::system::processor_clocks;

/// How the driver's threads fared while a job was timed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessorTime {
    /// For each sample, the milliseconds that they ran, summed over the threads.
    pub samples_ms: Vec<f64>,
    /// Of the time in which they could have run, the share that they waited for a processor.
    pub waited: f64,
    /// The processor's pace: the lower quartile of the times of a fixed loop, run after each sample.
    pub probe_ms: f64,
}

/// Keeps account of the samples of some jobs.
pub(super) struct Meter {
    /// `None` for other devices, and where the system does not tell.
    start: Option<Schedule>,
    /// For each job, the processor time and the probe of each run.
    runs: Vec<Vec<(f64, f64)>>,
    /// The processor time of the calling thread and of all others, during the samples.
    totals: [Duration; 2],
}

impl Meter {
    pub fn new(jobs: usize, on_host: bool) -> Self {
        let start = on_host.then(Schedule::of_other_threads).flatten();
        Self { start, runs: vec![Vec::new(); jobs], totals: Default::default() }
    }

    /// Charges `work`, which runs a job `times` in a row.
    pub fn charge<T>(&mut self, job: usize, times: u32, work: impl FnOnce() -> T) -> T {
        if self.start.is_none() {
            return work();
        }
        let before = processor_clocks();
        let result = work();
        let after = processor_clocks();
        let [own, all] = [0, 1].map(|clock| after[clock].saturating_sub(before[clock]));
        let others = all.saturating_sub(own);
        self.totals = [self.totals[0] + own, self.totals[1] + others];
        let probe_ms = probe().min(probe()).as_nanos() as f64 / 1e6;
        self.runs[job].push((others.as_nanos() as f64 / 1e6 / f64::from(times), probe_ms));
        result
    }

    /// The share of their time that the driver's threads have waited. There is none if the calling
    /// thread did most of the work: then the kernel is tiny, or the driver has no threads of its own.
    fn waited(&self) -> Option<f64> {
        let start = self.start.filter(|_| self.totals[1] > self.totals[0])?;
        let end = Schedule::of_other_threads()?;
        let (ran, waited) = (end.ran - start.ran, end.waited - start.waited);
        (ran > 0.0).then(|| (waited / (ran + waited)).clamp(0.0, 1.0))
    }

    /// Whether other programs have clearly competed for the processors.
    pub fn is_busy(&self) -> bool {
        self.waited().is_some_and(|share| share > 0.25)
    }

    /// Adds the account to each job's samples.
    pub fn annotate(&self, all: &mut [Samples]) {
        let Some(waited) = self.waited() else { return };
        for (samples, runs) in all.iter_mut().zip(&self.runs) {
            // Warm-ups come first.
            let timed = &runs[runs.len().saturating_sub(samples.times_ms.len())..];
            let mut probes = Vec::from_iter(timed.iter().map(|run| run.1));
            probes.sort_by(f64::total_cmp);
            samples.processor = (!timed.is_empty()).then(|| ProcessorTime {
                samples_ms: timed.iter().map(|run| run.0).collect(),
                probe_ms: probes[probes.len() / 4],
                waited,
            });
        }
    }
}

/// Times a few microseconds of work that fills a core's pipelines. It slows with the clock, and when
/// another hardware thread, perhaps of another virtual machine, shares the core.
fn probe() -> Duration {
    let start = Instant::now();
    // Plain operators, so that every build profile makes the same loop of it.
    let [mut a, mut b, mut c, mut d, mut e, mut f] = black_box([1_u64, 2, 3, 4, 5, 6]);
    let mut round = black_box(4000_u64);
    while round > 0 {
        (a, b, c) = ((a << 1) ^ round, (b >> 2) ^ round, (c << 3) ^ round);
        (d, e, f) = ((d >> 4) ^ round, (e << 5) ^ round, (f >> 6) ^ round);
        round -= 1;
    }
    black_box([a, b, c, d, e, f]);
    start.elapsed()
}

/// Nanoseconds on a processor and in its queue, as Linux's scheduler counts them.
#[derive(Clone, Copy)]
struct Schedule {
    ran: f64,
    waited: f64,
}

impl Schedule {
    fn of_other_threads() -> Option<Self> {
        let own = fs::read_link("/proc/thread-self").ok()?;
        let mut total = Self { ran: 0.0, waited: 0.0 };
        for thread in fs::read_dir("/proc/self/task").ok()?.flatten() {
            if Some(&*thread.file_name()) != own.file_name() {
                let text = fs::read_to_string(thread.path().join("schedstat")).ok()?;
                let mut fields = text.split(' ').map(|field| field.parse::<f64>().ok());
                total.ran += fields.next()??;
                total.waited += fields.next()??;
            }
        }
        Some(total)
    }
}
