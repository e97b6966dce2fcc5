//! The choices on the command line that can change what a target gives.

mod ck;
mod search;
mod variables;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use ck::CkOptions;
pub use search::SearchOptions;
pub use variables::Assignments;

/// The user's choices for one run. When one of them changes, every target looks up its nodes again.
///
/// `provenance.json` holds the choices as one flat object, so the names of the fields are part of
/// that format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    /// The variables that `--set` overrides.
    pub set: Assignments,
    /// The device's selector: `gpu`, `cpu`, an index or part of a name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    /// The reference for a T1 file, as `--reference` spells it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// The packs to load programs from. They save builds and change no result.
    #[serde(skip)]
    pub pack: Vec<PathBuf>,
    #[serde(flatten)]
    pub search: SearchOptions,
    #[serde(flatten)]
    pub ck: CkOptions,
    /// Whether to leave out the checks, and with them the references that they need.
    #[serde(skip)]
    pub unchecked: bool,
}

impl Choices {
    /// Returns the same choices without `--record`, so that a rerun compares its output with the
    /// reference instead of replacing the reference.
    pub fn without_recording(&self) -> Self {
        Self { ck: CkOptions { record: false, ..self.ck.clone() }, ..self.clone() }
    }

    /// The words of the command that makes a goal with these choices.
    pub fn make_command(&self, goal: &str) -> Vec<String> {
        ["graphrun", "make", goal].map(String::from).into_iter().chain(options(self)).collect()
    }
}

/// Spells [`Choices`], or a group of them, as words of a command line. Each field is named after its
/// option.
pub fn options(choices: &impl Serialize) -> Vec<String> {
    let text = |value: &Value| match (value.get("evaluations"), value.get("seconds")) {
        (Some(count), _) => count.to_string(),
        (_, Some(seconds)) => format!("{}s", seconds.as_f64().unwrap_or_default()),
        _ => value.as_str().map_or_else(|| value.to_string(), String::from),
    };
    let Ok(Value::Object(fields)) = serde_json::to_value(choices) else { return Vec::new() };
    let mut words = Vec::new();
    for (name, value) in &fields {
        let option = format!("--{}", name.replace('_', "-"));
        let assignment =
            |pair: &Value| [option.clone(), format!("{}={}", text(&pair[0]), text(&pair[1]))];
        match value {
            Value::Null | Value::Bool(false) => {}
            Value::Bool(true) => words.push(option),
            Value::Array(pairs) => words.extend(pairs.iter().flat_map(assignment)),
            value => words.extend([option, text(value)]),
        }
    }
    words
}

/// Joins words for a shell. `NAME=VALUE` needs no quotes as an argument, and reads better without.
pub fn shell_line(words: &[String]) -> Option<String> {
    let quote = |word: &String| {
        let plain = word.replace('=', "-");
        let needs_quotes = shlex::try_quote(&plain).ok()? != plain;
        Some(if needs_quotes { shlex::try_quote(word).ok()?.into_owned() } else { word.clone() })
    };
    Some(words.iter().map(quote).collect::<Option<Vec<_>>>()?.join(" "))
}
