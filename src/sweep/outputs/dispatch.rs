//! `dispatch.h`: the winners as C data, with a function that picks one by the problem's size.

use std::fmt::Write;

use graphrun_kernels::{ShippedLaunch, ShippedWinner, ShippedWinners};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value};

/// `sources` has the file name of each source's text.
pub fn header(
    target: &str,
    shipped: &ShippedWinners,
    sources: &IndexMap<Vec<u8>, String>,
) -> String {
    let prefix = identifier(target).to_lowercase();
    let sizes = size_names(&shipped.winners);
    let (mut data, mut rows) = (String::new(), String::new());
    for (number, text) in sources.keys().enumerate() {
        let lines = String::from_iter(
            text.split_inclusive(|byte| *byte == b'\n')
                .map(|line| format!("\n    {}", literal(line))),
        );
        let _ = writeln!(data, "static const char {prefix}_source_{number}[] = \"\"{lines};");
    }
    for (number, winner) in shipped.winners.iter().enumerate() {
        let (name, mut launches) = (format!("{prefix}_launches_{number}"), String::new());
        for (position, launch) in winner.launches.iter().enumerate() {
            let source = sources.values().position(|file| *file == launch.source).unwrap_or(0);
            let args =
                String::from_iter(launch.args.iter().map(|arg| argument(arg, winner) + ", "));
            let _ = writeln!(
                data,
                "static const {prefix}_argument {name}_{position}[] = {{{args}{{0, 0, 0}}}};"
            );
            let _ = writeln!(
                launches,
                "    {{{prefix}_source_{source}, {}, {name}_{position}}},",
                fields(launch)
            );
        }
        let _ = writeln!(data, "static const {prefix}_launch {name}[] = {{\n{launches}}};");
        let size = |name: &&str| {
            format!(
                "{:?}, ",
                winner.problem.get(*name).and_then(|value| value.as_f64()).unwrap_or(0.0)
            )
        };
        let texts = [
            winner.sweep.clone().unwrap_or_default(),
            describe(&winner.problem),
            describe(&winner.params),
        ];
        let texts = texts.map(|text| literal(&text)).join(", ");
        let sizes = String::from_iter(sizes.iter().map(size));
        let _ = writeln!(rows, "    {{{texts}, {{{sizes}0}}, {}, {name}}},", winner.launches.len());
    }
    let names = Vec::from_iter(
        sizes.iter().enumerate().map(|(at, name)| format!("{}_{at}", identifier(name))),
    );
    let parameters = Vec::from_iter(names.iter().map(|name| format!("double {name}"))).join(", ");
    let fields = [
        ("GUARD", prefix.to_uppercase()),
        ("PREFIX", prefix),
        ("COUNT", sizes.len().to_string()),
        ("PARAMETERS", if names.is_empty() { "void".into() } else { parameters }),
        ("ARGUMENTS", names.iter().map(|name| format!("{name}, ")).collect()),
        ("ROWS", rows),
        ("DATA", data),
    ];
    // Every other part of the template names a field, so the user's text is never searched for one.
    let part = |(at, part): (usize, &'static str)| {
        fields.iter().find(|(name, _)| at % 2 == 1 && *name == part).map_or(part, |(_, text)| text)
    };
    include_str!("dispatch.h.in").split('@').enumerate().map(part).collect()
}

/// The variables that are numbers, and in which the problems differ.
fn size_names(winners: &[ShippedWinner]) -> IndexSet<&str> {
    let mut names = IndexSet::from_iter(
        winners.iter().flat_map(|winner| winner.problem.keys()).map(String::as_str),
    );
    names.retain(|name: &&str| {
        let mut values =
            winners.iter().map(|winner| winner.problem.get(*name).and_then(|value| value.as_f64()));
        let first = values.next().flatten();
        values.any(|value| value != first)
    });
    names
}

fn describe(table: &Map<String, Value>) -> String {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    Vec::from_iter(table.iter().map(|(name, value)| format!("{name}={}", text(value)))).join(" ")
}

fn fields(launch: &ShippedLaunch) -> String {
    let ShippedLaunch { entry, options, global, local, shared_bytes, cluster, .. } = launch;
    let sides = |sizes: Option<&Vec<usize>>| {
        let side = |axis| sizes.map_or(0, |sizes| sizes.get(axis).copied().unwrap_or(1));
        format!("{{{}, {}, {}}}", side(0), side(1), side(2))
    };
    let defines = launch
        .defines()
        .map(|(name, value)| format!("#define {name} {}\n", value.replace('\n', " ")));
    let texts = [entry.clone(), options.join(" "), defines.collect()].map(|text| literal(&text));
    let sides = [Some(global), local.as_ref(), cluster.as_ref()].map(sides).join(", ");
    format!(
        "{}, {}, {sides}, {}, {}",
        texts.join(", "),
        global.len(),
        shared_bytes.unwrap_or(0),
        launch.args.len()
    )
}

fn argument(argument: &Value, winner: &ShippedWinner) -> String {
    match (argument["buffer"].as_str(), argument["hex"].as_str()) {
        (Some(name), _) => format!("{{{}, {}, 0}}", literal(name), winner.buffers[name]["bytes"]),
        (_, Some(hex)) => {
            let bytes = String::from_iter(
                (0..hex.len()).step_by(2).map(|at| format!("\\x{}", &hex[at..at + 2])),
            );
            format!("{{0, {}, \"{bytes}\"}}", hex.len() / 2)
        }
        _ => format!("{{0, {}, 0}}", argument["local_bytes"].as_u64().unwrap_or(0)),
    }
}

fn identifier(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("k{name}") }
}

/// A C string with any text in it. A question mark is escaped, since two could start a trigraph.
fn literal(text: impl AsRef<[u8]>) -> String {
    let escaped = text.as_ref().iter().map(|&byte| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", byte as char),
        b'\n' => "\\n".into(),
        b' '..=b'~' => (byte as char).into(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", String::from_iter(escaped))
}
