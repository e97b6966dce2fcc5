//! Reads the kernels of a Triton file. Its parameters have no types, so their uses and names must tell.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::model::{Constant, ConstantKind, Formal, Passed, Prototype, Uses, check_counts};
use crate::model::element::Element;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Comments, and the strings that may span lines.
static PROSE: LazyLock<Regex> = LazyLock::new(|| regex(r#"#.*|(?s:""".*?"""|'''.*?''')"#));
/// A function with its decorators, its name, its parameters and its body.
static FUNCTION: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?m)^((?:[@ \t)\]}].*\n|\n)*)def (\w+)\(([^)]*)\)[^:\n]*:(.*\n(?:[ \t].*\n|\n)*)")
});
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?m)^\s*(\w+) *= *\(?\s*(?:\w+\.(?:make_block_ptr|advance)\(\s*(?:base *= *)?)?(\w+)")
});
static ACCESS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\.(load|store|atomic_\w+)\(\s*(?:pointer *= *)?\(?(\w+)"));
static AXIS: LazyLock<Regex> = LazyLock::new(|| regex(r"program_id\((?:axis *= *)?([012])"));
/// A value in a configuration of `@triton.autotune`.
static CONFIGURED: LazyLock<Regex> = LazyLock::new(|| regex(r#"["'](\w+)["']\s*:\s*([0-9]+)"#));
static REAL: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?:^|_)(?:alpha|beta[12]?|eps|epsilon|scale|lr|p|prob|dropout|temperature)$")
});

pub(super) fn read(text: &str) -> Result<Vec<Prototype>> {
    let text = PROSE.replace_all(&text.replace('\r', ""), "").into_owned() + "\n";
    let mut functions =
        Vec::from_iter(FUNCTION.captures_iter(&text).map(|found| found.extract::<4>().1));
    functions.retain(|[decorators, ..]| {
        decorators.lines().any(|line| line.starts_with('@') && line.contains("jit"))
    });
    check_counts(functions.len(), 0)?;
    // A function that another one calls is a helper.
    let is_called = |name: &str| {
        let calls = functions.iter().flat_map(|[.., body]| body.split('('));
        calls
            .filter_map(|before| before.strip_suffix(name))
            .any(|rest| !rest.ends_with(|c: char| c.is_alphanumeric() || "_.".contains(c)))
    };
    let kernels = functions.iter().filter(|[_, name, ..]| !is_called(name));
    kernels.map(prototype).collect()
}

fn prototype([decorators, name, parameters, body]: &[&str; 4]) -> Result<Prototype> {
    let parameters = Vec::from_iter(
        parameters
            .split(',')
            .map(str::trim)
            .filter(|it| it.starts_with(|c: char| c.is_alphabetic() || c == '_')),
    );
    check_counts(1, parameters.len())?;
    let axes = AXIS.captures_iter(body).filter_map(|found| found[1].parse::<usize>().ok()).max();
    let mut found =
        Prototype { name: (*name).into(), axes: 1 + axes.unwrap_or(0), ..Prototype::default() };
    let uses = uses(body);
    for parameter in parameters {
        let (declared, default) = parameter.split_once('=').unwrap_or((parameter, ""));
        let (name, annotation) = declared.split_once(':').unwrap_or((declared, ""));
        let (name, default) = (name.trim(), default.trim());
        if annotation.contains("constexpr") {
            let configured = CONFIGURED.captures_iter(decorators).find(|found| found[1] == *name);
            let value = configured.as_ref().map_or(default, |found| &found[2]);
            let value = value.parse().ok().or((value == "False").then_some(0));
            found.constants.push(Constant { name: name.into(), kind: ConstantKind::Number, value });
            continue;
        }
        let mut used = uses.get(name).copied().unwrap_or_default();
        // A pointer may be used only by a helper.
        if !used.reads && !used.writes && name.to_lowercase().ends_with("ptr") {
            (used.reads, used.writes) = (true, true);
        }
        let is_real = annotation.contains("float") || default.contains('.') || REAL.is_match(name);
        let (passed, element) = match used.reads || used.writes {
            true => (Passed::Buffer(used.access()), None),
            false => (Passed::Value, Some(if is_real { Element::F32 } else { Element::I32 })),
        };
        let (name, kind) = (name.into(), element.map(Into::into));
        found.parameters.push(Formal { name, passed, kind, is_factor: used.multiplies });
    }
    Ok(found)
}

/// How a body uses each name. A pointer stands first in the sum that gives an address.
fn uses(body: &str) -> HashMap<&str, Uses> {
    let (mut all, mut origins) = (HashMap::<_, Uses>::new(), HashMap::new());
    for (_, [name, first]) in ASSIGNMENT.captures_iter(body).map(|found| found.extract()) {
        let origin = *origins.get(first).unwrap_or(&first);
        origins.entry(name).or_insert(origin);
    }
    for (_, [function, address]) in ACCESS.captures_iter(body).map(|found| found.extract()) {
        let used = all.entry(*origins.get(address).unwrap_or(&address)).or_default();
        used.reads |= function != "store";
        used.writes |= function != "load";
    }
    for part in body.split_inclusive('*') {
        let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
        let first = part.trim_start().split(is_gap).next();
        let last = part.strip_suffix('*').and_then(|part| part.trim_end().rsplit(is_gap).next());
        first
            .into_iter()
            .chain(last)
            .for_each(|name| all.entry(name).or_default().multiplies = true);
    }
    all
}
