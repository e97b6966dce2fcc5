//! Reads Oclgrind's log. A message is a headline and some indented lines.

use std::sync::LazyLock;

use graphrun_kernels::Buffer;
use indexmap::IndexMap;
use regex::Regex;
use serde::{Deserialize, Serialize};

/// The low bits of an address in Oclgrind are an offset, and the high bits are the buffer's number.
/// The offset has this many bits.
pub const OFFSET_BITS: u32 = 48;
const FATAL: &str = "OCLGRIND FATAL ERROR";

pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(.*) at (\w+) memory address 0x([0-9a-f]+)$"));
static PLACE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^\tAt line (\d+)(?: \(column (\d+)\))? of (.*):$"));
static ATOMIC_CALL: LazyLock<Regex> = LazyLock::new(|| regex(r"@_Z\d+atom(ic)?_"));
static WORK_ITEM: LazyLock<Regex> = LazyLock::new(|| regex(r"ntity: +Global(\([\d,]+\))"));

/// One fault in a kernel, described by its first occurrence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// The kind of fault, such as "invalid write".
    pub kind: String,
    pub message: String,
    pub kernel: String,
    /// Where the fault is in the source. A race has two places.
    pub places: Vec<SourceLocation>,
    /// Whether one of the accesses is an atomic operation.
    pub is_atomic: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceLocation {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub work_item: Option<String>,
}

impl Finding {
    pub fn has_place(&self, other: &SourceLocation) -> bool {
        let is_it = |place: &SourceLocation| {
            (&place.file, place.line, place.column) == (&other.file, other.line, other.column)
        };
        self.places.iter().any(is_it)
    }

    /// A text that is the same for all occurrences of one fault.
    pub fn identity(&self) -> String {
        let mut places: Vec<_> =
            self.places.iter().map(|spot| (&spot.file, spot.line, spot.column)).collect();
        places.sort();
        format!("{} {places:?}", self.kind)
    }
}

/// What the simulator said when it met something that it cannot simulate.
pub fn fatal(log: &str) -> Option<String> {
    let mut lines = log.lines().skip_while(|line| !line.contains(FATAL));
    Some(lines.nth(1)?.trim().into())
}

/// Returns the distinct findings in a log. Oclgrind has numbered `buffers` consecutively, starting
/// from `first`.
pub fn findings(log: &str, buffers: &[Buffer], first: u64) -> Vec<Finding> {
    let mut found = IndexMap::new();
    let mut lines = log.lines().filter(|line| !line.is_empty()).peekable();
    while let Some(headline) = lines.next() {
        let (kind, message) = explain(headline, buffers, first);
        let (kernel, places, is_atomic) = Default::default();
        let mut finding = Finding { kind, message, kernel, places, is_atomic };
        let mut work_item = None;
        while let Some(line) = lines.next_if(|line| line.starts_with('\t')) {
            finding.is_atomic |= ATOMIC_CALL.is_match(line);
            if let Some(kernel) = line.strip_prefix("\tKernel:") {
                finding.kernel = kernel.trim().into();
            } else if let Some(parts) = line.contains("ntity:").then(|| WORK_ITEM.captures(line)) {
                work_item = parts.map(|parts| parts[1].to_owned());
            } else if let Some(parts) =
                line.starts_with("\tAt ").then(|| PLACE.captures(line)).flatten()
            {
                let number = |at| parts.get(at).and_then(|text| text.as_str().parse().ok());
                finding.places.push(SourceLocation {
                    file: parts[3].into(),
                    line: number(1).unwrap_or(0),
                    column: number(2).unwrap_or(0),
                    work_item: work_item.take(),
                });
            }
        }
        if !finding.kernel.is_empty() && !headline.contains(FATAL) {
            found.entry(finding.identity()).or_insert(finding);
        }
    }
    found.into_values().collect()
}

/// Returns the kind of fault in a headline, and the headline with its address rewritten as an
/// element of a buffer.
fn explain(headline: &str, buffers: &[Buffer], first: u64) -> (String, String) {
    let headline = headline.to_lowercase();
    let Some(parts) = ADDRESS.captures(&headline) else {
        let kind = if headline.starts_with("index (") { "invalid index" } else { &headline };
        return (kind.into(), headline.clone());
    };
    let (kind, what) = match parts[1].split_once(" of size ") {
        Some((kind, size)) => (kind, format!("{kind} of {size} bytes")),
        None => (&parts[1], parts[1].to_owned()),
    };
    // A negative offset borrows from the buffer's number, so the number is rounded to the nearest.
    let address = u64::from_str_radix(&parts[3], 16).unwrap_or(0);
    let number = address.wrapping_add(1 << (OFFSET_BITS - 1)) >> OFFSET_BITS;
    let offset = address.wrapping_sub(number << OFFSET_BITS) as i64;
    let buffer = number.checked_sub(first).and_then(|index| buffers.get(index as usize));
    let place = match (&parts[2], buffer) {
        ("global" | "constant", Some(Buffer { name, element, layout, .. })) => {
            let index = offset.div_euclid(element.size() as i64);
            match kind.starts_with("invalid") {
                true => format!("at {name}[{index}]; {name} has {} elements", layout.span()),
                false => format!("at {name}[{index}]"),
            }
        }
        (space, _) if number == 0 => format!("through a null pointer to {space} memory"),
        (space, _) => format!("at byte {offset} of an array in {space} memory"),
    };
    (kind.into(), format!("{what} {place}"))
}
