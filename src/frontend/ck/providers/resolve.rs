//! Finds a provider for each dependency, and explains how to declare those that are missing.

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};

use super::declared::DeclaredProvider;
use super::provider::{Found, Provider};
use super::{builtin, package};
use crate::frontend::ck::format::{Dependency, Query, Repositories};
use crate::input::refusal;
use crate::recipe::Context;

/// Looks for the first declared provider that matches a query, or else a built-in one. Returns
/// `None` if no provider has the query's tags.
fn find(cx: &Context, declared: &[DeclaredProvider], query: &Query) -> Result<Option<Found>> {
    match declared.iter().find(|provider| provider.answers(query)) {
        Some(provider) => provider.find(cx).map(Some),
        None => builtin::find(cx, query),
    }
}

/// Whether `plan` reports a dependency as found. A folder that another target will publish counts
/// as present.
pub fn is_present(cx: &Context, declared: &[DeclaredProvider], query: &Query) -> Result<bool> {
    let answering = declared.iter().find(|provider| provider.answers(query));
    Ok(answering.and_then(DeclaredProvider::need).is_some()
        || matches!(find(cx, declared, query)?, Some(Ok(_))))
}

/// A dependency and its provider.
#[derive(Clone)]
pub struct Resolved {
    pub dependency: Dependency,
    pub provider: Provider,
}

/// Finds a provider for each dependency. The error starts with any other `way_out`, and lists all the
/// dependencies that are missing.
pub fn resolve(
    cx: &Context,
    repositories: &Repositories,
    declared: &[DeclaredProvider],
    wanted: Vec<Dependency>,
    way_out: impl FnOnce() -> Option<String>,
) -> Result<Vec<Resolved>> {
    let (mut resolved, mut missing, mut tables) = (Vec::new(), IndexSet::new(), IndexMap::new());
    for dependency in wanted {
        let Dependency { name, query, .. } = &dependency;
        let label =
            if query.name.is_empty() { String::new() } else { format!(" ({})", query.name) };
        match find(cx, declared, query)? {
            Some(Ok(provider)) => resolved.push(Resolved { dependency, provider }),
            Some(Err(cause)) => drop(missing.insert(format!("\n  {name}{label}: {cause}"))),
            None => {
                let tags = query.sufficient_tags().join(",");
                missing.insert(format!("\n  {name}{label}: no provider has the tags {tags}"));
                tables.insert(name.clone(), table_for(cx, repositories, name, query)?);
            }
        }
    }
    if missing.is_empty() {
        return Ok(resolved);
    }
    let mut message =
        way_out().map(|advice| advice + "\nFor the program itself, ").unwrap_or_default();
    message.extend(["these dependencies are missing:".into()].into_iter().chain(missing));
    if !tables.is_empty() {
        message += "\nSay in graphrun.toml where they are. A folder may be a fetch target's results/NAME and have `sources` to compile, or `pkg_config` may replace it:\n";
        message.extend(tables.into_values());
    }
    Err(refusal(message))
}

/// The TOML table that would declare a provider for a query.
fn table_for(
    cx: &Context,
    repositories: &Repositories,
    name: &str,
    query: &Query,
) -> Result<String> {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    let quoted = |text: String| toml::Value::from(text);
    let version =
        query.sufficient_version().map(|version| format!("version = {}\n", quoted(version)));
    let offered = package::lines(cx, repositories, &name, query)?;
    let location = offered.unwrap_or_else(|| format!("folder = \"path/to/{name}\"\n"));
    Ok(format!(
        "\n[ck.provider.{name}]\ntags = {}\n{}{location}",
        quoted(query.sufficient_tags().join(",")),
        version.unwrap_or_default()
    ))
}
