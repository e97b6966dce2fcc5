//! Workers behind a command prefix, and under the real Slurm that `.ci/slurm` starts.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard};

use crate::support::fixture::{Outcome, Project, missing};
use crate::support::pipeline::{processes_in, wait_until};

const MANIFEST: &str = r#"
[kernel.k]
source = "k.cl"
global = [16]
timeout = 3
args = [
  { name = "x", type = "u8", shape = [300000], file = "x.npy" },
  { name = "y", type = "u8", shape = [16], access = "out" },
]
check.y = { file = "y.npy" }
timing.repeats = 9
tune.params.V = VALUES
"#;

const KERNEL: &str = r#"#include "last.h"
__kernel void k(__global const uchar *x, __global volatile uchar *y) {
    size_t i = get_global_id(0);
    y[i] = x[LAST + i] + (V == -3);
    if (V == -1) y[(long)1 << 44] = 1;
    while (V == -2 && y[i] == x[LAST + i]) {}
}
"#;

/// The data has every byte, line ends among them, and is larger than any pipe's buffer.
fn sweep(values: &str) -> Project {
    let project = Project::new(&[
        ("graphrun.toml", &MANIFEST.replace("VALUES", values)),
        ("k.cl", KERNEL),
        ("last.h", "#define LAST (1170 * 256)"),
    ]);
    project.write_array("x.npy", &[300_000], (0..300_000).map(|index| index as u8));
    project.write_array("y.npy", &[16], 0..16_u8);
    project
}

/// A prefix that acts as `ssh` does: it greets, starts elsewhere with another environment, and has a
/// shell split its arguments again. `before` may use `$n`, the number of this start.
fn prefix(project: &Project, before: &str) -> String {
    let there = project.root.path().join("other machine");
    fs::create_dir_all(&there).unwrap();
    let script = format!(
        "cd '{}'\nn=1; until mkdir start$n 2>/dev/null; do n=$((n + 1)); done\n\
         echo $$ > start$n/pid\necho 'Welcome!'\n{before}\n\
         exec env -i PATH=/usr/bin:/bin TMPDIR=\"$PWD\" $settings sh -c \"exec $*\"\n",
        there.display()
    );
    project.write("remote shell", script);
    "--executor \"sh 'remote shell'\"".into()
}

fn starts(project: &Project) -> usize {
    let entries = fs::read_dir(project.root.path().join("other machine")).unwrap().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("start")).count()
}

/// Starts `make`, and waits until some trials are done.
fn midway(project: &Project, arguments: &str) -> Child {
    let mut command = project.command(&format!("make --json {arguments}"));
    let log = fs::File::create(project.path("log")).unwrap();
    let make = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
    wait_until("two trials are done", || project.read("log").matches(": run ").count() >= 2);
    make
}

fn finish(project: &Project, make: Child) -> Outcome {
    let outcome = Outcome::from(make.wait_with_output().unwrap());
    Outcome { stderr: project.read("log"), ..outcome }
}

#[test]
fn bad_variants_are_classified_behind_a_prefix_and_cost_no_connection() {
    let mut project = sweep("[-1, -2, -3, 0]");
    project.env.insert("OCL_ICD_VENDORS".into(), project.path("none").display().to_string());
    let executor = prefix(&project, "");
    project.make(&format!("{executor} --workers 1"));
    assert_eq!(project.statuses("k"), ["crash", "timeout", "wrong", "ok"]);
    assert_eq!(project.array::<u8>("results/k/y.npy"), Vec::from_iter(0..16));
    assert_eq!(starts(&project), 1);
    wait_until("the workers have left", || processes_in(&project) == 0);
    project.make(&executor).executed("");
    project.run("make").exits(2).says("no OpenCL device");
}

#[test]
fn a_lost_worker_is_not_held_against_its_variant() {
    let project = sweep("'range(8)'");
    let make = midway(&project, &format!("{} --workers 1", prefix(&project, "")));
    let pid = fs::read_to_string(project.root.path().join("other machine/start1/pid")).unwrap();
    assert!(Command::new("kill").args(["-ABRT", pid.trim()]).status().unwrap().success());
    finish(&project, make).exits(0).says("warning: work is done again, since a worker was lost");
    assert_eq!(project.statuses("k"), ["ok"; 8]);
}

#[test]
fn unlike_devices_are_never_pooled_and_a_changed_one_is_noticed() {
    let project = sweep("'range(4)'");
    let executor = prefix(&project, "[ $n = 1 ] || settings=POCL_EXTRA_BUILD_FLAGS=-DV=-3");
    project.make(&executor).says("timings of unlike devices are never pooled");
    assert_eq!(project.statuses("k"), ["ok"; 4]);
    project.run(&format!("make -n {executor}")).exits(0).says("results/k is out of date");
}

#[test]
fn an_executor_that_cannot_work_is_explained() {
    let project = sweep("[0]");
    project.run("make --executor no-such-launcher").exits(2).says("no-such-launcher");
    let refusing = prefix(&project, "echo 'Permission denied' >&2; exit 255");
    project.run(&format!("make {refusing}")).exits(2).says("Permission denied");
    project.run("make --partition gpu").exits(2).says("--partition goes with --executor slurm");
    project.run("make --workers 3").exits(2).says("-j sets");
}

/// The test cluster has room for two jobs, so its tests take turns.
fn slurm() -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    let cluster = std::env::var_os("GRAPHRUN_TEST_SLURM");
    cluster.or_else(|| missing("no Slurm; `.ci/slurm scripts/test` starts one"))?;
    let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    wait_until("the queue is empty", || jobs("").is_empty());
    Some(turn)
}

/// The ids of the jobs whose state and partition, as in "RUNNING first", start with this.
fn jobs(wanted: &str) -> BTreeSet<String> {
    let listed = Command::new("squeue").args(["--noheader", "--format=%T %P|%i"]).output().unwrap();
    let listed = Outcome::from(listed).exits(0).stdout;
    let jobs = listed.lines().filter_map(|line| line.split_once('|'));
    jobs.filter(|(kind, _)| kind.starts_with(wanted)).map(|(_, id)| id.into()).collect()
}

#[test]
fn a_slurm_sweep_has_every_trial_though_one_of_two_workers_is_cancelled() {
    let Some(_turn) = slurm() else { return };
    let project = sweep("'range(16)'");
    let make = midway(&project, "--executor slurm --workers 2 --partition second");
    wait_until("two workers run", || jobs("RUNNING second").len() == 2);
    let first = jobs("RUNNING second").into_iter().min_by_key(|id| id.parse::<u32>().unwrap());
    assert!(Command::new("scancel").args(first).status().unwrap().success());
    finish(&project, make).exits(0).says("a worker was lost");
    assert_eq!(project.statuses("k"), ["ok"; 16]);
    wait_until("the queue is empty", || jobs("").is_empty());
}

#[test]
fn slurm_jobs_that_stay_queued_hold_nothing_up_and_are_withdrawn() {
    let Some(_turn) = slurm() else { return };
    let project = sweep("[-1, 0, 1, 2, 3, 4]");
    let executor = "--executor 'slurm --cpus-per-task=2' --workers 3";
    let mut make = midway(&project, executor);
    assert!(!jobs("PENDING").is_empty());
    make.kill().and_then(|()| make.wait()).unwrap();
    wait_until("the queue is empty", || jobs("").is_empty());
    project.make(executor);
    assert_eq!(project.statuses("k"), ["crash", "ok", "ok", "ok", "ok", "ok"]);
    wait_until("the queue is empty", || jobs("").is_empty());
    project.run("make --executor slurm --partition third").exits(2).says("nvalid partition");
    project.run("make --executor slurm --gpus 1").exits(2).says("srun: error");
}
