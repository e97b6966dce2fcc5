//! Where commands write: the files that options name, and standard output.

use std::fs::{self, File};

use crate::support::fixture::{Outcome, Project, files_under};
use crate::support::samples::{MANIFEST, sweep};

const WRITERS: [&str; 5] = ["make --trace", "make --junit", "report -o", "pack -o", "bundle -o"];

fn made() -> Project {
    let project = sweep("#include \"empty.h\"", "[1]");
    project.write("empty.h", "");
    project.make("");
    project
}

#[test]
fn no_option_overwrites_a_file_of_another_kind() {
    let project = made();
    project.write("unused.yaml", "GlobalParameters: {}");
    std::os::unix::fs::symlink("k.cl", project.path("link")).unwrap();
    let files = || {
        let mut files = files_under(&project.path(""));
        files.retain(|name, _| !name.starts_with(".graphrun/"));
        files
    };
    let before = files();
    for writer in WRITERS {
        for file in
            [MANIFEST, "k.cl", "empty.h", "want.npy", "unused.yaml", "link", "results/k/best.h"]
        {
            project.run(&format!("{writer} {file}")).exits(2).says("was not replaced");
        }
        project.run(&format!("{writer} results")).exits(2).says("is a folder");
    }
    assert!(files() == before);

    fs::remove_dir_all(project.path("results")).unwrap();
    project.run("make --trace results/k/best.h").exits(2).says("is not a trace");
    assert!(files() == before);
}

#[test]
fn an_option_replaces_an_empty_file_and_its_own_earlier_output_unless_that_is_an_input() {
    let project = made();
    for (writer, file) in WRITERS.iter().zip(["trace", "junit", "report", "pack", "bundle"]) {
        project.write(file, "");
        for _ in 0..2 {
            project.run(&format!("{writer} {file}")).exits(0);
            assert!(fs::metadata(project.path(file)).unwrap().len() > 0);
        }
    }
    project.run("pack --pack pack -o ./pack").exits(2).says("a file that a target uses");
    project.write(MANIFEST, "[step.s]\nrun = ['true']\ninputs = ['trace']\n");
    project.make("");
    project.run("make --trace trace").exits(2).says("a file that a target uses");
}

#[test]
fn a_failed_write_to_standard_output_is_a_failure_but_a_closed_pipe_is_not() {
    let project = made();
    project.write("times.csv", "A,time_ms\n1,2.0\n");
    let commands = [
        "make",
        "make --watch",
        "plan",
        "export",
        "replay times.csv",
        "explain",
        "list",
        "kernels",
        "pack -o p.pack",
        "graph",
        "report",
        "compare results results",
        "bundle",
        "devices",
        "cache stats",
        "generate schema",
        "make --help",
        "--version",
    ];
    let run = |line: &str, stdout: std::process::Stdio| {
        Outcome::from(project.command(line).stdout(stdout).output().unwrap())
    };
    let full = || File::options().write(true).open("/dev/full").unwrap().into();
    for command in commands {
        for line in [command.to_owned(), format!("--json {command}")] {
            run(&line, full()).exits(2).says("cannot write to standard output: No space left");
            let (reader, writer) = std::io::pipe().unwrap();
            drop(reader);
            let closed = run(&line, writer.into()).exits(0);
            assert!(!closed.stderr.contains("error"), "{line}: {}", closed.stderr);
        }
    }
    for line in ["init new", "verify"] {
        run(line, full()).exits(2).says("cannot write to standard output");
    }
    run("list", File::open("/dev/null").unwrap().into()).exits(2).says("Bad file descriptor");
}

#[test]
fn events_are_streamed_but_not_into_another_file() {
    let project = crate::support::samples::sweep("y[i] += V - 1;", "[1, 2]");
    project.make("--events events.jsonl");
    let events = project.read("events.jsonl");
    let events =
        Vec::from_iter(events.lines().map(|line| line.parse::<serde_json::Value>().unwrap()));
    let count = |kind: &str| events.iter().filter(|event| event["event"] == kind).count();
    assert_eq!(
        (events[0]["budget"].as_u64(), count("trial"), count("started")),
        (Some(2), 2, count("finished"))
    );
    project.run("make --events k.cl").exits(2).says("holds something else");
}
