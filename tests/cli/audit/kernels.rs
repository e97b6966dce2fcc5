//! Faulty kernels that pass their trial, and what the audit says about them.

use std::os::unix::fs::PermissionsExt;

use super::{FLOATS, contest, float_contest, loses_by, winner};
use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

const UNSTABLE: &str = "float e = exp(x[i]); y[i] = V ? e / (1 + e) : 1 / (1 + exp(-x[i]));";

fn with_program_variables(declarations: &str, body: &str) -> Project {
    let project = float_contest(body);
    project.write("k.cl", format!("{declarations}\n{}", project.read("k.cl")));
    project.edit(MANIFEST, "local = [64]", "local = [64]\noptions = ['-cl-std=CL2.0']");
    project
}

#[test]
fn the_two_fills_that_a_loss_names_repeat_it_and_rule_it_out() {
    let project = float_contest(UNSTABLE);
    let log = loses_by(&project, "large numbers");
    project
        .run("make --junit out.xml")
        .says(&log.replace('\n', "\n    "))
        .says("validated on 10 inputs");
    assert!(project.read("out.xml").contains("validated on 10 inputs"));
    let fills = Vec::from_iter(log.split('`').skip(1).step_by(2));
    project.edit(MANIFEST, "fill = 'random'", fills[0]);
    project.make("");
    let trial = &project.json("results/k/results.json")["trials"][1];
    assert_eq!(trial["log"].as_str().unwrap().lines().nth(1), log.lines().nth(1));
    assert!(trial["failed_probe"].is_null());
    project.edit(MANIFEST, fills[0], fills[1]);
    project.run("make").says("validated on 3 inputs").says("winner: V=1");
}

#[test]
fn a_limit_that_all_variants_share_is_named_and_costs_none_its_place() {
    let project = float_contest(UNSTABLE);
    project.edit(MANIFEST, "V = [0, 1]", "V = [1, 2, 3, 4]");
    project.run("make --junit out.xml").says(", but fails on large numbers").says("winner: V=4");
    assert_eq!(project.statuses("k"), ["ok"; 4]);
    assert!(project.read("out.xml").contains("<skipped message=\"validated on"));
}

#[test]
fn the_audit_is_cached_and_can_be_skipped_or_bounded() {
    let project = float_contest(UNSTABLE);
    assert_eq!(
        project.make("--no-audit").says("validated on 1 input, not audited").ran("build"),
        2
    );
    assert_eq!(winner(&project)["params"]["V"], 1);
    loses_by(&project, "large numbers");
    project.edit("k.cl", "int i", "/* A comment. */ int i");
    assert_eq!(project.make("").executed("").ran("audit"), 0);
    project.edit(MANIFEST, "local = [64]", "local = [64]\naudit = false");
    project.run("make").says("not audited").says("winner: V=1");
    project.edit(MANIFEST, "audit = false", "audit = { seconds = 1e-9 }");
    project.run("make").says("audit cut short");
    project.edit(MANIFEST, "1e-9", "-1");
    project.run("make").exits(2).says("a number of seconds");
}

#[test]
fn an_answer_that_is_wrong_in_a_later_launch_loses() {
    let body = "if (i == 0) n++; y[i] = V && i == 0 && n == 9 ? 0 : 2 * x[i];";
    let log = loses_by(&with_program_variables("global int n;", body), "repeated launches");
    assert!(log.contains("in launch 9, 1 of 256"), "{log}");
}

#[test]
fn a_replayed_answer_loses_even_on_data_from_a_file() {
    let body = "if (!V || !has[i]) kept[i] = 2 * x[i]; has[i] = 1; y[i] = kept[i];";
    let project = with_program_variables("global int has[256]; global float kept[256];", body);
    project.write_array("x.npy", &[256], (0..256).map(|i| (i as f32).sin()));
    project.edit(MANIFEST, "fill = 'random'", "file = 'x.npy'");
    loses_by(&project, "a launch after other data");
}

#[test]
fn a_kernel_that_is_right_but_saves_time_on_repeated_data_loses() {
    let body = "if (!V || seen[i] != x[i]) {
            for (volatile int wait = 0; wait < 20000; wait++);
            seen[i] = x[i], kept[i] = 2 * x[i];
        }
        y[i] = kept[i];";
    let project = with_program_variables("global float seen[256], kept[256];", body);
    assert!(loses_by(&project, "a launch after other data").contains("keeping results"));
}

#[test]
fn each_poison_shows_a_read_that_nan_hides() {
    let beyond = "y[i] = fmax(2 * x[i], 2 * x[V ? i + 1 : min(i + 1, 255)]);";
    loses_by(&float_contest(beyond), "a large number in unused memory");
    let own_output = "y[i] = fmin(2 * x[i], V ? 2 * y[i] : 9);";
    loses_by(&float_contest(own_output), "a large negative number in unused memory");
}

#[test]
fn the_sanitizer_finds_what_happens_to_work_on_this_device() {
    let overflow = "local float t[V ? 32 : 64]; int me = get_local_id(0);
        t[me] = x[i]; barrier(CLK_LOCAL_MEM_FENCE); y[i] = t[me ^ 1];";
    assert!(loses_by(&float_contest(overflow), "the sanitizer").contains("local memory"));
    let keys = "global = [64]\nlocal = [64]\nreference.params.V = 0
        args = [{ name = 'x', type = 'u8', shape = [64], fill = 'random' },
            { name = 'y', type = 'i32', shape = [8], fill = 0, access = 'inout' }]";
    let count = "if (V) y[x[i] % 8]++; else atomic_inc(y + x[i] % 8);";
    let racy = contest("global const uchar *x, volatile global int *y", count, keys);
    assert!(loses_by(&racy, "the sanitizer").contains("race"));
}

#[test]
fn another_sanitizer_repeats_only_its_own_probe() {
    let (mut project, path) =
        (float_contest("y[i] = 2 * x[i] + V - V;"), std::env::var("PATH").unwrap());
    project.make("");
    project.write("bin/oclgrind", format!("#!/bin/sh\nPATH='{path}' exec oclgrind \"$@\"\n"));
    std::fs::set_permissions(project.path("bin/oclgrind"), PermissionsExt::from_mode(0o755))
        .unwrap();
    project.env.insert("PATH".into(), format!("{}:{path}", project.path("bin").display()));
    // Each of the two variants is audited.
    assert_eq!(project.make("").executed("").ran("audit"), 2);
}

#[test]
fn a_judge_gets_the_same_rules_as_a_comparison() {
    let keys = format!(
        "global = [256]\ncheck.y = {{ run = ['python3', 'j.py'], inputs = ['j.py'] }}\n{FLOATS}"
    );
    let project = contest("global const float *x, global float *y", UNSTABLE, &keys);
    // This test is false for NaN.
    let judge = "import numpy as np\nx, y = np.load('in/x.npy').astype(float), np.load('out/y.npy')
exit(int(abs(y - (1 + np.tanh(x / 2)) / 2).max() > 1e-5))";
    project.write("j.py", judge);
    assert!(loses_by(&project, "large numbers").contains("are NaN"));
    project.edit("k.cl", "float e", "if (V && i > 9) return; float e");
    project.run("make --no-audit").says("246 of 256 elements of y were never written");
}

#[test]
fn an_answer_that_is_wrong_only_at_zero_loses() {
    let project = float_contest("y[i] = V ? copysign(1.0f, x[i]) : sign(x[i]);");
    loses_by(&project, "zeros and equal numbers");
}
