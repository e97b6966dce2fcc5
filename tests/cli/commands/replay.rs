//! `replay` reads each form of recording to the same space, and searches it.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::fixture::{Project, corpus};

/// A bowl with its floor of 1.5 ms at x = 7, y = 4, and failures where x = 9.
fn points() -> impl Iterator<Item = (i32, i32, Option<f64>)> {
    let time = |x: i32, y: i32| 1.5 + f64::from((x - 7).pow(2) + (y - 4).pow(2)) / 4.0;
    (1..=12).flat_map(move |x| (1..=10).map(move |y| (x, y, (x != 9).then(|| time(x, y)))))
}

fn table() -> String {
    let row = |(x, y, time): (_, _, Option<f64>)| {
        format!("{x},{y},{}\n", time.map(|time| time.to_string()).unwrap_or_default())
    };
    "x,y,time_ms\n".to_owned() + &points().map(row).collect::<String>()
}

fn rearranged(row: fn([&str; 3]) -> String) -> String {
    table().lines().map(|line| row(Vec::from_iter(line.split(',')).try_into().unwrap())).collect()
}

/// As a run leaves it before closing it, with both ways of marking a failure.
fn open_cache() -> String {
    let entry = |(x, y, time): (i32, i32, Option<f64>)| {
        let outcome = match time {
            Some(time) => format!("\"time\": {time}, \"power\": NaN"),
            None if y % 2 == 0 => "\"time\": \"CompilationFailedConfig\"".into(),
            None => "\"time\": 0.01, \"__error__\": \"RuntimeFailedConfig\"".into(),
        };
        format!("\n\"{x},{y}\": {{\"y\": {y}, \"x\": {x}, {outcome}}},")
    };
    "{\"tune_params_keys\": [\"x\", \"y\"], \"tune_params\": {\"x\": [1], \"y\": [1]},\n\"cache\": {".to_owned() + &points().map(entry).collect::<String>()
}

fn t4(unit: &str, per_ms: f64) -> String {
    let row = |(x, y, time): (i32, i32, Option<f64>)| {
        let value = time.map_or(json!("RuntimeFailedConfig"), |time| json!(time * per_ms));
        json!({
            "configuration": {"x": x, "y": y},
            "invalidity": if time.is_some() { "correct" } else { "runtime" },
            "correctness": 1,
            "times": {},
            "measurements": [{"name": "time", "value": value, "unit": ""}],
        })
    };
    json!({"metadata": {"timeunit": unit}, "results": points().map(row).collect::<Vec<_>>()})
        .to_string()
}

fn replay(name: &str, content: impl AsRef<[u8]>, arguments: &str) -> Value {
    let project = Project::new(&[]);
    project.write(name, content);
    project.run(&format!("replay {name} --json {arguments}")).exits(0).json()
}

#[test]
fn the_budget_is_kept_and_one_beyond_the_space_covers_it() {
    let all = replay("s.csv", table(), "--budget 5000");
    assert_eq!((&all["best_ms"], &all["evaluations"]), (&json!(1.5), &json!(120)));
    let some = replay("s.csv", table(), "--budget 37 --seed 2");
    assert_eq!((&some["params"], &some["evaluations"]), (&json!({"x": 7, "y": 4}), &json!(37)));
    assert_eq!(replay("s.csv", table(), "--budget 1 --strategy exhaustive")["best_ms"], 12.75);
}

#[test]
fn every_form_of_a_recording_gives_the_same_search() {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(t4("ms", 1.0).as_bytes()).unwrap();
    let expected = replay("s.csv", table(), "--budget 9");
    for (name, content) in [
        (
            "excel.csv",
            format!(
                "\u{feff}Sweep;;\r\n\r\n{}",
                table().replace(',', ";").replace('.', ",").replace('\n', "\r\n")
            )
            .into(),
        ),
        ("tabs.tsv", table().replace(',', "\t").into()),
        ("units.csv", table().replace("time_ms\n", "time_ms\n,,(ms)\n").into()),
        ("moved.csv", rearranged(|[x, y, time]| format!("{x},{time},{y}\n")).into()),
        ("more.csv", rearranged(|[x, y, time]| format!("{x},{y},{time},1{time}\n")).into()),
        ("zero.csv", table().replace(",\n", ",0\n").into()),
        ("t4.json", t4("miliseconds", 1.0).into()),
        ("ktt.json", t4("microseconds", 1000.0).into()),
        ("packed", packed.finish().unwrap()),
        ("closed.json", format!("{}}}\n}}", open_cache().trim_end_matches(',')).into()),
        ("open.json", open_cache().into()),
        (
            "torn.json",
            format!("{}\n\"13,1\": {{\"x\": 13, \"y\": 1, \"time\": 0.1", open_cache()).into(),
        ),
    ] {
        assert_eq!(replay(name, content, "--budget 9"), expected, "{name}");
    }
}

#[test]
fn a_row_that_failed_never_wins_whatever_its_time() {
    let t4 = |key: &str, value: Value| {
        let row = |x| json!({"configuration": {"x": x}, "invalidity": "correct", "times": {"runtimes": [x]}});
        let mut rows = [row(1), row(2)];
        rows[0][key] = value;
        json!({ "results": rows }).to_string()
    };
    for content in [
        "x,time_ms,status\n1,1,wrong\n2,2,ok\n",
        "x,Status,time\n1,Out of memory,1\n2,PASSED,2\n",
        "x,time_ms,status\n1,1,0\n2,2\n",
        &t4("invalidity", json!("correctness")),
        &t4("correctness", json!(0)),
        &t4("status", json!("wrong")),
    ] {
        let found = replay("recording", content, "");
        assert_eq!(found["params"], json!({"x": 2}), "{content}");
        assert_eq!(found["optimum_ms"], 2.0, "{content}");
    }
}

#[test]
fn a_bad_recording_is_refused_with_its_cause() {
    for (content, cause) in [
        ("", "expected a header"),
        ("x,time_ms\n", "no evaluation"),
        ("x,y,time_ms\n1,2,3\n4\n", "s.csv:3"),
        ("x,time_ms\n1,3 ms\n", "`3 ms` is not a plain number"),
        (&t4("ms", 1.0).replace("\"correct\"", "\"corect\""), "did you mean `correct`"),
        ("{\"results\": 3}", "expected a list"),
        (&t4("days", 1.0), "no unit of time"),
    ] {
        Project::new(&[("s.csv", content)]).run("replay s.csv").exits(2).says(cause);
    }
    Project::new(&[("s.csv", "x,time_ms\n1,\n")])
        .run("replay s.csv")
        .exits(1)
        .says("nothing succeeded");
}

#[test]
fn a_published_space_has_its_published_optimum() {
    let Some(spaces) = corpus("spaces") else { return };
    let table = std::fs::read(spaces.join("convolution_A100.csv")).unwrap();
    let all = replay("s.csv", table, "--budget 9999");
    assert_eq!((&all["best_ms"], &all["evaluations"]), (&json!(0.5536), &json!(4362)));
}

#[test]
fn each_problem_of_our_own_table_replays_like_its_t4_results() {
    let manifest = r#"[program.p]
run = ["sh", "-c", "echo '{\"time_ms\": '$(($0 * $1 + $2))'}' > t", "{T}", "{m}", "{n}"]
measurements = "t"
problems = [{ m = 1, n = 1 }, { m = 1, n = 50 }, { m = 100, n = 1 }]
timing = { repeats = 1, warmup = 0 }
tune.params.T = [3, 2]"#;
    let project = Project::new(&[("graphrun.toml", manifest)]);
    project.make("");
    project.run("replay results/p/results.csv").exits(2).says("2: m=1 n=50");
    for (number, best) in [(1, 3.0), (2, 52.0), (3, 201.0)] {
        let [table, t4] = ["csv", "t4.json"].map(|form| {
            let file = format!("results/p/results.{form}");
            project
                .run(&format!("replay {file} --prior {file} --problem {number} --json"))
                .exits(0)
                .json()
        });
        assert_eq!((&table, &table["best_ms"]), (&t4, &json!(best)));
    }
}
