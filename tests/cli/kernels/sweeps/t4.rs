//! The T4 file has all that KTT's loader reads, and is as reproducible as the other results.

use crate::support::samples::{MANIFEST, sweep};

#[test]
fn every_row_has_the_keys_and_words_that_ktt_reads() {
    let body = "#if V == 2\nsyntax error\n#elif V == 3\nwhile (y[i] == i) {}\n#endif";
    let project = sweep(body, "[1, 2, 3, 4]");
    project.edit(MANIFEST, "timeout = 3", "timeout = 2\nlocal = ['1 << 20 if V == 4 else 4']");
    project.edit(MANIFEST, "[kernel.k.tune]", "metrics.rate = '1 / time_ms'\n[kernel.k.tune]");
    project.make("");
    assert_eq!(project.statuses("k"), ["ok", "compile", "timeout", "skipped"]);

    let t4 = project.json("results/k/results.t4.json");
    for key in ["compute_api", "platform", "device", "timestamp", "timeunit"] {
        assert!(t4["metadata"][key].is_string(), "{key}");
    }
    let rows = t4["results"].as_array().unwrap();
    for (row, invalidity) in rows.iter().zip(["correct", "compile", "runtime", "runtime"]) {
        assert_eq!(row["invalidity"], invalidity);
        assert!(row["timestamp"].is_string() && row["times"]["runtimes"][0].is_number(), "{row}");
        for key in ["compilation_time", "compilation", "framework", "validation"] {
            assert!(row["times"][key].is_number(), "{key} of {row}");
        }
        let was_compiled = row["times"]["compilation_time"].as_f64() > Some(0.0);
        assert_eq!(was_compiled, row["status"] != "skipped", "{row}");
    }
    assert_eq!(rows[0]["measurements"][1]["type"], "Double");
    let replayed = project.run("replay results/k/results.t4.json --json").exits(0).json();
    assert_eq!(replayed["configurations"], 3);

    let first = project.read("results/k/results.t4.json");
    for folder in ["results", ".graphrun"] {
        std::fs::remove_dir_all(project.path(folder)).unwrap();
    }
    project.make("").executed("");
    assert_eq!(project.read("results/k/results.t4.json"), first);
}
