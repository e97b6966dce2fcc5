//! `build`, also for a card that is not here, and nvcc as a compiler.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::fixture::{CHECKOUT, Project};

pub(super) fn each(built: &Value, key: &str) -> Value {
    built["variants"].as_array().unwrap().iter().map(|variant| variant[key].clone()).collect()
}

/// A project that finds the compilers but no driver.
pub(super) fn without_driver(mut project: Project) -> Option<Project> {
    project = project.on_stand_in()?;
    project.env.remove("LD_LIBRARY_PATH");
    Some(project)
}

fn cuda_demo() -> Project {
    let project = Project::new(&[]);
    project.run("init --language cuda").exits(0);
    project
}

#[test]
fn build_compiles_what_make_then_finds() {
    let project = Project::new(&[(
        "k.cl",
        "kernel void k(global int *y) { char odd[V % 2 ? 1 : -1]; y[0] = V; }",
    )]);
    let manifest = "[kernel.k]\nsource = 'k.cl'\nglobal = [1]\ntune.params.V = [1, 2, 3]\nargs = [{ name = 'y', type = 'i32', shape = [1], access = 'out' }]";
    project.write("graphrun.toml", manifest);
    let built = project.run("build --json").exits(1).json();
    assert_eq!(
        [each(&built, "status"), built["nodes"]["run"]["ran"].clone()],
        [json!(["ok", "compile", "ok"]), json!(0)]
    );
    assert!(!project.path("results").exists());
    assert_eq!(project.make("").ran("build"), 0);
    project.run("build --arch sm_90a").exits(2).says("no CUDA kernel");
    project.run("build --arch hopper").exits(2).says("sm_90a");
    project.run("build --quick").exits(2).says("nothing is timed");
}

#[test]
fn a_machine_without_a_driver_compiles_for_one_with_a_card() {
    let Some((builder, card)) = without_driver(cuda_demo()).zip(cuda_demo().on_stand_in()) else {
        return;
    };
    let built = builder.run("build --arch sm_90a --json").exits(0).json();
    assert!(
        each(&built, "resources")
            .as_array()
            .unwrap()
            .iter()
            .all(|resources| resources["registers"].as_f64() > Some(0.0))
    );
    builder.run("show results/blur --asm --arch sm_90a").exits(0).says(".target sm_90a");
    let pack = card.path("all.pack");
    builder.run(&format!("pack --arch sm_90a -o {}", pack.display())).exits(0);
    assert_eq!(card.run("build --pack all.pack --json").exits(0).ran("build"), 0);

    // The same holds through the store.
    let Some(mut both) = cuda_demo().on_stand_in() else { return };
    assert!(both.run("build --arch sm_90 --json").exits(0).ran("build") > 0);
    assert_eq!(both.run("build --json").exits(0).ran("build"), 0);
    for (revision, command) in [("2", "build --json"), ("3", "build --arch sm_90 --json")] {
        both.env.insert("CUDA_REVISION".into(), revision.into());
        assert!(both.run(command).exits(0).ran("build") > 0, "{command}");
    }
}

#[test]
fn a_file_with_host_code_goes_to_nvcc() {
    let Some(project) =
        without_driver(Project::copy_of(Path::new(CHECKOUT).join("examples/cuda-host")))
    else {
        return;
    };
    let build = |status| project.run("build --arch sm_90a --json").exits(status);
    let built = build(0).json();
    assert_eq!(
        [each(&built, "status"), built["nodes"]["build"]["failed"].clone()],
        [json!(["ok", "ok"]), json!(0)]
    );
    assert!(built["variants"][0]["resources"]["registers"].as_f64() > Some(0.0));
    assert_eq!(build(0).ran("build"), 0);
    project.run("pack --arch sm_90a -o all.pack").exits(0).says("2 programs");
    project.edit("scale.cu", "2 * x[i]", "two * x[i]");
    build(1).says("scale.cu(9)");
    project.edit("graphrun.toml", "macros =", "compiler = 'nvrtc'\nmacros =");
    build(1).says("cannot open source file");
}

#[test]
fn nvcc_gets_its_own_options_and_variables() {
    let manifest = "[kernel.k]\nsource = 'k.cu'\ngrid = [1]\nlocal = [1]
        options = ['--expt-relaxed-constexpr', '-DA=max(2200,3)']
        args = [{ name = 'y', type = 'i32', shape = [1], access = 'out' }]";
    let files =
        [("graphrun.toml", manifest), ("k.cu", "__global__ void k(int *y) { *y = A + B; }")];
    let Some(mut project) = without_driver(Project::new(&files)) else { return };
    for (flags, sum) in [("-DB=11", " 2211;"), ("-DB=22", " 2222;")] {
        project.env.insert("NVCC_APPEND_FLAGS".into(), flags.into());
        project.run("show k --arch sm_90a --asm").exits(0).says(sum);
    }
}

#[test]
fn a_kernel_from_nvcc_validates_and_a_comment_times_nothing() {
    let Some(project) = Project::copy_of(Path::new(CHECKOUT).join("examples/cuda-host")).on_gpu()
    else {
        return;
    };
    project.run("make").exits(0).says("validated");
    project.edit("scale.cu", "template", "// A comment.\ntemplate");
    assert_eq!(project.make("").ran("run"), 0);
}

#[test]
fn tensor_maps_pointer_arrays_and_cooperative_launches_build_without_a_card() {
    let example = |name: &str| {
        without_driver(Project::copy_of(Path::new(CHECKOUT).join("examples").join(name)))
    };
    let Some((map, sum)) = example("tensor-map").zip(example("cooperative")) else { return };
    let build =
        |project: &Project, options: &str| project.run(&format!("build --json --arch {options}"));
    assert_eq!(
        each(&build(&sum, "sm_90a").exits(0).json(), "status"),
        json!(["ok", "ok", "ok", "ok"])
    );
    assert_eq!(
        each(&build(&map, "sm_90a --set ROWS=16").exits(0).json(), "status"),
        json!(["ok", "ok"])
    );
    let log = |options| each(&build(&map, options).json(), "log")[0].to_string();
    assert!(log("sm_80").contains("compute capability 9.0"));
    assert!(log("sm_90a --set columns=2001").contains("a row has 8004 bytes"));
    map.edit("graphrun.toml", "box =", "swizzle = 128, box =");
    assert!(log("sm_90a").contains("more than `swizzle = 128` allows"));
    map.edit("graphrun.toml", "tensor_map = \"x\"", "tensor_map = \"rows\"");
    build(&map, "sm_90a").exits(2).says("`rows` is no buffer");
}

#[test]
fn a_build_that_outlasts_its_limit_is_a_timeout_until_the_limit_is_raised() {
    let manifest = "[kernel.k]\nsource = 'k.cl'\nglobal = [1]\ncompile_timeout = 0.002\n\
                    args = [{ name = 'y', type = 'f32', shape = [1], access = 'out' }]\n";
    let kernel = "kernel void k(global float *y) { y[0] = sin((float)get_global_id(0)); }";
    let project = Project::new(&[("graphrun.toml", manifest), ("k.cl", kernel)]);
    project.run("make").exits(1).says("raise `compile_timeout`");
    project.edit("graphrun.toml", "0.002", "500");
    project.make("");
    assert_eq!(project.statuses("k"), ["ok"]);
}
