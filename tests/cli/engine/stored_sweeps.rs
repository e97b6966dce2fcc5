//! A sweep's answer outlasts a run of one variant and a typo, and the summary says how to get it.

use crate::support::fixture::Outcome;
use crate::support::pipeline::results;
use crate::support::samples::sweep;

fn advice(outcome: &Outcome) -> Option<String> {
    let command = &outcome.json()["targets"][0]["stored_sweep"]["command"];
    command.as_str().map(|command| command.strip_prefix("graphrun ").unwrap().to_owned())
}

#[test]
fn the_advised_command_brings_the_sweep_back_without_running_anything() {
    let project = sweep("", "[1, 2, 3]");
    assert_eq!(advice(&project.make("--set 'V=[1, 2]' --seed 3 --budget 2")), None);
    let swept = results(&project);
    let restore = |outcome: Outcome| {
        assert_ne!(results(&project), swept);
        let restored = project.run(&format!("{} --json", advice(&outcome).unwrap())).exits(0);
        assert_eq!(advice(&restored.executed("")), None);
        assert_eq!(results(&project), swept);
    };

    project.make("--set V=1").says("the sweep of 2 variants, won by V=");
    restore(project.make("--set V=2").says("to bring it back, run: graphrun make results/k --set"));

    project.edit("k.cl", "int i", "it i");
    let failed = project.run("make --json --set V=1").exits(1).says("undo the changes to k.cl and");
    project.edit("k.cl", "it i", "int i");
    restore(failed);

    // A sweep that the manifest itself makes smaller replaces the earlier one.
    project.edit("graphrun.toml", "[1, 2, 3]", "[1]");
    assert_eq!(advice(&project.make("")), None);
}
