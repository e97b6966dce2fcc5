//! CK manifests whose libraries are missing: `plan`, the refusal, and `--with`.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::fixture::{CHECKOUT, Project, corpus, files_under};

/// A project with a copy of a manifest of the corpus, which fails without `--with` for lack of `missing`.
fn lacking(name: &str, missing: &[&str]) -> Option<Project> {
    let project = Project::new(&[]);
    project.write("p.json", std::fs::read(corpus("ck")?.join(name)).unwrap());
    let refused = project.run("make p.json").exits(2);
    let named = refused
        .stderr
        .lines()
        .filter_map(|line| line.strip_prefix("[ck.provider.")?.strip_suffix(']'));
    assert_eq!(named.collect::<Vec<_>>(), missing);
    Some(project)
}

/// `colour.jpg` is noise with subsampled chroma, to be turned upright. OpenCV 5 made `dilated.png` of it:
/// `dilate(imread(path, IMREAD_GRAYSCALE), getStructuringElement(MORPH_ELLIPSE, (5, 5)))`.
fn dilates_as_opencv_does(project: &Project) {
    let images = Path::new(CHECKOUT).join("tests/cli/support/images");
    project.write("my photo.jpg", std::fs::read(images.join("colour.jpg")).unwrap());
    project.run("make p.json --with dilate").exits(2).says("--dataset FILE");
    project.make("p.json --with dilate --dataset 'my photo.jpg' --budget 1");
    let pixels = |path| image::open(path).unwrap().into_luma8();
    assert_eq!(pixels(project.path("results/p/out.png")), pixels(images.join("dilated.png")));
}

#[test]
fn the_gemm_manifest_gives_the_programs_product() {
    let Some(project) = lacking("gemm-armcl-opencl.json", &["library", "lib-nntest"]) else {
        return;
    };
    project.make("p.json --with gemm --budget 1");
    let d: Vec<f32> = project.array("results/p/d.npy");
    assert!((d[0] - 14.65092).abs() < 1e-3 && (d[1023 * 1024 + 517] - 3.24080).abs() < 1e-3);
}

#[test]
fn the_softmax_manifest_gives_the_programs_rows() {
    let Some(project) = lacking("acl-softmax-opencl.json", &["lib-arm-compute"]) else { return };
    project.make("p.json --with softmax --budget 1");
    assert!((project.array::<f32>("results/p/y.npy")[0] - 0.00957579).abs() < 1e-8);
    assert_eq!(
        project.json("results/p/results.json")["best"][0]["problem"],
        json!({"rows": 128, "width": 32})
    );
    assert!(project.json("results/p/tmp-ck-acl-softmax-client.json")["Softmax[time]"].is_string());
}

#[test]
fn the_dilate_manifest_gives_opencvs_image() {
    let missing = ["benchmark-pencil", "compiler-pencilcc", "lib-opencv"];
    lacking("pencil-benchmark-dilate.json", &missing).inspect(dilates_as_opencv_does);
}

#[test]
fn plan_lists_the_dependencies_of_every_manifest_in_the_corpus() {
    let Some(folder) = corpus("ck") else { return };
    let (project, mut count) = (Project::new(&[]), 0);
    for (name, bytes) in files_under(&folder).iter().filter(|(name, _)| name.ends_with(".json")) {
        project.write(name, bytes);
        let plan = project.run(&format!("plan --json {name}")).exits(0).json();
        let listed: BTreeSet<_> = plan["needs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|need| need["name"].as_str().unwrap())
            .collect();
        let meta: Value = serde_json::from_slice(bytes).unwrap();
        let of_commands =
            meta["run_cmds"].as_object().unwrap().values().map(|command| &command["run_deps"]);
        for (dependency, query) in [&meta["compile_deps"], &meta["run_deps"]]
            .into_iter()
            .chain(of_commands)
            .filter_map(Value::as_object)
            .flatten()
        {
            let is_conditional = query
                .as_object()
                .unwrap()
                .keys()
                .any(|key| key.starts_with("only_for_") || key.ends_with("able_if_env"));
            assert!(is_conditional || listed.contains(&**dependency), "{name} needs {dependency}");
        }
        count += 1;
    }
    assert!(count > 0);
}

#[test]
fn a_colour_jpeg_is_dilated_as_by_opencv() {
    let meta = json!({"run_cmds": {"default": {"dataset_tags": ["no such tag"]}}});
    dilates_as_opencv_does(&Project::new(&[("p.json", &meta.to_string())]));
}

#[test]
fn a_workload_follows_its_variables_and_says_what_ran_it() {
    let variables = json!({"CK_GEMM_M": 2, "CK_GEMM_N": 1, "CK_GEMM_K": 1, "CK_GEMM_BETA": "0.0", "CK_SEED": 42});
    let meta = json!({"run_vars": variables, "run_cmds": {"default": {}}});
    let project = Project::new(&[("p.json", &meta.to_string())]);
    let options = "p.json --with gemm --budget 1";
    project.make(options).says("--with gemm: graphrun's kernel ran in place of the program");
    // With seed 42, glibc draws A = 0.876131, -0.407614 and B = 0.128140.
    assert_eq!(
        project.array::<f32>("results/p/d.npy"),
        [0.876131 * 0.128140, -0.407614 * 0.128140]
    );
    let results = project.json("results/p/results.json");
    assert_eq!((&results["with"], &results["checked"]), (&json!("gemm"), &json!(true)));
    let seconds = &project.json("results/p/tmp-ck-timer.json")["execution_time"];
    assert_eq!(*seconds, results["best"][0]["time_ms"].as_f64().unwrap() / 1e3);
    project.make(options).executed("");

    project
        .make(&format!("{options} --set CK_GEMM_M=1 --set CK_GEMM_ALPHA=0 --set CK_GEMM_BETA=2"));
    assert_eq!(project.array::<f32>("results/p/d.npy"), [2.0 * 0.128140]);
    let make = |more: &str| project.run(&format!("make {options} {more}"));
    make("--set CK_ABS_DIFF_THRESHOLD=0").exits(1).says("wrong answer");
    make("--set CK_GEMM_MM=1").exits(2).says("did you mean `CK_GEMM_M`");
    make("--set CK_GEMM_K=-1").exits(2).says("CK_GEMM_K is -1");
    project.run("make p.json --with softmax").exits(2).says("needs the run variable");
}

/// The command that the refusal of `p.json` starts with, without `graphrun`.
fn advised(project: &Project, options: &str) -> String {
    let refused = project.run(&format!("make -q p.json {options}")).exits(2).stderr;
    let command = refused.lines().nth(1).and_then(|line| line.trim().strip_prefix("graphrun "));
    command.expect(&refused).into()
}

#[test]
fn the_refusal_leads_with_a_command_that_writes_the_declared_files() {
    let files = ["tmp-ck-timer.json", "raw.out", "tmp/numbers.json", "log", "own.txt"];
    let run_time = json!({"run_output_files": files, "run_cmd_out1": "log", "fine_grain_timer_file": files[0]});
    let meta = json!({
        "tags": ["softmax"],
        "compile_deps": {"library": {"tags": "lib,absent"}},
        "run_vars": {"CK_IN_SHAPE_N": 1, "CK_OUT_RAW_DATA": "raw.out"},
        "run_cmds": {"first": {"dataset_tags": ["absent"], "run_time": run_time}, "second": {}},
    });
    let project = Project::new(&[("p.json", &meta.to_string())]);
    let command = advised(&project, "--set CK_IN_SHAPE_N=100 --set OTHER=1 --repeats 2");
    let outcome = project.run(&format!("{command} --budget 1 --no-audit --set TEAM=1")).exits(0);
    outcome.says("TEAM=1").says("only the program can write own.txt");

    let y: Vec<f32> = project.array("results/p/y.npy");
    let bytes = Vec::from_iter(y.iter().flat_map(|number| number.to_le_bytes()));
    assert!(
        y.len() == 102_400 && std::fs::read(project.path("results/p/raw.out")).unwrap() == bytes
    );
    // NNTest keeps 100,000 of the numbers, give or take its rounding.
    let numbers: Vec<f32> = serde_json::from_value(project.json("results/p/numbers.json")).unwrap();
    assert!(numbers.len().abs_diff(100_000) <= 1 && numbers[50_001] == y[51_201]);
    assert!(project.read("results/p/log").contains("ran in place of the program"));
    assert_eq!(project.json("results/p/tmp-ck-timer.json")["with"], "softmax");

    project.edit("p.json", "softmax", "sorting");
    assert!(!project.run("make p.json").exits(2).stderr.contains("--with"));
}

#[test]
fn the_advised_command_names_a_dataset() {
    let meta = json!({
        "data_name": "dilate",
        "compile_deps": {"library": {"tags": "lib,absent"}},
        "run_cmds": {"default": {"dataset_tags": ["image"]}},
    });
    let project = Project::new(&[("p.json", &meta.to_string())]);
    assert!(advised(&project, "").ends_with("--dataset photo.jpg --with dilate"));
    let pictures = json!({"tags": ["image"], "dataset_files": ["a b.pgm", "c.pgm"]});
    project.write("repo/dataset/d/.cm/meta.json", pictures.to_string());
    project.write("repo/dataset/d/a b.pgm", "P2 2 1 255 3 7 ");
    project.write("graphrun.toml", "ck.repositories = ['repo']");
    project.run(&format!("{} --budget 1 --no-audit", advised(&project, ""))).exits(0);
    assert_eq!(*image::open(project.path("results/p/out.png")).unwrap().into_luma8(), [7, 7]);
}
