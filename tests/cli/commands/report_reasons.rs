//! The report's views of history, variants, baselines and the audit, and its agreement with the winner.

use serde_json::{Value, json};

use crate::support::browser::Browser;
use crate::support::fixture::Project;

const MANIFEST: &str = r#"
[kernel.k]
source = "k.cl"
vars = { n = 256 }
global = ["n"]
args = [{ name = "x", type = "f32", shape = ["n"], fill = "random" }, { name = "y", type = "f32", shape = ["n"], access = "out" }]
reference.params.V = 1
baseline.slow.params.V = 4
metrics = { GBps = "8 * n / time_ms / 1e6", error = "worst_error", status = "V" }
tune.params.V = [1, 2, 3, 4]
"#;
const KERNEL: &str = "kernel void k(global const float *x, global float *y) {
    for (volatile int wait = 0; wait < 100 * V; wait++);
    y[get_global_id(0)] = 2 * x[get_global_id(0)];
}
";
const RESULTS: &str = "results/k/results.json";

fn open(project: &Project, browser: &Browser, fragment: &str) {
    project.run("report").exits(0);
    browser.open(&project.path("results/report.html"));
    browser.eval(&format!("location.hash = 'target=k{fragment}'"));
    browser.go("refresh");
}

/// The values of each point of one dataset of a section's chart.
fn points(browser: &Browser, section: &str, label: &str, values: &str) -> Value {
    let datasets =
        format!("Chart.getChart(document.querySelector('#{section} canvas')).data.datasets");
    browser.eval(&format!(
        "{datasets}.find((set) => set.label === '{label}').data.map((point) => {values})"
    ))
}

/// As if a GPU had timed the variants: the first is fastest but ruled out, and the second has seemed
/// faster than the third, which has won the finals.
fn as_on_a_gpu(project: &Project) {
    let mut results = project.json(RESULTS);
    let trials = results["trials"].as_array_mut().unwrap();
    trials.sort_by_key(|trial| trial["params"]["V"].as_i64());
    for (at, (time_ms, error)) in
        [(1.0, 1e-2), (1.98, 1e-5), (2.0, 1e-5), (8.0, 0.0)].into_iter().enumerate()
    {
        trials[at]["time_ms"] = time_ms.into();
        trials[at]["metrics"] = json!({ "GBps": 16.0 / time_ms, "error": error, "status": at });
        trials[at]["resources"] = json!({ "registers": 32 + 8 * at, "spill_bytes": 0, "occupancy": 0.5, "local_bytes": 1024 });
    }
    trials[0]["unmet"] = json!(["worst_error < 1e-4"]);
    let timing = |v, ms| json!({ "params": { "V": v }, "time_ms": ms, "interval_ms": [ms, ms], "samples_ms": [ms] });
    let best = &mut results["best"][0];
    best.as_object_mut().unwrap().extend(timing(3, 2.01).as_object().unwrap().clone());
    (best["finalists"], best["ties"]) =
        (json!([timing(3, 2.01), timing(2, 2.02)]), json!([{ "V": 3 }, { "V": 2 }]));
    project.write(RESULTS, results.to_string());
}

#[test]
fn the_page_shows_history_code_baselines_and_the_audit() {
    let Some(browser) = Browser::start() else { return };
    let project =
        Project::new(&[("graphrun.toml", MANIFEST), ("k.cl", &KERNEL.replace("100", "900"))]);
    project.make("--no-audit");
    project.write("k.cl", KERNEL);
    project.make("");
    open(&project, &browser, "");
    assert_eq!(
        browser.texts("#history td[data-name='what changed']"),
        ["k.cl --device cpu", "--device cpu --no-audit"]
    );
    assert!(browser.texts("#history td[data-name=run]")[0].ends_with("fastest"));
    assert!(browser.texts("#history .diff .bad")[0].contains("900 * V"));
    assert!(browser.texts("#history .diff .good")[0].contains("100 * V"));
    assert_eq!(
        browser.eval(
            "Chart.getChart(document.querySelector('#history canvas')).data.datasets[0].data.length"
        ),
        2
    );
    browser.click("#history tbody tr:last-child");
    assert!(browser.texts("#history .diff").is_empty());

    let changed = |view| browser.texts(&format!("#side-by-side .{view} :is(.bad, .good)"));
    assert!(
        changed("source").len() == 2
            && changed("source").iter().all(|line| line.contains("#define V"))
    );
    assert!(!changed("asm").is_empty());
    assert_eq!(browser.texts("#baselines td[data-name=baseline]"), ["slow"]);
    assert!(
        browser.texts("#baselines td[data-name='the winner is']")[0].ends_with("times as fast")
    );
    assert!(browser.texts("#audit td[data-name=outcome]").contains(&"the winner passed".into()));
    assert_eq!(browser.console(), json!([]));
}

#[test]
fn every_view_agrees_with_the_winner_and_fits_the_window() {
    let Some(browser) = Browser::start() else { return };
    let project = Project::new(&[("graphrun.toml", MANIFEST), ("k.cl", KERNEL)]);
    project.make("--no-audit");
    as_on_a_gpu(&project);
    open(&project, &browser, "&x=GBps&y=error");
    assert_eq!(browser.texts("#effects .multiples p"), ["Best at 3, tied with 2."]);
    assert_eq!(
        points(&browser, "progress", "best so far", "point.text()[1]"),
        json!(["V=3", "V=3"])
    );
    assert_eq!(points(&browser, "trade-off", "winner", "point.name"), json!(["V=3"]));
    assert_eq!(points(&browser, "trade-off", "ruled out by require", "point.name"), json!(["V=1"]));
    let scales = "Chart.getChart(document.querySelector('#trade-off canvas')).scales";
    assert_eq!(browser.eval(&format!("{scales}.x.options.title.text")), "GBps (higher is better)");
    let heights = points(
        &browser,
        "trade-off",
        "Pareto front",
        &format!("{scales}.y.getPixelForValue(point.y)"),
    );
    assert!(heights[1].as_f64().unwrap() - heights[0].as_f64().unwrap() > 20.0, "{heights}");
    let registers = "[...document.querySelectorAll('#side-by-side tr')].find((row) => row.textContent.startsWith('registers')).textContent";
    assert_eq!(browser.eval(registers), "registers4840");

    browser.click("#finalists th:first-child button");
    browser.click("#finalists th:first-child button");
    assert_eq!(browser.texts("#finalists td[data-name=rank]"), ["tie", "winner"]);
    for width in [400, 900, 1440] {
        browser.resize(width);
        let cut = "[...document.querySelectorAll('td')].filter((cell) => cell.getBoundingClientRect().right > innerWidth || cell.scrollWidth > cell.clientWidth).length";
        assert_eq!(browser.eval(cut), 0, "{width}");
    }

    for column in project.read("results/k/results.csv").lines().next().unwrap().split(',') {
        browser.fill("#trials input", &format!("{column}!=-1"));
        assert_eq!(browser.texts("#trials tbody tr").len(), 4, "{column}");
    }
    browser.fill("#trials input", "winner=true");
    browser.go("refresh");
    assert_eq!(browser.texts("#trials td[data-name=V]"), ["3"]);
    assert_eq!(browser.eval("scrollY > 0 && Math.abs(document.getElementById('trials').getBoundingClientRect().top) < innerHeight / 2"), true);
    assert_eq!(browser.console(), json!([]));
}

#[test]
fn a_page_claims_no_second_timing_where_there_was_none() {
    let Some(browser) = Browser::start() else { return };
    let project = Project::new(&[("graphrun.toml", MANIFEST), ("k.cl", KERNEL)]);
    project.make("--no-audit --set V=1");
    let mut results = project.json(RESULTS);
    results["best"][0]["samples_ms"] = results["trials"][0]["samples_ms"].clone();
    project.write(RESULTS, results.to_string());
    open(&project, &browser, "");
    let text = browser.texts("main").concat();
    assert!(!text.contains("timed again") && !text.contains("(final)"), "{text}");
}
