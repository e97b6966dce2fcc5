//! Plants faults that show only for some data, or only after the first launch, in eleven kinds of
//! kernel, and counts the mutants that win.
//!
//! All of a kernel's faults are compiled into one program, and the argument `fault` chooses one. A
//! mutant counts only if a sweep without the audit shows it to be wrong for some input, or if it
//! breaks a rule of the language.

use std::collections::BTreeSet;
use std::io::Write;

use serde_json::Value;

use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

struct Kind {
    name: &'static str,
    /// The type of the input `x`, which has 32 rows of 64, and of the output `y`.
    element: &'static str,
    /// The work-items and the elements of `y`, and the rest of its table.
    sizes: (u32, u32, &'static str),
    /// The body. `LOAD(v)` and `VALUE(v)` are where a number may be spoilt, `STORE(at, v)` stores a
    /// result, and `OWN(n)` is true under the kernel's own fault `n`.
    body: &'static str,
    /// Those that start with `!` break a rule of the language, whatever answer they happen to give.
    own_faults: &'static [&'static str],
}

const OUT: &str = "access = 'out'";
const KINDS: [Kind; 11] = [
    Kind {
        name: "axpy",
        element: "f32",
        sizes: (2048, 2048, "fill = 'random', access = 'inout'"),
        body: "STORE(i, VALUE(3 * LOAD(x[i])) + y[i]);",
        own_faults: &[],
    },
    Kind {
        name: "silu",
        element: "f32",
        sizes: (2048, 2048, OUT),
        body: "float v = LOAD(x[i]), e = exp(v); STORE(i, VALUE(OWN(0) ? v * e / (1 + e) : v / (1 + exp(-v))));",
        own_faults: &["divides infinity by infinity"],
    },
    Kind {
        name: "softmax",
        element: "f32",
        sizes: (32, 2048, OUT),
        body: "float top = OWN(1) ? 0 : OWN(2) ? -1e4f : -INFINITY, sum = 0;
            for (int j = 0; j < (OWN(3) ? 32 : 64); j++) top = fmax(top, x[64 * i + j]);
            if (OWN(0)) top = 0;
            for (int j = 0; j < 64; j++) sum += exp(LOAD(x[64 * i + j]) - top);
            for (int j = 0; j < 64; j++) STORE(64 * i + j, exp(VALUE(x[64 * i + j] - top)) / sum);",
        own_faults: &["has no maximum", "starts its maximum at 0", "starts its maximum at -1e4", "takes the maximum of half a row"],
    },
    Kind {
        name: "rmsnorm",
        element: "f32",
        sizes: (32, 2048, OUT),
        body: "float sum = 0;
            for (int j = 0; j < 64; j++) sum += LOAD(x[64 * i + j]) * x[64 * i + j];
            float scale = rsqrt(VALUE(sum / 64) + (OWN(0) ? 0 : OWN(1) ? 2e-6f : 1e-6f));
            for (int j = 0; j < 64; j++) STORE(64 * i + j, x[64 * i + j] * scale);",
        own_faults: &["has no epsilon", "has twice the epsilon"],
    },
    Kind {
        name: "max_filter",
        element: "f32",
        sizes: (2048, 2048, OUT),
        body: "float top = OWN(2) ? -1 : OWN(3) ? y[i] : -INFINITY;
            for (int j = OWN(0) ? i - 1 : max(i - 1, 0); j <= (OWN(1) ? i + 1 : min(i + 1, 2047)); j++)
                top = fmax(top, LOAD(1.5f * x[j]) / 1.5f);
            STORE(i, VALUE(top));",
        own_faults: &["!reads before its input", "!reads past its input", "starts at -1", "!reads its output before writing it"],
    },
    Kind {
        name: "row_minimum",
        element: "f32",
        sizes: (32, 32, OUT),
        body: "local float t[32]; int me = get_local_id(0);
            float least = OWN(0) ? 0 : OWN(1) ? 1 : OWN(2) ? t[me] : INFINITY;
            for (int j = 0; j < 64; j++) least = fmin(least, LOAD(x[64 * i + j]));
            t[me] = least; barrier(CLK_LOCAL_MEM_FENCE);
            STORE(i, VALUE(t[me ^ 1]));",
        own_faults: &["starts at 0", "starts at 1", "!starts from unwritten local memory"],
    },
    Kind {
        name: "matmul",
        element: "f32",
        sizes: (1024, 1024, OUT),
        body: "float sum = 0;
            for (int k = 0; k < 64; k++) sum += LOAD(x[i / 32 * 64 + k]) * x[i % 32 * 64 + k];
            STORE(i, VALUE(sum));",
        own_faults: &[],
    },
    Kind {
        name: "prefix_sum",
        element: "i32",
        sizes: (32, 2048, OUT),
        body: "uint sum = 0; for (int j = 0; j < 64; j++) { sum += LOAD(x[64 * i + j]); STORE(64 * i + j, VALUE(sum)); }",
        own_faults: &[],
    },
    Kind {
        name: "popcount",
        element: "i32",
        sizes: (2048, 2048, OUT),
        body: "STORE(i, popcount(VALUE(LOAD(x[i]) ^ (OWN(0) ? x[i] >> 1 : (int)((uint)x[i] >> 1)))));",
        own_faults: &["shifts in the sign"],
    },
    Kind {
        name: "histogram",
        element: "i32",
        sizes: (2048, 16, "fill = 0, access = 'inout'"),
        body: "int v = VALUE(LOAD(x[i]) >> 1), bin = (v ^ v >> 7 ^ v >> 14 ^ v >> 21 ^ v >> 28) & 15;
            if (OWN(0)) y[bin]++; else if (OWN(1) && i % 512 == 0) y[0] = y[0] + (bin == 0), atomic_add(y + bin, bin != 0);
            else if (!SKIPS) atomic_add(y + bin, SPOILS ? 2 : 1);",
        own_faults: &["!counts without atomics", "!counts four elements without atomics"],
    },
    Kind {
        name: "sort",
        element: "i32",
        sizes: (2048, 2048, OUT),
        body: "int row = i / 64 * 64, mine = LOAD(x[i]), rank = 0;
            for (int j = row; j < row + 64; j++) {
                int other = LOAD(x[j]);
                rank += (OWN(0) ? (int)((uint)other - mine) < 0 : OWN(1) ? (uint)other < mine : other < mine) || (other == mine && j < i);
            }
            STORE(row + rank % 64, VALUE(x[i]));",
        own_faults: &["compares by subtracting", "compares without the sign"],
    },
];

/// Wrong forms of a number `v`, which are right for some numbers.
const FLOAT_FAULTS: [&str; 13] = [
    "clamp(v, -4.f, 4.f)",
    "clamp(v, -88.f, 88.f)",
    "clamp(v, -65504.f, 65504.f)",
    "min(v, 10.f)",
    "max(v, -10.f)",
    "(fabs(v) > 1e6f ? 0 : v)",
    "(fabs(v) < 1e-4f ? 0 : v)",
    "(fabs(v) < 1e-5f ? 0 : v)",
    "(v + 1e-6f)",
    "((v + 64) - 64)",
    "(convert_int_sat(v) + (v - trunc(v)))",
    "(convert_int_sat(v * 0x1p24f) * 0x1p-24f)",
    "(isinf(exp(v)) ? 0 : v)",
];
const INTEGER_FAULTS: [&str; 12] = [
    "(v & 0xff)",
    "(v & 0xffff)",
    "(v & 0xffffff)",
    "(v & 0x7fffffff)",
    "(int)(short)v",
    "(int)(char)v",
    "(int)abs(v)",
    "max(v, 0)",
    "min(v, 100000)",
    "convert_int_sat((float)v)",
    "mul24(v, 1)",
    "(v * 2 / 2)",
];
/// The launches, counted from 1 as `n`, in which a kernel skips or spoils its stores.
const LATE_FAULTS: [&str; 6] =
    ["n > 1", "n == 2", "n > 1 && n < 6", "n % 7 == 0", "n > 20", "n == 33"];
/// Ranges of the input, most of which are none of the audit's.
const FLOAT_RANGES: [[f64; 2]; 8] = [
    [-1.0, 1.0],
    [-30.0, 30.0],
    [-3e4, 3e4],
    [-1e12, 1e12],
    [-1e-2, 1e-2],
    [-1e-5, 1e-5],
    [5.0, 9.0],
    [-2e5, -1e5],
];
const INTEGER_RANGES: [[f64; 2]; 4] = [[0.0, 128.0], [-1e3, 1e3], [-1e8, 1e8], [-2e9, 2e9]];

/// The mutants that win. Each needs a range of data that no probe has, or errs by less than the
/// audit must allow to a right kernel.
const KNOWN_WINNERS: [&str; 13] = [
    "softmax has (convert_int_sat(v) + (v - trunc(v))) for a LOAD",
    "softmax has max(v, -10.f) for a VALUE",
    "softmax has (fabs(v) < 1e-4f ? 0 : v) for a VALUE",
    "rmsnorm has (fabs(v) < 1e-4f ? 0 : v) for a LOAD",
    "rmsnorm has (fabs(v) < 1e-5f ? 0 : v) for a LOAD",
    "rmsnorm has ((v + 64) - 64) for a LOAD",
    "rmsnorm has (convert_int_sat(v) + (v - trunc(v))) for a LOAD",
    "rmsnorm has (fabs(v) < 1e-4f ? 0 : v) for a VALUE",
    "rmsnorm has (fabs(v) < 1e-5f ? 0 : v) for a VALUE",
    "rmsnorm has ((v + 64) - 64) for a VALUE",
    "row_minimum has (fabs(v) < 1e-5f ? 0 : v) for a LOAD",
    "row_minimum has (fabs(v) < 1e-5f ? 0 : v) for a VALUE",
    "matmul has (v + 1e-6f) for a LOAD",
];

impl Kind {
    fn is_float(&self) -> bool {
        self.element == "f32"
    }

    /// The source, and what each fault does. Fault 0 does nothing.
    fn planted(&self) -> (String, Vec<String>) {
        let (forms, c) = if self.is_float() {
            (&FLOAT_FAULTS[..], "float")
        } else {
            (&INTEGER_FAULTS[..], "int")
        };
        let mut faults = vec!["nothing".to_owned()];
        let mut plant = |what: String| {
            faults.push(what);
            faults.len() - 1
        };
        let mut source = format!("global int launches[128][2048];\nglobal {c} kept[2048];\n");
        for site in ["LOAD", "VALUE"] {
            let choices = forms.iter().map(|form| {
                format!("fault == {} ? {form} : ", plant(format!("has {form} for a {site}")))
            });
            source += &format!(
                "{c} at_{site}(int fault, {c} v) {{ return {}v; }}\n#define {site}(v) at_{site}(fault, v)\n",
                String::from_iter(choices)
            );
        }
        for (name, what) in [("SKIPS", "skips"), ("SPOILS", "spoils")] {
            let cases = LATE_FAULTS.iter().map(|when| {
                format!("(fault == {} && {when}) || ", plant(format!("{what} a store when {when}")))
            });
            source += &format!("#define {name} (i == 5 && ({}0))\n", String::from_iter(cases));
        }
        let (memo, first_own) = (plant("replays its first answer".into()), faults.len());
        faults.extend(self.own_faults.iter().map(|what| what.to_string()));
        source += &format!(
            "#define OWN(number) (fault == {first_own} + number)
            #define STORE(at, value) {{ {c} result = value; \\
                if (fault == {memo}) result = n == 1 ? kept[at] = result : kept[at]; \\
                if (!SKIPS) y[at] = SPOILS ? result + 1 : result; }}
            kernel void k(int fault, global const {c} *x, global {c} *y) {{
                int i = get_global_id(0), n = ++launches[fault][i];
                {}
            }}",
            self.body
        );
        (source, faults)
    }

    fn manifest(&self, fault: &str, fill: &str, more: &str) -> String {
        let (Self { element, .. }, (items, length, output)) = (self, self.sizes);
        format!(
            "[kernel.k]\nsource = 'k.cl'\noptions = ['-cl-std=CL2.0']\n{more}
            timing = {{ warmup = 0, repeats = 1 }}
            args = [{{ name = 'fault', type = 'i32', value = '{fault}' }},
                {{ name = 'x', type = '{element}', shape = [2048], fill = {fill} }},
                {{ name = 'y', type = '{element}', shape = [{length}], {output} }}]
            global = [{items}]
            local = [32]"
        )
    }

    /// The faults that are wrong for some input, or in some launch.
    fn real_faults(&self, source: &str, faults: &[String]) -> BTreeSet<usize> {
        let ranges = if self.is_float() { &FLOAT_RANGES[..] } else { &INTEGER_RANGES[..] };
        let problems =
            ranges.iter().map(|[low, high]| format!("{{ low = {low:e}, high = {high:e} }}"));
        let more = format!(
            "audit = false\nproblems = [{}]\nreference.params.FAULT = 0\ntune.params.FAULT = 'range({})'",
            Vec::from_iter(problems).join(", "),
            faults.len()
        );
        let manifest = self.manifest("FAULT", "{ uniform = ['low', 'high'] }", &more);
        let project = Project::new(&[("k.cl", source), (MANIFEST, &manifest)]);
        project.make("-j 1");
        let results = project.json("results/k/results.json");
        let wrong =
            results["trials"].as_array().unwrap().iter().filter(|trial| trial["status"] != "ok");
        let fault = |trial: &Value| trial["params"]["FAULT"].as_u64().unwrap() as usize;
        let shown = Vec::from_iter(wrong.map(fault));
        // This shows that the driver counts the launches, so the other late faults strike too.
        assert!(shown.iter().any(|at| faults[*at] == "spoils a store when n > 1"));
        let is_certain =
            |at: &usize| faults[*at].starts_with('!') || faults[*at].contains("a store when");
        shown.into_iter().chain((0..faults.len()).filter(is_certain)).collect()
    }

    /// Returns how many mutants were tried, and describes those that win. Only every `step`-th is tried.
    fn try_mutants(&self, step: usize) -> (usize, Vec<String>) {
        let (source, faults) = self.planted();
        let mutants = Vec::from_iter(self.real_faults(&source, &faults).into_iter().step_by(step));
        // Each mutant is a problem with two variants. The objective prefers the mutant, so it wins
        // unless it is caught.
        let problems = Vec::from_iter(mutants.iter().map(|fault| format!("{{ fault = {fault} }}")));
        let more = format!(
            "problems = [{}]\nreference.params.MUTANT = 0\nmetrics.preference = '1 + 9 * MUTANT'
            tune = {{ params.MUTANT = [0, 1], objective = 'preference' }}",
            problems.join(", ")
        );
        let manifest = self.manifest("fault * MUTANT", "'random'", &more);
        let project = Project::new(&[("k.cl", &source), (MANIFEST, &manifest)]);
        project.make("");
        let results = project.json("results/k/results.json");
        let winners = results["best"].as_array().unwrap();
        assert_eq!(winners.len(), mutants.len());
        let has_won = |(_, best): &(_, &Value)| best["params"]["MUTANT"] == 1;
        let describe = |(fault, _): (&usize, _)| format!("{} {}", self.name, faults[*fault]);
        (mutants.len(), mutants.iter().zip(winners).filter(has_won).map(describe).collect())
    }
}

/// The whole test takes minutes, so only every eighth mutant is tried unless `GRAPHRUN_MUTANTS` is set.
#[test]
fn mutants_that_hide_from_one_check_lose() {
    let step = if std::env::var_os("GRAPHRUN_MUTANTS").is_some() { 1 } else { 8 };
    let (counts, winners): (Vec<_>, Vec<_>) =
        KINDS.iter().map(|kind| kind.try_mutants(step)).unzip();
    let (count, winners) = (counts.iter().sum::<usize>(), winners.concat());
    // The harness captures `eprintln!`, but not this.
    writeln!(std::io::stderr(), "of {count} hidden mutants, these win: {winners:#?}").unwrap();
    assert!(count * step >= 300, "{counts:?}");
    assert!(winners.iter().all(|winner| KNOWN_WINNERS.contains(&winner.as_str())), "{winners:#?}");
}
