//! Disks that are full or read-only, as small file systems in a namespace of the test's own.

use std::process::Command;

use crate::support::fixture::{BINARY, Outcome, Project, not_run};
use crate::support::pipeline::{self, answers};

/// `disk DIR` mounts one. `fill DIR ROOM` leaves that much of it free.
const PRELUDE: &str = r#"set -e
disk() { mkdir -p "$1"; mount -t tmpfs -o size=32m none "$1"; }
fill() { cat /dev/zero > "$1/filler" 2> /dev/null || truncate -s "-$2" "$1/filler"; }
fails() { ! "$@"; }
"#;

/// Runs a script in the project, which must succeed. `$G` is graphrun.
fn script(project: &Project, text: &str) -> Option<Outcome> {
    let in_namespace = |text: &str| {
        let mut shell = Command::new("unshare");
        shell.args(["--map-root-user", "--mount", "sh", "-c", &format!("{PRELUDE}{text}")]);
        for (name, value) in project.command("").get_envs() {
            shell.env(name, value.unwrap_or_default());
        }
        shell.env("G", BINARY).current_dir(project.path("")).output()
    };
    if !in_namespace("disk $TMPDIR").is_ok_and(|output| output.status.success()) {
        return not_run("this user may not mount a file system with `unshare`");
    }
    Some(Outcome::from(in_namespace(text).unwrap()).exits(0))
}

#[test]
fn a_full_store_fails_the_run_and_keeps_what_was_finished() {
    let project = pipeline::single();
    let text = r#"
        S=$GRAPHRUN_CACHE; disk $S
        $G make header >&2
        fill $S 16K
        fails $G make >&2
        test ! -e results/k
        $G cache verify | grep 'no damage' >&2
        rm $S/filler
        $G make --json
        rm -r results .graphrun
        fill $S 0
        $G make 2>&1 | grep '0 nodes ran' >&2
        $G cache gc --max-size 0 | grep 'store has 0 B' >&2"#;
    let Some(outcome) = script(&project, text) else { return };
    outcome.says("free some space").executed("1 build, 1 run, 1 validate, 1 post");
    answers(&project);
}

#[test]
fn a_full_temporary_folder_is_not_held_against_a_variant() {
    let project = pipeline::single();
    let text = r#"
        disk $TMPDIR
        for room in 0 8K 64K; do fill $TMPDIR $room; fails $G make >&2; done
        rm $TMPDIR/filler
        $G make --json"#;
    let Some(outcome) = script(&project, text) else { return };
    outcome.says("set TMPDIR to another disk").executed("1 build, 1 run, 1 validate, 1 post");
}

#[test]
fn a_full_results_disk_gets_all_of_a_target_or_none() {
    let step = "[step.s]\nrun = ['sh', '-c', 'echo > a; seq 99999 > b']\noutputs = ['a', 'b']";
    for disk in ["results", ".graphrun"] {
        let project = Project::new(&[("graphrun.toml", step)]);
        let text = r#"
            disk $D; fill $D 64K
            fails $G make >&2
            test -z "$(find results .graphrun/staging -type f ! -name filler)"
            rm $D/filler
            $G make --json
            test "$(ls -A results/s | xargs) $(tail -n 1 results/s/b)" = "a b 99999"
        "#;
        let Some(outcome) = script(&project, &format!("D={disk}\n{text}")) else { return };
        outcome.says("cannot write results/s/b").says("No space left").executed("");
    }
}

#[test]
fn a_read_only_store_serves_what_it_has() {
    let project = pipeline::single();
    let text = r#"
        disk $GRAPHRUN_CACHE
        $G make k >&2
        mount -o remount,ro $GRAPHRUN_CACHE
        rm -r results .graphrun
        $G make --json
        $G cache verify >&2"#;
    let Some(outcome) = script(&project, text) else { return };
    outcome.says("is read-only; new work is not kept").executed("1 post");
    answers(&project);
}
