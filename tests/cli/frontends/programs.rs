//! `[program.NAME]` targets.

use serde_json::json;

use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

/// A program that is one line of shell.
fn shell(line: &str, more: &str) -> Project {
    let run = json!(["sh", "-c", line]);
    Project::new(&[(MANIFEST, &format!("[program.p]\nrun = {run}\ntiming.repeats = 2\n{more}"))])
}

fn openmp() -> Project {
    let project = Project::copy_of("examples/openmp");
    project.edit(MANIFEST, "n = 512 }", "n = 64 }\ntiming.repeats = 2");
    project
}

#[test]
fn the_example_is_tuned_and_nothing_is_done_twice() {
    let project = openmp();
    assert_eq!(project.make("").says("4 trials: 4 ok").says(" validated").ran("build"), 4);
    assert_eq!(project.array::<f32>("results/transpose/y.npy")[..3], [0.0, 64.0, 128.0]);
    assert_eq!(project.json("results/transpose/best.json")["winners"][0]["problem"]["n"], 64);
    project.make("").executed("");
    project.edit(MANIFEST, "[8, 32]", "[8, 32, 16]");
    assert_eq!(project.make("").says("6 trials: 6 ok").ran("build"), 2);
    assert_eq!(project.make("--set n=32").ran("build"), 0);
    project.run("verify").exits(0);
    project.run("report").exits(0);
    project.run("compare results results").exits(0);
}

#[test]
fn each_kind_of_bad_variant_is_classified_and_remembered() {
    let project = openmp();
    let faults = "if (TILE == 2) abort(); while (TILE == 3); y[0] += TILE == 4;\n#if TILE == 5\n#error\n#endif\n";
    project.edit("transpose.c", "    save(\"y.npy\"", &format!("{faults}    save(\"y.npy\""));
    project.edit(
        MANIFEST,
        "[\"-O1\", \"-O3\"], TILE = [8, 32] }",
        "[\"-O1\"], TILE = [2, 3, 4, 5, 8] }\ntimeout = 2",
    );
    project.make("");
    assert_eq!(project.statuses("transpose"), ["crash", "timeout", "wrong", "compile", "ok"]);
    project.edit(MANIFEST, "GB/s", "rate");
    project.make("").executed("");
}

#[test]
fn a_time_out_ends_the_programs_children_too() {
    let project = shell("sleep 600 & echo $! > \"$PID\"; wait", "timeout = 0.5");
    let file = project.path("pid").display().to_string();
    project.edit(MANIFEST, "timeout", &format!("env.PID = {file:?}\ntimeout"));
    project.run("make").exits(1).says("was stopped after");
    let state = || std::fs::read_to_string(format!("/proc/{}/stat", project.read("pid").trim()));
    let has_ended = |_| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        state().map_or(true, |state| state.contains(") Z "))
    };
    assert!((0..100).any(has_ended));
}

#[test]
fn the_programs_own_measurements_decide() {
    let line = r#"echo '{"time_ms": {T}, "joules": {J}}' > m.json"#;
    let project = shell(
        line,
        "measurements = 'm.json'\ntune.params = { T = [3, 2], J = [5, 4] }\ntune.require = ['joules < 5']",
    );
    project.make("").says("2.000 ms").says("winner: T=2 J=4");
    project.edit(
        MANIFEST,
        "tune.require = ['joules < 5']",
        "tune.objective = 'joules'\ntune.constraints = ['T + J == 7']",
    );
    project.make("").says("winner: T=3 J=4");
    project.edit(MANIFEST, "{J}", r#"{J}, \"device\": \"cpu\", \"shape\": [2, 3]"#);
    project.make("").says("winner: T=3 J=4");
    project.edit(MANIFEST, "{T}", "[{T}]");
    project.run("make").exits(1).says("time_ms must be a number");
    project.edit(MANIFEST, "[{T}]", "{T} ms");
    project.run("make").exits(1).says("write an object of numbers");
}

#[test]
fn text_is_compared_whole_or_by_a_judge() {
    let more = "outputs = ['y.txt']\ncheck.y.file = 'want.txt'\ntune.params.V = [1, 2]";
    let project = shell("echo {V} > y.txt", more);
    project.write("want.txt", "2\n");
    project.make("");
    assert_eq!(project.statuses("p"), ["wrong", "ok"]);
    project.edit(MANIFEST, "check.y.file = 'want.txt'", "check.y.run = ['grep', '1', 'out/y.txt']");
    project.make("").executed("2 validate");
    assert_eq!(project.read("results/p/y.txt"), "1\n");
}

#[test]
fn mistakes_in_the_table_are_refused() {
    for (more, cause) in [
        ("tune.params.V = [1]", "no command uses this parameter"),
        ("check.y.file = 'y'", "`outputs` has no `y`"),
        ("outputs = ['y']\ncheck.y = { file = 'y', atol = 1 }", "needs a .npy output"),
        ("timing.energy = true", "is for kernels"),
        ("build = []", "`build` is the program"),
        ("outputs = ['../y']", "must be relative"),
    ] {
        shell("true", more).run("make").exits(2).says(cause);
    }
}
