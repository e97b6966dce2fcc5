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
kernel void fill(global float *y) { y[get_global_id(0)] = V; }";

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
    assert_eq!(browser.texts("#winners tbody .warn"), ["unchecked"; 2]);
    assert!(browser.texts("#failures td").concat().contains("</script><img src=y>"));
    assert!(browser.texts("#provenance td").contains(&"fill.cl".into()));
    assert_eq!(markup(), 0);
    let drawn =
        "Object.values(Chart.instances).map((chart) => chart.canvas.closest('section').id).sort()";
    assert_eq!(browser.eval(drawn), json!(["effects", "progress", "speed"]));
    browser.click("#winners tbody tr");
    assert_eq!(browser.texts("#effects h2 span"), [" on n=64"]);

    assert_eq!(
        browser.texts("#trials th"),
        ["#", "n", "status", "time_ms", "<b>", "samples", "V", "log"]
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
