//! A CK program's commands, variables, hooks and timers.

use serde_json::json;

use super::{SMALL, SMOOTH, example, in_c, small};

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
fn a_script_that_follows_the_binary_gets_the_threshold() {
    let project = in_c("int main(void) { return 0; }", json!({}));
    project.edit(SMALL, "$#BIN_FILE#$", "$#BIN_FILE#$ && sh ../say.sh");
    project.write("repo/program/p/say.sh", "echo $CK_ABS_DIFF_THRESHOLD");
    project.make(&format!("{SMALL} --set CK_ABS_DIFF_THRESHOLD=0.5"));
    assert_eq!(project.read("results/p/out"), "0.5\n");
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
