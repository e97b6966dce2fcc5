//! GlobalParameters: the data, the validation and the timing that all problems of a config share.

use graphrun_kernels::library::NumberFormat;
use graphrun_kernels::{Element, Timing, Tolerance};

use super::fill::Fill;
use super::indices::MOST_STRIDE;
use super::notes::{Notes, has_word};
use super::yaml::{Map, Node, Result};
use crate::input::suggestion;
use crate::sweep::FailurePolicy;

/// The version of Tensile whose format graphrun reads.
pub const VERSION: [u32; 3] = [4, 44, 0];

const EFFECTIVE: &str = "MinimumRequiredVersion NumElementsToValidate ValidationMaxToPrint \
    BoundsCheck NumWarmups SyncsPerBenchmark EnqueuesPerSync NumBenchmarks KernelTime FlushCount \
    FlushMemorySize ExitOnFails CEqualD BufferOffsetA BufferOffsetB BufferOffsetC BufferOffsetD \
    DataInitTypeAB DataInitTypeA DataInitTypeB DataInitTypeC DataInitTypeAlpha DataInitTypeBeta \
    SortProblems CSVExportWinner CSVMergeSameProblemID MinKForGSU";

/// The global parameters that control Tensile's own build, client and output. They have no effect
/// here.
const WITHOUT_EFFECT: &str = "ForceRedoBenchmarkProblems ForceRedoLibraryLogic ForceRedoLibraryClient \
    Architecture CMakeBuildType CMakeCFlags CMakeCXXFlags ClientArgs ClientLogLevel CodeFromFiles \
    CodeObjectVersion ConvolutionVsContraction CpuThreads CxxCompiler DataInitTypeD DebugKernel \
    DebugSkipAtomic DebugSkipNonAtomic Device DeviceLDS DumpTensors EmbedLibrary EnableAsserts \
    EnableDebugA EnableDebugB EnableDebugC ExitAfterKernelGen ExpandRanges ExpectedValueC \
    ForceCExpectedValue ForceGenerateKernel GenerateSourcesAndExit GranularityThreshold \
    HardwareMonitor KeepBuildTmp LibraryFormat LibraryPrintDebug LibraryUpdateComment \
    LibraryUpdateFile MaxDepthU MaxEnqueuesPerSync MaxFileName MaxLDS MaxWorkspaceSize MergeFiles \
    MinFlopsPerSync NewClient NumMergedFiles PerformanceMetric PinClocks Platform \
    PreciseKernelTime PrintCodeCommands PrintConvolutionUsage PrintIndexAssignments PrintLevel \
    PrintSolutionRejectionReason PrintTensorA PrintTensorB PrintTensorC PrintTensorD \
    PrintTensorRef PrintWinnersOnly PristineOnGPU RuntimeLanguage ShortNames ShowProgressBar \
    SleepPercent SolutionSelectionAlg UnrollLoopEfficiencyEnable ValidationPrintValids \
    WavefrontWidth";

#[derive(Clone)]
pub struct Globals {
    /// What A, B and C hold.
    pub fills: [Fill; 3],
    pub alpha: Fill,
    pub beta: Fill,
    /// Where the data starts in the buffers of A, B, C and D.
    pub offsets: [usize; 4],
    pub in_place: bool,
    pub timing: Timing,
    /// How often each problem is benchmarked. The problem's samples are divided among these.
    pub benchmarks: usize,
    /// Whether a problem's benchmarks share one row of the CSV, which has the best time.
    pub merge_rows: bool,
    pub mismatches_listed: usize,
    pub failure_policy: FailurePolicy,
    /// The value of MinKForGSU for the solutions that do not set their own.
    pub min_k_for_gsu: usize,
    pub sort_problems: bool,
    pub export_winner: bool,
    /// How many elements of D are validated, or -1 for all of them.
    elements_to_validate: i64,
}

impl Globals {
    /// Checks the values of `--set`, which replace the file's global parameters.
    pub fn overrides(set: &[(String, String)]) -> std::result::Result<Map, String> {
        let mut map = Map::default();
        for (name, value) in set {
            if !has_word(EFFECTIVE, name) {
                let hint = suggestion(name, EFFECTIVE.split(' '));
                return Err(format!(
                    "--set {name}: no global parameter of that name has an effect{hint}"
                ));
            }
            map.set(name, value);
        }
        Self::read(&map, &mut Notes::default())
            .map_err(|error| format!("--set: {}", error.message))?;
        Ok(map)
    }

    pub fn read(map: &Map, notes: &mut Notes) -> Result<Self> {
        map.get("MinimumRequiredVersion").map_or(Ok(()), check_version)?;
        let known = format!("{EFFECTIVE} {WITHOUT_EFFECT}");
        for (name, key, _) in map.iter() {
            if name.starts_with("ForceRedo") {
                notes.remark(
                    "the ForceRedo flags have no effect, as nothing here goes stale; \
                     --remeasure takes their place",
                );
            } else if notes.check_name(key, name, "global parameter", &known)
                && !has_word(EFFECTIVE, name)
            {
                notes.no_effect("global parameters", name);
            }
        }
        // BoundsCheck is only checked for its range, since buffers always have guard zones.
        map.int("BoundsCheck", 0, 0..=4)?;

        let count = |key, least, default| Ok(map.int(key, default, least..=1 << 20)? as u32);
        let benchmarks = count("NumBenchmarks", 0, 1)?.max(1);
        let timing = Timing {
            warmup: Some(count("NumWarmups", 0, 0)?),
            repeats: Some(count("SyncsPerBenchmark", 0, 1)?.max(1).saturating_mul(benchmarks)),
            enqueues: count("EnqueuesPerSync", 0, 1)?.max(1),
            host_clock: !map.flag("KernelTime", false)?,
            flush_cache: Some(
                count("FlushCount", 0, 1)? > 1 || map.int("FlushMemorySize", 0, 0..=i64::MAX)? > 0,
            ),
            ..Timing::default()
        };
        let both = Fill::read(map, "DataInitTypeAB", Fill::Random)?;
        let offset = |key| Ok(map.int(key, 0, 0..=MOST_STRIDE)? as usize);
        Ok(Self {
            fills: [
                Fill::read(map, "DataInitTypeA", both)?,
                Fill::read(map, "DataInitTypeB", both)?,
                Fill::read(map, "DataInitTypeC", Fill::Random)?,
            ],
            alpha: Fill::read_factor(map, "DataInitTypeAlpha")?,
            beta: Fill::read_factor(map, "DataInitTypeBeta")?,
            offsets: [
                offset("BufferOffsetA")?,
                offset("BufferOffsetB")?,
                offset("BufferOffsetC")?,
                offset("BufferOffsetD")?,
            ],
            in_place: map.flag("CEqualD", false)?,
            timing,
            benchmarks: benchmarks as usize,
            merge_rows: map.flag("CSVMergeSameProblemID", false)?,
            mismatches_listed: map.int("ValidationMaxToPrint", 4, -1..=i64::MAX)?.clamp(0, 1000)
                as usize,
            failure_policy: [
                FailurePolicy::Never,
                FailurePolicy::AnyFailure,
                FailurePolicy::FirstFailure,
            ][map.int("ExitOnFails", 1, 0..=2)? as usize],
            min_k_for_gsu: map.int("MinKForGSU", 256, 0..=1 << 20)? as usize,
            sort_problems: map.flag("SortProblems", false)?,
            export_winner: map.flag("CSVExportWinner", false)?,
            elements_to_validate: map.int("NumElementsToValidate", 128, -1..=i64::MAX)?,
        })
    }

    /// The same with random data, of which every element is validated.
    pub fn fully_checked(&self) -> Self {
        Self { fills: [Fill::Random; 3], elements_to_validate: -1, ..self.clone() }
    }

    /// The distance between the validated elements of D, or `None` if validation is off. The
    /// distance is a prime, so that the elements do not all fall in the same rows.
    pub fn validation_step(&self, elements: usize) -> Option<usize> {
        let elements = elements.min(1 << 40);
        let is_prime = |n: &usize| (2..=n.isqrt()).all(|factor| !n.is_multiple_of(factor));
        match usize::try_from(self.elements_to_validate) {
            Ok(0) => None,
            Ok(wanted) if elements > wanted => (elements / wanted..).find(is_prime),
            _ => Some(1),
        }
    }
}

/// Tensile's tolerance for each element type of D.
pub fn tolerance(output: NumberFormat) -> Tolerance {
    let limit = match output.element() {
        Element::I32 => return Tolerance::default_for(Element::I32),
        // An 8-bit float is compared by its bits, and may be the neighbour of the right one.
        Element::U8 => return Tolerance::Close { atol: 1.0, rtol: 0.0 },
        Element::F64 => 1e-12,
        Element::BF16 => 0.1,
        Element::F16 => 0.01,
        _ => 1e-4,
    };
    Tolerance::Symmetric { atol: limit, rtol: limit }
}

fn check_version(node: &Node) -> Result<()> {
    let text = node.text("MinimumRequiredVersion")?;
    let parts: Option<Vec<u32>> = text.split('.').map(|part| part.parse().ok()).collect();
    let [major, minor, patch] = VERSION;
    match parts {
        Some(parts) if parts[0] == major && parts[..] <= VERSION[..] => Ok(()),
        Some(_) => Err(node.error(format!(
            "MinimumRequiredVersion {text} is not supported: graphrun reads the configs of \
             Tensile {major}.0.0 to {major}.{minor}.{patch}; remove the line to try anyway"
        ))),
        None => Err(node.error("MinimumRequiredVersion must be a version such as 4.2.0")),
    }
}
