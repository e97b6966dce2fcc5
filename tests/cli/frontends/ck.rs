//! CK programs, built and run as their manifests say.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use serde_json::{Value, json};

use crate::support::fixture::{BINARY, CHECKOUT, Project, files_under};

pub(super) const SMOOTH: &str = "ck/program/smooth/.cm/meta.json";
pub(super) const SMALL: &str = "repo/program/p/.cm/meta.json";

/// An empty project whose `python3` has the `ck` package, which `scripts/test` installs.
fn project() -> Project {
    let mut project = Project::new(&[]);
    let python = Path::new(BINARY).ancestors().nth(2).unwrap().join("ck-python/bin");
    project
        .env
        .insert("PATH".into(), format!("{}:{}", python.display(), std::env::var("PATH").unwrap()));
    project.env.insert("CK_REPOS".into(), project.path("installed").display().to_string());
    project
}

/// The example repository under `folder`, each file saved through `save`.
fn example_as(folder: &str, save: impl Fn(&str, String) -> String) -> Project {
    let project = project();
    for (name, bytes) in files_under(&Path::new(CHECKOUT).join("examples/ck")) {
        project.write(&format!("{folder}/{name}"), save(&name, String::from_utf8(bytes).unwrap()));
    }
    project
}

pub(super) fn example() -> Project {
    example_as("ck", |_, text| text)
}

/// The program `p`, which runs a line of shell and has nothing to build unless `more` says so.
pub(super) fn small(run_time: Value, more: Value) -> Project {
    let project = project();
    let mut meta = json!({"no_compile": "yes", "run_cmds": {"default": {"run_time": run_time}}});
    meta.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    project.write(SMALL, meta.to_string());
    project
}

/// The program `p` from one C file, which prints to `out`.
pub(super) fn in_c(source: &str, dependencies: Value) -> Project {
    let mut all = json!({"compiler": {"tags": "compiler,lang-c"}});
    all.as_object_mut().unwrap().extend(dependencies.as_object().unwrap().clone());
    let more = json!({"no_compile": "no", "source_files": ["p.c"], "compile_deps": all, "build_compiler_vars": {"N": 1}});
    let project = small(json!({"run_cmd_main": "$#BIN_FILE#$", "run_cmd_out1": "out"}), more);
    project.write("repo/program/p/p.c", format!("#include <stdio.h>\n{source}"));
    project
}

/// A program that prints its file `data`, and whose answer is checked.
pub(super) fn printing(data: &str) -> Project {
    let run_time = json!({"run_cmd_main": "cat ../data", "run_cmd_out1": "out", "run_correctness_output_files": ["out"]});
    let project = small(run_time, json!({}));
    project.write("repo/program/p/data", data);
    project
}

#[test]
fn the_example_runs_and_only_what_an_edit_touches_runs_again() {
    let project = example();
    let before = files_under(&project.path("ck"));
    project.make(SMOOTH).executed("3 build, 1 run, 1 validate, 3 post").says("recorded");
    assert_eq!(files_under(&project.path("ck")), before);
    assert!(!project.path("installed").exists());
    let results = || project.json("results/smooth/results.json");
    assert_eq!(
        project.json("results/smooth/smoothed.json").as_array().unwrap()[2..6],
        [0.0, 1.0, 2.0, 3.0]
    );
    let (first, measured) = (results(), &results()["characteristics"]);
    assert_eq!((&first["validation"], &first["checked"]), (&json!("recorded"), &json!(false)));
    assert_eq!(
        (&measured["peak"], &measured["run_time_state"]["samples"]),
        (&json!(9.0), &json!(16))
    );
    let samples = first["best"][0]["samples_ms"].as_array().unwrap();
    assert!(samples.len() >= 6);
    assert_eq!(
        samples[samples.len() - 1],
        measured["execution_time"].as_f64().unwrap() * 1e3 / 10.0
    );
    project.make(SMOOTH).executed("");
    assert_eq!(results(), first);

    project.edit("ck/program/smooth/format.h", "How a", "How one");
    project.run(&format!("explain {SMOOTH}")).exits(0).says("format.h changed");
    project.make(SMOOTH).executed("1 build");
    project.edit("ck/script/summarise/postprocess.py", "max(samples)", "max(samples) + 1");
    project.edit(SMOOTH, "0.001", "0.002");
    project.make(SMOOTH).executed("1 validate, 1 post");
    assert_eq!(
        (&results()["characteristics"]["peak"], &results()["validation"]),
        (&json!(10.0), &json!("recorded"))
    );

    project.edit("ck/program/smooth/smooth.cl", "sum / (2", "0.001f + sum / (2");
    project.make(SMOOTH).executed("1 run, 1 validate, 1 post");
    assert_eq!((&results()["validation"], &results()["checked"]), (&json!("passed"), &json!(true)));
    project.edit("ck/program/smooth/smooth.cl", "0.001f", "0.01f");
    project
        .run(&format!("make {SMOOTH}"))
        .exits(1)
        .says("16 of 16 items differ by more than 0.002");
    assert!(!project.path("results/smooth").exists());
    project.make(&format!("{SMOOTH} --record")).says("recorded");
    project.make(SMOOTH).executed("");

    project.edit("ck/program/smooth/main.c", "    xopenme_finish();", "    abort();");
    project.run(&format!("make {SMOOTH}")).exits(1).says("crashed with SIGABRT");
    assert!(!project.path("results/smooth").exists());
}

#[test]
fn a_compile_script_runs_again_only_for_files_that_it_read() {
    let (project, manifest) = (example(), "ck/program/smooth-scripted/.cm/meta.json");
    project.make(manifest).executed("2 build, 1 run, 1 validate, 2 post");
    project.edit("ck/program/smooth/smooth.cl", "The ends", "Both ends");
    project.make(manifest).executed("1 run");
    project.edit("ck/program/smooth/format.h", "%.5f", "%.4f");
    assert_eq!(project.make(manifest).says("passed").ran("build"), 1);
    assert!(project.read("results/smooth-scripted/smoothed.txt").starts_with("0.0000\n"));
}

#[test]
fn a_repository_as_people_save_it_gives_the_same_answer() {
    let folder = "mes données/ck 日本";
    let mut project = example_as(folder, |name, text| {
        // The dataset is the program's own to read, and is handed over as it is.
        let mark = if name.ends_with(".txt") { "" } else { "\u{feff}" };
        format!(
            "{mark}{}",
            text.replace('\n', "\r\n")
                .replace("steps.txt", "l'été $1.txt")
                .replace("\"smooth\",\r", "\"lissé x\",\r")
        )
    });
    project.env.insert(
        "GRAPHRUN_CACHE".into(),
        project.root.path().join("the store é").display().to_string(),
    );
    let at = |name: &str| project.path(&format!("{folder}/{name}"));
    fs::rename(at("dataset/signal-steps/steps.txt"), at("dataset/signal-steps/l'été $1.txt"))
        .unwrap();
    fs::rename(at("program/smooth"), at("program/lissé x")).unwrap();
    fs::rename(at("program/lissé x/format.h"), project.path("format.h")).unwrap();
    symlink(project.path("format.h"), at("program/lissé x/format.h")).unwrap();
    symlink(at("program/smooth-scripted"), project.path("linked")).unwrap();
    for (manifest, name) in
        [(format!("'{folder}/program/lissé x'"), "lissé x"), ("linked".into(), "linked")]
    {
        project.make(&format!("{manifest}/.cm/meta.json"));
        let smoothed = project.json(&format!("results/{name}/smoothed.json"));
        assert_eq!(smoothed.as_array().unwrap()[2..6], [0.0, 1.0, 2.0, 3.0]);
    }
}

#[test]
fn a_program_is_made_from_its_own_folder_and_after_a_move() {
    let project = in_c("int main(void) { printf(\"%d\", N); }", json!({}));
    let here = "-C repo/program/p .cm/meta.json";
    project.make(here).executed("1 build, 1 run, 1 post");
    project.make(here).executed("");
    project.make(&format!("{here} --remeasure")).executed("1 run");
    project.make(&format!("{here} --set N=7")).executed("1 build, 1 run, 1 post");
    assert_eq!(project.read("repo/program/p/results/p/out"), "7");
    fs::remove_dir_all(project.path("repo/program/p/results")).unwrap();
    fs::rename(project.path("repo"), project.path("moved")).unwrap();
    project.make("moved/program/p").executed("");
    assert_eq!(project.read("results/p/out"), "1");
}

#[test]
fn a_new_header_counts_only_if_it_would_be_found() {
    let source = "#include <value.h>\n#if __has_include(\"extra.h\")\n#include \"extra.h\"\n#endif\nint main(void) { printf(\"%d\", VALUE); }";
    let project = in_c(source, json!({"values": {"tags": "lib,values"}}));
    project.write(
        "graphrun.toml",
        "[ck.provider.values]\ntags = \"lib,values\"\nfolder = \"my values\"",
    );
    let printed_after = |name: &str, text: &str, builds| {
        project.write(name, text);
        assert_eq!(project.make(SMALL).ran("build"), builds, "{name}");
        project.read("results/p/out")
    };
    assert_eq!(printed_after("my values/include/value.h", "#define VALUE 1", 1), "1");
    assert_eq!(printed_after("my values/include/value.h", "#define VALUE 2", 1), "2");
    assert_eq!(printed_after("repo/program/p/other.h", "#define VALUE 0", 0), "2");
    assert_eq!(printed_after("repo/program/p/value.h", "#define VALUE 3", 1), "3");
    assert_eq!(printed_after("repo/program/p/extra.h", "#undef VALUE\n#define VALUE 4", 1), "4");
    project.write("repo/program/p/extra.h", "oops");
    project.run(&format!("make {SMALL}")).exits(1).says("extra.h:1");
}

#[test]
fn missing_dependencies_are_named_at_once_and_can_be_declared() {
    let source = "#include <one.h>\nint main(void) { printf(\"%d %d\", one(), TWO); }";
    let mut project = in_c(
        source,
        json!({"one": {"tags": "lib,one"}, "two": {"tags": "lib, two", "version_from": [2]}}),
    );
    let needs = |project: &Project| {
        project.run(&format!("plan --json {SMALL}")).exits(0).json()["needs"].clone()
    };
    let found = |one, two| json!([{"name": "compiler", "found": true}, {"name": "one", "found": one}, {"name": "two", "found": two}]);
    assert_eq!(needs(&project), found(false, false));
    let refused = project.run(&format!("make {SMALL}")).exits(2);
    refused
        .says("[ck.provider.one]\ntags = \"lib,one\"")
        .says("[ck.provider.two]\ntags = \"lib,two\"\nversion = \"2\"");

    project.write("vendor/one.h", "int one(void);");
    project.write("vendor/one.c", "int one(void) { return ONE; }");
    let archive = project.path("one.tar");
    let mut tar = tar::Builder::new(fs::File::create(&archive).unwrap());
    ["one.h", "one.c"].iter().for_each(|name| {
        tar.append_path_with_name(project.path("vendor").join(name), name).unwrap()
    });
    tar.finish().unwrap();
    let (url, hash) =
        (url::Url::from_file_path(&archive).unwrap(), blake3::hash(&fs::read(&archive).unwrap()));
    project.write("pc/two.pc", "Name: two\nDescription: two\nVersion: 2.1\nCflags: -DTWO=2\n");
    project.env.insert("PKG_CONFIG_PATH".into(), project.path("pc").display().to_string());
    project.write(
        "graphrun.toml",
        format!(
            r#"
            fetch.one = {{ url = "{url}", blake3 = "{hash}", unpack = true }}
            step.unrelated.run = ["false"]
            ck.provider.one = {{ tags = "lib,one", folder = "results/one", sources = ["one.c"], flags = "-DONE=1" }}
            ck.provider.two = {{ tags = "lib,two", version = "2.1", pkg_config = "two" }}
            "#
        ),
    );
    assert_eq!(needs(&project), found(true, true));
    project.make(SMALL).executed("1 fetch, 2 build, 1 run, 4 post");
    assert_eq!(project.read("results/p/out"), "1 2");
    project.edit("pc/two.pc", "TWO=2", "TWO=22");
    project.make(SMALL).executed("1 build, 1 run, 3 post");
    assert_eq!(project.read("results/p/out"), "1 22");
}

#[test]
fn commands_datasets_and_variables_are_chosen() {
    let line =
        "echo $#dataset_word#$ $(cat $#dataset_path#$$#dataset_filename#$) $A $B $<<C>>$ \"$D\"";
    let command = json!({
        "dataset_tags": ["words"], "add_dataset_file_to_env": "yes", "run_vars": {"C": 1.0},
        "run_time": {"run_cmd_main": line, "run_cmd_out1": "out"},
    });
    let commands = json!({"say": command, "idle": {"run_time": {"run_cmd_main": "true"}}});
    let project =
        small(json!({}), json!({"run_cmds": commands, "run_vars": {"B": "top", "C": "top"}}));
    let make = |options: &str| project.run(&format!("make {SMALL} {options}"));
    make("").exits(2).says("--command say").says("--command idle");
    make("--command sey").exits(2).says("did you mean `say`");
    make("--command say").exits(2).says("no dataset has the tags words");
    make("--command idle --dataset x").exits(2).says("takes none");
    make("--command idle --budget 3").exits(2).says("--budget");

    for (repository, name) in [("declared", "first"), ("installed/data", "second")] {
        let properties = json!({"run_time": {"run_cmd_main": {"dataset_word": name}}});
        let meta = json!({"tags": ["words"], "dataset_files": ["a.txt", "b.txt"], "cm_properties": properties});
        project.write(&format!("{repository}/.ckr.json"), "{}");
        project.write(&format!("{repository}/dataset/{name}/.cm/meta.json"), meta.to_string());
        project.write(&format!("{repository}/dataset/{name}/b.txt"), "bee");
        project
            .write(&format!("{repository}/dataset/{name}/b.json"), r#"{"A": "data", "B": "data"}"#);
    }
    project.write("graphrun.toml", "[ck]\nrepositories = [\"declared\"]");
    make("--command say").exits(2).says("--dataset first").says("--dataset second");
    make("--command say --dataset second").exits(2).says("--dataset second:b.txt");
    make("--command say --dataset second:b.txt --set 'D=$HOME; `x`'").exits(0);
    assert_eq!(project.read("results/p/out"), "second bee data top 1.0 $HOME; `x`\n");
    project.run("make --with gemm").exits(2).says("--with is for CK programs");
}

#[test]
fn hooks_and_commands_surround_the_run() {
    let run_time = json!({
        "pre_process_via_ck": {"script_name": "hooks"},
        "pre_process_cmds": ["echo $#src_path#$data > where"],
        "run_cmd_main": "echo \"[$(cat $(cat where)), $SIX, $BAT]\"",
        "run_cmd_out1": "out.json",
        "post_process_via_ck": "yes",
        "post_process_cmds": ["python $#src_path_local#$hooks.py"],
        "run_correctness_output_files": ["out.json"],
    });
    let project = small(run_time, json!({"run_vars": {"THREE": 3}}));
    project.write("repo/program/p/data", "5");
    project.write("repo/script/.cm/alias-u-00000000000000aa", "helper\n");
    project.write("repo/script/.cm/alias-a-helper", "00000000000000aa\n");
    project.write("repo/script/helper/.cm/meta.json", "{}");
    project.write(
        "repo/script/helper/code.py",
        "def twice(i):\n    return {'return': 0, 'n': 2 * i['n']}\n",
    );
    project.write(
        "repo/program/p/hooks.py",
        r#"
def ck_preprocess(i):
    r = i["ck_kernel"].access({"action": "run", "module_uoa": "script", "data_uoa": "00000000000000aa",
                               "code": "code", "func": "twice", "dict": {"n": i["env"]["THREE"]}})
    return r if r["return"] else {"return": 0, "new_env": {"SIX": r["n"]}, "bat": "BAT=7"}

def ck_postprocess(i):
    return {"return": 0, "characteristics": {"six": i["env"]["SIX"]}}

def ck_check_output(i):
    new, old = (i["ck_kernel"].load_json_file({"json_file": i[f]})["dict"] for f in ("file1", "file2"))
    return {"return": 0, "failed": new[0] < old[0], "fail_reason": "it has shrunk"}
"#,
    );
    project.make(SMALL);
    assert_eq!(project.read("results/p/out.json"), "[5, 6, 7]\n");
    assert_eq!(project.json("results/p/results.json")["characteristics"]["six"], 6);
    project.edit("repo/script/helper/code.py", "2 *", "3 *");
    project.make(SMALL).says("passed");
    assert_eq!(project.read("results/p/out.json"), "[5, 9, 7]\n");
    for (data, complaint) in [("4", "it has shrunk"), ("NaN", "item 0 is NaN")] {
        project.write("repo/program/p/data", data);
        project.run(&format!("make {SMALL}")).exits(1).says(complaint);
    }
}

#[test]
fn timers_and_exit_statuses_are_judged() {
    let run_time = json!({
        "run_cmd_main": "sh -c \"$LINE\"", "run_cmd_out2": "errors", "fine_grain_timer_file": "t.json",
        "post_process_cmd": "test ! -e raw || sed s/T/$<<T>>$$T/ raw > t.json",
    });
    let project = small(run_time, json!({"run_vars": {"T": 2}}));
    let make = |line: &str| {
        project.run(&format!(
            "make {SMALL} --set {}",
            shlex::try_quote(&format!("LINE={line}")).unwrap()
        ))
    };
    make(r#"echo '{"execution_time": T}' > raw"#).exits(0).says("2000 ms by the timer file");
    make("echo {} > raw").exits(0).says("by the wall clock");
    make("true").exits(1).says("wrote no timer file t.json");
    make("echo [ > raw").exits(1).says("is not a JSON object");
    make("echo no room >&2; exit 3").exits(1).says("exit status: 3").says("errors:\n  no room");
    project.edit(SMALL, "\"run_time\"", "\"ignore_return_code\":\"yes\",\"run_time\"");
    make("echo {} > raw; exit 3").exits(0).says("status 3, which the manifest ignores");
    make("echo {} > raw; kill -SEGV $$").exits(1).says("crashed with SIGSEGV");
}

#[test]
fn links_that_a_script_makes_do_not_go_stale() {
    let script = json!({"default": {"cmd": "ln -s ../file file && ln -s $PWD/../folder folder"}});
    let more = json!({"no_compile": "no", "no_target_file": "yes", "use_compile_script": "yes", "compile_cmds": script});
    let project =
        small(json!({"run_cmd_main": "cat file folder/file", "run_cmd_out1": "out"}), more);
    for (file, inner) in [("a", "b"), ("c", "b"), ("c", "d")] {
        project.write("repo/program/p/file", file);
        project.write("repo/program/p/folder/file", inner);
        project.make(SMALL);
        assert_eq!(project.read("results/p/out"), format!("{file}{inner}"));
    }
}

#[test]
fn a_store_and_a_log_beside_the_sources_do_no_harm() {
    let mut project = in_c("int main(void) { return 0; }", json!({}));
    project.env.insert(
        "GRAPHRUN_CACHE".into(),
        project.path("repo/program/p/cache").display().to_string(),
    );
    let log = fs::File::create(project.path("repo/program/p/log")).unwrap();
    let status = project.command(&format!("make {SMALL}")).stderr(log).output().unwrap().status;
    assert!(status.success(), "{}", project.read("repo/program/p/log"));
    project.make(SMALL).executed("");
}

#[test]
fn results_are_verified_bundled_and_reported() {
    let project = printing("1");
    project.make(&format!("{SMALL} --record"));
    project.run("verify").exits(0).says("results/p is reproduced");
    project.run("report").exits(0);
    project.run("compare results results").exits(0);
    project.run("bundle -o b.tar.gz").exits(0);
    project.write("repo/program/p/data", "2");
    project.run("verify b.tar.gz").exits(0).says("results/p is reproduced");
    project.run("verify").exits(1).says("repo/program/p/data");
}

#[test]
fn a_hook_without_ck_says_what_to_install() {
    let mut project = small(
        json!({"run_cmd_main": "true", "post_process_via_ck": {"script_name": "hook"}}),
        json!({}),
    );
    project.write("repo/program/p/hook.py", "");
    let bare = project.path("bare");
    let made = std::process::Command::new("python3")
        .args(["-m", "venv", "--without-pip"])
        .arg(&bare)
        .status();
    assert!(made.unwrap().success());
    project.env.insert("PATH".into(), format!("{}/bin:{}", bare.display(), project.env["PATH"]));
    project.run(&format!("make {SMALL}")).exits(2).says("pip install ck");
}

#[test]
fn a_remembered_crash_ends_with_an_edit_to_a_file_that_only_it_read() {
    let line = "test $N = 1 || grep -q fine ../state";
    let project = small(json!({"run_cmd_main": line}), json!({"run_vars": {"N": 1}}));
    for (state, status) in [("broken", "crash"), ("fine", "ok")] {
        project.write("repo/program/p/state", state);
        project.make(&format!("{SMALL} --repeats 1 --tune N=[1,2]"));
        assert_eq!(project.statuses("p"), ["ok", status]);
    }
    // Without --tune, a failure is never stored.
    project.write("repo/program/p/state", "broken");
    project.run(&format!("make {SMALL} --repeats 1 --set N=2")).exits(1).says("exit status: 1");
}

#[test]
fn a_time_is_kept_for_the_drivers_variables_and_survives_exec() {
    let mut project = small(json!({"run_cmd_main": "exec sleep 0.05"}), json!({}));
    let line = format!("{SMALL} --repeats 1");
    project.make(&line).executed("1 run");
    assert!(project.json("results/p/results.json")["best"][0]["time_ms"].as_f64() >= Some(50.0));
    project.env.insert("CUDA_VISIBLE_DEVICES".into(), "7".into());
    project.make(&line).executed("1 run");
    project.make(&line).executed("");
}

#[test]
fn a_program_needs_neither_sources_nor_its_outputs() {
    let run_time = json!({"run_cmd_main": "true", "run_correctness_output_files": ["never"]});
    let project = small(run_time, json!({"no_compile": "no"}));
    project.run(&format!("make {SMALL}")).exits(1).says("the run wrote no never");
    project.make(&format!("{SMALL} --skip-output-validation")).says("not validated");
    example()
        .run(&format!("plan {SMOOTH}"))
        .exits(0)
        .says("command default: datasets signal-steps");
}

#[test]
fn calibration_raises_the_count_only_in_the_timed_runs() {
    let line = "test $CT_REPEAT_MAIN = 1 || sleep 1; echo $CT_REPEAT_MAIN";
    let project = small(
        json!({"run_cmd_main": line, "run_cmd_out1": "out"}),
        json!({"run_vars": {"CT_REPEAT_MAIN": 1}}),
    );
    project.make(&format!("{SMALL} --calibrate --repeats 1")).executed("2 run");
    assert_eq!(project.read("results/p/out"), "1\n");
}

#[test]
fn the_drivers_cache_is_kept_until_a_file_that_filled_it_changes() {
    // The line stands for a driver, which reads a header only if it has to compile.
    let line = "c=$POCL_CACHE_DIR; test -e $c/built || { mkdir -p $c; echo $(cat ../k.h) $RANDOM$RANDOM > $c/built; }; cat $c/built";
    let project = small(
        json!({"run_cmd_main": line, "run_cmd_out1": "out", "need_compute_device": "opencl"}),
        json!({}),
    );
    project.write("repo/program/p/k.h", "one");
    project.make(SMALL);
    let first = project.read("results/p/out");
    project.make(&format!("{SMALL} --remeasure")).executed("1 run");
    assert_eq!(project.read("results/p/out"), first);
    project.write("repo/program/p/k.h", "two");
    project.make(SMALL);
    assert!(project.read("results/p/out").starts_with("two "));
}

#[test]
fn several_programs_are_made_at_once() {
    let project = small(json!({"run_cmd_main": "true"}), json!({}));
    project.write("repo/program/q/.cm/meta.json", project.read(SMALL));
    project.make("repo/program/p repo/program/q").says("results/p on ").says("results/q on ");
}

#[test]
fn results_name_their_machine_and_those_that_did_not_still_compare() {
    let project = small(json!({"run_cmd_main": "true"}), json!({}));
    project.make(SMALL);
    let compare_with = |name: &str, compute_units: u32| {
        let mut results = project.json("results/p/results.json");
        assert!(results["device"]["name"] != "the host" && results["device"]["compute_units"] != 0);
        results["device"]["name"] = name.into();
        results["device"]["compute_units"] = compute_units.into();
        project.write("old.json", results.to_string());
        project.run("compare old.json results/p")
    };
    compare_with("Another CPU", 4).exits(2).says("timed on different devices");
    compare_with("the host", 0).exits(0).says("did not record its machine");
}

#[test]
fn a_binary_that_comes_out_the_same_is_not_timed_again() {
    let project = in_c("int main(void) { return 0; }", json!({}));
    project.write("graphrun.toml", "ck.flags = \"-g\"");
    project.make(SMALL).executed("1 build, 1 run, 1 post");
    project.edit("repo/program/p/p.c", "}", "} // Nothing to do.");
    project.write("repo/program/p/notes.txt", "");
    project.make(SMALL).executed("1 build");
}

#[test]
fn a_tool_and_a_file_outside_the_repository_count_once_they_are_used() {
    let mut project = small(json!({"run_cmd_main": "sh -c say", "run_cmd_out1": "out"}), json!({}));
    let data = project.path("data");
    project.write("bin/say", format!("#!/bin/sh\ncat {}", data.display()));
    fs::set_permissions(project.path("bin/say"), fs::Permissions::from_mode(0o755)).unwrap();
    project.env.insert(
        "PATH".into(),
        format!("{}:{}", project.path("bin").display(), project.env["PATH"]),
    );
    for text in ["one", "two"] {
        project.write("data", text);
        project.make(SMALL).executed("1 run");
        assert_eq!(project.read("results/p/out"), text);
    }
    project.edit("bin/say", "cat", "wc -c <");
    project.run(&format!("explain {SMALL}")).exits(0).says("bin/say changed");
    project.make(SMALL);
    assert_eq!(project.read("results/p/out"), "3\n");
}

#[test]
fn no_value_of_the_environment_is_stored_or_published() {
    let mut project = in_c("int main(void) { return 0; }", json!({}));
    project.edit(SMALL, "\"compiler,lang-c\"", "\"compiler,lang-c\",\"version_from\":[1]");
    project.env.insert("GRAPHRUN_CACHE".into(), project.path("store").display().to_string());
    for name in ["CUDA_VISIBLE_DEVICES", "PKG_CONFIG_PATH", "NVIDIA_API_KEY"] {
        project.env.insert(name.into(), "hush-hush".into());
    }
    project.env.insert("CC".into(), "gcc -DWORD=hush-hush".into());
    project.env.insert("CXX".into(), "gcc -DWORD=hush-hush".into());
    project.make(SMALL).executed("1 build, 1 run, 2 post");
    for (name, bytes) in files_under(&project.path("")) {
        assert!(!String::from_utf8_lossy(&bytes).contains("hush-hush"), "{name}");
    }

    project.env.insert("CC".into(), "gcc -DWORD=other".into());
    project.run(&format!("explain {SMALL}")).exits(0).says("variable CK_CC changed");
    assert_eq!(project.make(SMALL).ran("build"), 1);
    project.env.insert("CC".into(), "hush-hush".into());
    project
        .run(&format!("make {SMALL}"))
        .exits(2)
        .says("the program that $CC names is not on PATH");
}

#[test]
fn pkg_config_gets_its_variables_without_the_secrets() {
    let mut project =
        in_c(r#"int main(void) { printf("%d", TWO); }"#, json!({"two": {"tags": "two"}}));
    project.write("graphrun.toml", r#"ck.provider.two = { tags = "two", pkg_config = "two" }"#);
    project.write("bin/pkg-config", "#!/bin/sh\necho -DTWO=$PKG_CONFIG_PLAIN$PKG_CONFIG_TOKEN\n");
    fs::set_permissions(project.path("bin/pkg-config"), fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", project.path("bin").display(), project.env["PATH"]);
    project.env.insert("PATH".into(), path);
    project.env.insert("PKG_CONFIG_PLAIN".into(), "2".into());
    project.env.insert("PKG_CONFIG_TOKEN".into(), "7".into());
    project.make(SMALL);
    assert_eq!(project.read("results/p/out"), "2");

    project.env.insert("PKG_CONFIG_TOKEN".into(), "8".into());
    project.make(SMALL).executed("");
    project.env.insert("PKG_CONFIG_PLAIN".into(), "3".into());
    project.make(SMALL);
    assert_eq!(project.read("results/p/out"), "3");
}

#[test]
fn a_script_that_follows_the_binary_gets_the_threshold() {
    let project = in_c("int main(void) { return 0; }", json!({}));
    project.edit(SMALL, "$#BIN_FILE#$", "$#BIN_FILE#$ && sh ../say.sh");
    project.write("repo/program/p/say.sh", "echo $CK_ABS_DIFF_THRESHOLD");
    project.make(&format!("{SMALL} --set CK_ABS_DIFF_THRESHOLD=0.5"));
    assert_eq!(project.read("results/p/out"), "0.5\n");
}

#[test]
fn a_script_in_latin_1_keeps_its_bytes() {
    let project = small(json!({"run_cmd_main": "../say.sh", "run_cmd_out1": "out"}), json!({}));
    project.write("repo/program/p/say.sh", b"echo \xb5s\r\n");
    project.make(SMALL);
    assert_eq!(fs::read(project.path("results/p/out")).unwrap(), b"\xb5s\n");
}

#[test]
fn the_order_of_assignments_counts() {
    let project = small(
        json!({"run_cmd_main": "echo $B", "run_cmd_out1": "out"}),
        json!({"run_deps": {"a": {"tags": "a"}}, "run_vars": {"A": 2, "B": "$A"}}),
    );
    project.write("graphrun.toml", "ck.provider.a = { tags = \"a\", env.A = \"1\" }");
    project.make(SMALL);
    assert_eq!(project.read("results/p/out"), "2\n");
    project.edit(SMALL, r#""A":2,"B":"$A""#, r#""B":"$A","A":2"#);
    project.make(SMALL);
    assert_eq!(project.read("results/p/out"), "1\n");
}

#[test]
fn the_lines_for_a_repositorys_package_work_as_they_are_printed() {
    let source = "#include <one.h>\nint main(void) { printf(\"%d\", one()); }";
    let project = in_c(source, json!({"one": {"tags": "lib,one"}}));
    project.write("src/one.h", "int one(void);");
    project.write("src/one.c", "int one(void) { return 1; }");
    project.write("repo/package/lib-one/.cm/meta.json", r#"{"tags": ["lib", "one"]}"#);
    let mut tar = project.program("tar");
    assert!(
        tar.args(["czf", "repo/package/lib-one/one.tar.gz", "src"]).status().unwrap().success()
    );
    let said = project.run(&format!("make {SMALL}")).exits(2).stderr;
    let (start, end) = (said.find("[ck.provider").unwrap(), said.find("A GEMM").unwrap());
    project.write("graphrun.toml", &said[start..end]);
    project.make(SMALL);
    assert_eq!(project.read("results/p/out"), "1");
}
