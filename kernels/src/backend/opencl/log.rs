//! Reads the logs of OpenCL compilers.

/// Log lines that carry no information: PoCL prints the first for every failed build, and NVIDIA
/// the second for every kernel.
const BOILERPLATE: [&str; 2] = ["failed to build the program", "so overriding noinline attribute"];
/// The end of PoCL's warning at each use of a vector that is wider than the CPU's. PoCL compiles its
/// built-in functions for the same CPU, so no harm comes of it.
const WIDE_VECTOR: &str = "enabled changes the ABI";
/// The starts of the lines in which Intel's compiler reports its progress.
const PROGRESS: [&str; 9] = [
    "Compilation started",
    "Compilation done",
    "Linking started",
    "Linking done",
    "Device build started",
    "Device build done",
    // These remarks on vectorising name no line of the source.
    "remark: <unknown>",
    "Kernel \"",
    // This line names the worker's temporary folder.
    "Options used by backend compiler",
];

/// Removes boilerplate from a log, and the names of the driver's temporary files, which differ from
/// run to run.
pub(super) fn tidy(log: &str) -> String {
    let without_temporary = |word: &str| {
        let rest = word.split_once("tempfile").and_then(|(_, rest)| rest.split_once(".cl"));
        rest.map_or_else(|| word.into(), |(_, rest)| format!("<program>{rest}"))
    };
    let lines = log.lines().filter(|line| {
        let is_harmless = line.starts_with("warning") && line.ends_with(WIDE_VECTOR);
        !matches!(line.trim(), "" | "Done.")
            && !BOILERPLATE.iter().any(|words| line.contains(words))
            && !is_harmless
            && !PROGRESS.iter().any(|start| line.starts_with(start))
    });
    let log = lines.collect::<Vec<_>>().join("\n");
    log.split_inclusive(char::is_whitespace).map(without_temporary).collect()
}

/// What the log of a failed build says about the cause.
pub(super) enum Cause {
    /// The kernel declares more local memory than the device has.
    LocalMemory,
    /// The compiler has found an error in the program.
    Program,
    /// The machine has run out of something, or the log is empty.
    Environment,
    /// The log has no word that tells.
    Unclear,
}

pub(super) fn cause(log: &str) -> Cause {
    let log = log.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| log.contains(phrase));
    if says(&["uses too much shared data", "local memory limit exceeded"]) {
        Cause::LocalMemory
    } else if log.is_empty() || says(&["no space left", "out of memory", "cannot allocate memory"])
    {
        Cause::Environment
    } else if says(&["error", "cannot find symbol", "ptxas"]) {
        Cause::Program
    } else {
        Cause::Unclear
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_wide_vector_is_mentioned_only_if_it_stops_the_build() {
        let line = "k.cl:1:5: AVX vector return of type 'float16' without 'avx512f' enabled changes the ABI";
        assert_eq!(
            super::tidy(&format!("warning: {line}\nerror: {line}")),
            format!("error: {line}")
        );
    }
}
