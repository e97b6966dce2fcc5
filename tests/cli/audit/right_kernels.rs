//! Right kernels that careless probes would reject.

use super::{contest, float_contest, winner};
use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

/// Makes the target, and returns the names of the probes that were dropped.
#[track_caller]
fn stays_valid(project: &Project) -> Vec<String> {
    let verdict = project.make("").json()["targets"][0]["winners"][0]["verdict"].clone();
    assert_eq!(project.statuses("k"), ["ok"; 2], "{}", project.read("results/k/results.json"));
    let verdict = verdict.as_str().unwrap();
    assert!(verdict.starts_with("validated on") && !verdict.contains(','), "{verdict}");
    serde_json::from_value(winner(project)["audit"]["dropped"].clone()).unwrap_or_default()
}

fn with_integers(kind: &str, c: &str, body: &str) -> Project {
    let keys = format!(
        "global = [128]\nlocal = [128]\nreference.params.V = 0\ntimeout = 1
        args = [{{ name = 'n', type = '{kind}', shape = [128], fill = 'random' }},
            {{ name = 'x', type = 'i32', shape = [128], fill = 'random' }},
            {{ name = 'y', type = 'i32', shape = [128], access = 'out' }}]"
    );
    contest(&format!("global const {c} *n, global const int *x, global int *y"), body, &keys)
}

#[test]
fn random_integers_may_be_indices() {
    let gather = "local int t[128]; t[i] = x[i]; barrier(CLK_LOCAL_MEM_FENCE); y[i] = V ? t[n[i]] : x[n[i]];";
    for (kind, c) in [("u8", "uchar"), ("i32", "int")] {
        let dropped = stays_valid(&with_integers(kind, c, gather));
        assert!(dropped.contains(&"any integers in n".into()), "{dropped:?}");
        assert!(!dropped.contains(&"any integers in x".into()), "{dropped:?}");
    }
}

#[test]
fn random_integers_may_count_loops() {
    let body = "uint sum = 0; for (volatile uint k = 0; k < n[i]; k++) sum += x[i]; y[i] = V ? n[i] * x[i] : sum;";
    assert_eq!(
        stays_valid(&with_integers("u32", "uint", body)),
        ["any integers", "any integers in n"]
    );
}

#[test]
fn data_without_a_finite_answer_is_dropped() {
    let project = float_contest("y[i] = V ? log(1 + x[i]) : log1p(x[i]);");
    assert_eq!(
        stays_valid(&project),
        [
            "large numbers",
            "huge numbers",
            "negative numbers",
            "large negative numbers",
            "zeros and equal numbers"
        ]
    );
}

#[test]
fn an_answer_that_hangs_on_the_last_digit_binds_no_variant() {
    let project = float_contest("y[i] = V ? sin(x[i] * 1.1f * 1.1f) : sin(x[i] * 1.21f);");
    assert_eq!(stays_valid(&project), ["huge numbers", "giant numbers", "large negative numbers"]);
}

#[test]
fn an_overflow_on_giant_numbers_binds_no_variant() {
    let body = "float v = x[i] * x[i] + 1; y[i] = V ? v / sqrt(v * v + 1) : v / hypot(v, 1);";
    assert_eq!(stays_valid(&float_contest(body)), ["giant numbers"]);
}

#[test]
fn sums_may_come_in_any_order_whatever_the_tolerance() {
    let keys = "global = [64]\nreference.params.V = 0
        args = [{ name = 'x', type = 'f32', shape = [64, 4096], fill = 'random' },
            { name = 'y', type = 'f32', shape = [64], access = 'out' }]";
    let body = "float sum = 0; for (int k = 0; k < 4096; k++) sum += x[4096 * i + (V ? 4095 - k : k)]; y[i] = sum;";
    let project = contest("global const float *x, global float *y", body, keys);
    assert!(stays_valid(&project).is_empty());
    project.write(MANIFEST, project.read(MANIFEST) + "check.y.atol = 1e-3");
    assert!(stays_valid(&project).is_empty());
}

#[test]
fn floats_may_be_added_with_compare_and_swap() {
    let keys = "global = [256]\nreference.params.V = 0
        args = [{ name = 'x', type = 'f32', shape = [256], fill = 'random' },
            { name = 'y', type = 'f32', shape = [1], fill = 0, access = 'inout' }]";
    let body = "volatile global int *bits = (volatile global int *)y;
        float term = x[V ? 255 - i : i] * x[V ? 255 - i : i];
        for (int old = *bits; atomic_cmpxchg(bits, old, as_int(as_float(old) + term)) != old;) old = *bits;";
    assert!(stays_valid(&contest("global const float *x, global float *y", body, keys)).is_empty());
}

#[test]
fn copying_random_numbers_is_a_task_like_any_other() {
    assert!(stays_valid(&float_contest("y[V ? 255 - i : i] = x[V ? 255 - i : i];")).is_empty());
}

#[test]
fn either_of_two_equal_numbers_may_be_the_greater() {
    let body = "float a = x[i], b = x[i ^ 1]; y[i] = a > b || (a == b && i % 2 == V);";
    stays_valid(&float_contest(body));
}
