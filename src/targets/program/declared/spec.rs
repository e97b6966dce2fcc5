//! A program as a manifest describes it, and its commands for one variant.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use graphrun_tune::Value;
use regex::{Captures, Regex};

use crate::input::{Place, Scope, Values};
use crate::sweep::{CheckSpec, Settings, SweepSpec};
use crate::targets::judge::Judge;
use crate::targets::script::Script;
use crate::targets::shell_words::without_shell;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{(\w+)\}").expect("the pattern is valid"));

pub struct WholeProgram {
    pub place: Place,
    pub common: SweepSpec,
    pub settings: Settings,
    pub build: Option<Vec<String>>,
    pub run: Vec<String>,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The file in which a run writes its own measurements.
    pub measurements: Option<String>,
    /// Each check and each judge names one of `outputs`.
    pub checks: Vec<CheckSpec>,
    pub judges: Vec<Judge>,
    /// The parameters of the variant whose outputs are right.
    pub reference: Option<Values>,
    /// The parameters of the variants that the winner is measured against.
    pub baselines: indexmap::IndexMap<String, Values>,
}

impl WholeProgram {
    pub fn build_script(&self, scope: &Scope) -> Result<Option<Script>> {
        self.build.as_ref().map(|words| self.script("build", words, scope)).transpose()
    }

    pub fn run_script(&self, scope: &Scope) -> Result<Script> {
        self.script("run", &self.run, scope)
    }

    fn script(&self, key: &'static str, words: &[String], scope: &Scope) -> Result<Script> {
        let words = without_shell(words, &self.place.at(key))?;
        let words = words.iter().flat_map(|word| expand(word, scope)).collect();
        let inputs = Vec::from_iter(self.inputs.iter().map(|path| fill_in(path, scope)));
        let env = self.env.iter().map(|(name, text)| (name.clone(), fill_in(text, scope)));
        let mut script = Script::under(key, words, &inputs, env.collect(), self.place.clone())?;
        let programs = self.build.iter().chain([&self.run]).filter_map(|words| words.first());
        programs.for_each(|program| script.make_room_for(&fill_in(program, scope)));
        Ok(script)
    }

    /// The names in braces in the commands, the inputs and the environment.
    pub fn placeholders(&self) -> impl Iterator<Item = &str> {
        let commands = self.build.iter().flatten().chain(&self.run);
        let texts = commands.chain(&self.inputs).chain(self.env.values());
        texts
            .flat_map(|text| PLACEHOLDER.captures_iter(text).map(|found| found.extract::<1>().1[0]))
    }

    pub fn is_checked(&self, output: &str) -> bool {
        self.checks.iter().any(|check| check.rule.buffer == output)
            || self.judges.iter().any(|judge| judge.buffer == output)
    }
}

/// A word that is only a placeholder becomes a word for each item of a list, and none for empty text.
fn expand(word: &str, scope: &Scope) -> Vec<String> {
    let name = word.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    match name.and_then(|name| scope.get(name)) {
        Some(Value::List(items)) => items.iter().map(text).collect(),
        Some(value) if text(&value).is_empty() => Vec::new(),
        _ => vec![fill_in(word, scope)],
    }
}

/// Replaces each `{NAME}` of a variable or a parameter. Other braces stay, since a shell may need them.
fn fill_in(word: &str, scope: &Scope) -> String {
    let value =
        |found: &Captures| scope.get(&found[1]).map_or(found[0].into(), |value| text(&value));
    PLACEHOLDER.replace_all(word, value).into()
}

fn text(value: &Value) -> String {
    match value {
        Value::Bool(truth) => u8::from(*truth).to_string(),
        Value::List(items) => Vec::from_iter(items.iter().map(text)).join(" "),
        _ => value.to_string(),
    }
}
