//! Parses a manifest of very many steps in pieces: in parallel, in little memory, and without the
//! steps that are not wanted. Whatever goes wrong, the whole text is parsed instead.

use std::collections::HashSet;

use indexmap::IndexMap;
use rayon::prelude::*;
use serde::Deserialize;

use super::schema::{Manifest, StepTable};

/// How many bytes of steps are parsed together.
const PIECE: usize = 32 << 10;
/// A longer text is left to the whole, whose bulk is limited.
const LONGEST: usize = 16 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Steps {
    step: IndexMap<String, StepTable>,
}

/// With `only`, other steps may be left out.
pub fn parse(text: &str, only: Option<&HashSet<String>>) -> Option<Manifest> {
    // Only in a string of several lines can a line look like a step's header without being one.
    if !(PIECE..LONGEST).contains(&text.len()) || text.contains("\"\"\"") || text.contains("'''") {
        return None;
    }
    let (mut rest, mut pieces, mut piece) = (String::new(), Vec::new(), String::new());
    // In a plain step, whether it is wanted. It has no nested arrays, so `[` starts the next table.
    let mut in_step = None;
    for line in text.split_inclusive('\n') {
        if line.trim_start().starts_with('[') {
            in_step = step_name(line).map(|name| only.is_none_or(|only| only.contains(name)));
            if piece.len() > PIECE {
                pieces.push(std::mem::take(&mut piece));
            }
        }
        match in_step {
            None => rest += line,
            Some(true) => piece += line,
            Some(false) => {}
        }
    }
    pieces.extend(Some(piece).filter(|piece| !piece.is_empty()));
    pieces
        .iter()
        .chain([&rest])
        .try_for_each(|part| crate::input::parse_limit::check(part))
        .ok()?;
    let mut manifest: Manifest = toml::from_str(&rest).ok()?;
    let parsed: Option<Vec<Steps>> =
        pieces.par_iter().map(|piece| toml::from_str(piece).ok()).collect();
    let mut steps = parsed?.into_iter().flat_map(|steps| steps.step);
    steps.all(|(name, step)| manifest.step.insert(name, step).is_none()).then_some(manifest)
}

fn step_name(line: &str) -> Option<&str> {
    let name = line.trim().strip_prefix("[step.")?.strip_suffix(']')?;
    name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-')).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn many(more: &str) -> String {
        (0..3000)
            .map(|index| format!("[step.s{index}]\nrun = [\n  'echo', '{index}',\n]\n"))
            .collect::<String>()
            + more
    }

    #[test]
    fn pieces_give_the_same_steps_as_the_whole() {
        let text = many("[kernel.k]\nglobal = [\n[1],\n]\n[step.'a b']\nrun = ['x']\n");
        let runs = |manifest: Manifest| {
            IndexMap::<_, _>::from_iter(
                manifest.step.into_iter().map(|(name, step)| (name, step.run)),
            )
        };
        assert_eq!(runs(parse(&text, None).unwrap()), runs(toml::from_str(&text).unwrap()));
        let part = parse(&text, Some(&HashSet::from(["s7".to_owned()]))).unwrap();
        assert_eq!(
            (Vec::from_iter(part.step.keys()), part.kernel.len()),
            (vec![&"a b".to_owned(), &"s7".to_owned()], 1)
        );
    }

    #[test]
    fn anything_doubtful_is_left_to_the_whole() {
        for more in [
            "[step.s0]\nrun = ['x']",
            "[step.s0.env]\nA = '1'",
            "[step.t]\nrun = ['''\n[step.u]\n''']",
            "[step.t]\nrnu = []",
        ] {
            assert!(parse(&many(more), None).is_none(), "{more}");
        }
    }
}
