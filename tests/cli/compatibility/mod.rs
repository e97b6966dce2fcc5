//! Scripts and manifests that follow the manual of release 0.1.0 keep working. The lists and the
//! pack in `tests/release-0.1.0` come from that release's binary, so they must never be written anew.

mod stored;

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use serde_json::Value;

use crate::support::fixture::{BINARY, CHECKOUT, Outcome, Project, not_run};

const RELEASE: &str = "tests/release-0.1.0";

fn released_project() -> Project {
    Project::copy_of(Path::new(RELEASE).join("project"))
}

/// The lines of one of the release's lists, without comments and empty lines.
fn released_list(name: &str) -> Vec<String> {
    let text = fs::read_to_string(Path::new(CHECKOUT).join(RELEASE).join(name)).unwrap();
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(String::from).collect()
}

#[track_caller]
fn assert_none_lost(lost: &[String]) {
    assert!(lost.is_empty(), "release 0.1.0 had these:\n{}", lost.join("\n"));
}

#[test]
fn every_released_command_and_flag_is_accepted() {
    let (project, mut lost) = (Project::new(&[]), Vec::new());
    for line in released_list("commands.txt") {
        let (command, arguments) = line["graphrun".len()..].split_once(": ").unwrap();
        for argument in arguments.split(", ") {
            // The arguments before `--help` are checked, but the command does not run.
            if project.run(&format!("{command} {argument} --help")).status != Some(0) {
                lost.push(format!("graphrun{command} {argument}"));
            }
        }
    }
    assert_none_lost(&lost);
}

/// Collects the keys that a JSON schema allows, and the words that they take. A key that takes any
/// string gets the word `*`.
struct SchemaKeys<'a> {
    root: &'a Value,
    keys: BTreeSet<String>,
    /// The definitions that are being walked, since a definition may refer to itself.
    entered: Vec<&'a str>,
}

impl<'a> SchemaKeys<'a> {
    fn walk(&mut self, schema: &'a Value, path: &str) {
        // A string with a pattern is a matrix's placeholder, which stands in for no word.
        if !schema.is_object() || schema["pattern"].is_string() {
            return;
        }
        if let Some(name) = schema["$ref"].as_str().filter(|name| !self.entered.contains(name)) {
            self.entered.push(name);
            self.walk(self.root.pointer(&name[1..]).unwrap(), path);
            self.entered.pop();
        }
        let list = |key: &str| schema[key].as_array().into_iter().flatten();
        for alternative in ["allOf", "anyOf", "oneOf"].into_iter().flat_map(list) {
            self.walk(alternative, path);
        }
        let mut words =
            Vec::from_iter(list("enum").chain([&schema["const"]]).filter_map(Value::as_str));
        if words.is_empty() && list("type").chain([&schema["type"]]).any(|kind| kind == "string") {
            words.push("*");
        }
        self.keys.extend(words.iter().map(|word| format!("{path} = {word}")));
        for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
            self.keys.insert(format!("{path}.{key}"));
            self.walk(inner, &format!("{path}.{key}"));
        }
        self.walk(&schema["additionalProperties"], &format!("{path}.*"));
        self.walk(&schema["items"], &format!("{path}[]"));
    }
}

#[test]
fn every_released_manifest_key_is_in_the_schema() {
    let root = Project::new(&[]).run("generate schema").exits(0).json();
    let mut found = SchemaKeys { root: &root, keys: BTreeSet::new(), entered: Vec::new() };
    found.walk(&root, "");
    let takes_any_word = |line: &str| {
        line.split_once(" = ").is_some_and(|(key, _)| found.keys.contains(&format!("{key} = *")))
    };
    let mut lost = released_list("manifest-keys.txt");
    lost.retain(|line| !found.keys.contains(line) && !takes_any_word(line));
    assert_none_lost(&lost);
}

/// Collects the path of every value in a JSON document, both alone and with the value's type.
fn collect_keys(value: &Value, path: &str, keys: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(members) => {
            members
                .iter()
                .for_each(|(key, inner)| collect_keys(inner, &format!("{path}.{key}"), keys));
            "object"
        }
        Value::Array(items) => {
            items.iter().for_each(|item| collect_keys(item, &format!("{path}[]"), keys));
            "list"
        }
        Value::String(_) => "string",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    keys.extend([path.into(), format!("{path}: {kind}")]);
}

#[test]
fn every_released_json_key_is_written() {
    let mut project = released_project();
    let folder = Path::new(BINARY).parent().unwrap().display();
    project.env.insert("PATH".into(), format!("{folder}:{}", env::var("PATH").unwrap()));
    let (lines, mut lost) = (released_list("json-keys.txt"), Vec::new());
    for section in lines.chunk_by(|_, next| !next.starts_with("$ ")) {
        let command = &section[0][2..];
        let outcome = Outcome::from(project.program("sh").args(["-c", command]).output().unwrap());
        let document = serde_json::from_str(&outcome.stdout)
            .unwrap_or_else(|error| panic!("{command}: {error}\n{}", outcome.stderr));
        let mut keys = BTreeSet::new();
        collect_keys(&document, "", &mut keys);
        let missing = section[1..].iter().filter(|&key| !keys.contains(key));
        lost.extend(missing.map(|key| format!("{command}: {key}")));
    }
    assert_none_lost(&lost);
}

#[test]
fn a_released_pack_opens_whole() {
    let project = released_project();
    let pack = fs::read(Path::new(CHECKOUT).join(RELEASE).join("ramp.pack")).unwrap();
    project.write("ramp.pack", &pack);
    let made = project.make("ramp --set SLIP=0 --pack ramp.pack");
    assert_eq!(project.statuses("ramp"), ["ok"]);

    // A pack names its device in plain text.
    let device = &project.json("results/ramp/results.json")["device"];
    let is_named = |key| String::from_utf8_lossy(&pack).contains(device[key].as_str().unwrap());
    if ["name", "platform", "driver"].into_iter().all(is_named) {
        assert!(!made.stderr.contains("warning"), "{}", made.stderr);
        assert_eq!(made.ran("build"), 0);
    } else {
        // This warning comes only after the whole pack was checked and decoded.
        made.says("ramp.pack: it was built for the");
        not_run::<()>("the pack was read, but its program is for another device");
    }
}
