//! What `ship` repeats, joins and refuses.

use super::any_size::three_targets;
use super::open_cl_program;
use crate::support::fixture::files_under;
use crate::support::samples::{MANIFEST, scale};

#[test]
fn shipping_again_repeats_nothing_and_follows_an_edit() {
    let project = three_targets();
    project.ship("results/scale");
    let first = files_under(&project.path("shipped"));
    project.shell("rm -r shipped results .graphrun").exits(0);
    assert_eq!(project.run("ship results/scale -o shipped").exits(0).stderr, "");
    assert!(first == files_under(&project.path("shipped")));
    project.edit("scale.cl", "2 * x", "3 * x");
    project.ship("results/scale");
    let script = "import numpy, graphrun; print(graphrun.load('shipped')(numpy.ones(1, 'f')))";
    project.run_python(script).map(|outcome| outcome.says("[3.]"));
}

#[test]
fn each_device_gets_its_own_winner_and_any_other_the_source() {
    let mut project = three_targets();
    project.env.insert("POCL_DEVICES".into(), "basic pthread".into());
    project.edit(MANIFEST, "WIDTH = [1, 4]", "WIDTH = \"[2 if 'basic' in device.name else 4]\"");
    for device in ["basic", "pthread"] {
        project.make(&format!("results/scale --device {device}"));
        project.shell(&format!("cp -r results/scale {device}")).exits(0);
    }
    project.run("ship basic basic -o shipped -q").exits(2).says("both are for");
    project.ship("basic pthread");
    let program = r#"#define clCreateProgramWithSource(...) (puts("compiled"), clCreateProgramWithSource(__VA_ARGS__))
        #include "scale.h"
        int main(void) {
            float x[4] = {1, 2, 3, 4};
            start(0);
            scale_t *scale = scale_open(queue);
            cl_mem y = buffer(x, sizeof x);
            assert(scale_run(scale, buffer(x, sizeof x), y, 4) == 0);
            fetch(y, x, sizeof x);
            printf("%s %g\n", scale_choice(scale, 4), x[3]);
        }"#;
    let on =
        |device: &str| project.shell(&format!("POCL_DEVICES={device} ./a.out")).exits(0).stdout;
    project.run_c(&open_cl_program(program), "-lOpenCL").exits(0);
    assert_eq!([on("basic"), on("pthread")], ["WIDTH=2 8\n", "WIDTH=4 8\n"]);
    project.ship("basic");
    project.run_c(&open_cl_program(program), "-lOpenCL").exits(0);
    assert_eq!(on("pthread"), "compiled\nWIDTH=2 8\n");
    project.edit("scale.cl", "2 * x", "3 * x");
    project.run("ship basic -o shipped -q").exits(2).says("scale.cl has changed");
}

#[test]
fn mistakes_are_refused_and_overwrite_nothing() {
    let project = scale();
    project.run("ship results/copy -o shipped").exits(2).says("takes a kernel target");
    project.run("ship ./inc -o shipped").exits(2).says("holds no target's results");
    project.write("other.h", "mine");
    project.run("ship -q results/other -o .").exits(2).says("other.h");
    assert_eq!(project.read("other.h"), "mine");
    project.ship("results/other").says("NOT CHECKED");
    project.write("shipped/other.ship.json", &project.read("shipped/other.ship.json")[..200]);
    project.run("ship shipped -o again").exits(2).says("is damaged");
}

#[test]
fn the_example_builds_with_cmake_and_does_nothing_twice() {
    let project = super::small_example();
    project
        .shell(&format!("cmake -B build -DGRAPHRUN='{}'", crate::support::fixture::BINARY))
        .exits(0);
    project.shell("cmake --build build && build/app 20483").exits(0).says("WIDTH=1: 0 wrong");
    let again = project.shell("cmake --build build").exits(0);
    assert!(!again.stdout.contains("Building") && again.stderr.is_empty(), "{}", again.stderr);
    let script =
        format!("import sys; sys.argv = ['', 'build/shipped', 20483]\n{}", project.read("app.py"));
    project.run_python(&script).map(|outcome| outcome.says(": 0 wrong"));
}
