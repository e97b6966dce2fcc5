//! Reads the kernels of a Triton file. Its parameters have no types, so their uses and names must tell.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::{Captures, Regex};

use super::model::{Constant, ConstantKind, Formal, Passed, Prototype, Uses, check_counts};
use crate::model::element::Element;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Comments, and the strings that may span lines.
static PROSE: LazyLock<Regex> = LazyLock::new(|| regex(r#"#.*|(?s:""".*?"""|'''.*?''')"#));
/// The start of a function, with its indentation and its name.
static FUNCTION: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^([ \t]*)def (\w+)\("));
static CALL: LazyLock<Regex> = LazyLock::new(|| regex(r"(?:^|[^\w.])(\w+)\("));
static JIT_CALL: LazyLock<Regex> = LazyLock::new(|| regex(r"\bjit\(\s*(\w+)\s*[,)]"));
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
static INDICES: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?:^|_)(?:idx|index|indices|ids|offsets|labels|seqlens|lengths)(?:_|$)")
});
/// The value of a constant that is the length of a range.
const RANGE: i64 = 64;
/// A pointer is followed through this many calls of helpers.
const MOST_CALLS: usize = 3;
const LONGEST_CALL: usize = 2000;
const MOST_FUNCTIONS: usize = 2000;

struct Function<'a> {
    decorators: &'a str,
    name: &'a str,
    parameters: Vec<&'a str>,
    body: &'a str,
}

/// Splits the text after an opening bracket at its own commas. Also returns the text after the list.
fn list(text: &str) -> (Vec<&str>, &str) {
    let (mut items, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    for (at, mark) in text.match_indices(['(', '[', '{', ',', '}', ']', ')']) {
        match (mark, depth) {
            ("(" | "[" | "{", _) => depth += 1,
            (",", 1..) => {}
            (_, 1..) => depth -= 1,
            _ => {
                items.push(text[start..at].trim());
                start = at + 1;
                if mark != "," {
                    break;
                }
            }
        }
    }
    items.retain(|item| item.starts_with(|c: char| c != '*' && c != '/'));
    (items, &text[start..])
}

fn functions(text: &str) -> Result<Vec<Function<'_>>> {
    let starts = Vec::from_iter(FUNCTION.captures_iter(text));
    ensure!(starts.len() <= MOST_FUNCTIONS, "it has more than {MOST_FUNCTIONS} functions");
    let span = |at: usize| starts.get(at).map(|found| found.get_match().range());
    let function = |(at, found): (usize, &Captures<'_>)| {
        let (own, indentation) = (found.get_match().range(), found[1].len());
        let before = &text[span(at.wrapping_sub(1)).map_or(0, |earlier| earlier.end)..own.start];
        let after = &text[own.end..span(at + 1).map_or(text.len(), |next| next.start)];
        let (parameters, rest) = list(after);
        let is_inside = |line: &&str| {
            line.trim().is_empty() || line.len() - line.trim_start().len() > indentation
        };
        let mut lines = rest.split_inclusive('\n');
        let length = lines.next().into_iter().chain(lines.take_while(is_inside)).map(str::len);
        let first_decorator = before.find(&format!("\n{}@", &found[1]));
        Function {
            decorators: first_decorator.map_or("", |start| &before[start..]),
            name: &text[own.start + indentation + "def ".len()..own.end - 1],
            parameters,
            body: &rest[..length.sum()],
        }
    };
    Ok(starts.iter().enumerate().map(function).collect())
}

pub(super) fn read(text: &str) -> Result<Vec<Prototype>> {
    let text =
        format!("\n{}\n", PROSE.replace_all(&text.replace("\r\n", "\n").replace('\r', "\n"), ""));
    let wrapped =
        HashSet::<_>::from_iter(JIT_CALL.captures_iter(&text).map(|it| it.extract::<1>().1[0]));
    let mut functions = functions(&text)?;
    functions.retain(|Function { decorators, name, .. }| {
        let is_jit = |line: &str| line.trim_start().starts_with('@') && line.contains("jit");
        decorators.lines().any(is_jit) || wrapped.contains(name)
    });
    let most = functions.iter().map(|function| function.parameters.len()).max();
    check_counts(functions.len(), most.unwrap_or(0))?;
    let mut uses = Vec::from_iter(functions.iter().map(|_| HashMap::new()));
    for _ in 0..=MOST_CALLS {
        let known = HashMap::from_iter(
            functions.iter().zip(&uses).map(|(one, uses)| (one.name, (one, uses))),
        );
        uses = functions.iter().map(|function| uses_in(function.body, &known)).collect();
    }
    // A function that another one calls is a helper.
    let calls = functions.iter().flat_map(|function| CALL.captures_iter(function.body));
    let called = HashSet::<_>::from_iter(calls.map(|found| found.extract::<1>().1[0]));
    let kernels = functions.iter().zip(&uses).filter(|(one, _)| !called.contains(one.name));
    Ok(kernels.map(|(function, uses)| prototype(function, uses)).collect())
}

/// A parameter's name, annotation and default.
fn parts(parameter: &str) -> [&str; 3] {
    let (declared, default) = parameter.split_once('=').unwrap_or((parameter, ""));
    let (name, annotation) = declared.split_once(':').unwrap_or((declared, ""));
    [name, annotation, default].map(str::trim)
}

/// The type that an annotation such as `tl.int64` or `"fp32"` names.
fn annotated(annotation: &str) -> Option<Element> {
    let name = annotation.trim_matches(['"', '\'']).rsplit('.').next()?;
    let short = [("uint", "u"), ("int", "i"), ("float", "f"), ("fp", "f")];
    Element::named(&short.iter().fold(name.to_owned(), |name, (from, to)| name.replace(from, to)))
}

fn prototype(
    Function { decorators, name, parameters, body }: &Function,
    uses: &UsesByName,
) -> Prototype {
    let axes = AXIS.captures_iter(body).filter_map(|found| found[1].parse::<usize>().ok()).max();
    let mut found =
        Prototype { name: (*name).into(), axes: 1 + axes.unwrap_or(0), ..Prototype::default() };
    for [name, annotation, default] in parameters.iter().copied().map(parts) {
        if annotation.contains("constexpr") {
            let configured = CONFIGURED.captures_iter(decorators).find(|found| found[1] == *name);
            let value = match configured.as_ref().map_or(default, |found| &found[2]) {
                "" => body.contains(&format!("arange(0, {name})")).then_some(RANGE),
                number if let Ok(number) = number.parse() => Some(number),
                // Any other default serves as it is.
                _ => continue,
            };
            let is_type = name.to_lowercase().contains("dtype");
            let kind = if is_type { ConstantKind::Type } else { ConstantKind::Number };
            found.constants.push(Constant { name: name.into(), kind, value });
            continue;
        }
        let mut used = uses.get(name).copied().unwrap_or_default();
        // A pointer may be used only by a helper.
        if !used.reads && !used.writes && name.to_lowercase().ends_with("ptr") {
            (used.reads, used.writes) = (true, true);
        }
        let is_real = annotation.contains("float")
            || default.contains('.')
            || REAL.is_match(name)
            || body.contains(&format!(" {name}.to(tl.float"));
        let (passed, element) = match used.reads || used.writes {
            true => (
                Passed::Buffer(used.access()),
                INDICES.is_match(&name.to_lowercase()).then_some(Element::I32),
            ),
            false => {
                let guessed = if is_real { Element::F32 } else { Element::I32 };
                (Passed::Value, annotated(annotation).or(Some(guessed)))
            }
        };
        let (name, kind) = (name.into(), element.map(Into::into));
        found.parameters.push(Formal { name, passed, kind, is_factor: used.multiplies });
    }
    found
}

type UsesByName<'a> = HashMap<&'a str, Uses>;

/// How a body uses each name, also through these helpers. A pointer stands first in the sum that gives an address.
fn uses_in<'a>(body: &'a str, helpers: &HashMap<&str, (&Function, &UsesByName)>) -> UsesByName<'a> {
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
    let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
    for found in CALL.captures_iter(body) {
        let Some((helper, theirs)) = helpers.get(&found[1]) else { continue };
        let call = &body[found.get_match().end()..];
        let arguments = list(&call[..call.floor_char_boundary(LONGEST_CALL)]).0;
        for (argument, parameter) in arguments.into_iter().zip(&helper.parameters) {
            let first = argument.split(is_gap).next().unwrap_or_default();
            let there = theirs.get(parts(parameter)[0]).copied().unwrap_or_default();
            let used = all.entry(*origins.get(first).unwrap_or(&first)).or_default();
            (used.reads, used.writes) = (used.reads || there.reads, used.writes || there.writes);
        }
    }
    for part in body.split_inclusive('*') {
        let first = part.trim_start().split(is_gap).next();
        let last = part.strip_suffix('*').and_then(|part| part.trim_end().rsplit(is_gap).next());
        first
            .into_iter()
            .chain(last)
            .for_each(|name| all.entry(name).or_default().multiplies = true);
    }
    all
}
