//! One test for each ingredient of a key: what a change reruns, and how that is explained.

use crate::support::fixture::Project;
use crate::support::samples::{MANIFEST, multiples, scale};

#[track_caller]
fn after(change: impl FnOnce(&Project), reruns: &str, reason: &str) {
    let project = scale();
    project.make("copy");
    change(&project);
    project.make("copy").executed(reruns);
    project.run("explain copy").exits(0).says(reason);
}

macro_rules! ingredients {
    ($($name:ident: $file:expr, $from:literal => $to:literal, $reruns:literal, $reason:literal;)*) => {$(
        #[test]
        fn $name() {
            after(|project| project.edit($file, $from, $to), $reruns, $reason);
        }
    )*};
}

ingredients! {
    source: "scale.cl", "+ shift" => "- shift", "1 build, 1 run", "scale.cl changed";
    options: MANIFEST, "-cl-mad-enable" => "-w", "1 build, 1 run", "options -cl-mad-enable -> -w";
    define: MANIFEST, "UNUSED = 1" => "UNUSED = 1, y = \"z\"", "1 build, 1 run", "define y added";
    variable: MANIFEST, "shift = 0.0" => "shift = 1.5", "1 run, 1 validate, 1 post", "argument shift 0.0 (f32) -> 1.5 (f32)";
    local_size: MANIFEST, "local = [2]" => "local = [4]", "1 run", "local size [2] -> [4]";
    global_size: MANIFEST, "[\"n\"]\nlocal = [2]" => "[\"n\", 2]\nlocal = [2, 1]", "1 run", "global size [8] -> [8, 2]";
    access: MANIFEST, "\"x.npy\" }" => "\"x.npy\", access = \"inout\" }", "1 run", "buffer x in f32 [8] -> inout f32 [8]";
    timeout: MANIFEST, "timeout = 30" => "timeout = 40", "1 run", "timeout 30 -> 40";
    repeats: MANIFEST, "repeats = 2" => "repeats = 3", "1 run", "repeats 2 -> 3";
    warm_ups: MANIFEST, "repeats = 2" => "repeats = 2, warmup = 3", "1 run", "warm-ups adaptive -> 3";
    cache_flush: MANIFEST, "repeats = 2" => "repeats = 2, flush_cache = true", "1 run", "timed with a warm cache -> a cold cache";
    absolute_tolerance: MANIFEST, "atol = 100.0" => "atol = 0.5", "1 validate", "atol 100 -> 0.5";
    relative_tolerance: MANIFEST, "atol = 100.0" => "atol = 100.0, rtol = 0.5", "1 validate", "rtol 0 -> 0.5";
    step_command: MANIFEST, "\"cp\"," => "\"cp\", \"-f\",", "1 post", "-> cp -f";
    step_variable: MANIFEST, "outputs =" => "env.A = \"1\"\noutputs =", "1 post", "variable A added";
}

#[test]
fn entry() {
    let project = scale();
    project.write(
        "other.cl",
        project.read("other.cl") + "__kernel void second(__global int *z) { *z = 8; }",
    );
    project.make("other");
    project.edit(MANIFEST, "[kernel.other]", "[kernel.other]\nentry = 'second'");
    project.make("other").executed("1 run");
    assert_eq!(project.array::<i32>("results/other/z.npy"), [8]);
}

#[test]
fn input() {
    after(
        |project| project.write_array("x.npy", &[8], multiples(2.0)),
        "1 run, 1 validate, 1 post",
        "input x changed",
    );
}

#[test]
fn reference() {
    after(
        |project| project.write_array("want.npy", &[8], multiples(2.0)),
        "1 validate",
        "the reference changed",
    );
}

#[test]
fn step_program() {
    use std::os::unix::fs::PermissionsExt;
    let mut project = Project::new(&[
        (MANIFEST, "[step.s]\nrun = ['tool']\noutputs = ['o']\n"),
        ("bin/tool", "#!/bin/sh\necho 1 > o\n"),
    ]);
    std::fs::set_permissions(project.path("bin/tool"), PermissionsExt::from_mode(0o755)).unwrap();
    project.env.insert("PATH".into(), project.path("bin").display().to_string());
    project.make("");
    project.edit("bin/tool", "1", "2");
    project.make("").executed("1 post");
    assert_eq!(project.read("results/s/o"), "2\n");
    project.run("explain").says("bin/tool changed");
}
