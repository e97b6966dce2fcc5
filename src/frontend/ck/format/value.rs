//! How CK reads the JSON values in its files.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

/// Variables in the manifest's order. They keep their JSON types, because hooks see those.
pub type Variables = IndexMap<String, Value>;

/// A variable's value as Python prints it, which is how it reaches a program.
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Null => "None".into(),
        Value::Number(number) if number.is_f64() => {
            graphrun_tune::Value::Float(number.as_f64().unwrap_or_default()).to_string()
        }
        other => other.to_string(),
    }
}

/// A switch, which only the string `"yes"` turns on.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub struct Flag(pub bool);

impl From<Value> for Flag {
    fn from(value: Value) -> Self {
        Self(value == "yes")
    }
}

/// Returns `default` for an empty `text`, since CK treats an empty string as a missing one.
pub fn or<'a>(text: &'a str, default: &'a str) -> &'a str {
    if text.is_empty() { default } else { text }
}

/// A value as a finite number. CK's files often give a number as text.
pub fn finite(value: &Value) -> Option<f64> {
    text(value).trim().parse().ok().filter(|number: &f64| number.is_finite())
}

/// A value as a number, if it is one above 0.
pub fn positive(value: Option<&Value>) -> Option<f64> {
    finite(value?).filter(|number| *number > 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_print_as_in_python() {
        let values: Vec<Value> =
            serde_json::from_str(r#"[1.0, 1, 0.001, 0.00001, "1.50", true]"#).unwrap();
        assert_eq!(
            values.iter().map(text).collect::<Vec<_>>(),
            ["1.0", "1", "0.001", "1e-05", "1.50", "True"]
        );
    }
}
