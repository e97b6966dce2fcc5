//! `make --watch`.

use std::fs;
use std::process::Child;

use crate::kernels::registry::{answer, target};
use crate::support::fixture::Project;
use crate::support::fixture::unwrapped;
use crate::support::pipeline::{processes_in, results, wait_until};
use crate::support::samples::{add_parts, sweep, toggle_text};

const KERNEL: &str = "#include \"rounds.h\"
__kernel void k(__global volatile int *out) { for (int i = 1; i <= ROUNDS; i++) *out = i; }
";

struct Watching<'a> {
    project: &'a Project,
    make: Child,
    read: usize,
}

impl<'a> Watching<'a> {
    fn start(project: &'a Project) -> Self {
        let log = fs::File::create(project.root.path().join("log")).unwrap();
        let mut command = project.command("make --watch");
        let make = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        Self { project, make, read: 0 }
    }

    /// Waits for a run that says this to end, and gives all that has been said since the last one.
    #[track_caller]
    fn says(&mut self, text: &str) -> String {
        let log = self.project.root.path().join("log");
        let news = || fs::read_to_string(&log).unwrap().split_off(self.read);
        let ended =
            || news().split_once(text).is_some_and(|(_, rest)| rest.contains("watching for"));
        wait_until(text, ended);
        let news = news();
        self.read += news.len();
        news
    }

    fn workers(&self) -> Vec<String> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.make.id())).unwrap().flatten();
        let children =
            threads.flat_map(|thread| fs::read_to_string(thread.path().join("children")));
        children.filter(|children| !children.is_empty()).collect()
    }
}

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        let _ = self.make.kill().and_then(|()| self.make.wait());
    }
}

#[test]
fn each_save_reruns_on_the_same_worker_whatever_goes_wrong_between() {
    let manifest = format!("{}source = 'k.cl'\n", target("k").replace("timing.repeats = 1\n", ""));
    let project = Project::new(&[("graphrun.toml", &manifest), ("k.cl", KERNEL)]);
    let mut watching = Watching::start(&project);
    watching.says("'rounds.h' file not found");
    let workers = watching.workers();
    assert_eq!(workers.len(), 1);

    project.write("rounds.h", "#define ROUNDS 1");
    watching.says("changed: rounds.h");
    assert_eq!(answer(&project, "k"), 1);

    project.edit("k.cl", "int i", "it i");
    watching.says("k.cl:2:");
    assert!(!project.path("results/k").exists());
    project.edit("graphrun.toml", "global = [1]", "global = [1");
    watching.says("graphrun.toml:");
    fs::remove_file(project.path("graphrun.toml")).unwrap();
    watching.says("there is no graphrun.toml");

    // As editors save: the old file moves away, and a new one takes its name.
    project.write("rounds.h.new", "#define ROUNDS 1000");
    fs::rename(project.path("rounds.h.new"), project.path("rounds.h")).unwrap();
    fs::rename(project.path("k.cl"), project.path("k.cl~")).unwrap();
    project.write("k.cl", KERNEL);
    project.write("graphrun.toml", &manifest);
    // The kernel of before the faults is the one that is timed again beside the new one.
    watching.says("previously ");
    assert_eq!(answer(&project, "k"), 1000);

    project.write("rounds.h.new", "#define ROUNDS 7");
    fs::rename(project.path("rounds.h.new"), project.path("rounds.h")).unwrap();
    watching.says("previously ");
    assert_eq!(answer(&project, "k"), 7);
    assert_eq!(watching.workers(), workers);
    drop(watching);
    wait_until("the worker has left", || processes_in(&project) == 0);
}

#[test]
fn after_a_typo_the_sweep_is_said_to_be_stored_and_returns_with_the_fix() {
    let project = sweep("", "[1, 2]");
    let mut watching = Watching::start(&project);
    watching.says("1 target");
    let swept = results(&project);
    let save = |text: String| {
        project.write("new", text);
        fs::rename(project.path("new"), project.path("k.cl")).unwrap();
    };
    let kernel = project.read("k.cl");
    save(kernel.replace("int i", "it i"));
    let said = unwrapped(&watching.says("graphrun make results/k"));
    assert!(said.contains("undo the changes to k.cl and run: graphrun make results/k"), "{said}");
    save(kernel);
    watching.says("0 nodes ran");
    assert_eq!(results(&project), swept);
}

#[test]
fn without_a_manifest_there_is_nothing_to_watch() {
    Project::new(&[]).run("make --watch").exits(2).says("there is no graphrun.toml");
}

#[test]
fn included_files_and_patterns_are_watched() {
    let project = Project::new(&[("graphrun.toml", "")]);
    add_parts(&project);
    let mut watching = Watching::start(&project);
    watching.says("3 targets");
    project.edit("parts/steps.toml", "common.toml", "later.toml");
    watching.says("parts/later.toml does not exist");
    project.write("parts/later.toml", project.read("parts/common.toml").replace("first", "later"));
    watching.says("changed: parts/later.toml");
    toggle_text(&project);
    watching.says("changed: parts/texts");
    assert!(
        project.read("results/joined/o").contains("b later texts/always.txt texts/sometimes.txt")
    );
}
