//! Timing under bad conditions: a faulty timer, a paused process and a device that is in use.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::drivers::faked;
use crate::support::fixture::Project;
use crate::support::samples::{MANIFEST, sweep};

#[test]
fn a_timer_that_is_far_off_is_replaced_by_the_hosts_clock() {
    // The kernel takes milliseconds. The timer says 1 ns, 1 microsecond or 1000 seconds.
    for nanoseconds in ["1", "1000", "1000000000000"] {
        let spin = "for (int n = 0; n < 2000000; n++) y[i] = i;";
        let project = faked(sweep(spin, "[1]"), &[("NANOSECONDS", nanoseconds)]);
        project.make("").says("impossible times").says("by the host's clock");
        project.make("--budget 9").executed("").says("by the host's clock");
        let results = project.json("results/k/results.json");
        assert_eq!(results["trials"][0]["host_clock"], true);
        assert!((0.5..1e5).contains(&results["best"][0]["time_ms"].as_f64().unwrap()));
    }
}

#[test]
fn a_pause_during_a_launch_is_no_timeout() {
    let project = faked(sweep("", "[1]"), &[("PAUSE", "3")]);
    project.edit(MANIFEST, "timeout = 3", "timeout = 2");
    project.make("");
    assert!(project.read("../log").contains("resumed"));
    assert_eq!(project.statuses("k"), ["ok"]);
}

#[test]
fn an_interval_of_too_few_samples_is_called_their_range() {
    let project = sweep("", "[1]");
    project.edit(MANIFEST, "repeats = 2", "repeats = 5");
    project.make("").says("] (range of 5 samples)");
    project.edit(MANIFEST, "repeats = 5", "repeats = 6");
    let outcome = project.make("");
    assert!(!(outcome.stdout + &outcome.stderr).contains("range of"));
}

#[test]
fn a_wait_for_another_runs_timing_is_reported() {
    let project = sweep("", "[1]");
    let user = rustix::process::getuid().as_raw();
    let folder = project.root.path().join(format!("tmp/graphrun-{user}"));
    fs::create_dir(&folder).unwrap();
    let lock = File::create(folder.join("host.lock")).unwrap();
    lock.lock().unwrap();

    let mut make = project.program("timeout");
    make.args(["60", crate::support::fixture::BINARY, "make", "--quiet"]);
    let mut make = make.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(make.stderr.take().unwrap()).lines().map(Result::unwrap);
    let notice = lines.find(|line| line.contains("waiting for the device's timing lock"));
    lock.unlock().unwrap();
    assert!(make.wait().unwrap().success());
    assert!(notice.unwrap().contains(&format!("process {}", std::process::id())));
}

#[test]
fn two_equal_devices_share_a_sweep_unless_one_is_named() {
    let mut project = sweep("y[i] += 0 * V;", "[1, 2, 3, 4, 5, 6]");
    project.env.insert("POCL_DEVICES".into(), "pthread pthread".into());
    let devices = |options: &str| {
        project.make(&format!("-j2 --remeasure --no-audit {options}"));
        let trials = project.json("results/k/results.json")["trials"].take();
        BTreeSet::from_iter(trials.as_array().unwrap().iter().map(|trial| trial["device"].as_u64()))
    };
    assert_eq!(devices(""), [Some(0), Some(1)].into());
    assert_eq!(devices("--device 1"), [None].into());
}

#[test]
fn a_launch_that_only_prepares_is_not_timed() {
    let kernels =
        "kernel void slow(global volatile int *t) { for (int n = 0; n <= 30000000; n++) t[0] = n; }
                   kernel void copy(global int *t, global int *y) { y[0] = t[0]; }";
    let manifest = "[kernel.k]\nsource = 'k.cl'\ntiming.repeats = 3
        args = [{ name = 't', type = 'i32', shape = [1], access = 'scratch' }, { name = 'y', type = 'i32', shape = [1], access = 'out' }]
        launches = [{ entry = 'slow', global = [1], args = ['t'], timed = true }, { entry = 'copy', global = [1] }]";
    let project = Project::new(&[(MANIFEST, manifest), ("k.cl", kernels)]);
    let time = || {
        project.make("");
        assert_eq!(project.array::<i32>("results/k/y.npy"), [30_000_000]);
        project.json("results/k/results.json")["best"][0]["time_ms"].as_f64().unwrap()
    };
    let with_both = time();
    project.edit(MANIFEST, "timed = true", "timed = false");
    assert!(time() < with_both / 2.0);
    project.edit(MANIFEST, "global = [1] }", "global = [1], timed = false }");
    project.run("make").exits(2).says("time at least one");
}

#[test]
fn times_by_two_methods_are_not_compared() {
    let project = sweep("", "[1]");
    project.make("");
    fs::rename(project.path("results"), project.path("warm")).unwrap();
    project.make("--flush-cache");
    let compared = project.run("compare warm results --seconds 0 --json").exits(0).json();
    assert_eq!(compared["problems"][0]["verdict"], "unsure");
    assert!(
        compared["notes"]
            .to_string()
            .contains("timed with a warm cache, and now with a cold cache")
    );
}
