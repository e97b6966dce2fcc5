//! The CUDA back end. A test runs on a GPU where there is one, unless it hangs or crashes a kernel.

use serde_json::json;

use crate::support::fixture::{Project, corpus};
use crate::support::samples::MANIFEST;

/// The kernel of `twice.cu` in these modes, checked against an OpenCL kernel.
pub fn twice(modes: &str) -> Project {
    let manifest = format!(
        "[kernel.k]\nsource = 'k.cu'\nentry = 'twice<float>'\ngrid = [4]\nlocal = [64]\ntimeout = 2\nargs = [
          {{ name = 'factor', type = 'f32', value = 2, symbol = true }},
          {{ name = 'x', type = 'f32', shape = [256], fill = 'random' }},
          {{ name = 'y', type = 'f32', shape = [256], access = 'out' }},\n]
        reference = {{ source = 'plain.cl', entry = 'plain', global = [256], args = ['x', 'y'] }}
        tune.params = {{ MODE = {modes} }}\n"
    );
    let plain = "kernel void plain(global const float *x, global float *y) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }";
    Project::new(&[
        (MANIFEST, &manifest),
        ("k.cu", include_str!("../support/cuda/twice.cu")),
        ("plain.cl", plain),
    ])
}

#[test]
fn bad_variants_are_classified_and_a_rerun_starts_no_worker() {
    let Some(project) = twice("[1, 9, 2, 0]").on_gpu_or_stand_in() else { return };
    project.make("").says("winner: MODE=0").says("k.cu(14)");
    assert_eq!(project.statuses("k"), ["wrong", "compile", "bounds", "ok"]);
    let mut rerun = project.command("make --json");
    let outcome =
        crate::support::fixture::Outcome::from(rerun.env("LD_DEBUG", "files").output().unwrap());
    // The rerun reads a card's power limit, for which NVIDIA's library may load the driver.
    assert!(!outcome.executed("").stderr.contains("libnvrtc"));
    project.run("verify").exits(0);
    project.edit(MANIFEST, "value = 2", "value = 3");
    assert_eq!(project.run("make --json").exits(1).says("2 wrong").ran("build"), 0);
}

#[test]
fn a_hang_and_a_wild_address_are_the_variants_fault() {
    let Some(project) = twice("[3, 4, 0]").on_stand_in() else { return };
    project.make("-j 1").says("CUDA_ERROR_ILLEGAL_ADDRESS");
    assert_eq!(project.statuses("k"), ["timeout", "crash", "ok"]);
}

#[test]
fn arguments_are_compared_with_the_signature() {
    let Some(project) = twice("[0]").on_gpu_or_stand_in() else { return };
    project.edit(MANIFEST, "twice<float>", "twice<double>");
    project.run("make").exits(1).says("double");
    project.edit(MANIFEST, "twice<double>", "thrice<float>");
    project.run("make").exits(1).says("thrice");
}

#[test]
fn equal_machine_code_is_measured_once() {
    let Some(project) = twice("[0], IDLE = [1, 2]").on_gpu_or_stand_in() else { return };
    project.edit("k.cu", "    static_assert", "    static_assert(IDLE > 0);\n    static_assert");
    project.make("").says("IDLE had no effect");
    project.edit("k.cu", "size_t i =", "const size_t i =");
    project.make("").executed("2 build");
}

#[test]
fn resources_are_reported_and_can_drop_a_variant_untimed() {
    let Some(project) = twice("[0]").on_gpu_or_stand_in() else { return };
    project.make("");
    let resources = project.json("results/k/results.json")["trials"][0]["resources"].take();
    assert!(
        resources["registers"].as_f64() > Some(4.0) && resources["occupancy"].as_f64() > Some(0.0)
    );
    assert_eq!(resources["spill_bytes"], json!(0.0));
    project.run("show k --asm").exits(0).says(".entry");
    project.run("show k --log").exits(0).says("registers");
    project.edit(MANIFEST, "tune.params", "tune.require = ['registers < 4']\ntune.params");
    project.edit(MANIFEST, "grid = [4]\nlocal = [64]", "grid = [2]\nlocal = [128]");
    assert_eq!(project.run("make --json").exits(1).says("registers < 4").ran("run"), 0);
}

#[test]
fn a_pack_saves_the_builds() {
    let Some(project) = twice("[0, 1]").on_gpu_or_stand_in() else { return };
    project.edit(MANIFEST, "reference =", "# reference =");
    project.run("pack -o k.pack").exits(0).says("2 programs");
    std::fs::remove_dir_all(project.store()).unwrap();
    assert_eq!(project.make("--pack k.pack").ran("build"), 0);
    project.run("devices").exits(0).says("CUDA");
}

#[test]
fn a_sanitizer_that_cannot_start_costs_neither_the_target_nor_a_build() {
    let Some(mut project) = twice("[0]").on_stand_in() else { return };
    project.edit(MANIFEST, "reference =", "# reference =");
    project.write("bin/compute-sanitizer", "#!/bin/sh\nexit 255\n");
    let executable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(project.path("bin/compute-sanitizer"), executable).unwrap();
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
    project.env.insert("PATH".into(), path);
    assert_eq!(project.make("").says("under compute-sanitizer").ran("build"), 1);
    project.run("make --sanitize").exits(2).says("compute-sanitizer cannot run here");
}

fn examples() -> [Project; 2] {
    let first = Project::new(&[]);
    first.run("init --language cuda").exits(0);
    [first, Project::copy_of("examples/cuda")]
}

#[test]
fn every_example_compiles() {
    for project in examples().into_iter().filter_map(Project::on_stand_in) {
        let set = if project.path("blur.cu").exists() {
            "GROUP=64 --set PER_ITEM=4"
        } else {
            "BLOCK=128"
        };
        project.run(&format!("show --asm --set {set}")).exits(0).says(".target sm_90a");
    }
}

#[test]
fn every_example_is_validated_on_a_gpu() {
    for project in examples().into_iter().filter_map(Project::on_gpu) {
        project.make("").says("4 trials: 4 ok").says(" validated");
    }
}

#[test]
fn the_corpus_t1_files_compile() {
    let Some(project) = corpus("cuda").map(Project::copy_of).and_then(Project::on_stand_in) else {
        return;
    };
    for name in ["convolution_milo", "hotspot_milo"] {
        // The stand-in launches nothing, so only the builds can succeed.
        let outcome = project.run(&format!("make --json {name}.json --budget 1"));
        assert!(
            outcome.ran("build") > 0 && outcome.json()["nodes"]["build"]["failed"] == 0,
            "{}",
            outcome.stderr
        );
    }
}

#[test]
fn a_missing_compiler_is_explained() {
    let Some(mut project) = twice("[0]").on_stand_in() else { return };
    project.env.extend(
        ["CUDA_HOME", "CUDA_PATH", "PATH", "VIRTUAL_ENV", "CONDA_PREFIX"]
            .map(|name| (name.into(), "/none".into())),
    );
    if !std::path::Path::new("/usr/local/cuda").exists() {
        project.run("make").exits(2).says("pip install 'nvidia-cuda-nvrtc");
    }
}

#[test]
fn the_librarys_gemm_compiles_in_every_type() {
    let Some(project) = Project::new(&[]).on_stand_in() else { return };
    for kind in ["f8e4m3", "f8e5m2", "f16", "bf16", "i8", "f32", "f64"] {
        let vars = format!("vars = {{ m = 100, n = 128, k = 64, type = '{kind}' }}");
        project.write(
            MANIFEST,
            format!("[kernel.g]\nuse = 'gemm'\nlanguage = 'cuda'\n{vars}\ntune.budget = 1"),
        );
        // The stand-in launches nothing, so a variant that builds and takes its arguments is wrong.
        project.run("make").exits(1).says("(wrong)");
    }
}

#[test]
fn the_librarys_gemm_is_right_on_a_gpu() {
    let Some(project) = Project::new(&[]).on_gpu() else { return };
    let cases = [
        ("type = 'bf16', output_type = 'f32'", "r(*s).astype('f4')", "a @ b"),
        ("alpha = 3", "r(*s).astype('i1')", "3 * (a.astype(int) @ b)"),
    ];
    super::contractions::agrees_with_numpy(&project, "cuda", &cases);
    let problem = |(number, kind): (u32, &str)| {
        let [m, n, k] = [[257, 130, 999], [1, 1000, 2048], [384, 8, 72]][number as usize % 3];
        let (a, b, batch) = (number & 1 == 1, number & 2 == 2, 1 + number % 2);
        json!({ "type": kind, "m": m, "n": n, "k": k, "batch": batch, "transpose_a": a, "transpose_b": b, "beta": number / 4 % 2 })
    };
    let mut problems =
        Vec::from_iter((0..).zip(["f16", "bf16", "i8", "f32", "f64"].repeat(2)).map(problem));
    problems.extend([
        json!({ "type": "i8", "m": 300, "n": 1, "k": 1008, "batch": 3 }),
        json!({ "type": "f16", "m": 1, "n": 300, "k": 999, "batch": 2, "transpose_a": true }),
    ]);
    let target = json!({ "use": "gemm", "language": "cuda", "problems": problems, "tune": { "budget": 16, "strategy": "random" } });
    std::fs::remove_file(project.path(MANIFEST)).unwrap();
    project.write("graphrun.json", json!({ "kernel": { "g": target } }).to_string());
    let outcome = project.make("-q");
    assert!(project.statuses("g").iter().all(|status| status == "ok"), "{}", outcome.stderr);
}
