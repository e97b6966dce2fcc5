//! Measures the processor time of a CPU device's samples. Unlike the elapsed time, it hardly
//! changes when other programs run.

use std::fs;
use std::hint::black_box;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use crate::model::measurement::{ProcessorTime, Samples};

/// Records the processor time of each sample of some jobs.
pub(super) struct ProcessorMeter {
    /// The scheduler's times when measuring began. This is `None` if the device is not a CPU, or if
    /// the system does not report them.
    start: Option<SchedulerTimes>,
    /// For each job and each of its runs, the processor time and the time of [`probe`], in
    /// milliseconds.
    runs: Vec<Vec<(f64, f64)>>,
    /// The processor time of the calling thread and of all others, during the samples.
    totals: [Duration; 2],
    /// The processor time of the sample so far, in milliseconds for one run.
    sample_ms: f64,
}

impl ProcessorMeter {
    pub fn new(jobs: usize, on_host: bool) -> Self {
        let start = on_host.then(SchedulerTimes::of_other_threads).flatten();
        Self { start, runs: vec![Vec::new(); jobs], totals: Default::default(), sample_ms: 0.0 }
    }

    /// Measures `work`, which is a part of a sample and runs a job `times` in a row.
    pub fn measure<T>(&mut self, times: u32, work: impl FnOnce() -> T) -> T {
        if self.start.is_none() {
            return work();
        }
        let before = processor_clocks();
        let result = work();
        let after = processor_clocks();
        let [own, all] = [0, 1].map(|clock| after[clock].saturating_sub(before[clock]));
        let others = all.saturating_sub(own);
        self.totals = [self.totals[0] + own, self.totals[1] + others];
        self.sample_ms += others.as_nanos() as f64 / 1e6 / f64::from(times);
        result
    }

    /// Notes a job's sample, or forgets it unless it `is_kept`.
    pub fn end_sample(&mut self, job: usize, is_kept: bool) {
        let sample_ms = std::mem::take(&mut self.sample_ms);
        if is_kept && self.start.is_some() {
            self.runs[job].push((sample_ms, probe().min(probe()).as_nanos() as f64 / 1e6));
        }
    }

    /// The share of their runnable time that the driver's threads have spent waiting for a
    /// processor. Returns `None` if the calling thread did most of the work, which means that the
    /// kernel is tiny or that the driver has no threads of its own.
    fn waited(&self) -> Option<f64> {
        let start = self.start.filter(|_| self.totals[1] > self.totals[0])?;
        let end = SchedulerTimes::of_other_threads()?;
        let (ran, waited) = (end.ran - start.ran, end.waited - start.waited);
        (ran > 0.0).then(|| (waited / (ran + waited)).clamp(0.0, 1.0))
    }

    /// Whether other programs have clearly competed for the processors.
    pub fn is_busy(&self) -> bool {
        self.waited().is_some_and(|share| share > 0.25)
    }

    /// Adds the processor times to each job's samples.
    pub fn annotate(&self, all: &mut [Samples]) {
        let Some(waited) = self.waited() else { return };
        for (samples, runs) in all.iter_mut().zip(&self.runs) {
            // The first runs were warm-ups, which have no sample.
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

/// The processor time that the whole process has used.
pub(super) fn process_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// The processor time that this thread has used, and that of the whole process.
fn processor_clocks() -> [Duration; 2] {
    [ClockId::ThreadCPUTime, ClockId::ProcessCPUTime]
        .map(|clock| clock_gettime(clock).try_into().unwrap_or_default())
}

/// Times a few microseconds of work that fills a core's pipelines. The work takes longer when the
/// clock is lower, or when another hardware thread shares the core, perhaps for another virtual
/// machine.
fn probe() -> Duration {
    let start = Instant::now();
    // The loop uses only plain operators, so that every build profile compiles it to the same code.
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

/// The nanoseconds that threads have run and have waited to run, as Linux's scheduler counts them.
#[derive(Clone, Copy)]
struct SchedulerTimes {
    ran: f64,
    waited: f64,
}

impl SchedulerTimes {
    fn of_other_threads() -> Option<Self> {
        let own = fs::read_link("/proc/thread-self").ok()?;
        let mut total = Self { ran: 0.0, waited: 0.0 };
        for thread in fs::read_dir("/proc/self/task").ok()?.flatten() {
            // A thread that has just ended has no file to read.
            if Some(&*thread.file_name()) != own.file_name()
                && let Ok(text) = fs::read_to_string(thread.path().join("schedstat"))
            {
                let mut fields = text.split(' ').map(|field| field.parse::<f64>().ok());
                total.ran += fields.next()??;
                total.waited += fields.next()??;
            }
        }
        Some(total)
    }
}
