//! `dispatch.h`: the winners as C data, with a function that finds a tuned problem's.

use std::fmt::Write;

use graphrun_cache::Digest;
use graphrun_kernels::{ShippedLaunch, ShippedWinner, ShippedWinners};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value};

use crate::results::c_text::{array, fill, identifier, literal, remark};

/// `sources` has the file name of each source's text.
pub fn header(
    target: &str,
    shipped: &ShippedWinners,
    sources: &IndexMap<Vec<u8>, String>,
) -> String {
    let prefix = identifier(target).to_lowercase();
    let variables = Variable::all(&shipped.winners);
    let (mut data, mut rows, mut tests) = (String::new(), String::new(), String::new());
    for (number, text) in sources.keys().enumerate() {
        data += &array(&format!("{prefix}_source_{number}"), text);
    }
    for (number, winner) in shipped.winners.iter().enumerate() {
        let (name, mut launches) = (format!("{prefix}_launches_{number}"), String::new());
        for (position, launch) in winner.launches.iter().enumerate() {
            let source = sources.values().position(|file| *file == launch.source).unwrap_or(0);
            let args =
                String::from_iter(launch.args.iter().map(|arg| argument(arg, winner) + ", "));
            let _ = writeln!(
                data,
                "static const {prefix}_argument {name}_{position}[] = {{{args}{{0, 0, 0, 0}}}};"
            );
            let _ = writeln!(
                launches,
                "    {{(const char *){prefix}_source_{source}, {}, {name}_{position}}},",
                fields(launch)
            );
        }
        let _ = writeln!(data, "static const {prefix}_launch {name}[] = {{\n{launches}}};");
        let texts = [
            winner.sweep.clone().unwrap_or_default(),
            describe(&winner.problem),
            describe(&winner.params),
        ];
        let texts = texts.map(|text| literal(&text)).join(", ");
        let sizes = variables.iter().filter(|variable| !variable.is_text());
        let sizes =
            String::from_iter(sizes.map(|variable| format!("{:?}, ", variable.number(number))));
        let _ = writeln!(rows, "    {{{texts}, {{{sizes}0}}, {}, {name}}},", winner.launches.len());
        let test =
            String::from_iter(variables.iter().map(|variable| variable.test(number) + " && "));
        let _ = writeln!(tests, "    if ({test}1) return &{prefix}_winners[{number}];");
    }
    let parameters = Vec::from_iter(variables.iter().map(Variable::parameter)).join(", ");
    let mut fields = vec![
        ("PREFIX", prefix),
        ("DEVICE", remark(&shipped.device)),
        ("COUNT", variables.iter().filter(|variable| !variable.is_text()).count().to_string()),
        ("PARAMETERS", if variables.is_empty() { "void".into() } else { parameters }),
        ("TESTS", tests),
        ("ROWS", rows),
        ("DATA", data),
    ];
    // Two different headers of one name then fail to compile together, and neither is silently dropped.
    fields.push(("DIGEST", format!("{:.16}", Digest::of_value(&fields))));
    fill(include_str!("dispatch.h.in"), &fields)
}

/// A parameter of `NAME_pick`, with its value in each winner's problem.
struct Variable {
    name: String,
    values: Vec<Value>,
}

impl Variable {
    /// The variables in which the problems differ, and the sweep if problems occur in several.
    fn all(winners: &[ShippedWinner]) -> Vec<Self> {
        let names =
            IndexSet::<_>::from_iter(winners.iter().flat_map(|winner| winner.problem.keys()));
        let values = |name| {
            Vec::from_iter(
                winners.iter().map(|winner| winner.problem.get(name).cloned().unwrap_or_default()),
            )
        };
        let mut all = Vec::from_iter(names.into_iter().map(|name| (&**name, values(name))));
        all.push(("sweep", winners.iter().map(|winner| winner.sweep.clone().into()).collect()));
        all.retain(|(_, values)| values.iter().any(|value| *value != values[0]));
        all.into_iter()
            .enumerate()
            .map(|(at, (name, values))| Self { name: format!("{}_{at}", identifier(name)), values })
            .collect()
    }

    fn is_text(&self) -> bool {
        self.values.iter().any(|value| value.is_string() || value.is_array())
    }

    /// A variable that a problem lacks is 0 there.
    fn number(&self, winner: usize) -> f64 {
        let value = &self.values[winner];
        value.as_f64().or(value.as_bool().map(f64::from)).unwrap_or(0.0)
    }

    fn parameter(&self) -> String {
        format!("{}{}", if self.is_text() { "const char *" } else { "double " }, self.name)
    }

    fn test(&self, winner: usize) -> String {
        match self.is_text() {
            true => {
                format!("{0} && !strcmp({0}, {1})", self.name, literal(text(&self.values[winner])))
            }
            false => format!("{} == {:?}", self.name, self.number(winner)),
        }
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn describe(table: &Map<String, Value>) -> String {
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
        (Some(name), _) => {
            let buffer = &winner.buffers[name];
            let first = literal(buffer["starts_as"].as_str().unwrap_or(name));
            format!("{{{}, {}, 0, {first}}}", literal(name), buffer["bytes"])
        }
        (_, Some(hex)) => {
            let bytes = String::from_iter(
                (0..hex.len()).step_by(2).map(|at| format!("\\x{}", &hex[at..at + 2])),
            );
            format!("{{0, {}, \"{bytes}\", 0}}", hex.len() / 2)
        }
        _ => format!("{{0, {}, 0, 0}}", argument["local_bytes"].as_u64().unwrap_or(0)),
    }
}
