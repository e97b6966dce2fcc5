//! The options and the log of NVIDIA's compute-sanitizer.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use super::log::{Finding, SourceLocation, regex};

/// Each of these tools looks for other faults, and needs a run of its own.
pub const TOOLS: [&str; 3] = ["memcheck", "racecheck", "synccheck"];
/// Starts each line of the log.
const MARK: &str = "=========";

/// A place in the code, as in `at blur(float *)+0x70 in blur.cu:7`.
static PLACE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\bat (.+?)\+0x[0-9a-f]+(?: in (\S+):(\d+))?"));
static THREAD: LazyLock<Regex> =
    LazyLock::new(|| regex(r"by thread (\([\d,]+\) in block \([\d,]+\))"));

pub fn options(tool: &str) -> Vec<String> {
    // The padding keeps a write just past one buffer from landing in the next.
    let padding = if tool == TOOLS[0] { " --padding 4096 --report-api-errors no" } else { "" };
    format!("--tool {tool} --show-backtrace no{padding}").split(' ').map(String::from).collect()
}

/// What the tool said if it could not watch the program at all.
pub fn fatal(log: &str) -> Option<String> {
    let is_fatal =
        |line: &&str| line.contains("not supported") || line.contains("Internal Sanitizer Error");
    log.lines().find(is_fatal).map(|line| line.trim_start_matches(MARK).trim().into())
}

/// Returns the distinct findings in a log. A line with nothing but the mark ends each message.
pub fn findings(log: &str) -> Vec<Finding> {
    let lines =
        Vec::from_iter(log.lines().filter_map(|line| Some(line.strip_prefix(MARK)?.trim())));
    let mut found = IndexMap::new();
    for message in lines.split(|line| line.is_empty() || *line == "COMPUTE-SANITIZER") {
        let text = message.join("\n");
        let Some(first) = PLACE.captures(&text) else { continue };
        let headline = message[0].to_lowercase();
        let kind = match () {
            () if headline.contains("race reported") => "data race",
            () if headline.starts_with("invalid") && headline.contains(" write ") => {
                "invalid write"
            }
            () if headline.starts_with("invalid") && headline.contains(" read ") => "invalid read",
            () => headline.split('.').next().unwrap_or_default(),
        };
        let work_item = THREAD.captures(&text).map(|parts| parts[1].to_owned());
        let place = |parts: regex::Captures| {
            let (file, line) = (parts.get(2)?.as_str().into(), parts[3].parse().ok()?);
            Some(SourceLocation { file, line, column: 0, work_item: work_item.clone() })
        };
        let details = message.iter().filter(|line| line.contains("nearest allocation"));
        let finding = Finding {
            kind: kind.into(),
            message: match kind {
                "data race" => "data race in shared memory".into(),
                _ => details.fold(headline.clone(), |all, line| {
                    format!("{all}, which{}", line.trim_start_matches("and"))
                }),
            },
            kernel: first[1].split('(').next().unwrap_or_default().into(),
            places: PLACE.captures_iter(&text).filter_map(place).take(2).collect(),
            is_atomic: false,
        };
        found.entry(finding.identity()).or_insert(finding);
    }
    found.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{damaged, fuzz};

    #[test]
    fn a_repeated_fault_is_found_once_with_its_lines() {
        let write = "========= Invalid __global__ write of size 4 bytes\n\
                     =========     at k(int *)+0x70 in k.cu:3\n\
                     =========     by thread (15,0,0) in block (0,0,0)\n\
                     =========     and is 1 bytes after the nearest allocation at 0x7f00 of size 64 bytes\n\
                     ========= \n";
        let race = "========= Error: Race reported between Write access at k(int *)+0x50 in k.cu:5\n\
                    =========     and Read access at k(int *)+0x90 in k.cu:6 [64 hazards]\n\
                    ========= \n========= RACECHECK SUMMARY: 1 hazard displayed\n";
        let found = findings(&format!("========= COMPUTE-SANITIZER\n{write}{write}{race}"));
        let brief = |finding: &Finding| {
            format!(
                "{} in {} {:?}",
                finding.kind,
                finding.kernel,
                Vec::from_iter(finding.places.iter().map(|place| place.line))
            )
        };
        assert_eq!(
            Vec::from_iter(found.iter().map(brief)),
            ["invalid write in k [3]", "data race in k [5, 6]"]
        );
        fuzz(500, |random| {
            let log = damaged(random, format!("{write}{race}").as_ref());
            let found = findings(&String::from_utf8_lossy(&log));
            assert!(found.iter().all(|finding| finding.places.len() <= 2));
        });
    }
}
