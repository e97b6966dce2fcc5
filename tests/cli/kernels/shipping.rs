//! An application launches the right winner from `dispatch.h` or `best.json` alone.

use graphrun_kernels::{Registry, default_context};

use crate::support::fixture::{Outcome, Project, files_under, missing};
use crate::support::samples::MANIFEST;

#[track_caller]
fn succeeds(project: &Project, line: &str) -> Outcome {
    Outcome::from(project.program("sh").args(["-c", line]).output().unwrap()).exits(0)
}

#[test]
fn c_python_and_rust_launch_the_winner_of_the_nearest_size() {
    let Ok(python) = std::env::var("GRAPHRUN_TEST_PYTHON") else {
        return missing("GRAPHRUN_TEST_PYTHON is not set; scripts/test sets it").unwrap_or(());
    };
    let tuned = Project::copy_of("examples/shipping");
    // This objective gives each size another winner, whatever the times are.
    let objective = "metrics.miss = 'abs(GROUP * PER_ITEM + GROUP - (128 if n < 999 else 512 if n < 99999 else 1280))'
        tune = { objective = 'miss', goal = 'min', params = { GROUP = [64, 256], PER_ITEM = [1, 4] } }\n#";
    tuned.edit(MANIFEST, "tune.params", objective);
    let winners = tuned.make("").json()["targets"][0]["winners"].take();
    assert_eq!(winners[2]["params"], serde_json::json!({ "GROUP": 256, "PER_ITEM": 4 }));

    let application = Project::new(&[
        ("launch.c", &tuned.read("launch.c")),
        ("launch.py", &tuned.read("launch.py")),
    ]);
    for (name, bytes) in files_under(&tuned.path("results/saxpy"))
        .into_iter()
        .filter(|(name, _)| ["best.json", "best.cl", "dispatch.h"].contains(&&**name))
    {
        application.write(&name, bytes);
    }
    succeeds(
        &application,
        "cc -std=c99 -Wall -Wextra -Werror launch.c -lOpenCL -o launch && c++ -Wall -Werror -fsyntax-only -xc++ dispatch.h",
    );
    let registry =
        Registry::builder().store(application.store()).open(default_context().unwrap()).unwrap();
    for (n, group, per_item, tuned) in
        [(300, 64, 1, 256), (16384, 256, 1, 16384), (2_000_000, 256, 4, 1048576)]
    {
        let line = format!("n={tuned} GROUP={group} PER_ITEM={per_item}: 0 wrong");
        succeeds(&application, &format!("./launch {n}")).says(&line);
        succeeds(&application, &format!("'{python}/bin/python' launch.py . {n}")).says(&line);
        let winner = registry.winner(application.path(""), &[("n", n.into())]).unwrap();
        assert_eq!(
            (winner.params["PER_ITEM"], &winner.launches[0].local),
            (per_item.into(), &Some(vec![group]))
        );
    }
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
