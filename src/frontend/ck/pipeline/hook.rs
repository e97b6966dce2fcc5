//! Calls a program's Python hooks, through the real `ck` package.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};
use graphrun_cache::Digest;
use graphrun_graph::Kind;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::environment::Environment;
use super::stage::{PRIVATE, StageOutcome};
use super::state::Pipeline;
use crate::action::{ROOT, Tree, is_plain_character};
use crate::frontend::ck::format::{
    MODULES, Mark, Meaning, Reference, Script, Variables, expand, or,
};
use crate::frontend::ck::providers::{Resolved, builtin};
use crate::input::{encoding, refusal};

const BRIDGE: &str = include_str!("bridge.py");
/// The name and UID that CK gives the repository in which it works.
const LOCAL: &str =
    r#"{"data_alias": "local", "data_uoa": "local", "data_uid": "9a3280b14a4285c9", "dict": {}}"#;

#[derive(Deserialize)]
pub struct HookAnswer {
    /// What the function returned.
    pub result: Value,
    /// The run variables after the function has changed them.
    pub env: Variables,
    /// Whether the hook's file defines `ck_check_output`.
    pub checks: bool,
}

impl HookAnswer {
    /// The variables in the object that the function returned under `key`.
    pub fn variables(&self, key: &str) -> Variables {
        self.result[key].as_object().cloned().into_iter().flatten().collect()
    }
}

impl Pipeline<'_> {
    /// Adds the entry that holds a script to the tree, and returns the script's path.
    pub fn script_path(&mut self, script: &Script, default: &str) -> Result<String> {
        let folder = match &*script.data_uoa {
            "" => format!("{ROOT}/{}/", self.home),
            name => self.take_from(&Reference::new(&script.module_uoa, name))?,
        };
        Ok(format!("{folder}{}.py", or(&script.script_name, default)))
    }

    /// Calls a hook's function, and applies its changes to the tree. The argument is what CK would
    /// pass, with the keys of `more` added.
    pub fn call(
        &mut self,
        kind: Kind,
        script: &str,
        function: &str,
        more: &[(&str, String)],
    ) -> Result<HookAnswer> {
        let path = self.locate(script);
        if !self.tree.files.contains_key(&path) {
            return Err(self.invocation.place.error(format!("the hook {path} does not exist")));
        }
        let mut argument = self.argument()?;
        for (key, text) in more {
            argument[*key] = json!(text);
        }
        let request =
            json!({"script": format!("{ROOT}/{path}"), "function": function, "argument": argument});
        let mut environment = Environment::default();
        environment.add_provider(&builtin::python(&self.cx.files)?.map_err(refusal)?)?;
        // CK writes to its folders when it starts, so they are placed inside the sandbox.
        environment.set_word("CK_REPOS", format!("{ROOT}/{PRIVATE}"))?;
        environment.set_word("CK_LOCAL_REPO", ROOT.into())?;
        let [bridge, request_file, answer_file] =
            ["bridge.py", "hook-argument.json", "hook-answer.json"]
                .map(|name| format!("{PRIVATE}/{name}"));
        let line =
            format!("$CK_PYTHON_BIN {ROOT}/{bridge} {ROOT}/{request_file} {ROOT}/{answer_file}");
        let mut stage = self.stage(kind, &format!("{function} of {path}"), &environment, line)?;
        let mut tree = self.clone().into_repository(&path)?;
        tree.add_bytes(bridge, BRIDGE.into(), false);
        tree.add_bytes(request_file.clone(), request.to_string().into(), false);
        tree.files.entry(request_file).and_modify(|file| file.mentions_root = true);
        (stage.action.tree, stage.is_hook) = (tree, true);
        let outcome = stage.demand_with(self.cx, |runs| {
            let ending = stage.run(runs)?;
            Ok(StageOutcome { answer: runs.text(&answer_file)?, ..StageOutcome::of(runs, ending)? })
        })?;
        let answer = serde_json::from_str(&outcome.1.answer);
        self.advance(&[outcome]);
        answer.with_context(|| format!("{function} of {path} ended without returning"))
    }

    /// Returns the tree in a form that the `ck` package can open as a repository. It also holds the
    /// entries that the hook's Python files mention.
    fn into_repository(mut self, script: &str) -> Result<Tree> {
        let mut open = vec![script.rsplit_once('/').map_or("", |(folder, _)| folder).to_owned()];
        let mut tried = BTreeSet::new();
        while let Some(folder) = open.pop() {
            let scripts = self.tree.below(&folder).filter(|name| name.ends_with(".py"));
            for path in scripts.map(|name| format!("{folder}/{name}")).collect::<Vec<_>>() {
                let bytes = self.tree.read(self.cx, &path)?.unwrap_or_default();
                for word in names_in(&encoding::decode(&bytes))
                    .filter(|word| tried.insert(word.to_string()))
                {
                    for (module, _) in MODULES {
                        let entry = self.repositories.find(&Reference::new(module, word))?;
                        open.extend(entry.map(|entry| self.add_entry(entry)).transpose()?);
                    }
                }
            }
        }
        let mut aliases: Vec<_> =
            MODULES.map(|(alias, uid)| (String::new(), alias.to_owned(), uid.to_owned())).into();
        for (home, entry) in &self.entries {
            let (module, alias) = home.split_once('/').unwrap_or_default();
            let uid =
                entry.uid(&self.cx.files)?.unwrap_or_else(|| format!("{:.16}", Digest::of(alias)));
            aliases.extend((uid != alias).then(|| (format!("{module}/"), alias.to_owned(), uid)));
        }
        let mut add = |path: String, text: &str| self.tree.add_bytes(path, text.into(), false);
        for (folder, alias, uid) in aliases {
            add(format!("{folder}.cm/alias-a-{alias}"), &format!("{uid}\n"));
            add(format!("{folder}.cm/alias-u-{uid}"), &format!("{alias}\n"));
        }
        add(".ckr.json".into(), LOCAL);
        Ok(self.tree)
    }

    /// The argument that CK passes to every hook.
    fn argument(&self) -> Result<Value> {
        let (raw, dataset) = (&self.program.raw, self.invocation.dataset.as_ref());
        let deps =
            self.dependencies.iter().map(|each| (each.dependency.name.clone(), describe(each)));
        let entry = dataset.and_then(|dataset| dataset.entry.as_ref());
        let dataset_meta = match entry {
            Some(entry) => self.cx.files.document(&entry.manifest())?.parse_json()?,
            None => Map::new(),
        };
        let mut argument = json!({
            "env": self.variables,
            "meta": raw,
            "run_time": raw["run_cmds"][self.invocation.name]["run_time"],
            "deps": Map::from_iter(deps),
            "misc": {"path": format!("{ROOT}/{}", self.home), "tmp_dir": "tmp", "cmd_key": self.invocation.name},
            "params": {},
            "device_cfg": {},
            "out": "con",
            "target_device_id": "",
            "dataset_meta": dataset_meta,
            "dataset_uoa": entry.map_or("", |entry| &entry.name),
            "dataset_file": dataset.map_or("", |dataset| &dataset.file),
            "dataset_path": self.variables.get("CK_DATASET_PATH").unwrap_or(&json!("")),
        });
        for side in ["host", "target"] {
            argument[format!("{side}_os_uoa")] = "linux-64".into();
            argument[format!("{side}_os_uid")] = "4258b5fe54828a50".into();
            argument[format!("{side}_os_dict")] = json!({
                "ck_name": "linux", "ck_name2": "linux", "bits": usize::BITS.to_string(), "tags": ["os", "linux", "standard"],
                "dir_sep": "/", "script_ext": ".sh", "env_set": "export", "env_var_start": "${", "env_var_stop": "}",
            });
        }
        Ok(argument)
    }
}

/// The quoted words in a Python file. Any of them may name an entry that the hook will ask CK for.
fn names_in(code: &str) -> impl Iterator<Item = &str> {
    let is_name =
        |word: &&str| !word.is_empty() && word.len() < 100 && word.chars().all(is_plain_character);
    code.split(['\'', '"']).flat_map(|word| word.split(':')).filter(is_name)
}

/// Describes a dependency in the form in which CK passes it to hooks.
fn describe(Resolved { dependency, provider }: &Resolved) -> Value {
    let mut env = Map::new();
    for (name, value) in &provider.variables {
        let known = |mark: Mark| match mark {
            Mark::Variable(name) => {
                Ok(env.get(name).and_then(Value::as_str).map(|value| Meaning::Shell(value.into())))
            }
            Mark::Token(_) => Ok(None),
        };
        let value = expand(value, known).unwrap_or_default();
        env.insert(name.clone(), value.into());
    }
    let first = |folders: &[String]| folders.first().cloned().unwrap_or_default();
    let customize = json!({
        "path_include": first(&provider.includes),
        "path_lib": first(&provider.library_folders),
        "version": provider.version,
    });
    let tags = dependency.query.sufficient_tags();
    json!({
        "name": dependency.query.name, "tags": tags.join(","), "ver": provider.version, "cus": customize,
        "dict": {"env": env, "customize": customize, "tags": tags},
    })
}
