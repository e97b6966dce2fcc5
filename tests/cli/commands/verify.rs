//! `verify` reruns what was published, and a bundle lets it do so elsewhere.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::fixture::{Outcome, Project, files_under};
use crate::support::server::{Server, direct, response};

/// Each variant gives another answer, so only the recorded winner reproduces the output.
const KERNEL: &str = "#include <offset.h>
kernel void mark(global const float *x, global float *y) {
    y[get_global_id(0)] = x[get_global_id(0)] + OFFSET + MARK;
}";
const MANIFEST: &str = r#"
[kernel.mark]
source = "mark.cl"
include = ["first", "../common"]
vars = { n = 4 }
global = ["n"]
args = [
  { name = "x", type = "f32", shape = [8], file = "results/data/x.npy" },
  { name = "y", type = "f32", shape = ["n"], access = "out" },
]
tune.params = { MARK = [1, 2, 3, 4, 5, 6] }

[step.timings]
run = ["./copy.sh"]
inputs = ["results/mark/results.json"]
outputs = ["copy.json"]
"#;

/// A fetch, a kernel with a header outside the project, and a step that reads the timings.
fn made() -> Project {
    use sha2::Digest;
    use std::os::unix::fs::PermissionsExt;
    let project = Project::new(&[
        ("mark.cl", KERNEL),
        ("../common/offset.h", "#define OFFSET 10\n"),
        ("copy.sh", "#!/bin/sh\ncp results/mark/results.json copy.json\n"),
    ]);
    fs::set_permissions(project.path("copy.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    project.write_array("../x.npy", &[8], [0.5_f32; 8]);
    let sum = sha2::Sha256::digest(fs::read(project.path("../x.npy")).unwrap());
    let sum: String = sum.iter().map(|byte| format!("{byte:02x}")).collect();
    let url = format!("file://{}/x.npy", project.root.path().display());
    project.write(
        "graphrun.toml",
        format!("{MANIFEST}[fetch.data]\nurl = '{url}'\nsha256 = '{sum}'\n"),
    );
    project.make("--set n=8 --strategy random --budget 2");
    project
}

/// The project's bundle, unpacked by `tar` into another project. The original is then deleted.
fn elsewhere(project: Project) -> Project {
    project.run("bundle").exits(0);
    let other = Project::new(&[]);
    let mut tar = Command::new("tar");
    tar.args(["--strip-components=1", "-xzf"]).arg(project.path("graphrun-bundle.tar.gz"));
    assert!(tar.current_dir(other.path("")).status().unwrap().success());
    other
}

fn named(outcome: Outcome) -> Vec<String> {
    let differences = outcome.exits(1).json()["differences"].as_array().unwrap().clone();
    let mut files =
        Vec::from_iter(differences.iter().map(|one| one["file"].as_str().unwrap().to_owned()));
    files.sort();
    files.dedup();
    files
}

fn statuses(outcome: Outcome) -> Value {
    outcome.exits(0).json()["targets"]
        .as_array()
        .unwrap()
        .iter()
        .map(|target| target["status"].clone())
        .collect()
}

#[test]
fn a_rerun_uses_the_recorded_winner_and_no_cache_and_changes_nothing() {
    let project = made();
    let before = [project.path(""), project.store()].map(|folder| files_under(&folder));
    let outcome = project.run("verify --json");
    assert_eq!(outcome.stderr.matches("mark: build").count(), 1, "{}", outcome.stderr);
    assert_eq!(statuses(outcome), json!(["reproduced", "reproduced", "reproduced"]));
    assert!(before == [project.path(""), project.store()].map(|folder| files_under(&folder)));
    assert_eq!(
        statuses(project.run("verify --json --offline data timings")),
        json!(["not_rerun", "reproduced"])
    );

    project.edit("../common/offset.h", "10", "11");
    assert_eq!(
        named(project.run("verify mark --json")),
        ["../common/offset.h", "results/mark/y.npy"]
    );
    project.run("bundle").exits(2).says("../common/offset.h");
    project.edit("../common/offset.h", "11", "10");
    project.write("first/offset.h", "#define OFFSET 12\n");
    project
        .run("verify mark")
        .exits(1)
        .says("first/offset.h")
        .says("8 of 8 elements differ, by at most 2.0e0");
    fs::remove_file(project.path("results/mark/provenance.json")).unwrap();
    assert_eq!(named(project.run("verify mark --json")), ["results/mark/provenance.json"]);
    project.run("verify absent").exits(2).says("results/absent");
}

#[test]
fn a_step_that_gives_another_output_each_time_is_named() {
    let manifest =
        "[step.now]\nrun = ['sh', '-c', 'date +%N > now; echo > same']\noutputs = ['now', 'same']";
    let project = Project::new(&[("graphrun.toml", manifest)]);
    project.run("verify").exits(2).says("graphrun make");
    project.make("");
    assert_eq!(named(project.run("verify --json")), ["results/now/now"]);
}

#[test]
fn a_bundle_is_verified_elsewhere_and_any_altered_byte_is_named() {
    let project = made();
    project.run("bundle -o ../first.tgz").exits(0);
    project.write("mark.cl", KERNEL);
    project.write("results/report.html", "of one run");
    project.run("bundle -o ../second.tgz").exits(0);
    let [first, second] =
        ["../first.tgz", "../second.tgz"].map(|name| fs::read(project.path(name)).unwrap());
    assert!(first == second);

    let other = elsewhere(project);
    assert_eq!(
        statuses(other.run("verify --json")),
        json!(["not_rerun", "reproduced", "reproduced"])
    );
    let files = files_under(&other.path(""));
    assert!(files.contains_key("outside/up-1/common/offset.h"), "{:?}", files.keys());
    for (name, bytes) in files {
        let mut altered = bytes.clone();
        altered[bytes.len() / 2] ^= 1;
        other.write(&name, altered);
        assert!(named(other.run("verify timings --json")).contains(&name), "{name}");
        other.write(&name, bytes);
    }

    other.write("../whole.tar.gz", &first);
    other.run("verify ../whole.tar.gz timings").exits(0);
    other.write("../cut.tar.gz", &first[..first.len() - 4]);
    other.run("verify ../cut.tar.gz").exits(2).says("cut.tar.gz");
}

#[test]
fn files_of_other_formats_are_bundled_from_wherever_they_are() {
    let t1 = json!({
        "ConfigurationSpace": {"TuningParameters": [{"Name": "MARK", "Type": "int", "Values": "[1, 2]"}]},
        "KernelSpecification": {
            "Language": "OpenCL", "KernelName": "mark", "KernelFile": "mark.cl",
            "GlobalSize": {"X": "4"}, "LocalSize": {"X": "1"},
            "Arguments": [{"Name": "y", "Type": "float", "MemoryType": "Vector", "Size": 4, "FillType": "Constant", "FillValue": 0}],
        },
    });
    let tensile = "BenchmarkProblems:
  - - {OperationType: GEMM, DataType: s}
    - ForkParameters:
        - ThreadTile: [[2, 2], [4, 4]]
        - WorkGroup: [[8, 8, 1]]
        - DepthU: [-1]
      BenchmarkFinalParameters:
        - ProblemSizes: [{Exact: [32, 32, 32]}, {Exact: [48, 32, 16]}]
";
    let project = Project::new(&[
        ("../in/t1.json", &t1.to_string()),
        ("../in/mark.cl", "kernel void mark(global float *y) { y[get_global_id(0)] = MARK; }"),
        ("../in/tensile.yaml", tensile),
    ]);
    project.make("../in/t1.json");
    project.make(&format!("{}/in/tensile.yaml", project.root.path().display()));
    assert_eq!(
        statuses(elsewhere(project).run("verify --json")),
        json!(["reproduced", "reproduced"])
    );
}

#[test]
fn empty_stores_in_two_folders_give_the_same_but_for_the_measurements() {
    let [first, second] = [(); 2].map(|()| {
        let project = crate::support::samples::scale();
        project.make(&format!("{} scale", project.path("graphrun.toml").display()));
        let mut files = files_under(&project.path("results/scale"));
        let measurements = project.json("results/scale/provenance.json")["measurements"].take();
        files.retain(|name, _| !measurements.as_array().unwrap().contains(&json!(name)));
        files
    });
    assert_eq!(Vec::from_iter(first.keys()), ["provenance.json", "y.npy"]);
    assert!(first == second);
}

#[test]
fn a_ck_workload_is_bundled_with_what_it_needs_of_an_installed_repository() {
    let meta = json!({ "run_cmds": { "default": { "dataset_tags": ["image"], "run_time": { "run_cmd_main": "dilate" } } } });
    let dataset = json!({ "tags": ["image"], "dataset_files": ["dots.pgm"] });
    let mut project = Project::new(&[
        ("own/program/grow/.cm/meta.json", &meta.to_string()),
        ("../CK/data/.ckr.json", "{}"),
        ("../CK/data/dataset/dots/.cm/meta.json", &dataset.to_string()),
        ("../CK/data/dataset/dots/dots.pgm", "P2 4 2 255 0 0 9 0 0 0 0 0\n"),
    ]);
    project.env.insert("CK_REPOS".into(), project.root.path().join("CK").display().to_string());
    project.make("-C own/program/grow .cm/meta.json --with dilate --budget 1");
    project.run("bundle -C own/program/grow -o ../../../inside.tar.gz").exits(0);
    assert_eq!(statuses(project.run("verify inside.tar.gz --json")), json!(["reproduced"]));
    project.make("own/program/grow/.cm/meta.json --with dilate --budget 1");
    assert_eq!(statuses(elsewhere(project).run("verify --json")), json!(["reproduced"]));
}

#[test]
fn a_ck_program_is_rebuilt_from_a_bundle_against_its_recorded_reference() {
    let project = Project::copy_of("examples/ck");
    // Without its hook, which needs CK's Python package.
    let manifest = "program/smooth/.cm/meta.json";
    let mut meta = project.json(manifest);
    let run_time = meta["run_cmds"]["default"]["run_time"].as_object_mut().unwrap();
    run_time.remove("post_process_via_ck");
    run_time["run_correctness_output_files"] = json!(["smoothed.txt"]);
    meta["run_vars"].as_object_mut().unwrap().remove("CK_ABS_DIFF_THRESHOLD");
    project.write(manifest, meta.to_string());
    project.make(&format!("{manifest} --record"));
    project.run("compare results results").exits(0).says("smooth");
    project.run("report").exits(0);
    let other = elsewhere(project);
    assert_eq!(statuses(other.run("verify --json")), json!(["reproduced"]));
    other.write("program/smooth/main.c", other.read("program/smooth/main.c") + "\n");
    assert_eq!(named(other.run("verify --json")), ["program/smooth/main.c"]);
}

#[test]
fn results_of_another_version_of_the_library_are_judged_by_their_outputs() {
    let manifest = "[kernel.s]\nuse = 'softmax'\nvars = { rows = 2, width = 16 }\ntune.budget = 1";
    let project = Project::new(&[("graphrun.toml", manifest)]);
    project.make("");
    let provenance = project.json("results/s/provenance.json");
    let digest = provenance["programs"][0]["sources"]["graphrun-library/softmax.cl"].as_str();
    project.edit("results/s/provenance.json", digest.unwrap(), &"0".repeat(64));
    project.run("verify").exits(0).says("another version of graphrun's library");
    project.write_array("results/s/y.npy", &[2, 16], [0.5_f32; 32]);
    project.run("verify").exits(1).says("results/s/y.npy");
}

const FOLDER_READERS: &str = "
[step.s]
run = ['sh', 'src/a.sh']
inputs = ['src', 'config']
outputs = ['o']
[program.p]
run = ['sh', 'src/a.sh']
inputs = ['src']
timing.repeats = 1
";

fn packed_text(project: &Project) -> String {
    let tar = project.program("tar").args(["-xzOf", "graphrun-bundle.tar.gz"]).output();
    Outcome::from(tar.unwrap()).exits(0).stdout
}

#[test]
fn a_bundle_leaves_out_credentials_that_only_lie_in_an_input_folder() {
    let header = "-----BEGIN OPENSSH PRIVATE KEY-----";
    let (key, in_json) = (format!("{header}\nhush\n"), format!(r#"{{"key": "{header}\nhush\n"}}"#));
    let secrets = [
        ("src/.env", "A=hush"),
        ("src/deep/.env.local", "A=hush"),
        ("src/deploy", &key),
        ("src/account.json", &in_json),
        ("config/.netrc", "password hush"),
    ];
    let project = Project::new(&secrets);
    project.write("graphrun.toml", FOLDER_READERS);
    project.write("src/a.sh", "echo 1 > o");
    project.write("src/.env.example", "A=template");
    project.write("src/parser.py", format!("HEADER = '{header}\\n'  # parser"));
    project.make("");
    let log = project.run("bundle").exits(0).stderr;
    assert!(secrets.iter().all(|(name, _)| log.contains(&format!("{name} is left out"))), "{log}");
    let packed = packed_text(&project);
    assert!(
        !packed.contains("hush") && packed.contains("A=template") && packed.contains("# parser")
    );
    project.run("verify graphrun-bundle.tar.gz").exits(0).says("2 of 2 targets reproduced");
}

#[test]
fn a_command_that_needs_a_credential_verifies_once_it_is_named() {
    let files = [("src/.env", "A=hush"), ("src/a.sh", "wc src/.env > o"), ("config/a", "")];
    let project = Project::new(&files);
    project.write("graphrun.toml", FOLDER_READERS);
    project.make("s");
    project.run("bundle").exits(0);
    project.run("verify graphrun-bundle.tar.gz").exits(1).says("leaves out, from src/.env");
    project.edit("graphrun.toml", "'config'", "'./src/.env'");
    project.make("s");
    project.run("bundle").exits(0);
    assert!(packed_text(&project).contains("hush"));
    project.run("verify graphrun-bundle.tar.gz").exits(0);
}

#[test]
fn a_bundle_holds_no_credential_from_a_url_in_the_manifest() {
    let server = Server::start(|_, _| response("200 OK", b"abc"));
    let manifest = format!(
        "[fetch.f]\nurl = '{}/a?token=hush'\nblake3 = '{}'
        [program.p]\nrun = ['cat', 'results/f/a']\ninputs = ['results/f/a']\ntiming.repeats = 1
        [step.s]\nrun = ['sh', '-c', 'echo http://127.0.0.1/?page=2 > o']\noutputs = ['o']",
        server.url.replace("//", "//me:hush@"),
        blake3::hash(b"abc")
    );
    let project = direct(Project::new(&[("graphrun.toml", &manifest)]));
    project.make("");
    project.run("bundle").exits(0).says("graphrun.toml is packed without the credentials");
    assert!(!packed_text(&project).contains("hush"));
    let unpacked = elsewhere(project);
    unpacked.run("verify").exits(0).says("2 of 3 targets reproduced");
    unpacked.edit("graphrun.toml", "[fetch.f]", "[fetch.f] # edited");
    unpacked.run("verify").exits(1).says("graphrun.toml");
}

#[test]
fn a_path_that_leaves_a_linked_folder_keeps_its_meaning() {
    let manifest = "[kernel.k]\nsource = 'lib/k.cl'\ninclude = ['lib/../inc']\nglobal = [1]
        args = [{ name = 'y', type = 'i32', shape = [1], access = 'out' }]";
    let kernel =
        "#include \"../v.h\"\n#include <w.h>\nkernel void k(global int *y) { y[0] = V + W; }";
    let project = Project::new(&[
        ("graphrun.toml", manifest),
        ("vendor/lib/k.cl", kernel),
        ("vendor/v.h", "#define V 1"),
        ("vendor/inc/w.h", "#define W 10"),
        ("v.h", "#define V 2"),
    ]);
    std::os::unix::fs::symlink("vendor/lib", project.path("lib")).unwrap();
    project.make("");
    assert_eq!(project.array::<i32>("results/k/y.npy"), [11]);
    project.run("verify").exits(0);
    project.write("vendor/v.h", "#define V 3");
    project.run("bundle").exits(2).says("lib/../v.h");
    project.write("vendor/v.h", "#define V 1");
    elsewhere(project).run("verify").exits(0).says("1 of 1 target reproduced");
}
