//! Tensile's benchmark configs: `plan`, `make`, and the files in Tensile's own formats.

use std::collections::HashSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::fixture::{CHECKOUT, Project, files_under};

/// A size group of one small solution, but for what `fork` replaces.
fn group(fork: &str, sizes: &str) -> String {
    format!(
        "  - BenchmarkCommonParameters: [WorkGroup: [[4, 4, 1]], ThreadTile: [[2, 2]], DepthU: [4]]
    ForkParameters: [{fork}]
    BenchmarkFinalParameters: [ProblemSizes: [{sizes}]]\n"
    )
}

fn config(globals: &str, kind: &str, groups: &str) -> String {
    format!(
        "GlobalParameters: {{NumElementsToValidate: -1, {globals}}}\n\
         BenchmarkProblems:\n- - {{{kind}}}\n{groups}"
    )
}

/// A project with that config as `c.yaml`.
fn project(globals: &str, kind: &str, groups: &str) -> Project {
    Project::new(&[("c.yaml", &config(globals, kind, groups))])
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn cells(csv: &str) -> Vec<Vec<&str>> {
    csv.lines().map(|line| line.split(", ").collect()).collect()
}

#[test]
fn the_example_runs_incrementally_and_its_reports_agree() {
    let project = Project::copy_of("examples/tensile");
    let sweep =
        json!({"name": "Cijk_Ailk_Bjlk_SB_00", "permutations": 4, "valid": 4, "problems": 5});
    assert_eq!(project.run("plan --json sgemm.yaml").exits(0).json()["sweeps"], json!([sweep]));
    project.make("sgemm.yaml").says("make 20 trials").executed("4 build, 20 run, 25 validate");
    assert_eq!(project.statuses("sgemm"), ["ok"; 20]);

    let results = project.json("results/sgemm/results.json");
    let csv = project.read("results/sgemm/2_BenchmarkData/Cijk_Ailk_Bjlk_SB_00.csv");
    let logic = project.read("results/sgemm/3_LibraryLogic/example_Cijk_Ailk_Bjlk_SB.yaml");
    let (rows, header) = (cells(&csv), "GFlops, SizeI, SizeJ, SizeK, SizeL, LDD, LDC, LDA, LDB, ");
    assert!(csv.starts_with(header));
    assert_eq!(rows[0][14], "Cijk_Ailk_Bjlk_SB_MT24x40x8_GSU2_TT3_5");
    assert_eq!(rows[5][..11].join(" "), "4 200 40 1 500 200 200 200 40 0 8000000");
    let nested = logic.lines().filter_map(|line| line.strip_prefix("  - "));
    let nested = nested.map(|item| serde_json::from_str::<Value>(item).unwrap());
    let (solutions, table): (Vec<_>, Vec<_>) = nested.partition(Value::is_object);
    assert_eq!((rows.len(), table.len()), (6, 5));
    for (problem, trials) in items(&results["trials"]).chunks(4).enumerate() {
        let number = |name: &str| trials[0]["problem"][name].as_u64().unwrap();
        let speeds: Vec<f64> =
            rows[problem + 1][13..].iter().map(|cell| cell.parse().unwrap()).collect();
        for (trial, speed) in trials.iter().zip(&speeds) {
            assert_eq!(trial["validated"], number("m") * number("n") * number("batch"));
            assert_eq!(items(&trial["samples_ms"]).len() < 5, trial["cut_short"] == true);
            assert!((trial["metrics"]["GFLOP/s"].as_f64().unwrap() - speed).abs() < 1e-6);
        }
        let best = &results["best"][problem]["params"];
        let column = trials.iter().position(|trial| trial["params"] == *best).unwrap();
        assert!(speeds.iter().all(|speed| *speed <= speeds[column]));
        let [index, speed] = items(&table[problem][1]) else { panic!("{logic}") };
        assert_eq!(
            solutions[index.as_u64().unwrap() as usize]["SolutionNameMin"],
            rows[0][13 + column]
        );
        assert_eq!(*speed, speeds[column]);
    }

    project.make("sgemm.yaml").executed("");
    project.edit("sgemm.yaml", "[4, 4]]", "[4, 4], [2, 1]]");
    project.make("sgemm.yaml").executed("2 build, 10 run, 10 validate");
    project.edit("sgemm.yaml", "- Exact:", "- Exact: [9, 8, 1, 7]\n            - Exact:");
    project.make("sgemm.yaml").executed("6 run, 7 validate");
    project.make("sgemm.yaml --remeasure").executed("36 run");
    project.make("sgemm.yaml --set NumElementsToValidate=10").executed("42 validate");
}

#[test]
fn each_parameter_changes_the_program_and_not_the_answer() {
    let forks = [
        "",
        "WorkGroup: [[8, 2, 1]]",
        "WorkGroup: [[4, 4, 2]]",
        "ThreadTile: [[3, 5]]",
        "DepthU: [-5]",
        "VectorWidth: [1], GlobalReadVectorWidth: [2]",
        "GlobalReadVectorWidth: [1]",
        "GlobalSplitU: [3]",
        "PrefetchGlobalRead: [0]",
        "PrefetchLocalRead: [0]",
        "EdgeType: [ShiftPtr]",
        "LoopTail: [False]",
        "WorkGroupMapping: [-2]",
        "LdsPadA: [2]",
        "LdsPadB: [2]",
    ];
    let groups: String = forks.iter().map(|fork| group(fork, "Exact: [37, 29, 44]")).collect();
    let project = project("", "DataType: d", &groups);
    project.make("c.yaml").executed("15 build, 15 run, 16 validate");
    for trial in items(&project.json("results/c/results.json")["trials"]) {
        assert_eq!((&trial["validated"], &trial["worst_error"]), (&json!(37 * 29), &json!(0.0)));
    }
    // A macro that the kernel ignored would give another build, but the same preprocessed text.
    let mut texts = HashSet::new();
    for (program, fork) in
        items(&project.json("results/c/provenance.json")["programs"]).iter().zip(forks)
    {
        let defines = program["defines"].as_object().unwrap().iter();
        let defines = defines.map(|(name, value)| format!("-D{name}={}", value.as_str().unwrap()));
        let mut preprocessor = Command::new("cc");
        preprocessor.args(["-E", "-P", "-xc", "kernels/cl/gemm.cl"]).current_dir(CHECKOUT);
        let output = preprocessor.args(defines).output().unwrap();
        assert!(output.status.success() && texts.insert(output.stdout), "{fork}");
    }
    assert_eq!(texts.len(), forks.len());
}

#[test]
fn parameters_without_effect_are_named_once_and_share_their_nodes() {
    let fork = "StaggerU: [0, 32], BufferLod: [0, 1], KernelLanguage: [Assembly, Source]";
    let groups = group(fork, "Exact: [9, 9, 9]").repeat(2);
    let project =
        project("ForceRedoLibraryLogic: 1, ForceRedoLibraryClient: 1", "DataType: s", &groups);
    assert_eq!(project.run("plan --json c.yaml").json()["sweeps"][1]["permutations"], 8);
    let made = project.make("c.yaml").executed("1 build, 1 run, 2 validate");
    for said in [
        "c.yaml:5: the parameter `BufferLod` is unknown and has no effect; did you mean `BufferLoad`?",
        "parameters with no effect here: KernelLanguage, StaggerU",
        "--remeasure takes their place",
    ] {
        assert_eq!(made.stderr.matches(said).count(), 1, "{}", made.stderr);
    }
    assert_eq!(project.statuses("c"), ["ok"; 16]);

    // Nor do they use up a budget.
    project.edit("c.yaml", "StaggerU", "GlobalSplitU: [1, 2, 3], StaggerU");
    project.make("c.yaml --budget 2 --strategy exhaustive").executed("1 build, 1 run, 1 validate");
    let trials = project.json("results/c/results.json")["trials"].take();
    assert_eq!(
        trials.as_array().unwrap().iter().filter(|trial| trial["same_as"].is_null()).count(),
        4
    );
}

#[test]
fn what_cannot_run_is_skipped_with_its_reason() {
    let fork = "AssertFree0ElementMultiple: [2], VectorWidth: [2, 4]";
    let sizes = "Exact: [8, 3, 5], Exact: [7, 3, 5], Exact: [4294967296, 4294967296, 4294967296], \
                 Exact: {sizes: [8, 3, 5], stridesD: [1, 4]}";
    let groups =
        group(fork, sizes) + &group("ThreadTile: [[16, 16]], DepthU: [4096]", "Exact: [8, 3, 5]");
    let project = project("CSVExportWinner: True", "DataType: d", &groups);
    project
        .make("c.yaml")
        .says("4 problems have no winner")
        .says("skipped: VectorWidth does not divide");
    let results = project.json("results/c/results.json");
    let trials = items(&results["trials"]);
    assert_eq!(project.statuses("c"), [&["ok"][..], &["skipped"; 8]].concat());
    for (trial, reason) in [
        (1, "VectorWidth does not divide the ThreadTile"),
        (2, "AssertFree0ElementMultiple is 2, and the problem has 7"),
        (4, "the device's largest buffer"),
        (6, "strides of D"),
        (8, "local memory"),
    ] {
        assert!(trials[trial]["log"].as_str().unwrap().contains(reason), "{}", trials[trial]);
    }
    assert_eq!(items(&results["best"]).len(), 1);
    let csv = project.read("results/c/2_BenchmarkData/Cij_Aik_Bjk_DB_00_CSVWinner.csv");
    let rows = cells(&csv);
    assert_eq!(
        rows[0][9..14],
        ["WinnerGFlops", "WinnerTimeUS", "WinnerIdx", "WinnerName", "TotalFlops"]
    );
    assert_eq!((rows[1][9], rows[1][11], rows[1][12]), (rows[1][16], "0", rows[0][16]));
    assert_eq!(rows[2][16..], ["-1"]);
}

#[test]
fn global_parameters_set_the_data_the_timing_and_the_exit() {
    let sizes =
        "Exact: [20, 10, 2, 6, 24, 24, 32, 16], Range: [[0, 1, 1], [0, 1, 1], [1], [0, 1, 1]]";
    let kind = "DataType: h, HighPrecisionAccumulate: True, Batched: True, TransposeA: True";
    let globals = "SyncsPerBenchmark: 3, NumBenchmarks: 2, EnqueuesPerSync: 2, BufferOffsetA: 3";
    let project = project(globals, kind, &group("", sizes));
    let last = || project.json("results/c/results.json")["trials"][8].clone();
    let csv = || project.read("results/c/2_BenchmarkData/Cijk_Alik_Bjlk_HHS_BH_00.csv");
    project.make("c.yaml --set CEqualD=True --set KernelTime=True");
    assert_eq!(project.statuses("c"), ["ok"; 9]);
    assert_eq!((items(&last()["samples_ms"]).len(), &last()["validated"]), (6, &json!(400)));
    assert_eq!(csv().lines().count(), 1 + 2 * 9);
    project.make("c.yaml --set NumElementsToValidate=0").says("not validated");
    project.make("c.yaml --set DataInitTypeC=4 --set DataInitTypeBeta=0");
    assert_eq!(project.statuses("c"), ["ok"; 9]);

    // NaN never passes, so with NaN in A the problems that have a term fail.
    let spoilt = |more: &str| project.run(&format!("make c.yaml --set DataInitTypeA=4 {more}"));
    let failed = spoilt("--set ValidationMaxToPrint=0").exits(1).says("2 of 9 trials failed");
    assert!(!failed.stderr.contains("got NaN") && !project.path("results/c").exists());
    let stopped = spoilt("--set ExitOnFails=2 --remeasure").exits(1).says("got NaN");
    assert!(!stopped.stderr.contains("20x10x2x6"));
    spoilt("--set ExitOnFails=0").exits(0);
    assert_eq!((&last()["status"], csv().ends_with(", -1\n")), (&json!("wrong"), true));
    project.run("plan c.yaml --set NumWarmup=1").exits(2).says("did you mean `NumWarmups`?");
    project.run("plan c.yaml --set ExitOnFails=7").exits(2).says("--set: ExitOnFails must be");
}

#[test]
fn a_program_is_loaded_and_specialised_only_once() {
    let project = project("", "DataType: s", &group("LdsPadA: [0, 1]", "Range: [[1, 20]]"));
    project
        .make("c.yaml -j 1 --no-audit --trace trace.json")
        .executed("2 build, 40 run, 60 validate");
    let trace = project.read("trace.json");
    assert!(trace.matches("\"launch\"").count() == 40 && !trace.contains("\"load"), "{trace}");
    // Nor will a later run compile: the stored binaries have PoCL's code for this work-group size.
    let blobs = files_under(&project.store().join("blobs"));
    let is_specialised = |blob: &&Vec<u8>| String::from_utf8_lossy(blob).contains("/gemm/16-1-1");
    assert_eq!(blobs.values().filter(is_specialised).count(), 2);
}

#[test]
fn unsupported_features_are_refused_with_their_line() {
    for (globals, kind, line, feature) in [
        ("", "DataType: q", 3, "the types are s, d"),
        ("", "DataType: h, DestDataType: 7", 3, "bfloat16"),
        ("", "DataType: h, DataTypeA: f8", 3, "DataTypeA"),
        ("", "DataType: s, DestDataType: d", 3, "not supported together"),
        ("", "DataType: s, Activation: True", 3, "Activation"),
        (
            "",
            "DataType: s, OperationType: TensorContraction, NumIndicesC: 4",
            3,
            "index 3 must be in",
        ),
        ("", "DataType: s, OperationType: ConvolutionBackwardWeights", 3, "ConvolutionForward"),
        ("", "DataType: s, ZeroPadA: [[2, 0, 1, 1]]", 3, "[free, bound, start, end]"),
        ("MinimumRequiredVersion: 4.100.0", "DataType: s", 1, "MinimumRequiredVersion 4.100.0"),
    ] {
        let project = project(globals, kind, "");
        for command in ["plan c.yaml", "make c.yaml"] {
            project.run(command).exits(2).says(&format!("c.yaml:{line}:")).says(feature);
        }
    }
}

#[test]
fn a_vast_config_is_planned_at_once_and_runs_on_a_budget() {
    let values = format!("{:?}", Vec::from_iter(0..1000));
    let fork = format!(
        "LdsPadA: [0, 1], StaggerU: {values}, StaggerUStride: {values}, InnerUnroll: {values}"
    );
    let project = project("", "DataType: s", &group(&fork, "Exact: [9, 9, 9]"));
    assert_eq!(project.run("plan --json c.yaml").json()["sweeps"][0]["valid"], 2_000_000_000);
    project.run("make c.yaml").exits(2).says("2000000000 trials, and the limit").says("--budget");
    project
        .make("c.yaml --budget 1")
        .says("2000000000 trials")
        .executed("1 build, 1 run, 2 validate");

    project.edit(
        "c.yaml",
        "Exact: [9, 9, 9]",
        "Range: [[1, 1000000], [1, 1000000], [1, 0, 1, 56]]",
    );
    assert_eq!(
        project.run("plan --json c.yaml").json()["sweeps"][0]["problems"],
        12_000_000_000_000u64
    );
    project.run("make c.yaml --budget 1").exits(2).says("give its Ranges larger steps");
}

#[test]
fn a_config_gives_the_same_however_it_was_saved() {
    let clean = config("", "DataType: s", &group("", "Exact: [9, 9, 9]")) + "LibraryLogic:\n";
    let project = Project::new(&[("c.yaml", &clean)]);
    project.make("c.yaml");
    let saved =
        format!("\u{feff}# Größe 行列\n{clean}").replace("]]]\n", "]]]#é\n").replace('\n', "\r\n");
    let utf16: Vec<_> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let reports = |target: &str| {
        let mut files = files_under(&project.path(&format!("results/{target}")));
        files.retain(|name, _| name.contains('/'));
        files
    };
    assert_eq!(reports("c").len(), 3);
    for (stem, bytes) in [("réglage à 2", saved.into_bytes()), ("wide", utf16)] {
        project.write(&format!("my configs/{stem}.YML"), bytes);
        project.make(&format!("'my configs/{stem}.YML'")).executed("");
        assert_eq!(reports(stem), reports("c"));
    }
}

#[test]
fn a_macro_tile_is_at_most_64_times_as_long_as_wide_by_default() {
    let valid = |fork: &str| {
        let fork = format!("WorkGroup: [[64, 1, 1], [128, 1, 1]], ThreadTile: [[1, 1]]{fork}");
        let project =
            project("", "OperationType: GEMM, DataType: s", &group(&fork, "Exact: [8, 8, 8]"));
        project.run("plan c.yaml --json").exits(0).json()["sweeps"][0]["valid"].clone()
    };
    assert_eq!([valid(""), valid(", MacroTileShapeMax: [128]")], [1, 2]);
}

#[test]
fn merged_rows_keep_the_best_time() {
    let globals = "NumBenchmarks: 5, SyncsPerBenchmark: 1, CSVMergeSameProblemID: true, CSVExportWinner: true";
    let project =
        project(globals, "OperationType: GEMM, DataType: s", &group("", "Exact: [64, 64, 64]"));
    project.make("c.yaml");
    let samples = project.json("results/c/results.json")["trials"][0]["samples_ms"].clone();
    let samples = samples.as_array().unwrap().iter().map(|sample| sample.as_f64().unwrap());
    let best = format!(", {:.3}, ", 1e3 * samples.fold(f64::MAX, f64::min));
    let files = files_under(&project.path("results/c/2_BenchmarkData"));
    let csv = files.iter().find(|(name, _)| name.ends_with(".csv")).unwrap().1;
    let csv = String::from_utf8_lossy(csv);
    assert!(csv.lines().count() == 2 && csv.contains(&best), "{best} {csv}");
}
