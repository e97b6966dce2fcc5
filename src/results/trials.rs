//! `results.json`: every trial of a kernel target, and its winners.

use graphrun_cache::Digest;
use graphrun_kernels::worker::ProcessorTime;
use graphrun_kernels::{Device, ENERGY, Fault, Measurements, Status, TIME_MS};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::audit::AuditReport;
use crate::input::{Values, problem_name};

pub const FILE: &str = "results.json";
pub const FORMAT: u32 = 1;
/// Goes before a parameter's name in `results.csv` if another column has that name.
pub const PARAM_PREFIX: &str = "params.";

/// Figures that are computed from the measurements, such as GFLOP/s, by their names. All are finite.
pub type Metrics = IndexMap<String, f64>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Results {
    pub format: u32,
    pub target: String,
    pub device: DeviceInfo,
    /// Whether every winner's answer has passed checks that a wrong answer would fail.
    pub checked: bool,
    /// The outputs that no check covers.
    #[serde(default)]
    pub unchecked: Vec<String>,
    /// Whether only the last winners and their ties were tried.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub quick: bool,
    /// How many variants all the problems have together, tried or not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub possible_trials: Option<u64>,
    /// The rate of a plain copy on the device, if the target has the metric `GB/s`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bandwidth_gb_s: Option<f64>,
    /// How a kernel was timed, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timing: Option<String>,
    pub objective: Objective,
    /// A trial for each variant and problem, in the order in which they were tried.
    pub trials: Vec<Trial>,
    /// The winner of each problem.
    pub best: Vec<Best>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub vendor: String,
    pub platform: String,
    pub driver: String,
    pub compute_units: u32,
}

impl From<&Device> for DeviceInfo {
    fn from(device: &Device) -> Self {
        let Device { name, vendor, platform, driver, compute_units, kind, .. } = device.clone();
        Self { name, kind: kind.name().into(), vendor, platform, driver, compute_units }
    }
}

/// The figure that decides which variant wins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Objective {
    /// The name `time_ms`, or the name of a metric.
    pub name: String,
    pub goal: Goal,
}

impl Default for Objective {
    fn default() -> Self {
        Self { name: TIME_MS.into(), goal: Goal::Min }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Goal {
    Min,
    Max,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Trial {
    /// The sweep's name, where a target has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sweep: Option<String>,
    pub params: Values,
    pub problem: Values,
    pub status: Status,
    /// The median of the samples; `None` unless the status is `ok`.
    pub time_ms: Option<f64>,
    pub samples_ms: Vec<f64>,
    /// Whether the variant got fewer samples because it was clearly slow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut_short: bool,
    /// Whether the device's timer gave impossible times, so that the host's clock was used instead.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub host_clock: bool,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub metrics: Metrics,
    /// What the variant's kernels take of the device, as far as the driver tells.
    #[serde(default, skip_serializing_if = "Measurements::is_empty")]
    pub resources: Measurements,
    #[serde(flatten)]
    pub energy: Energy,
    /// A sentence about each of `tune.require` that the variant fails. It then cannot win.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unmet: Vec<String>,
    /// The parameters of an earlier trial that has the same code and launches, and so the same time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub same_as: Option<Values>,
    /// Which of several equal devices has timed the variant, counting from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<usize>,
    /// How long the variant took to compile when it was built, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compile_ms: Option<f64>,
    /// How many elements were compared with a reference.
    #[serde(default)]
    pub validated: usize,
    /// The largest absolute error among the compared elements, if it is finite.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worst_error: Option<f64>,
    /// The probe of the audit that the variant has failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_probe: Option<String>,
    /// Why the trial failed or was skipped, or else the compiler's warnings.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub log: String,
    /// What the variant's kernels printed in one launch.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub printed: String,
}

/// What a variant costs in energy, if that was measured.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Energy {
    /// The joules of one run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub energy_j: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub power_w: Option<f64>,
}

impl Energy {
    pub fn among(measurements: &Measurements) -> Self {
        let [energy_j, power_w] = ENERGY.map(|name| measurements.get(name).copied());
        Self { energy_j, power_w }
    }
}

impl Trial {
    /// Creates a trial that has neither failed nor been timed yet.
    pub fn new(sweep: Option<String>, params: Values, problem: Values) -> Self {
        Self { sweep, params, problem, ..Self::default() }
    }

    /// Whether the variant is at fault. A skipped variant has not failed.
    pub fn has_failed(&self) -> bool {
        !matches!(self.status, Status::Ok | Status::Skipped)
    }

    /// Records a fault. A time counts only for a right answer, so it is dropped.
    pub fn fail(&mut self, fault: Fault) {
        (self.status, self.log, self.time_ms, self.cut_short) =
            (fault.status, fault.log, None, false);
        self.samples_ms.clear();
        self.metrics.clear();
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Best {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sweep: Option<String>,
    pub problem: Values,
    /// The winner's measurement among the finalists.
    #[serde(flatten)]
    pub winner: VariantTiming,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub metrics: Metrics,
    pub checked: bool,
    /// The outputs that no check covers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchecked: Vec<String>,
    /// Older results have none, which reads as an audit that was off.
    #[serde(default)]
    pub audit: AuditReport,
    /// Whether the device's timer gave impossible times, so that the host's clock was used instead.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub host_clock: bool,
    /// The folder of the winner's outputs, if another problem has taken the usual name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// On a CPU device, what the winner's samples cost in processor time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub processor: Option<ProcessorTime>,
    /// The winner, followed by the variants whose times cannot be told apart from the winner's.
    pub ties: Vec<Values>,
    /// The best variants, which were timed again in turns. The winner is first.
    pub finalists: Vec<VariantTiming>,
    /// What the winner is measured against, by name.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub baselines: IndexMap<String, BaselineTime>,
    /// A digest of the winner's code, launches and inputs, under which the store keeps it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<Digest>,
}

impl Best {
    pub fn identity(&self) -> String {
        identity(&self.sweep, &self.problem)
    }
}

/// Names a problem or a variant, in whatever order its values were written.
pub fn identity(sweep: &Option<String>, values: &Values) -> String {
    let mut values = values.clone();
    values.sort_keys();
    problem_name(sweep.as_deref(), &values)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BaselineTime {
    pub time_ms: f64,
    pub interval_ms: [f64; 2],
    /// The baseline's time divided by the winner's.
    pub speedup: f64,
    /// Whether its answer has passed the target's checks. A baseline that fails them is an error.
    pub checked: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct VariantTiming {
    pub params: Values,
    pub time_ms: f64,
    /// A 95% confidence interval of that median, or the samples' range if there are fewer than six.
    pub interval_ms: [f64; 2],
    pub samples_ms: Vec<f64>,
    /// The time with the data in the device's cache, if the others are without that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warm_time_ms: Option<f64>,
    #[serde(flatten)]
    pub energy: Energy,
}

impl VariantTiming {
    /// The time with its interval, as in `4.120 ms [4.050, 4.310]`.
    pub fn describe_time(&self) -> String {
        let [low, high] = self.interval_ms.map(super::text::figure);
        let interval = match self.samples_ms.len() {
            0 | 1 => String::new(),
            count @ ..super::statistics::CONFIDENT_SAMPLES => {
                format!(" [{low}, {high}] (range of {count} samples)")
            }
            _ => format!(" [{low}, {high}]"),
        };
        format!("{} ms{interval}", super::text::figure(self.time_ms))
    }
}
