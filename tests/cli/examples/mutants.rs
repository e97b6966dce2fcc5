//! Plants faults in the example kernels, and shows that no mutant which changes the answer passes
//! its trial.
//!
//! Every fault is compiled into one program. The arguments `fault` and `victim` choose which fault
//! strikes and in which work-item, so a mutant needs no build of its own.

use std::io::Write;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::json;

use crate::support::fixture::{Project, files_under};
use crate::support::samples::MANIFEST;

/// The work-items in each example's largest launch.
const ITEMS: i32 = 64;
/// The victim that stands for every work-item.
const EVERY_ITEM: i32 = -1;
/// Each fault is tried in every work-item at once, and in this many single ones.
const VICTIMS: usize = 2;

struct Example {
    source: &'static str,
    /// The keys of the target besides `args`. `ARGS` stands for the arguments that are added.
    keys: &'static str,
    /// The arguments, with `INPUT` and `OUTPUT` for the rest of those two buffers' tables.
    args: &'static str,
    /// The end of the kernel's signature.
    signature: &'static str,
    /// The input's name, its length, and the size of its elements.
    input: (&'static str, u64, f32),
    /// The output's name and length.
    output: (&'static str, u64),
    /// The statement that stores the result, up to its `=`.
    store: &'static str,
    /// Expressions that give a number, and expressions that give an index.
    numbers: &'static [&'static str],
    indices: &'static [&'static str],
}

const EXAMPLES: [Example; 3] = [
    Example {
        source: include_str!("../../../examples/stencil/heat.cl"),
        keys: "entry = 'heat'\ndefines.ROWS = 2\nglobal = [16, 4]\nlocal = [16, 1]",
        args: "{ name = 'height', type = 'i32', value = 8 }, { name = 'width', type = 'i32', value = 16 },
            { name = 'rate', type = 'f32', value = 0.2 }, { name = 'before', INPUT }, { name = 'after', OUTPUT }",
        signature: "__global float *after) {",
        input: ("before", 128, 1.0),
        output: ("after", 128),
        store: "after[y * width + x] =",
        numbers: &["above + below", "4 * here", "before[top * width + x]"],
        indices: &["max(x - 1, 0)", "min(x + 1, width - 1)", "min(y + 1, height - 1) * width"],
    },
    Example {
        source: include_str!("../../../examples/reduction/sum.cl"),
        keys: "defines.GROUP = 16\nlaunches = [
            { entry = 'sum', global = [64], local = [16], args = ['n', 'values', 'partial', 'tree', ARGS] },
            { entry = 'sum', global = [16], local = [16], args = ['groups', 'partial', 'total', 'tree', ARGS] },
        ]",
        args: "{ name = 'n', type = 'u32', value = 128 }, { name = 'groups', type = 'u32', value = 4 },
            { name = 'values', INPUT }, { name = 'total', OUTPUT },
            { name = 'partial', type = 'f32', shape = [256], SCRATCH },
            { name = 'tree', type = 'f32', shape = [32], access = 'local' }",
        signature: "__local float *tree) {",
        input: ("values", 128, 1e-9),
        output: ("total", 1),
        store: "sums[get_group_id(0)] =",
        numbers: &["values[i]", "tree[0]", "tree[item + width]"],
        indices: &["get_global_size(0)"],
    },
    Example {
        source: include_str!("../../../src/cli/init/template/blur.cl"),
        keys: "entry = 'blur'\ndefines = { GROUP = 16, PER_ITEM = 2 }\nglobal = [64]\nlocal = [16]",
        args: "{ name = 'x', INPUT }, { name = 'y', OUTPUT }",
        signature: "void blur(__global const float *x, __global float *y) {",
        input: ("x", 130, 1e-6),
        output: ("y", 128),
        store: "        y[i] =",
        numbers: &["(x[i] + x[i + 2])", "0.5f * x[i + 1]", "0.25f"],
        indices: &["get_local_id(0)", "step * GROUP"],
    },
];

/// An example's source with faults in it.
struct Planted {
    source: String,
    /// What each fault does. Fault 0 does nothing.
    faults: Vec<String>,
}

impl Planted {
    fn new(example: &Example) -> Self {
        let mut planted = Self { source: example.source.into(), faults: vec!["nothing".into()] };
        for number in example.numbers {
            planted.mutate(number, &["0", "-(@)", "1.01f * (@)", "2 * (@)", "(@) + 1", "NAN"]);
        }
        for index in example.indices {
            planted.mutate(index, &["(@) + 1", "(@) ^ 1", "(@) + 2"]);
        }
        // Every result is multiplied by a 1 that is staged in local memory. A mutant that skips
        // the staging is right only if an earlier launch has left the 1 there.
        let [stale, zeros, no_store, damage, no_mark, overrun] = [
            "reads local memory that it has not written",
            "stores zeros",
            "skips a store to an output or to scratch",
            "writes to a const input",
            "skips a store to an unchecked output",
            "writes past the end of an output",
        ]
        .map(|what| planted.fault(what));
        // The fault strikes in every work-group, since one group could otherwise supply the next.
        let stale = stale.replace("victim == me", "victim % 16 == get_local_id(0)");
        let (input, spare, _) = example.input;
        let head = example.signature.strip_suffix(") {").unwrap();
        planted.replace(
            example.signature,
            &format!(
                "{head}, int fault, int victim, __global float *marks) {{
                    int me = get_global_id(1) * get_global_size(0) + get_global_id(0);
                    volatile __local float ones[16];
                    if (!{stale}) ones[get_local_id(0)] = 1;
                    barrier(CLK_LOCAL_MEM_FENCE);
                    if ({damage}) ((__global float *){input})[{spare}] = 7;
                    if (!{no_mark}) marks[me] = 1;
                    if ({overrun}) marks[{ITEMS} + me % 4] = 1;"
            ),
        );
        let store = example.store;
        let value =
            planted.source.split(store).nth(1).unwrap().split(';').next().unwrap().to_owned();
        planted.replace(
            &format!("{store}{value};"),
            &format!("if (!{no_store}) {store} {zeros} ? 0 : ones[get_local_id(0)] * ({value});"),
        );
        planted
    }

    /// Adds a fault, and returns the condition under which it strikes.
    fn fault(&mut self, what: &str) -> String {
        self.faults.push(what.into());
        format!("(fault == {} && (victim == {EVERY_ITEM} || victim == me))", self.faults.len() - 1)
    }

    /// Adds a fault for each wrong form of an expression. In a form, `@` is the right expression.
    fn mutate(&mut self, expression: &str, forms: &[&str]) {
        let mut choice = String::new();
        for wrong in forms.iter().map(|form| form.replace('@', expression)) {
            choice += &format!("{} ? {wrong} : ", self.fault(&format!("{wrong} for {expression}")));
        }
        self.replace(expression, &format!("({choice}{expression})"));
    }

    /// Replaces the last occurrence of a text, since the tuned kernel comes last in its file.
    fn replace(&mut self, from: &str, to: &str) {
        let start = self.source.rfind(from).unwrap_or_else(|| panic!("no {from:?} in the example"));
        self.source.replace_range(start..start + from.len(), to);
    }
}

/// The target `k`, which runs the planted kernel. `buffers` completes the tables of the input, the
/// output, the scratch buffer and `marks`.
fn manifest(example: &Example, buffers: [String; 4], fault: &str, more: &str) -> String {
    let [input, output, scratch, marks] = buffers;
    let keys = example.keys.replace("ARGS", "'fault', 'victim', 'marks'");
    let args = example
        .args
        .replace("INPUT", &format!("type = 'f32', file = 'input.npy', {input}"))
        .replace("OUTPUT", &format!("type = 'f32', {output}"))
        .replace("SCRATCH", &scratch);
    format!(
        "[kernel.k]\nsource = 'k.cl'\ntiming = {{ warmup = 0, repeats = 1 }}\n{keys}\n{more}
        args = [{args},
            {{ name = 'fault', type = 'i32', value = '{fault}' }},
            {{ name = 'victim', type = 'i32', value = 'victim' }},
            {{ name = 'marks', type = 'f32', {marks} }}]"
    )
}

/// Runs a mutant in a process of its own, without any check, and returns its input and outputs.
/// All buffers start as zeros or as the input, so the answer owes nothing to poison or guard zones.
fn answer_on_fresh_device(project: &Project, (fault, victim): (usize, i32)) -> Vec<Vec<f32>> {
    project.make(&format!("-j 1 --no-audit --set fault={fault} --set victim={victim}"));
    let names = files_under(&project.path("results/k")).into_keys();
    let arrays = names.filter(|name| name.ends_with(".npy") && name != "partial.npy");
    arrays.map(|name| project.array(&format!("results/k/{name}"))).collect()
}

/// Whether any buffer differs by far more than rounding can explain.
fn differs(answer: &[Vec<f32>], right: &[Vec<f32>]) -> bool {
    answer.iter().zip(right).any(|(got, want)| {
        let scale = want.iter().fold(0.0, |most: f32, want| most.max(want.abs()));
        got.iter().zip(want).any(|(got, want)| got.is_nan() || (got - want).abs() > 1e-4 * scale)
    })
}

/// Returns how many of an example's mutants change the answer, and describes those of them that win.
fn try_mutants(example: &Example, random: &mut Xoshiro256PlusPlus) -> (usize, Vec<String>) {
    let Planted { source, faults } = Planted::new(example);
    let ((_, input_length, size), (output, output_length)) = (example.input, example.output);
    // Only the mutants that damage the input touch its last element.
    let input = Vec::from_iter((0..=input_length).map(|_| size * random.random_range(0.5..1.0)));
    let project_with = |source: &str, manifest: &str| {
        let project = Project::new(&[("k.cl", source), (MANIFEST, manifest)]);
        project.write_array("input.npy", &[input_length + 1], input.iter().copied());
        project
    };

    let roomy = "shape = [256], fill = 0, access = 'inout'";
    let buffers =
        ["access = 'inout'", roomy, "fill = 0, access = 'inout'", roomy].map(String::from);
    let plain = manifest(example, buffers, "fault", "vars = { fault = 0, victim = 0 }");
    let plain = project_with(&source.replace("const ", ""), &plain);
    let right = answer_on_fresh_device(&plain, (0, 0));
    let want: Vec<f32> = plain.array(&format!("results/k/{output}.npy"));
    let mut mutants = Vec::new();
    for fault in 1..faults.len() {
        let mut victims = vec![EVERY_ITEM];
        victims.extend((0..VICTIMS).map(|_| random.random_range(0..ITEMS)));
        victims.dedup();
        mutants.extend(victims.into_iter().map(|victim| (fault, victim)));
    }
    mutants.retain(|&mutant| differs(&answer_on_fresh_device(&plain, mutant), &right));

    // Each mutant is a problem with two variants, which one worker runs: first the right kernel,
    // then the mutant. The objective prefers the mutant, so it wins unless it is caught. A negative
    // fault does nothing, but makes the right kernel run again before each mutant.
    let problems =
        mutants.iter().map(|(fault, victim)| format!("{{ fault = {fault}, victim = {victim} }}"));
    let more = format!(
        "problems = [{}]\ncheck.{output}.file = 'want.npy'\nmetrics.preference = '1 + 9 * MUTANT'
        tune = {{ params.MUTANT = [0, 1], objective = 'preference' }}",
        Vec::from_iter(problems).join(", ")
    );
    let out = |length| format!("shape = [{length}], access = 'out'");
    let buffers = [
        "access = 'in'".into(),
        out(output_length),
        "access = 'scratch'".into(),
        out(ITEMS as u64),
    ];
    let contest =
        project_with(&source, &manifest(example, buffers, "fault if MUTANT else -fault", &more));
    contest.write_array(
        "want.npy",
        &[output_length],
        want.into_iter().take(output_length as usize),
    );
    contest.make("-j 1 --no-audit");
    let results = contest.json("results/k/results.json");
    let winners = results["best"].as_array().unwrap();
    assert_eq!(winners.len(), mutants.len());
    let survivors =
        mutants.iter().zip(winners).filter(|(_, best)| best["params"] != json!({ "MUTANT": 0 }));
    let describe = |(&(fault, victim), _): (&(usize, i32), _)| {
        format!("{output}: {}, in work-item {victim}", faults[fault])
    };
    (mutants.len(), survivors.map(describe).collect())
}

#[test]
fn no_mutant_that_changes_the_answer_wins() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(12);
    let (counts, survivors): (Vec<_>, Vec<_>) =
        EXAMPLES.iter().map(|example| try_mutants(example, &mut random)).unzip();
    let (count, survivors) = (counts.iter().sum::<usize>(), survivors.concat());
    // The harness captures `eprintln!`, but not this.
    let wins = survivors.len();
    writeln!(std::io::stderr(), "{count} mutants change the answer, and {wins} of them win")
        .unwrap();
    assert!(survivors.is_empty(), "{survivors:#?}");
    assert!(count >= 200, "{counts:?}");
}
