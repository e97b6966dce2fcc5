//! SIGKILL and Ctrl-C: nothing finished is lost, nothing unfinished is published, nothing lives on.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::support::fixture::{Project, files_under};
use crate::support::pipeline::{
    self, answers, assert_store_is_sound, processes_in, results, wait_until,
};
use crate::support::samples::{MANIFEST, PART_EDITS, add_parts, toggle_text};

/// Kills `make` a pause after it has finished this many nodes. Gives all that it finished.
fn killed_run(project: &Project, nodes: usize, pause: Duration) -> Vec<String> {
    let mut command = project.command("make -j2");
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
    let mut log: Vec<_> = lines.by_ref().take(nodes).collect();
    std::thread::sleep(pause);
    child.kill().and_then(|()| child.wait()).unwrap();
    log.extend(lines);
    wait_until("no process is left", || processes_in(project) == 0);
    finished(&log.join("\n"))
}

/// The names in lines such as "k: run WG=8 (0.10 s)".
fn finished(log: &str) -> Vec<String> {
    assert!(!log.contains("error: ") && !log.contains("warning: "), "{log}");
    let timed = log.lines().filter(|line| line.ends_with(" s)") || line.ends_with(", failed)"));
    timed.filter_map(|line| Some(line.rsplit_once(" (")?.0.into())).collect()
}

#[test]
fn twenty_kills_repeat_no_finished_node() {
    let project = pipeline::sweep();
    let mut random = Xoshiro256PlusPlus::seed_from_u64(8);
    let mut all = Vec::new();
    for _ in 0..20 {
        let pause = Duration::from_millis(random.random_range(0..60));
        all.extend(killed_run(&project, usize::from(random.random_ratio(1, 2)), pause));
        assert_store_is_sound(&project);
    }
    all.extend(finished(&project.make("").stderr));
    assert_eq!(all.iter().collect::<HashSet<_>>().len(), all.len(), "{all:#?}");
    assert!(all.len() >= 8, "{all:#?}");
    assert_eq!(project.statuses("k"), ["ok", "ok", "wrong"]);

    let clean = pipeline::single();
    clean.make("");
    assert_eq!(answers(&project), answers(&clean));
    assert!(files_under(&project.store().join("runs")).is_empty());
}

#[test]
fn kills_between_edits_to_templates_includes_and_matching_files_leave_nothing_stale() {
    let project = Project::new(&[(MANIFEST, "")]);
    add_parts(&project);
    let mut random = Xoshiro256PlusPlus::seed_from_u64(8);
    for round in 0..12 {
        for _ in 0..2 {
            match PART_EDITS.get(random.random_range(0..=PART_EDITS.len())) {
                Some(edit) => project.swap(*edit),
                None => toggle_text(&project),
            }
            let pause = Duration::from_millis(random.random_range(0..20));
            killed_run(&project, random.random_range(0..3), pause);
        }
        let cold = Project::copy_of(project.path(""));
        project.make("");
        cold.make("");
        assert_eq!(results(&project), results(&cold), "round {round}");
    }
}

#[test]
#[ignore = "takes minutes; run it with `cargo test --release -- --ignored hundred`"]
fn a_hundred_sweeps_killed_at_random_moments_agree_with_a_clean_one() {
    let sweep = || {
        let project = pipeline::sweep();
        project.edit("graphrun.toml", "[8, 16, 24]", "[2, 4, 8, 16, 24, 32]");
        project
    };
    let (clean, start) = (sweep(), Instant::now());
    let nodes = finished(&clean.make("-j2").stderr).len();
    // A kill follows a random node, so that few come too late however the machine's load changes.
    let longest_pause = start.elapsed() * 2 / nodes as u32;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(100);
    let mut kills = 0;
    while kills < 100 {
        let project = sweep();
        let pause = longest_pause.mul_f64(random.random::<f64>().powi(2));
        let before = killed_run(&project, random.random_range(0..nodes), pause);
        kills += usize::from(!project.path("results/k/provenance.json").exists());
        let after = finished(&project.make("-j2").stderr);
        assert!(after.iter().all(|node| !before.contains(node)), "{before:#?} {after:#?}");
        assert_eq!(answers(&project), answers(&clean));
        assert_eq!(project.statuses("k"), clean.statuses("k"));
        assert_store_is_sound(&project);
        println!("kill {kills}: {} nodes before it, {} after", before.len(), after.len());
    }
}

#[test]
fn a_kill_while_publishing_leaves_whole_files_of_one_version() {
    let script = "mkdir d; for i in $(seq 200); do cp version d/$i; done";
    let manifest =
        format!("[step.s]\nrun = ['sh', '-c', '{script}']\ninputs = ['version']\noutputs = ['d']");
    let project = Project::new(&[("graphrun.toml", &manifest)]);
    let versions = ["a", "b"].map(|letter| letter.repeat(20_000));
    for version in &versions {
        project.write("version", version);
        project.make("");
    }
    let mut random = Xoshiro256PlusPlus::seed_from_u64(8);
    for version in versions.iter().cycle().take(10) {
        project.write("version", version);
        let mut child = project.command("make").stdout(Stdio::null()).spawn().unwrap();
        // Aimed at the files' arrival, which is over in a moment.
        let watched = project.path(&format!("results/s/d/{}", random.random_range(1..=200)));
        while watched.exists() && child.try_wait().unwrap().is_none() {}
        std::thread::sleep(Duration::from_micros(random.random_range(0..5000)));
        child.kill().and_then(|()| child.wait()).unwrap();

        let contents: HashSet<_> = results(&project).into_values().collect();
        assert!(contents.len() <= 1 && contents.iter().all(|bytes| bytes.len() == version.len()));
        project.make("").executed("");
        assert_eq!(Vec::from_iter(results(&project).into_values()), [version.as_str(); 200]);
        assert!(files_under(&project.path(".graphrun/staging")).is_empty());
    }
}

#[test]
fn a_hung_kernel_and_a_steps_children_end_with_graphrun() {
    const HANG: &str = r#"__kernel void hang(__global volatile int *y) { for (;;) y[0]++; }"#;
    const MANIFEST: &str = r#"
[kernel.hang]
source = "hang.cl"
global = [1]
timeout = 600
args = [{ name = "y", type = "i32", shape = [1], access = "out" }]

[step.nested]
run = ["sh", "-c", "trap '' INT TERM; sleep 600 & sleep 600 & wait"]
"#;
    let project = Project::new(&[("graphrun.toml", MANIFEST), ("hang.cl", HANG)]);
    for (signal, number) in [("INT", 2), ("TERM", 15), ("KILL", 9)] {
        let mut command = project.command("make -j2");
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        if signal == "INT" {
            let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
            assert!(lines.any(|line| line.unwrap().contains("hang: build")));
        }
        // graphrun, a worker, the shell and its two children.
        wait_until("all have started", || processes_in(&project) >= 5);
        let kill = format!("kill -s {signal} {}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert_eq!(child.wait().unwrap().signal(), Some(number));
        wait_until("no process is left", || processes_in(&project) == 0);
    }
    // The interrupted launch is not held against the kernel.
    project.run("make -n hang").exits(0).says("1 run");
}
