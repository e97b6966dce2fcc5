//! Lists the dependencies that apply to one command of a program.

use indexmap::IndexMap;

use super::meta::Meta;
use super::query::Query;
use super::value::Variables;

/// A dependency that applies to a command, with its name in the manifest.
#[derive(Clone, Debug)]
pub struct Dependency {
    pub name: String,
    pub query: Query,
    /// Whether the build needs the dependency. The run gets every dependency.
    pub for_build: bool,
}

/// The dependencies of one command, in the order in which they set variables and flags.
pub fn dependencies(meta: &Meta, command: &str, variables: &Variables) -> Vec<Dependency> {
    let none = Variables::new();
    let visible = if meta.pass_env_to_resolve.0 { variables } else { &none };
    let compile = if meta.compile_deps.is_empty() { &meta.deps } else { &meta.compile_deps };
    let mut run = meta.run_deps.clone();
    run.extend(meta.run_cmds.get(command).into_iter().flat_map(|command| command.run_deps.clone()));
    let applying = |queries: &IndexMap<String, Query>, for_build| {
        let dependency = |(name, query): (&String, &Query)| {
            Some(Dependency {
                name: name.clone(),
                query: query.for_run(command, visible)?,
                for_build,
            })
        };
        let mut all: Vec<_> = queries.iter().filter_map(dependency).collect();
        all.sort_by_key(|dependency| dependency.query.rank());
        all
    };
    [applying(compile, true), applying(&run, false)].concat()
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[test]
    fn conditions_drop_dependencies_and_sort_orders_the_rest() {
        let meta = Meta::deserialize(json!({
            "pass_env_to_resolve": "yes",
            "compile_deps": {
                "late": {"sort": 5, "tags": "x", "update_tags_if_env": {"fast": [{"FAST": [1, "on"]}]}},
                "phone": {"only_for_target_os_tags": ["android"]},
                "enabled": {"enable_if_env": {"FAST": "1"}},
                "early": {"sort": -5.0},
                "disabled": {"disable_if_env": [{"FAST": ["0"]}, {"FAST": ["1"]}]},
            },
            "run_deps": {"other": {"only_for_cmd": ["other"]}},
            "run_cmds": {"main": {"run_deps": {"own": {}}}},
        }));
        let found = dependencies(&meta.unwrap(), "main", &[("FAST".into(), json!(1))].into());
        let names: Vec<_> = found.iter().map(|dependency| &dependency.name).collect();
        assert_eq!(names, ["early", "enabled", "late", "own"]);
        assert_eq!(found[2].query.sufficient_tags(), ["x", "fast"]);
    }
}
