//! Random structs and vectors reach a kernel in the compiler's layout, or are refused.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Map, Value, json};

use crate::support::fixture::Project;

const ELEMENTS: [(&str, &str); 8] = [
    ("i8", "char"),
    ("u8", "uchar"),
    ("i16", "short"),
    ("u16", "ushort"),
    ("i32", "int"),
    ("i64", "long"),
    ("f32", "float"),
    ("f64", "double"),
];

/// A type as the manifest and as C spell it, with a value whose numbers count up from 1.
struct Sample {
    kind: Value,
    c_type: String,
    value: Value,
    /// The way from the value to each of its numbers.
    paths: Vec<String>,
}

fn sample(random: &mut Xoshiro256PlusPlus, depth: usize, counted: &mut usize) -> Sample {
    if depth == 0 {
        let ((name, c_name), lanes) =
            (*ELEMENTS.choose(random).unwrap(), *[1, 1, 2, 3, 4, 8, 16].choose(random).unwrap());
        let numbers = Vec::from_iter((0..lanes).map(|lane| (*counted + lane) % 100 + 1));
        *counted += lanes;
        return match lanes {
            1 => Sample {
                kind: json!(name),
                c_type: c_name.into(),
                value: json!(numbers[0]),
                paths: vec![String::new()],
            },
            _ => Sample {
                kind: json!(format!("{name}x{lanes}")),
                c_type: format!("{c_name}{lanes}"),
                value: json!(numbers),
                paths: (0..lanes).map(|lane| format!(".s{lane:x}")).collect(),
            },
        };
    }
    let (mut kind, mut value, mut members, mut paths) =
        (Map::new(), Map::new(), String::new(), Vec::new());
    for name in ["a", "b", "c", "d"].into_iter().take(random.random_range(1..=4)) {
        let depth = random.random_range(0..depth);
        let field = sample(random, depth, counted);
        members += &format!("{} {name}; ", field.c_type);
        paths.extend(field.paths.iter().map(|path| format!(".{name}{path}")));
        kind.insert(name.into(), field.kind);
        value.insert(name.into(), field.value);
    }
    Sample {
        kind: kind.into(),
        c_type: format!("struct {{ {members}}}"),
        value: value.into(),
        paths,
    }
}

/// A target whose kernel copies out every number of a value, and of the last element of a buffer.
fn target(number: usize, Sample { value, paths, .. }: &Sample, kinds: [&Value; 2]) -> Value {
    json!({ "source": "k.cl", "entry": format!("k{number}"), "global": [1], "timing": { "repeats": 1 }, "args": [
        { "name": "one", "type": kinds[0], "value": value },
        { "name": "many", "type": kinds[1], "shape": [3], "fill": value },
        { "name": "y", "type": "i32", "shape": [2, paths.len()], "access": "out" },
    ] })
}

#[test]
fn layouts_agree_with_the_compiler_and_every_mismatch_is_refused() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(13);
    let samples = Vec::from_iter((0..18).map(|number| sample(&mut random, number % 3, &mut 0)));
    let (mut source, mut right, mut wrong) = (String::new(), Map::new(), Map::new());
    for (number, sample) in samples.iter().enumerate() {
        let reads = ["one", "many[2]"]
            .iter()
            .flat_map(|name| sample.paths.iter().map(move |path| format!("*y++ = {name}{path};")));
        let (c_type, reads) = (&sample.c_type, String::from_iter(reads));
        source += &format!(
            "typedef {c_type} T{number};\nkernel void k{number}(T{number} one, global const T{number} *many, global int *y) {{ {reads} }}\n"
        );
        right.insert(format!("k{number}"), target(number, sample, [&sample.kind; 2]));
        // The first number gets another kind or another size.
        let text = sample.kind.to_string();
        let (at, name) =
            ELEMENTS.iter().filter_map(|(name, _)| Some((text.find(name)?, *name))).min().unwrap();
        let others = match name {
            "f32" => ["i32", "f64"],
            "f64" => ["i64", "f32"],
            "i32" => ["f32", "i64"],
            "i64" => ["f64", "i32"],
            // A kernel without fp16 takes halves as `ushort`, so `f16` is no mismatch for these.
            "i16" | "u16" => ["f32", "i32"],
            _ => ["f16", "i32"],
        };
        for other in others {
            let kind: Value =
                format!("{}{other}{}", &text[..at], &text[at + name.len()..]).parse().unwrap();
            wrong.insert(
                format!("value-{number}-{other}"),
                target(number, sample, [&kind, &sample.kind]),
            );
            // A pointer to a single byte may address any buffer.
            if sample.kind.is_object() && sample.paths.len() > 1 {
                wrong.insert(
                    format!("buffer-{number}-{other}"),
                    target(number, sample, [&sample.kind, &kind]),
                );
            }
        }
    }
    let project = Project::new(&[
        ("k.cl", &source),
        ("graphrun.json", &json!({ "kernel": right }).to_string()),
    ]);
    project.make("");
    for (number, Sample { paths, .. }) in samples.iter().enumerate() {
        let numbers = Vec::from_iter((0..paths.len() as i32).map(|at| at % 100 + 1));
        assert_eq!(
            project.array::<i32>(&format!("results/k{number}/y.npy")),
            numbers.repeat(2),
            "k{number}"
        );
    }
    project.write("graphrun.json", json!({ "kernel": wrong }).to_string());
    let outcome = project.run("make --json -k").exits(1);
    let targets = outcome.json()["targets"].take();
    let accepted = Vec::from_iter(
        targets.as_array().unwrap().iter().filter(|target| target["status"] != "failed"),
    );
    assert!(accepted.is_empty(), "{accepted:?}\n{source}");
    outcome.executed("");
}
