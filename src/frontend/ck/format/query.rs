//! CK states a dependency as a query by tags and version. This module decides when a query applies,
//! and which providers match it.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::value::{Flag, Variables, text};

/// What a program asks of one dependency.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Query {
    /// The dependency's description, for messages.
    pub name: String,
    tags: String,
    no_tags: String,
    or_tags: String,
    version_from: Vec<Value>,
    version_to: Vec<Value>,
    sort: Value,
    only_for_target_os_tags: Vec<String>,
    only_for_host_os_tags: Vec<String>,
    only_for_cmd: Vec<String>,
    enable_if_env: Option<Condition>,
    disable_if_env: Option<Condition>,
    update_tags_if_env: IndexMap<String, Condition>,
    update_tags_by_target_platform2: IndexMap<String, String>,
    pub skip_linking: Flag,
    pub extra_libs: Vec<String>,
    pub extra_ld_vars: String,
}

/// A condition on variables. In an object all must match, and in a list any one object must.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "an object of variables and their values, or a list of such objects")]
enum Condition {
    All(Variables),
    Any(Vec<Variables>),
}

impl Condition {
    fn holds(&self, variables: &Variables) -> bool {
        let has = |(name, wanted): (&String, &Value)| {
            let value = variables.get(name).map(text).unwrap_or_default();
            let choices = wanted.as_array().map_or(std::slice::from_ref(wanted), Vec::as_slice);
            choices.iter().any(|choice| text(choice) == value)
        };
        match self {
            Self::All(all) => all.iter().all(has),
            Self::Any(any) => any.iter().any(|all| all.iter().all(has)),
        }
    }
}

/// Whether a list of operating-system tags allows Linux. An empty list allows every system.
pub fn admits_linux(tags: &[String]) -> bool {
    tags.is_empty() || tags.iter().any(|tag| matches!(&**tag, "os" | "linux" | "standard"))
}

fn number(value: &Value) -> i64 {
    text(value).trim().parse::<f64>().map_or(0, |number| number as i64)
}

/// The items of a comma-separated list.
pub fn split(tags: &str) -> impl Iterator<Item = &str> {
    tags.split(',').map(str::trim).filter(|tag| !tag.is_empty())
}

impl Query {
    /// The dependency's rank among the others. The lowest comes first.
    pub fn rank(&self) -> i64 {
        number(&self.sort)
    }

    /// Returns the query with its conditional tags added, or `None` if it does not apply to this
    /// command and these variables.
    pub fn for_run(&self, command: &str, variables: &Variables) -> Option<Self> {
        let holds = |condition: &Condition| condition.holds(variables);
        let applies = admits_linux(&self.only_for_target_os_tags)
            && admits_linux(&self.only_for_host_os_tags)
            && (self.only_for_cmd.is_empty()
                || self.only_for_cmd.iter().any(|name| name == command))
            && self.enable_if_env.as_ref().is_none_or(holds)
            && !self.disable_if_env.as_ref().is_some_and(holds);
        let conditional = self.update_tags_if_env.iter().filter(|(_, condition)| holds(condition));
        let mut tags = vec![&*self.tags];
        tags.extend(conditional.map(|(tag, _)| &**tag));
        tags.extend(self.update_tags_by_target_platform2.get("linux").map(String::as_str));
        applies.then(|| Self { tags: tags.join(","), ..self.clone() })
    }

    /// Whether a provider with these tags and this dotted version matches the query.
    pub fn matches(&self, tags: &[String], version: &str) -> bool {
        self.has_tags(tags) && self.admits_version(version)
    }

    pub fn has_tags(&self, tags: &[String]) -> bool {
        let has = |tag: &str| tags.iter().any(|known| known == tag);
        let satisfies =
            |all| split(all).all(|tag| tag.strip_prefix('~').map_or(has(tag), |tag| !has(tag)));
        satisfies(&self.tags)
            && !split(&self.no_tags).any(has)
            && self.or_tags.split(';').any(satisfies)
    }

    pub fn admits_version(&self, version: &str) -> bool {
        let version: Vec<i64> = version.split('.').map(|part| part.parse().unwrap_or(0)).collect();
        let compared = |bound: &[Value]| {
            let padded = version.iter().copied().chain(std::iter::repeat(0)).take(bound.len());
            padded.cmp(bound.iter().map(number))
        };
        compared(&self.version_from).is_ge() && compared(&self.version_to).is_le()
    }

    /// A set of tags with which a provider would match the query.
    pub fn sufficient_tags(&self) -> Vec<&str> {
        let alternative = self.or_tags.split(';').next().unwrap_or_default();
        let all = split(&self.tags).chain(split(alternative)).filter(|tag| !tag.starts_with('~'));
        all.collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    /// A version with which a provider would match the query, if the query has bounds.
    pub fn sufficient_version(&self) -> Option<String> {
        let bound =
            [&self.version_from, &self.version_to].into_iter().find(|bound| !bound.is_empty())?;
        Some(bound.iter().map(text).collect::<Vec<_>>().join("."))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn matches(query: Value, tags: &str, version: &str) -> bool {
        let tags: Vec<String> = split(tags).map(Into::into).collect();
        Query::deserialize(query).unwrap().matches(&tags, version)
    }

    #[test]
    fn tags_and_versions_select() {
        assert!(matches(json!({"tags": "lib, blas"}), "blas,lib,fast", ""));
        assert!(!matches(json!({"tags": "lib,blas"}), "lib", ""));
        assert!(!matches(json!({"tags": "lib", "no_tags": "slow,old"}), "lib,old", ""));
        let either = json!({"tags": "lib", "or_tags": "a,~b;c"});
        assert!(matches(either.clone(), "lib,a", "") && matches(either.clone(), "lib,b,c", ""));
        assert!(!matches(either, "lib,a,b", ""));
        let range = json!({"version_from": [1, 9], "version_to": [2]});
        assert!(matches(range.clone(), "", "1.10.3") && matches(range.clone(), "", "2.5"));
        assert!(!matches(range.clone(), "", "1.8") && !matches(range, "", "3"));
    }
}
