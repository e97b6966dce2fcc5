//! `report`, as a browser shows it.

use serde_json::{Value, json};

use crate::support::browser::Browser;
use crate::support::fixture::Project;

const NAME: &str = "<img src=x onerror=alert(1)>&amp;";
const MANIFEST: &str = r#"
[kernel."<img src=x onerror=alert(1)>&amp;"]
source = "fill.cl"
entry = "fill"
problems = [{ n = 64 }, { n = 256 }]
global = ["n"]
args = [{ name = "y", type = "f32", shape = ["n"], access = "out" }]
metrics = { "<b>" = "n / time_ms" }
tune.params = { V = [1, 2, 3] }

[step.broken]
run = ["sh", "-c", "echo '</script><!--<h1>'; exit 1"]
inputs = ["results/<img src=x onerror=alert(1)>&amp;/results.csv"]
outputs = ["out"]

[step.copy]
run = ["cp", "results/<img src=x onerror=alert(1)>&amp;/results.csv", "out"]
inputs = ["results/<img src=x onerror=alert(1)>&amp;/results.csv"]
outputs = ["out"]
"#;
const KERNEL: &str = "#if V == 3
#error </script><img src=y>
#endif
kernel void fill(global float *y) {
    for (volatile int wait = 0; wait < 1000 * V; wait++) y[get_global_id(0)] = V;
}";

fn made() -> Project {
    let project = Project::new(&[("graphrun.toml", MANIFEST), ("fill.cl", KERNEL)]);
    project.run("make -k").exits(1);
    project
}

fn column(browser: &Browser, position: usize) -> Vec<String> {
    browser.texts(&format!("#trials tbody td:nth-child({position})"))
}

#[test]
fn a_report_is_one_file_and_needs_results() {
    let project =
        Project::new(&[("graphrun.toml", "[step.s]\nrun = ['touch', 'a']\noutputs = ['a']")]);
    project.run("report").exits(2).says("graphrun make");
    project.make("");
    let outcome = project.run("report --json").exits(0);
    assert_eq!(
        outcome.json(),
        json!({ "ok": true, "path": "results/report.html", "targets": ["s"] })
    );
    project.run("report -o out/page.html").exits(0);
    assert!(project.read("out/page.html") == project.read("results/report.html"));
    project.make("").executed("");
}

#[test]
fn the_page_sorts_filters_and_keeps_text_as_text() {
    let Some(browser) = Browser::start() else { return };
    let project = made();
    project.run("report").exits(0);
    browser.open(&project.path("results/report.html"));
    let markup = || browser.eval("document.querySelectorAll('img, td b, th b, pre h1').length");

    // It opens at the failure.
    assert_eq!(browser.texts("h1"), ["broken"]);
    assert!(browser.texts(".alarm pre")[0].contains("</script><!--<h1>"));
    assert_eq!(markup(), 0);

    browser.click("nav a[href='#all']");
    assert_eq!(browser.texts("#graph b"), [NAME, "broken", "copy"]);
    assert_eq!(browser.texts("#graph small")[1..], ["failed", "1 ran, 0 cached"]);
    assert_eq!(browser.texts("#graph path").len(), 2);

    browser.click("#graph a");
    assert_eq!(browser.texts("h1"), [NAME]);
    assert_eq!(browser.texts("#winners tbody .warn"), ["not validated"; 2]);
    assert!(browser.texts("#failures td").concat().contains("</script><img src=y>"));
    assert!(browser.texts("#provenance td").contains(&"fill.cl".into()));
    assert_eq!(markup(), 0);
    let drawn =
        "Object.values(Chart.instances).map((chart) => chart.canvas.closest('section').id).sort()";
    assert_eq!(browser.eval(drawn), json!(["effects", "progress", "speed", "trade-off"]));
    browser.click("#winners tbody tr");
    assert_eq!(browser.texts("#effects h2 span"), [" on n=64"]);

    assert_eq!(
        browser.texts("#trials th"),
        [
            "#",
            "n",
            "status",
            "time_ms (first)",
            "<b>",
            "samples",
            "V",
            "rank",
            "local_bytes",
            "log"
        ]
    );
    browser.click("#trials th:nth-child(7) button");
    assert_eq!(column(&browser, 7), ["1", "1", "2", "2", "3", "3"]);
    browser.click("#trials th:nth-child(7) button");
    assert_eq!(column(&browser, 7), ["3", "3", "2", "2", "1", "1"]);
    browser.fill("#trials input", "compile");
    assert_eq!(column(&browser, 7), ["3", "3"]);
    browser.fill("#trials input", "status=ok n > 100");
    assert_eq!([column(&browser, 2), column(&browser, 7)], [["256", "256"], ["2", "1"]]);

    let background = |scheme| {
        browser.prefer(scheme);
        browser.eval("getComputedStyle(document.body).backgroundColor")
    };
    assert_ne!(background("light"), background("dark"));
    assert_eq!(browser.eval("performance.getEntriesByType('resource').length"), 0);
    assert_eq!(browser.console(), json!([]));

    // Twenty thousand trials, and a source that has changed since.
    let path = format!("results/{NAME}/results.json");
    let mut results = project.json(&path);
    let trial = |number: u32| {
        let mut trial = results["trials"][0].clone();
        (trial["params"]["V"], trial["time_ms"]) = ((number % 50).into(), (20_000 - number).into());
        (trial["status"], trial["samples_ms"]) = ("ok".into(), json!([]));
        trial
    };
    results["trials"] = Value::from_iter((0..20_000).map(trial));
    project.write(&path, results.to_string());
    project.edit("fill.cl", "= V;", "= -V;");
    project.run("report -o large.html").exits(0);
    browser.open(&project.path("large.html"));
    browser.click("nav a:nth-of-type(2)");
    assert!(browser.texts(".alarm pre")[0].starts_with("fill.cl"));
    browser.click("#trials th:nth-child(4) button");
    assert_eq!(column(&browser, 1)[..2], ["20000", "19999"]);
    browser.fill("#trials input", "V=7");
    browser.click("#trials .controls button:last-child");
    assert_eq!(browser.texts("#trials output"), ["21–40 of 400"]);
    assert_eq!(browser.console(), json!([]));
    // The console is really being read.
    browser.eval("console.error('heard')");
    assert_eq!(browser.console()[0]["level"], "SEVERE");
}

/// A sweep with a list, a fixed value and a failing value among its parameters, a metric with a
/// space in its name, an output without a check, and a step that a failure blocks.
fn varied() -> Project {
    let manifest = r#"
[kernel.k]
source = "k.cl"
vars = { n = 8, m = 1, alpha = 1.0 }
problems = [{ n = 8, m = 1, alpha = 0.5 }, { n = 16, m = 2, alpha = 2.0 }]
global = ["n * m"]
args = [
  { name = "a", type = "f32", value = "alpha" },
  { name = "y", type = "f32", shape = ["n * m"], access = "out" },
  { name = "z", type = "f32", shape = ["n * m"], access = "out" },
]
check.y = { run = ["python3", "-c", "import numpy; y = numpy.load('out/y.npy'); exit(int((y[1:] <= y[:-1]).any()))"] }
metrics = { "GB/s" = "8 * n * m / time_ms / 1e6", "my score" = "min(V, 2) + Tile[0] / 1000", cost = "V" }
tune = { objective = "my score", budget = 7, strategy = "exhaustive", params = { V = [1, 2, 3, 4], Tile = [[4, 4], [8, 4]], ONE = [5] } }
[step.a-blocked]
run = ["true"]
inputs = ["results/broken/out"]
[step.broken]
run = ["false"]
outputs = ["out"]
"#;
    let kernel = "kernel void k(float a, global float *y, global float *z) {
        char refused[V == 3 ? -1 : 1]; y[get_global_id(0)] = z[get_global_id(0)] = V + get_global_id(0); }";
    let project = Project::new(&[
        ("graphrun.toml", &manifest.replace("global =", "local = ['Tile[0]']\nglobal =")),
        ("k.cl", kernel),
    ]);
    project.run("make -k --junit junit.xml").exits(1).says("validated on 1 input except for z");
    project.run("report").exits(0);
    project
}

#[test]
fn the_page_tells_all_that_the_summary_does() {
    let Some(browser) = Browser::start() else { return };
    let project = varied();
    assert!(
        project.read("junit.xml").contains("<skipped message=\"validated on 1 input except for z")
    );
    browser.open(&project.path("results/report.html"));
    assert_eq!(browser.texts("h1"), ["broken"]);
    browser.click("nav a[href$='a-blocked']");
    assert_eq!(browser.texts(".alarm a"), ["broken"]);

    browser.click("nav a[href$='=k']");
    assert_eq!(browser.texts("#winners .warn"), ["validated on 1 input except for z"; 2]);
    assert_eq!(
        browser.texts("#objective"),
        [
            "The objective is the highest my score. The search was partial: 14 of 16 possible trials."
        ]
    );
    assert_eq!(
        browser.texts("#effects .multiples p"),
        ["Best at 2, tied with 4. Always failed at 3.", "Best at [8, 4], tied with [4, 4]."]
    );
    assert_eq!(browser.texts("#speed select:last-child option"), ["n × m", "n", "m", "alpha"]);
    assert!(browser.texts("#winners td[data-name='of bandwidth']")[0].ends_with('%'));
    assert!(browser.texts("#winners td[data-name=ties] pre")[0].contains("V=4 Tile=[4, 4]"));
    assert_eq!(
        browser.texts("#trials td[data-name=rank]")[..7],
        ["", "", "tie", "winner", "", "", "tie"]
    );
    assert!(browser.texts("#winners th").contains(&"time_ms (final)".into()));

    browser.eval("location.hash += '&x=my+score&y=cost'");
    let front = "Chart.getChart(document.querySelector('#trade-off canvas')).data.datasets[0].data.map(({ x, y }) => [x, y])";
    assert_eq!(browser.eval(front), json!([[2.008, 2], [1.008, 1]]));

    browser.resize(700);
    let hidden = "[...document.querySelectorAll('#winners td, #failures td')].filter((cell) => cell.getBoundingClientRect().right > innerWidth).length";
    assert_eq!(browser.eval(hidden), 0);

    // A downloaded copy of the results has no sources to be out of date with.
    let copy = Project::new(&[]);
    for (name, bytes) in crate::support::fixture::files_under(&project.path("results/k")) {
        copy.write(&format!("results/k/{name}"), bytes);
    }
    copy.run("report").exits(0);
    browser.open(&copy.path("results/report.html"));
    assert_eq!(browser.texts("nav a:last-child span"), ["validated on 1 input except for z"]);
    assert_eq!(browser.console(), json!([]));
}

#[test]
fn a_filter_takes_what_the_page_prints_and_stays_in_the_address() {
    let Some(browser) = Browser::start() else { return };
    let project = varied();
    browser.open(&project.path("results/report.html"));
    browser.click("nav a[href$='=k']");
    let time = browser.texts("#trials td[data-name='time_ms (first)']").remove(0);
    let rows = |filter: &str| {
        browser.fill("#trials input", filter);
        browser.texts("#trials tbody tr").len()
    };
    let filters = [
        "Tile=[4, 4]",
        "Tile != [4, 4] n=8",
        "ONE=5",
        "ONE!=5",
        "my score > 2",
        "status=compile V=3",
    ];
    assert_eq!(filters.map(rows), [8, 3, 14, 0, 6, 4]);
    assert!(rows(&format!("time_ms={time}")) > 0);
    for (filter, words) in
        [("Tyle=4", "no column \"Tyle\""), ("V<many", "holds numbers"), ("V=", "Give a value")]
    {
        rows(filter);
        assert!(browser.texts("#trials output .bad")[0].contains(words));
    }

    rows("V<3");
    browser.click("#trials th:first-child button");
    browser.click("#trials th:first-child button");
    browser.click("#winners tbody tr");
    let state = || (browser.texts("#trials td:first-child"), browser.texts("#effects h2 span"));
    let chosen = state();
    assert_eq!((chosen.0.len(), &*chosen.0[0], &*chosen.1[0]), (8, "11", " on n=8 m=1 alpha=0.5"));
    browser.prefer("dark");
    assert_eq!(state(), chosen);
    browser.go("refresh");
    assert_eq!(state(), chosen);
    browser.click("nav a[href='#all']");
    browser.go("back");
    assert_eq!(state(), chosen);
}
