//! What a variant may do to memory, and that nothing which one launch leaves there helps the next.

use std::io::Write;

use crate::support::fixture::{BINARY, Project};
use crate::support::samples::{MANIFEST, sweep};

const CRASH: &str = "y[(long)1 << 44] = 1";

/// Gives the kernel of [`sweep`] one more argument.
fn add_argument(project: &Project, parameter: &str, argument: &str) {
    project.write("k.cl", project.read("k.cl").replacen(") {", &format!(", {parameter}) {{"), 1));
    project.edit(MANIFEST, "}]", &format!("}}, {{ {argument} }}]"));
}

/// Makes the variant with the largest `V` the best, whatever the times are.
fn prefer_the_last(project: &Project) {
    let objective = "metrics.worth = '10 ** V'\n[kernel.k.tune]\nobjective = 'worth'";
    project.edit(MANIFEST, "[kernel.k.tune]", objective);
}

/// A sweep whose kernel is one work-group, with a local array `t` that is static or an argument.
fn with_local_array(body: &str, values: &str, is_argument: bool) -> Project {
    let project = sweep(body, values);
    project.edit(MANIFEST, "global = [16]", "global = [16]\nlocal = [16]");
    if is_argument {
        let argument = "name = 't', type = 'i32', shape = [16], access = 'local'";
        add_argument(&project, "__local volatile int *t", argument);
    } else {
        project.edit("k.cl", " int i =", " __local volatile int t[16];\n int i =");
    }
    project
}

fn log(project: &Project, trial: usize) -> String {
    project.json("results/k/results.json")["trials"][trial]["log"].as_str().unwrap().into()
}

#[test]
fn a_variant_finds_nothing_of_an_earlier_one_in_local_memory() {
    let body = "if (V == 0) t[i] = 15 - i;\nbarrier(CLK_LOCAL_MEM_FENCE);\ny[i] = t[15 - i];";
    for is_argument in [false, true] {
        let project = with_local_array(body, "[0, 1]", is_argument);
        project.make("-j 1");
        assert_eq!(project.statuses("k"), ["ok", "wrong"]);
        assert!(log(&project, 1).contains(&format!("y[0]: got {}, want 0", 0x7ff5_7ff5)));
    }
}

#[test]
fn a_winner_must_be_right_whatever_local_memory_holds() {
    let body = "if (V == 0) t[i] = INT_MAX;\ny[i] = min(i, t[i]);";
    let project = with_local_array(body, "[0, 1]", false);
    prefer_the_last(&project);
    project.make("");
    assert_eq!(project.statuses("k"), ["ok", "wrong"]);
    assert!(log(&project, 1).contains("with a large negative number in unused memory"));
}

#[test]
fn no_sample_finds_what_an_earlier_launch_wrote() {
    let body =
        format!("if (s[i] == 7 || t[i] == 7 || z[i] == 7) {CRASH};\ns[i] = t[i] = z[i] = 7;");
    let project = with_local_array(&body, "[1, 2]", false);
    add_argument(
        &project,
        "__global int *z",
        "name = 'z', type = 'i32', shape = [16], access = 'out'",
    );
    let scratch = "name = 's', type = 'i32', shape = [16], access = 'scratch'";
    add_argument(&project, "__global int *s", scratch);
    // With an equal objective, both variants are finalists, and share their buffers.
    project.edit(MANIFEST, "[kernel.k.tune]", "metrics.m = 1\n[kernel.k.tune]\nobjective = 'm'");
    project.make("");
    assert_eq!(project.statuses("k"), ["ok", "ok"]);
}

#[test]
fn a_variant_that_changes_a_const_input_is_wrong() {
    let project = sweep("if (V == 1 && i == 0) ((__global int *)x)[300000] = 0;", "[0, 1]");
    add_argument(
        &project,
        "__global const int *x",
        "name = 'x', type = 'i32', shape = [300001], fill = 5",
    );
    project.make("");
    assert_eq!(project.statuses("k"), ["ok", "wrong"]);
    assert_eq!(log(&project, 1), "it changed its const input x, first at index 300000");
}

#[test]
fn a_variant_must_write_as_much_of_an_unchecked_output_as_the_others() {
    // Every variant leaves the last element of `z` alone, which is no fault.
    let body = "if (i < (V == 1 ? 8 : 15)) z[i] = V;\nif (V != 2) w[i] += 1;";
    let project = sweep(body, "[0, 1, 2]");
    add_argument(
        &project,
        "__global int *z",
        "name = 'z', type = 'i32', shape = [16], access = 'out'",
    );
    let inout = "name = 'w', type = 'i32', shape = [16], fill = 0, access = 'inout'";
    add_argument(&project, "__global int *w", inout);
    prefer_the_last(&project);
    for arguments in ["", "--budget 100"] {
        project.make(arguments);
        assert_eq!(project.statuses("k"), ["ok", "wrong", "wrong"]);
        assert!(
            log(&project, 1).contains("it wrote 8 of 16 elements of z, but V=0 wrote 15 of 16")
        );
        assert!(log(&project, 2).contains("it wrote 0 of 16 elements of w"));
    }
}

#[test]
fn no_process_holds_more_than_three_copies_of_a_large_array() {
    const MIB: usize = 576;
    const COUNT: usize = MIB << 17;
    let manifest = format!(
        "[kernel.k]
source = 'k.cl'
global = [{COUNT}]
timing = {{ warmup = 0, repeats = 1 }}
args = [
  {{ name = 'x', type = 'i64', shape = [{COUNT}], fill = 1 }},
  {{ name = 'y', type = 'i64', shape = [{COUNT}], access = 'out' }},
]
check.y.file = 'want.npy'
tune.params.V = [1]"
    );
    let kernel = "__kernel void k(__global const long *x, __global long *y) {
        y[get_global_id(0)] = x[get_global_id(0)] - V;
    }";
    let project = Project::new(&[(MANIFEST, &manifest), ("k.cl", kernel)]);
    // The reference is all zeros, so a sparse file holds it.
    let header = format!("{{'descr': '<i8', 'fortran_order': False, 'shape': ({COUNT},), }}");
    let mut want = std::fs::File::create(project.path("want.npy")).unwrap();
    want.write_all(b"\x93NUMPY\x01\x00\x76\x00").unwrap();
    writeln!(want, "{header:117}").unwrap();
    want.set_len(128 + 8 * COUNT as u64).unwrap();

    let measure = "import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)";
    let output = project.program("python3").args(["-c", measure, BINARY, "make"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let peak_mib: usize = String::from_utf8_lossy(&output.stdout).trim().parse().unwrap();
    assert!((3 * MIB..4 * MIB).contains(&peak_mib), "{peak_mib} MiB");
    assert_eq!(project.json("results/k/results.json")["trials"][0]["validated"], COUNT);
}
