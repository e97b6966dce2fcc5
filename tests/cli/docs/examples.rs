//! A test for each fenced block of the manual, in the order of the pages' paths.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use super::block;
use crate::support::fixture::{BINARY, CHECKOUT, Outcome, Project, files_under};
use crate::support::samples::MANIFEST;

const PHOTO: &[u8] = include_bytes!("../support/images/colour.jpg");

/// Each entry names a test, a page, and words that only one block of that page has. The test is
/// given that block's text.
macro_rules! examples {
    ($($name:ident($page:literal, $words:literal) => $test:expr;)*) => {
        pub const EXAMPLES: &[(&str, &str)] = &[$(($page, $words)),*];
        $(#[test]
        fn $name() {
            let test: fn(&str) = $test;
            test(&block($page, $words));
        })*
    };
}

examples! {
    readme_scripts("README.md", "scripts/run") => |text| {
        // The real scripts would build a release and run these tests again, on larger problems.
        let project = small_library();
        for script in ["scripts/run", "scripts/test"] {
            let mode = Path::new(CHECKOUT).join(script).metadata().unwrap().permissions().mode();
            assert!(mode & 0o100 != 0, "{script} is not executable");
        }
        write_program(&project, "scripts/run", "exec graphrun \"$@\" --budget 1");
        write_program(&project, "scripts/test", "");
        shell(&project, text);
        assert_eq!(project.statuses("gemm"), ["ok"]);
        project.write("kernels/cl/gemm.cl", project.read("kernels/cl/gemm.cl") + "// A comment.\n");
        project.make("results/gemm --budget 1").executed("");
    };
    readme_init("README.md", "graphrun init") => |text| {
        let project = Project::new(&[]);
        shell(&project, text);
        assert!(project.path("demo/results/blur/best.h").exists());
    };
    readme_python("README.md", "tune_kernel") => |text| {
        let project = Project::new(&[("example.py", text)]);
        let mut python = project.program("python3");
        python.arg("example.py").env("PYTHONPATH", Path::new(CHECKOUT).join("python"));
        python.env("GRAPHRUN_BINARY", BINARY).env("PYTHONDONTWRITEBYTECODE", "1");
        Outcome::from(python.output().unwrap()).exits(0).says("block_size_x=256");
    };
    testing_fuzzers("docs/contributing/testing.md", "tensile::fuzz") => names_tests;
    testing_code_key("docs/contributing/testing.md", "share_a_key") => names_tests;
    testing_long_checks("docs/contributing/testing.md", "GRAPHRUN_GEMM_VARIANTS") => names_tests;
    ci("docs/guide/ci.md", "--junit") => |text| {
        let project = demo();
        project.commit_all();
        shell(&project, text);
        assert!(project.read("junit.xml").contains("blur"));
    };
    ci_bundle("docs/guide/ci.md", "blur.tar.gz") => |text| {
        let project = demo();
        project.make("--budget 1");
        shell(&project, text);
    };
    cluster_on_this_machine("docs/guide/cluster.md", "--executor slurm") => |text| {
        // Each launcher starts its shell here. `.ci/slurm` has the real Slurm for other tests.
        let project = small_library();
        for launcher in ["srun", "ssh", "docker"] {
            write_program(&project, &format!("bin/{launcher}"), "echo \"$@\" >>launched; exec sh");
        }
        project.edit(MANIFEST, "[kernel.gemm]", "[kernel.gemm]\ntune.budget = 1");
        shell(&project, text);
        assert!(project.read("launched").contains("exec -i builder sh"));
    };
    cuda("docs/guide/cuda.md", "--language cuda") => |text| {
        if let Some(project) = Project::new(&[]).on_gpu() {
            shell(&project, text);
            assert!(project.path("demo/results/blur/best.cu").exists());
        }
    };
    history_baselines("docs/guide/history.md", "one_per_item") => |text| {
        let project = demo();
        project.write(MANIFEST, project.read(MANIFEST) + text);
        project.run("make --budget 1 --no-audit").exits(0).says("times as fast as numpy");
    };
    installing_devices("docs/guide/installing.md", "graphrun devices") => |text| {
        let project = demo();
        project.edit(MANIFEST, "[kernel.blur.tune]", "[kernel.blur.tune]\nbudget = 1");
        shell(&project, text);
        assert_eq!(project.statuses("blur"), ["ok"]);
    };
    installing_editor("docs/guide/installing.md", "generate schema") => |text| {
        let project = Project::new(&[]);
        shell(&project, text);
        assert!(project.json("graphrun.schema.json")["properties"]["kernel"].is_object());
        assert!(project.read("graphrun.bash").contains("--keep-going"));
        assert!(project.read("graphrun.1").contains(".TH"));
    };
    library("docs/guide/library.md", "[kernel.thicker]") => |text| {
        let project = Project::new(&[(MANIFEST, text)]);
        project.write_array("a.npy", &[2, 3], [1.0f32; 6]);
        project.write_array("b.npy", &[3, 1], [2.0f32; 3]);
        project.write("scan.jpg", PHOTO);
        project.make("--budget 1 --set rows=4");
        assert_eq!(project.array::<f32>("results/product/d.npy"), [6.0; 2]);
        assert!(project.path("results/thicker/out.png").exists());
    };
    programs("docs/guide/programs.md", "[program.transpose]") => |text| {
        let project = Project::copy_of("examples/openmp");
        assert!(project.read(MANIFEST).contains(text));
        project.make("--budget 1 --set n=32").says(" validated");
    };
    projects("docs/guide/projects.md", "[template.vector]") => |text| {
        let project = vectors(text);
        project.make("plot");
        assert_eq!(project.statuses("mul_f32"), ["ok"; 4]);
        assert_eq!(project.read("results/plot/plot.png"), "add_f32 mul_f32");
    };
    projects_commands("docs/guide/projects.md", "--resolved") => |text| {
        let project = vectors(&block("docs/guide/projects.md", "[template.vector]"));
        shell(&project, text);
        assert!(project.path("results/add_f64").exists() && !project.path("results/mul_f32").exists());
    };
    projects_include("docs/guide/projects.md", "blas/graphrun.toml") => |text| {
        let project = Project::new(&[
            (MANIFEST, text),
            ("common.toml", "template.t.run = ['true']"),
            ("blas/graphrun.toml", "step.s.extends = 't'"),
        ]);
        project.make("-C blas").executed("1 post");
    };
    registry_by_name("docs/guide/registry.md", "[registry]") => |text| {
        let project = by_name(text);
        project.make("saxpy");
        assert_eq!(project.statuses("saxpy"), ["ok"]);
    };
    registry_packs("docs/guide/registry.md", "graphrun pack") => |text| {
        let project = saxpy(&block("docs/reference/manifest.md", "[kernel.saxpy]").replace("[32, 64]", "[32]"));
        shell(&project, text);
        assert!(project.path("best.pack").exists());
    };
    report("docs/guide/report.md", "graphrun report") => |text| {
        let project = demo();
        shell(&project, text);
        assert!(project.read("results/report.html").contains("PER_ITEM"));
    };
    sanitize("docs/guide/sanitize.md", "$ graphrun") => |text| {
        let project = Project::new(&[]);
        project.run("init").exits(0);
        project.edit("blur.cl", "y[i] = 0.25f * (", "y[i + 1] = 0.25f * (");
        let (command, shown) = text.strip_prefix("$ graphrun ").unwrap().split_once('\n').unwrap();
        shown.lines().fold(project.run(command).exits(1), |outcome, line| outcome.says(line.trim()));
    };
    shared_cache("docs/guide/shared-cache.md", "GRAPHRUN_SHARED_CACHE=") => |text| {
        let project = demo();
        shell(&project, text);
        assert!(!files_under(&project.path("../team-cache")).is_empty());
    };
    shipping_c("docs/guide/shipping.md", "saxpy_open") => |text| {
        let project = crate::shipping::small_example();
        shell(&project, "graphrun ship results/saxpy -o .");
        let (include, calls) = text.split_once('\n').unwrap();
        project.write("use.c", format!("{include}\nint use(cl_command_queue queue, cl_mem x, cl_mem y, int n) {{{calls} return error; }}"));
        shell(&project, "cc -Wall -Werror -c use.c");
    };
    shipping_python("docs/guide/shipping.md", "saxpy = graphrun.load") => |text| {
        let project = crate::shipping::small_example();
        shell(&project, "graphrun ship results/saxpy -o shipped");
        let script = format!("import graphrun, numpy\nx, y = numpy.ones((2, 5), 'f')\n{text}print(y)");
        project.run_python(&script).map(|outcome| outcome.says("[4. 4. 4. 4. 4.]"));
    };
    tuning_space("docs/guide/tuning.md", "[kernel.blur.tune]") => |text| {
        let project = Project::new(&[]);
        project.run("init").exits(0);
        let manifest = project.read(MANIFEST);
        project.write(MANIFEST, manifest.split_once("[kernel.blur.tune]").unwrap().0.to_owned() + text);
        assert_eq!(project.run("plan --json").exits(0).json()["sweeps"][0]["valid"], 24);
    };
    tuning_budget("docs/guide/tuning.md", "--budget 90s") => |text| {
        let project = demo();
        shell(&project, text);
        assert_eq!(project.statuses("blur"), ["ok"; 4]);
    };
    tuning_problems("docs/guide/tuning.md", "problems =") => |text| {
        let project = demo();
        project.edit(MANIFEST, "[kernel.blur]\n", &format!("[kernel.blur]\n{text}"));
        project.make("--budget 1");
        assert_eq!(project.array::<f32>("results/blur/n=65536/y.npy").len(), 65536);
        assert_eq!(project.json("results/blur/results.json")["checked"], true);
    };
    checks("docs/reference/checks.md", "reference =") => |text| {
        let project = demo();
        assert!(project.read(MANIFEST).contains(text));
        project.make("--budget 1").says(" validated");
    };
    ck_program("docs/reference/ck.md", "graphrun plan") => |text| {
        let project = with_ck();
        shell(&project, text);
        assert!(project.path("results/smooth/provenance.json").exists());
    };
    ck_table("docs/reference/ck.md", "link_flags") => |text| {
        let project = with_ck();
        project.write(MANIFEST, text);
        project.write("../ctuning-datasets-min/.ckr.json", "{}");
        project.run("plan examples/ck/program/smooth/.cm/meta.json").exits(0);
    };
    ck_providers("docs/reference/ck.md", "[ck.provider.polybench]") => |text| {
        let meta = json!({
            "compile_deps": { "rtl": { "tags": "lib,rtl,polybench" } },
            "run_cmds": { "default": { "run_time": { "run_cmd_main": "true" } } },
        });
        let project = Project::new(&[(MANIFEST, text), ("p.json", &meta.to_string()), ("vendor/polybench/polybench.c", "")]);
        let plan = project.run("plan p.json --json").exits(0).json();
        let needs = plan["needs"].as_array().unwrap();
        assert!(needs.iter().any(|need| need["name"].as_str().unwrap().contains("rtl") && need["found"] == true), "{plan}");
    };
    ck_stand_ins("docs/reference/ck.md", "--with gemm") => |text| {
        let meta = json!({
            "run_vars": { "CK_GEMM_M": 1, "CK_GEMM_N": 2, "CK_GEMM_K": 2, "CK_SEED": 42 },
            "run_cmds": { "default": {} },
        });
        let project = Project::new(&[
            ("gemm-armcl-opencl.json", &meta.to_string()),
            ("pencil-benchmark-dilate.json", r#"{"run_cmds": {"default": {"dataset_tags": ["image"]}}}"#),
        ]);
        project.write("photo.jpg", PHOTO);
        shell(&project, &text.replace("--with", "--budget 1 --with"));
        assert_eq!(project.array::<f32>("results/gemm-armcl-opencl/d.npy").len(), 2048 * 2);
    };
    expressions("docs/reference/expressions.md", "device.max_work_group_size") => |text| {
        let table = json!({
            "source": "k.cl", "global": [1], "vars": { "n": 64 },
            "tune": {
                "params": { "WG": [8, 32], "WPT": [1], "HALF": [0] },
                "constraints": Vec::from_iter(text.lines()),
            },
        });
        let project = Project::new(&[("graphrun.json", &json!({ "kernel": { "k": table } }).to_string())]);
        assert_eq!(project.run("plan --json").exits(0).json()["sweeps"][0]["valid"], 1);
    };
    fetch_parses_only("docs/reference/fetch.md", "[fetch.weights]") => |text| {
        // The block's hosts are made up, so nothing is fetched.
        Project::new(&[(MANIFEST, text)]).run("list").exits(0).says("headers");
    };
    launches("docs/reference/launches.md", "repeat =") => |text| {
        let project = Project::copy_of("examples/jacobi");
        assert!(project.read(MANIFEST).contains(text));
        project.make("--budget 1").says(" validated");
    };
    manifest_kernel("docs/reference/manifest.md", "[kernel.saxpy]") => |text| {
        let project = saxpy(text);
        project.make("");
        assert_eq!(project.statuses("saxpy"), ["ok"; 4]);
        assert!(project.read("results/saxpy/best.h").contains("#define WG"));
    };
    manifest_step("docs/reference/manifest.md", "[step.copy]") => |text| {
        let project = saxpy(&(block("docs/reference/manifest.md", "[kernel.saxpy]") + text));
        project.make("--budget 1");
        assert_eq!(project.array::<f32>("results/copy/answer.npy"), [7.0; 4096]);
    };
    manifest_conditions("docs/reference/manifest.md", "[kernel.saxpy.computed]") => |text| {
        let project = by_name(&(block("docs/guide/registry.md", "[registry]") + text));
        project.make("saxpy");
        assert!(project.read("results/saxpy/provenance.json").contains("LOCAL_KIB"));
    };
    benchmarks_parse_only("docs/reference/performance.md", "# everything") => |text| {
        // The benchmarks need an hour and a GPU, so only their groups and options are checked.
        let script = fs::read_to_string(Path::new(CHECKOUT).join("benches/run.py")).unwrap();
        for line in text.lines() {
            let words = shlex::split(line).unwrap();
            assert!(Path::new(CHECKOUT).join(&words[0]).exists());
            for pair in words.windows(2).filter(|pair| !pair[0].starts_with("--")) {
                assert!(script.contains(&format!("\"{}\"", pair[1])), "{line}");
            }
        }
    };
    replay("docs/reference/search.md", "graphrun replay") => |text| {
        let project = demo();
        project.make("");
        shell(&project, text);
    };
    store("docs/reference/store.md", "cache stats") => |text| {
        let project = demo();
        project.make("");
        shell(&project, text);
    };
    t1("docs/reference/t1.md", "problem.json") => |text| {
        let problem = json!({
            "ConfigurationSpace": {
                "TuningParameters": [{ "Name": "block_size_x", "Type": "int", "Values": "[16]" }],
            },
            "KernelSpecification": {
                "Language": "OpenCL", "KernelName": "k", "KernelFile": "k.cl", "ProblemSize": [64, 64],
                "GlobalSize": { "X": "ProblemSize[0]" }, "LocalSize": { "X": "block_size_x" },
                "Arguments": [{ "Type": "int32", "MemoryType": "Vector", "Size": 512, "FillType": "Constant", "FillValue": 0 }],
            },
        });
        let kernel = "kernel void k(global int *y) { y[get_global_id(0)] = 1; }";
        let project = Project::new(&[("problem.json", &problem.to_string()), ("k.cl", kernel)]);
        shell(&project, text);
        assert_eq!(project.statuses("problem"), ["ok"; 2]);
    };
    tensile("docs/reference/tensile.md", "graphrun plan") => |text| {
        let project = with_example("examples/tensile");
        shell(&project, text);
        assert!(project.statuses("sgemm").contains(&"ok".into()));
    };
}

/// Runs each line, which must succeed.
fn shell(project: &Project, text: &str) {
    for line in text.lines() {
        shell_line(project, line).exits(0);
    }
}

/// A project with the files that the guide to large projects names.
fn vectors(manifest: &str) -> Project {
    let kernels = "typedef float f32; typedef double f64;
        kernel void add(REAL alpha, global REAL *x) { x[get_global_id(0)] += alpha; }
        kernel void mul(REAL alpha, global REAL *x) { x[get_global_id(0)] *= alpha; }";
    let plot = "import os; open('plot.png', 'w').write(' '.join(sorted(os.listdir('results'))))";
    Project::new(&[(MANIFEST, manifest), ("vector.cl", kernels), ("plots/main.py", plot)])
}

/// Runs a line in `sh`, with `graphrun` and the project's `bin/` on the `PATH`.
pub fn shell_line(project: &Project, line: &str) -> Outcome {
    let folders = [project.path("bin"), Path::new(BINARY).with_file_name("")];
    let inherited = std::env::var_os("PATH").unwrap();
    let path = std::env::join_paths(folders.into_iter().chain(std::env::split_paths(&inherited)));
    println!("$ {line}");
    let mut shell = project.program("sh");
    shell.args(["-ec", line]).env("PATH", path.unwrap());
    Outcome::from(shell.output().unwrap())
}

fn write_program(project: &Project, name: &str, script: &str) {
    project.write(name, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(project.path(name), fs::Permissions::from_mode(0o755)).unwrap();
}

/// Lines of `cargo test` take minutes and are not run. The variables and tests in them must exist.
fn names_tests(text: &str) {
    let folders = ["src", "tests", "kernels/src", "tune/tests"];
    let files = folders.iter().flat_map(|folder| files_under(&Path::new(CHECKOUT).join(folder)));
    let sources: String = files
        .map(|(name, bytes)| format!("/{name}\n{}", String::from_utf8_lossy(&bytes)))
        .collect();
    for line in text.lines() {
        let words = shlex::split(line).unwrap();
        let marks = |word: &String| match word.split_once('=') {
            Some((variable, _)) => vec![format!("\"{variable}\"")],
            None => vec![
                format!("/{}.rs\n", word.replace("::", "/")),
                format!("/{word}/main.rs\n"),
                format!("fn {word}"),
            ],
        };
        let is_plain = |word: &&String| {
            !word.starts_with('-') && !["cargo", "test", "graphrun"].contains(&word.as_str())
        };
        for word in words.iter().filter(is_plain) {
            assert!(
                marks(word).iter().any(|mark| sources.contains(mark)),
                "no test knows of {word}"
            );
        }
    }
}

/// The project that `init` writes, on a small problem.
fn demo() -> Project {
    let project = Project::new(&[]);
    project.run("init").exits(0);
    project.edit(MANIFEST, "1048576", "1024");
    project.edit(MANIFEST, "GROUP = [64, 256]", "GROUP = [64]");
    project
}

/// A project that holds a copy of a folder of the checkout, at the same path.
fn with_example(folder: &str) -> Project {
    let project = Project::new(&[]);
    for (name, bytes) in files_under(&Path::new(CHECKOUT).join(folder)) {
        project.write(&format!("{folder}/{name}"), bytes);
    }
    project
}

/// The CK example, and the `python3` for its hook that `scripts/test` installs.
fn with_ck() -> Project {
    let mut project = with_example("examples/ck");
    let python = Path::new(BINARY).ancestors().nth(2).unwrap().join("ck-python/bin/python3");
    write_program(&project, "bin/python3", &format!("exec '{}' \"$@\"", python.display()));
    project.env.insert("CK_REPOS".into(), project.path("installed").display().to_string());
    project
}

/// The checkout's own manifest, on a small product.
fn small_library() -> Project {
    let project = with_example("kernels/cl");
    project.write(MANIFEST, fs::read(Path::new(CHECKOUT).join(MANIFEST)).unwrap());
    project.edit(MANIFEST, "1024", "32");
    project
}

fn saxpy(manifest: &str) -> Project {
    let kernel = "kernel void saxpy(float a, global const float *x, global float *y) {
    for (int i = get_global_id(0) * WPT, n = 0; n < WPT; i++, n++) y[i] += a * x[i];
}";
    let project = Project::new(&[(MANIFEST, manifest), ("saxpy.cl", kernel)]);
    project.write_array("x.npy", &[4096], [3.0f32; 4096]);
    project.write_array("expected.npy", &[4096], [7.0f32; 4096]);
    project
}

/// A project with `saxpy` in a folder of its registry.
fn by_name(manifest: &str) -> Project {
    let project = saxpy(manifest);
    project.write("cl/saxpy.cl", project.read("saxpy.cl").replace("WPT", "UNROLL"));
    project
}
