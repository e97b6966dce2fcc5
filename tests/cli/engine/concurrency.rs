//! Several runs at once, on one store and on one project.

use std::collections::HashMap;

use crate::support::fixture::{Outcome, Project, not_run};
use crate::support::pipeline::{self, assert_store_is_sound, results};

/// Runs `make` in all of them at once, with the first one's store and device lock.
fn all_at_once(projects: &[&Project], arguments: impl Fn(usize) -> String) -> Vec<Outcome> {
    std::thread::scope(|scope| {
        let start = |(index, project): (usize, &&Project)| {
            let mut command = project.command(&format!("make --json {}", arguments(index)));
            command.env("GRAPHRUN_CACHE", projects[0].store());
            command.env("TMPDIR", projects[0].root.path().join("tmp"));
            scope.spawn(move || Outcome::from(command.output().unwrap()).exits(0))
        };
        let runs: Vec<_> = projects.iter().enumerate().map(start).collect();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    })
}

#[test]
fn eight_runs_on_an_empty_store_share_the_work() {
    let projects = [(); 4].map(|()| pipeline::sweep());
    let twice_each: Vec<_> = projects.iter().chain(&projects).collect();
    let outcomes = all_at_once(&twice_each, |_| String::new());
    let ran = |kind| outcomes.iter().map(|outcome| outcome.ran(kind)).sum::<u64>();
    assert_eq!([ran("fetch"), ran("build"), ran("post")], [1, 1, 1]);
    assert_eq!(projects[0].statuses("k"), ["ok", "ok", "wrong"]);
    projects.iter().for_each(|project| assert_eq!(results(project), results(&projects[0])));
    assert_store_is_sound(&projects[0]);
}

/// Appends a byte to LOG as it begins and another as it ends.
const WITNESS: &str = r#"
long call(long number, long a, long b, long c) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
}
__kernel void k(__global int *y, int run) {
    const long WRITE = 1, OPEN = 2, CLOSE = 3, SLEEP = 35, APPEND = 02001;
    long file = call(OPEN, (long)LOG, APPEND, 0), pause[2] = {0, 2000000};
    char marks[2] = {'a' + run, '0' + run};
    call(WRITE, file, (long)marks, 1);
    call(SLEEP, (long)pause, 0, 0);
    call(WRITE, file, (long)(marks + 1), 1);
    call(CLOSE, file, 0, 0);
    y[0] = 1;
}
"#;

#[test]
fn nothing_is_launched_during_another_runs_timing() {
    const MANIFEST: &str = r#"
[kernel.k]
source = "k.cl"
vars = { run = 0 }
global = [1]
timing = { warmup = 1, repeats = 20 }
args = [
  { name = "y", type = "i32", shape = [1], access = "out" },
  { name = "run", type = "i32", value = "run" },
]
"#;
    if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        return not_run("its kernel makes the system calls of Linux on x86-64").unwrap_or_default();
    }
    let witness = Project::new(&[("log", "")]);
    let kernel = WITNESS.replace("LOG", &format!("{:?}", witness.path("log")));
    let projects =
        [(); 8].map(|()| Project::new(&[("graphrun.toml", MANIFEST), ("k.cl", &kernel)]));
    all_at_once(&projects.each_ref(), |index| format!("--set run={index}"));

    let (log, mut running) = (witness.read("log"), HashMap::new());
    // Each run's first launch is the checked one, and all its others are timed.
    let mut checked = std::collections::HashSet::new();
    for mark in log.bytes() {
        match mark {
            b'0'..=b'9' => _ = running.remove(&(mark - b'0')),
            _ => _ = running.insert(mark - b'a', !checked.insert(mark)),
        }
        assert!(running.len() < 2 || !running.values().any(|&timed| timed), "{log}");
    }
    assert!(('a'..='h').all(|run| log.matches(run).count() > 20), "{log}");
}
