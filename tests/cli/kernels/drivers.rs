//! Drivers that cache, change, refuse and mistime, played by fake_driver.c.

use std::process::Command;

use crate::support::fixture::{BINARY, CHECKOUT, Project};
use crate::support::samples::{MANIFEST, multiples, scale, sweep};

/// `settings` are the fake's variables, without their prefix. It logs to the file `log`.
pub fn faked(mut project: Project, settings: &[(&str, &str)]) -> Project {
    let library = project.root.path().join("fake.so");
    let mut compile = Command::new("cc");
    compile.args([
        "-shared",
        "-fPIC",
        &format!("{CHECKOUT}/tests/cli/support/fake_driver.c"),
        "-Wl,--no-as-needed",
        "-l:libOpenCL.so.1",
        "-o",
    ]);
    assert!(compile.arg(&library).status().unwrap().success());
    project.env.insert("OPENCL_DYLIB_PATH".into(), library.display().to_string());
    project.env.insert("OCL_FAKE_LOG".into(), project.path("../log").display().to_string());
    project
        .env
        .extend(settings.iter().map(|(name, value)| (format!("OCL_FAKE_{name}"), (*value).into())));
    project
}

fn take_log(project: &Project) -> String {
    let log = project.read("../log");
    project.write("../log", "");
    log
}

#[test]
fn a_second_run_loads_no_driver_and_a_new_launch_compiles_nothing() {
    let project = faked(scale(), &[]);
    project.make("");
    assert!(take_log(&project).contains("__kernel"));
    project.make("").executed("");
    assert_eq!(take_log(&project), "");
    project.make("scale --set shift=1 --no-audit").executed("1 run, 1 validate");
    assert_eq!(take_log(&project), "loaded\n");
}

#[test]
fn devices_that_another_executable_listed_are_listed_again() {
    let project = faked(scale(), &[]);
    let script = "cp \"$0\" ../other && ../other make --quiet other";
    assert!(project.program("sh").args(["-c", script, BINARY]).status().unwrap().success());
    take_log(&project);
    project.make("other").executed("");
    assert_eq!(take_log(&project), "loaded\n");
}

#[test]
fn a_driver_that_caches_on_the_main_text_sees_a_header_edit() {
    let project = faked(scale(), &[]);
    let text = || project.make("scale").status.map(|_| take_log(&project).replace("loaded\n", ""));
    let before = text();
    project.edit("inc/deep/b.h", "3 *", "4 *");
    assert_ne!(text(), before);
    assert_eq!(project.array::<f32>("results/scale/y.npy"), multiples(4.0));
}

#[test]
fn an_edit_during_the_build_belongs_to_the_next_run() {
    let project = scale();
    let header = project.path("inc/deep/b.h").display().to_string();
    let project = faked(project, &[("SWAP", &header)]);
    project.write("inc/deep/b.h.next", project.read("inc/deep/b.h").replace("3 *", "4 *"));
    let answer = |reruns| {
        project.make("scale").executed(reruns);
        project.array::<f32>("results/scale/y.npy")
    };
    assert_eq!(answer("1 build, 1 run, 1 validate"), multiples(3.0));
    assert_eq!(answer("1 build, 1 run, 1 validate"), multiples(4.0));
    project.edit("inc/deep/b.h", "4 *", "3 *");
    assert_eq!(answer(""), multiples(3.0));
}

#[test]
fn another_driver_version_misses_binaries_and_timings_only() {
    let mut project = faked(scale(), &[("DRIVER", "580.1")]);
    project.make("copy");
    project.env.insert("OCL_FAKE_DRIVER".into(), "580.2".into());
    project.run("explain copy").exits(0).says("driver 580.1 -> 580.2");
    project.make("copy").executed("1 build, 1 run");
}

#[test]
fn pocl_without_specialization_gets_a_binary_of_its_own_that_runs() {
    let mut project = scale();
    project.make("scale");
    project.env.insert("POCL_WORK_GROUP_SPECIALIZATION".into(), "0".into());
    project.make("scale").executed("1 build, 1 run");
    project.make("scale --set shift=1").executed("1 run, 1 validate");
    let want = Vec::from_iter(multiples(3.0).iter().map(|y| y + 1.0));
    assert_eq!(project.array::<f32>("results/scale/y.npy"), want);
}

#[test]
fn a_refused_binary_costs_a_warning_and_a_build() {
    let project = faked(scale(), &[("REFUSE", "1")]);
    project.make("scale");
    project.make("scale --remeasure").executed("1 build, 1 run").says("warning").says("refuses");
    assert_eq!(project.statuses("scale"), ["ok"]);
}

#[test]
fn an_impossible_time_cannot_win_and_a_tiny_one_is_kept_exactly() {
    let project = faked(sweep("", "[1, 2, 400, 900]"), &[("TIMER", "1")]);
    project.write(
        "k.cl",
        "__kernel void k(__global int *y) { for (int i = 0; i < 16; i++) y[i] = i; }",
    );
    project.edit(MANIFEST, "global = [16]", "global = ['V']\nmetrics.rate = '1 / time_ms'");
    project.make("");
    let results = project.json("results/k/results.json");
    for impossible in &results["trials"].as_array().unwrap()[..2] {
        assert_eq!(impossible["host_clock"], true);
        assert!(impossible["time_ms"].as_f64().unwrap() > 0.0009);
    }
    assert_eq!(results["best"][0]["params"]["V"], 400);
    assert!(project.read("results/k/results.csv").contains("400,ok,0.0004,2500,"));
}

#[test]
fn a_buffer_as_large_as_the_device_allows_runs_with_the_guard_zones_that_fit() {
    // `y` has 64 bytes.
    let mut project = faked(sweep("if (V == 1) y[16] = 0;", "[0, 1]"), &[("LARGEST", "68")]);
    project.make("").says("a write outside it may go unnoticed");
    assert_eq!(project.statuses("k"), ["ok", "bounds"]);
    project.env.insert("OCL_FAKE_LARGEST".into(), "64".into());
    project.make("--set V=0 --remeasure");
    assert_eq!(project.statuses("k"), ["ok"]);
}

#[test]
fn any_variable_of_a_drivers_family_counts_unless_it_is_harmless() {
    let mut project = scale();
    project.make("other");
    project.env.insert("POCL_DEBUG".into(), "0".into());
    project.make("other").executed("");
    for name in ["CL_CONFIG_CPU_VECTORIZER_MODE", "POCL_SOME_LATER_SETTING"] {
        project.env.insert(name.into(), "1".into());
        project.make("other").executed("1 build, 1 run");
    }
}

#[test]
fn a_link_error_in_any_words_fails_only_its_variant() {
    let body = "#if V\nint absent(int);\ny[i] = absent(i);\n#endif";
    let project = faked(sweep(body, "[1, 0]"), &[("BUILD_LOG", "Unresolved link reference")]);
    project.make("");
    assert_eq!(project.statuses("k"), ["compile", "ok"]);
}

#[test]
fn a_wordy_log_is_shown_in_short_and_once() {
    let log = format!("Compilation started\n{}Linking done\n", "remark: a loop\n".repeat(99));
    let project = faked(sweep("", "[0]"), &[("BUILD_LOG", &log)]);
    let first = project.run("make").exits(0).says("and 87 more lines");
    assert!(!first.stdout.contains("remark") && !first.stderr.contains("Compilation started"));
    for options in ["", "--remeasure"] {
        let again = project.run(&format!("make {options}")).exits(0);
        assert!(!(again.stdout + &again.stderr).contains("remark"));
    }
}

#[test]
fn an_amd_device_has_its_boards_name_and_its_real_limit() {
    let project = faked(scale(), &[("AMD_BOARD", "Radeon Test")]);
    project.run("devices --json").exits(0).says("Radeon Test (").says("8192");
}
