//! T1 files run as they are, and tuned targets publish T4.

use serde_json::{Value, json};

use crate::support::fixture::{Project, corpus};

/// `SLIP` adds an error of 0.01 to one element.
const KERNEL: &str = "kernel void axpy(float a, global const float *x, global const int *k, global float *y, local float *stage) {
    for (int i = get_global_id(0) * WPT, n = 0; n < WPT; i++, n++) {
        stage[get_local_id(0)] = a * x[i];
        y[i] += stage[get_local_id(0)] + k[i] + (SLIP && i == 5 ? 0.01f : 0);
    }
}";

pub fn problem() -> Value {
    json!({
        "ConfigurationSpace": {
            "TuningParameters": [
                {"Name": "WG", "Type": "uint", "Values": "[2**i for i in range(3, 5)]"},
                {"Name": "WPT", "Type": "int", "Values": "[1] + list(range(2, 3))"},
                {"Name": "SLIP", "Type": "bool", "Values": "[False, True]"},
            ],
            "Conditions": [{"Parameters": ["WG"], "Expression": "WG * WPT == 16"}],
        },
        "KernelSpecification": {
            "Language": "OpenCL",
            "KernelName": "axpy",
            "KernelFile": "axpy.cl",
            "GlobalSize": {"X": "64 // WPT"},
            "LocalSize": {"X": "WG"},
            "Arguments": [
                {"Type": "float", "MemoryType": "Scalar", "FillValue": 2},
                {"Type": "float4", "MemoryType": "Vector", "Size": "max(WG)", "AccessType": "ReadOnly", "FillType": "Generator", "DataSource": "i / 2"},
                {"Type": "int32", "MemoryType": "Vector", "Size": 64, "AccessType": "ReadOnly", "FillType": "BinaryRaw", "DataSource": "k.bin"},
                {"Name": "y", "Type": "float", "MemoryType": "Vector", "Size": 64, "FillType": "Constant", "FillValue": 1},
                {"Type": "float", "MemoryType": "Local", "Size": "WG"},
            ],
            "ReferenceArguments": [{"Name": "right", "TargetName": "y", "FillType": "Generator", "DataSource": "i + 4"}],
        },
    })
}

pub fn project(problem: &Value) -> Project {
    let project = Project::new(&[("in/axpy.cl", KERNEL), ("in/p.json", &format!("{problem:#}"))]);
    project.write("in/k.bin", 3i32.to_le_bytes().repeat(64));
    project
}

#[test]
fn a_file_is_tuned_checked_and_never_stale() {
    let mut problem = problem();
    let project = project(&problem);
    assert_eq!(project.make("in/p.json").ran("build"), 4);
    assert_eq!(project.statuses("p"), ["ok", "wrong", "ok", "wrong"]);
    assert_eq!(project.array::<f32>("results/p/y.npy"), Vec::from_iter((4..68u8).map(f32::from)));
    project.make("in/p.json").executed("");

    let replayed = project.run("replay results/p/results.t4.json --json").exits(0).json();
    assert_eq!((&replayed["evaluations"], &replayed["params"]["SLIP"]), (&json!(4), &json!(false)));
    assert_eq!(
        project.run("replay results/p/results.csv --json").exits(0).json()["best_ms"],
        replayed["best_ms"]
    );

    // The error is 0.01 in an element of 9.
    for (method, threshold, status) in [
        ("SideBySideRelativeComparison", 0.002, "ok"),
        ("SideBySideComparison", 0.002, "wrong"),
        ("AbsoluteDifference", 0.02, "ok"),
    ] {
        let reference = &mut problem["KernelSpecification"]["ReferenceArguments"][0];
        (reference["ValidationMethod"], reference["ValidationThreshold"]) =
            (json!(method), json!(threshold));
        project.write("in/p.json", problem.to_string());
        assert_eq!(project.make("in/p.json").ran("build"), 0);
        assert_eq!(project.statuses("p")[1], status, "{method}");
    }
    project.write("in/k.bin", 4i32.to_le_bytes().repeat(64));
    project.run("make in/p.json").exits(1).says("wrong answer");
}

#[test]
fn sizes_and_budgets_are_read_as_kernel_tuner_reads_them() {
    let kernel = "kernel void k(global int *out, global float *noise) {
        out[0] = get_global_size(0); out[1] = get_local_size(0); out[2] = get_global_size(1); out[3] = grid_size_x + kernel_tuner;
    }";
    let mut problem = json!({
        "ConfigurationSpace": {"TuningParameters": [
            {"Name": "block_size_x", "Type": "int", "Values": "[4, 8, 16, 32]"},
            {"Name": "tile", "Type": "int", "Values": "[3]"},
        ]},
        "Search": {"Name": "brute_force", "Attributes": [{"Name": "popsize", "Value": 3}]},
        "Budget": [{"Type": "ConfigurationFraction", "BudgetValue": 0.25}],
        "KernelSpecification": {
            "Language": "OpenCL", "KernelName": "k", "KernelFile": "k.cl",
            "GlobalSizeType": "CUDA", "GlobalSize": {"X": "5"}, "LocalSize": {"X": "2"},
            "ProblemSize": [100, 2], "GridDivX": ["block_size_x", "tile"],
            "Arguments": [
                {"Name": "out", "Type": "int32", "MemoryType": "Vector", "Size": 4, "AccessType": "WriteOnly"},
                {"Name": "noise", "Type": "float", "MemoryType": "Vector", "Size": "ProblemSize[0]", "FillType": "Random", "FillValue": 40},
            ],
        },
    });
    let project = Project::new(&[("k.cl", kernel), ("p.json", &problem.to_string())]);
    project.make("p.json").says("`popsize` is not used").says("not validated");
    assert_eq!(project.statuses("p"), ["ok"]);
    assert_eq!(project.array::<i32>("results/p/out.npy"), [36, 4, 2, 10]);
    let noise = project.array::<f32>("results/p/noise.npy");
    assert!(noise.iter().all(|x| (0.0..=40.0).contains(x)) && noise.iter().any(|x| *x > 30.0));

    problem["KernelSpecification"]["GridDivX"] = json!([]);
    project.write("p.json", problem.to_string());
    project.make("p.json");
    assert_eq!(project.array::<i32>("results/p/out.npy"), [100, 4, 2, 26]);
}

#[test]
fn another_language_is_planned_and_exported_but_not_made() {
    let mut problem = problem();
    problem["KernelSpecification"]["Language"] = json!("CUDA");
    let project =
        Project::new(&[("p.json", &format!("\u{feff}{problem:#}").replace('\n', "\r\n"))]);
    let plan = json!({
        "sweeps": [{"name": "p", "permutations": 8, "valid": 4, "problems": 1}],
        "needs": [{"name": "axpy.cl", "found": false}],
    });
    assert_eq!(project.run("plan p.json --json").exits(0).json(), plan);
    assert_eq!(
        project.run("export p.json --set SLIP=false").exits(0).stdout,
        "WG,WPT,SLIP\n8,2,False\n16,1,False\n"
    );
    assert_eq!(
        project.run("export p.json --json").exits(0).json()["configurations"][3],
        json!([16, 1, true])
    );
    project.edit("p.json", "CUDA", "Vulkan");
    project.run("make p.json --device none-such").exits(2).says("written in Vulkan");
}

#[test]
fn a_bad_file_is_refused_with_its_place() {
    let many = Value::from_iter(
        (0..200).map(|i| json!({"Name": format!("p{i}"), "Values": "range(900000)"})),
    );
    for (pointer, value, cause) in [
        (
            "/ConfigurationSpace/TuningParameters/0/Values",
            json!("__import__('os')"),
            "unknown function",
        ),
        ("/ConfigurationSpace/TuningParameters/0/Values", json!("range(10**12)"), "at most"),
        ("/ConfigurationSpace/TuningParameters/0/Name", json!("a\n#b"), "macro's name"),
        ("/ConfigurationSpace/TuningParameters", many, "values between them"),
        ("/ConfigurationSpace/Conditions/0/Expression", json!("WTP > 1"), "did you mean `WPT`"),
        (
            "/ConfigurationSpace/Conditions",
            json!(vec![json!({"Expression": " ".repeat(90_000) + "1"}); 12]),
            "bytes between them",
        ),
        ("/KernelSpecification/KernelFile", json!("absent.cl"), "absent.cl is not in"),
        ("/KernelSpecification/LocalSize/X", json!("block_size_x"), "unknown name"),
        ("/KernelSpecification/Arguments/1/Size", json!("WG * 4"), "as in max(NAME)"),
        ("/KernelSpecification/Arguments/1/FillType", json!("Script"), "use BinaryRaw"),
        ("/KernelSpecification/Arguments/2/Size", json!(65), "has 256 bytes"),
        ("/KernelSpecification/ReferenceArguments/0/TargetName", json!("z"), "no Vector argument"),
    ] {
        let mut problem = problem();
        *problem.pointer_mut(pointer).unwrap() = value;
        project(&problem).run("make in/p.json").exits(2).says(cause).says("in/p.json:");
    }
    let slip = problem().to_string().replace("]}}", "],}}");
    Project::new(&[("p.json", &slip)]).run("plan p.json").exits(2).says("trailing comma");
}

#[test]
fn published_files_have_their_published_counts() {
    let Some(folder) = corpus("t1") else { return };
    let project = Project::copy_of(folder);
    let spaces = project.json("expected.json")["spaces"].as_object().unwrap().clone();
    assert!(!spaces.is_empty());
    for (file, expected) in spaces {
        let sweep = &project.run(&format!("plan {file} --json")).exits(0).json()["sweeps"][0];
        assert_eq!(
            (&sweep["permutations"], &sweep["valid"]),
            (&expected["cartesian"], &expected["valid"]),
            "{file}"
        );
    }
}

/// The keywords of JSON Schema that T4's schema uses, but for its one pattern.
fn conforms(value: &Value, schema: &Value) -> bool {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let list = |value: &Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    schema.as_object().unwrap().iter().all(|(keyword, rule)| match keyword.as_str() {
        "type" => list(rule).contains(&json!(kind)),
        "enum" => list(rule).contains(value),
        "required" => list(rule).iter().all(|key| value.get(key.as_str().unwrap()).is_some()),
        "items" => list(value).iter().all(|item| conforms(item, rule)),
        "properties" => rule
            .as_object()
            .unwrap()
            .iter()
            .all(|(key, rule)| value.get(key).is_none_or(|value| conforms(value, rule))),
        _ => true,
    })
}

#[test]
fn a_manifests_sweep_publishes_t4_for_each_problem() {
    let manifest = r#"[kernel.k]
source = "k.cl"
problems = [{ n = 8 }, { n = 16 }]
global = ["n"]
args = [{ name = "y", type = "i32", shape = ["n"], access = "out" }]
metrics = { rate = "n / time_ms" }
tune = { params = { V = ["1", "oops"] }, objective = "rate" }
"#;
    let project = Project::new(&[
        ("graphrun.toml", manifest),
        ("k.cl", "kernel void k(global int *y) { y[get_global_id(0)] = V; }"),
    ]);
    project.make("");
    let mut t4 = project.json("results/k/results.t4.json");
    let [good, bad, ..] = &t4["results"].as_array().unwrap()[..] else { panic!("{t4}") };
    assert_eq!((&good["invalidity"], &good["objectives"]), (&json!("correct"), &json!(["rate"])));
    assert_eq!((&bad["invalidity"], &bad["correctness"]), (&json!("compile"), &json!(0)));
    assert_eq!(t4["metadata"]["checked"], false);

    project.run("replay results/k/results.t4.json").exits(2).says("2: n=16");
    let second = project.run("replay results/k/results.t4.json --problem 2 --json").exits(0).json();
    assert_eq!(second["best_ms"], project.json("results/k/results.json")["trials"][2]["time_ms"]);

    let Some(path) = corpus("t1/T4-results-schema.json") else { return };
    let schema = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(conforms(&t4, &schema));
    t4["results"][0]["invalidity"] = json!("ok");
    assert!(!conforms(&t4, &schema));
}

/// A file whose kernel has `body`, and one buffer `y` that is checked against `reference`.
fn one_buffer(kind: &str, body: &str, buffer: Value, reference: Value) -> Value {
    let merged = |mut base: Value, more: Value| {
        base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        base
    };
    json!({
        "ConfigurationSpace": {"TuningParameters": [{"Name": "BODY", "Values": [body]}]},
        "KernelSpecification": {
            "Language": "OpenCL", "KernelName": "k", "KernelFile": "k.cl",
            "GlobalSize": {"X": "1"}, "LocalSize": {"X": "1"},
            "Arguments": [merged(json!({"Name": "y", "Type": kind, "MemoryType": "Vector"}), buffer)],
            "ReferenceArguments": [merged(json!({"TargetName": "y"}), reference)],
        },
    })
}

#[test]
fn a_file_is_read_as_its_own_tools_read_it() {
    let make = |kind: &str, file: &Value| {
        let kernel = format!("kernel void k(global {kind} *y) {{ BODY; }}");
        let project = Project::new(&[("k.cl", &kernel), ("p.json", &file.to_string())]);
        project.write("y.bin", 7i32.to_le_bytes().repeat(3));
        project.run("make p.json")
    };
    let raw = json!({"FillType": "BinaryRaw", "DataSource": "y.bin"});
    let loosely = json!({"FillValue": 7, "ValidationThreshold": 5});
    make("int", &one_buffer("int32", "y[2] += 0", raw.clone(), loosely.clone())).exits(0);
    make("int", &one_buffer("int32", "y[2] += 1", raw, loosely)).exits(1).says("1 of 3");

    let zero = json!({"Size": 1, "FillValue": 0});
    let relative = json!({
        "FillValue": 1e-3,
        "ValidationMethod": "SideBySideRelativeComparison",
        "ValidationThreshold": 1e-3,
    });
    make("float", &one_buffer("float", "*y = 1.05e-3f", zero.clone(), relative.clone())).exits(0);
    make("float", &one_buffer("float", "*y = 1.2e-3f", zero.clone(), relative)).exits(1);

    let mut sized = one_buffer("int32", "*y = get_global_size(0)", zero, json!({"FillValue": 12}));
    sized["KernelSpecification"]["ProblemSize"] = json!([10]);
    sized["KernelSpecification"]["LocalSize"]["X"] = json!("4");
    make("int", &sized).exits(0);
}
