//! The manifest's JSON Schema, for editors.

use std::collections::BTreeSet;

use schemars::Schema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::schema::Manifest;

const TARGETS: [&str; 4] = ["FetchTable", "KernelTable", "ProgramTable", "StepTable"];

/// The schema of a manifest whose targets are written out. It uses draft 7, the latest that editors'
/// TOML plug-ins read.
fn derived() -> Schema {
    SchemaSettings::draft07().into_generator().into_root_schema_for::<Manifest>()
}

/// The keys of all kinds of target.
pub fn target_keys() -> BTreeSet<String> {
    let schema = derived().to_value();
    let keys = TARGETS.map(|table| schema["definitions"][table]["properties"].as_object());
    keys.into_iter().flatten().flat_map(Map::keys).cloned().collect()
}

/// The schema of a manifest as it may be written.
pub fn json_schema() -> Value {
    let mut schema = derived().to_value();
    let tables = schema["definitions"].as_object_mut().into_iter().flat_map(Map::values_mut);
    let keys = tables.filter_map(|table| table.get_mut("properties")?.as_object_mut());
    keys.flat_map(Map::values_mut).for_each(allow_placeholder);

    // A step's command may come from what it extends.
    let step = &mut schema["definitions"]["StepTable"];
    step["required"] = json!([]);
    let has_command = json!([{ "required": ["run"] }, { "required": ["extends"] }]);
    let [.., step] = TARGETS.map(reference);
    schema["properties"]["step"]["additionalProperties"] =
        json!({ "allOf": [step], "anyOf": has_command });
    schema["properties"]["template"]["additionalProperties"] =
        json!({ "anyOf": TARGETS.map(reference) });
    schema["properties"]["library"] = json!({ "description": "The earlier name of `registry`.", "allOf": [reference("RegistryTable")] });
    schema
}

fn reference(table: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{table}") })
}

/// Lets a key that takes a number, a boolean or one of a few words take a matrix's value too.
fn allow_placeholder(key: &mut Value) {
    let placeholder = json!({ "type": "string", "pattern": r"\{\w+\}" });
    let kind = key["type"].get(0).unwrap_or(&key["type"]).as_str();
    if matches!(kind, Some("integer" | "number" | "boolean")) {
        let description = key.as_object_mut().and_then(|key| key.shift_remove("description"));
        *key = json!({ "anyOf": [key.take(), placeholder] });
        description.into_iter().for_each(|text| key["description"] = text);
    } else if let Some(Value::Array(alternatives)) = key.get_mut("anyOf") {
        alternatives.push(placeholder);
    }
}
