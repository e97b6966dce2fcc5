//! A small project with nodes of all kinds, for the tests of kills, damage and shared caches.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::support::fixture::{Outcome, Project, files_under};

const HEADER: &str = "#define OFFSET 7\n";

const KERNEL: &str = r#"#include "offset.h"
__kernel void k(__global int *y) { y[get_global_id(0)] = OFFSET + get_global_id(0); }
"#;

const MANIFEST: &str = r#"
[fetch.header]
url = "file:vendor/offset.h"
blake3 = "CHECKSUM"

[step.report]
run = ["sh", "-c", "cksum results/k/y.npy > sum; echo done > flag"]
inputs = ["results/k/y.npy"]
outputs = ["sum", "flag"]

[kernel.k]
source = "k.cl"
include = ["results/header"]
vars = { n = 64 }
global = ["n // WG * WG"]
local = ["WG"]
args = [{ name = "y", type = "i32", shape = ["n"], access = "out" }]
check.y = { file = "expected.npy" }
timing = { warmup = 1, repeats = 9 }
defines = { WG = 8 }
"#;

/// A project with one node of each kind.
pub fn single() -> Project {
    let manifest = MANIFEST.replace("CHECKSUM", &blake3::hash(HEADER.as_bytes()).to_hex());

    let project = Project::new(&[
        ("graphrun.toml", &manifest),
        ("k.cl", KERNEL),
        ("vendor/offset.h", HEADER),
    ]);
    project.write_array("expected.npy", &[64], 7..71);
    project
}

/// The project of [`single`] with three variants. The last variant leaves elements unwritten.
pub fn sweep() -> Project {
    let project = single();
    project.edit("graphrun.toml", "defines = { WG = 8 }", "tune.params = { WG = [8, 16, 24] }");
    project
}

/// The published files, with their bytes escaped so that a difference can be read.
pub fn results(project: &Project) -> BTreeMap<String, String> {
    let files = files_under(&project.path("results")).into_iter();
    files.map(|(name, bytes)| (name, bytes.escape_ascii().to_string())).collect()
}

/// The published files that do not depend on timings.
pub fn answers(project: &Project) -> BTreeMap<String, String> {
    let mut files = results(project);
    files.retain(|name, _| ["header/", "report/", "k/y.npy"].iter().any(|p| name.starts_with(p)));
    assert_eq!(files.len(), 4, "{:?}", files.keys());
    files
}

/// Deletes the project's results and snapshot, so that the next run has only the store to go by.
pub fn forget(project: &Project) {
    for folder in ["results", ".graphrun"] {
        fs::remove_dir_all(project.path(folder)).unwrap();
    }
}

pub fn nodes_run(outcome: &Outcome) -> u64 {
    ["fetch", "build", "run", "validate", "audit", "post"]
        .iter()
        .map(|kind| outcome.ran(kind))
        .sum()
}

#[track_caller]
pub fn assert_store_is_sound(project: &Project) {
    let verified = project.run("cache verify --json").exits(0).json();
    assert_eq!(verified["damaged"], serde_json::json!([]));
}

/// Counts the project's running workers and steps, which all work in folders under its root.
pub fn processes_in(project: &Project) -> usize {
    let root = project.root.path().canonicalize().unwrap();
    let is_inside =
        |process: &Path| process.join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(&root));
    fs::read_dir("/proc").unwrap().flatten().filter(|entry| is_inside(&entry.path())).count()
}

#[track_caller]
pub fn wait_until(what: &str, done: impl Fn() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
