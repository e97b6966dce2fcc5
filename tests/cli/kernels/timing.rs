//! Timing under bad conditions: a faulty timer, a paused process and a device that is in use.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::drivers::faked;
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
