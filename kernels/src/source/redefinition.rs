//! Finds and removes a source's own definitions of the macros that graphrun gives it.

use super::lex::{Line, lex};
use super::walk::{Policy, Seen, Walk};
use crate::model::device::Device;
use crate::model::program::Program;

fn sets(line: &Line, name: &str) -> bool {
    matches!(line.directive(), Some("define" | "undef"))
        && line.tokens.first().is_some_and(|first| first.is(name))
}

/// Whether a line is a condition that reads a macro's value, and not only whether it is defined.
fn tests_value(line: &Line, name: &str) -> bool {
    let words = Vec::from_iter(line.tokens.iter().filter(|token| !token.is("(")));
    let is_read = |at: usize| words[at].is(name) && (at == 0 || !words[at - 1].is("defined"));
    matches!(line.directive(), Some("if" | "elif")) && (0..words.len()).any(is_read)
}

/// A file's text with blanks in place of each `#define` and `#undef` of these names.
pub(super) fn without_definitions(mut text: Vec<u8>, names: &[String]) -> Vec<u8> {
    let lines = if names.is_empty() { Vec::new() } else { lex(&text).lines };
    for line in lines.iter().filter(|line| names.iter().any(|name| sets(line, name))) {
        let bytes = text[line.span.clone()].iter_mut();
        bytes.filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
    }
    text
}

impl Program {
    /// The first of these defines that the source defines again, and the file and line of that. One
    /// under a test of the value, as in `#if TILE > 32`, is taken to adjust it on purpose.
    pub fn redefinition(&self, names: &[&str], device: &Device) -> Option<(String, String)> {
        let is_given = |name: &&str| self.defines.iter().any(|(given, _)| given == name);
        let names = Vec::from_iter(names.iter().copied().filter(is_given));
        if names.is_empty() {
            return None;
        }
        Walk::of(self, device, Policy::Guess(&[])).seen.iter().find_map(|seen| {
            let Seen::Line(file, at) = seen else { return None };
            let line = &file.lines[*at];
            let is_users = !file.label.is_empty() && line.directive() == Some("define");
            let name = names.iter().find(|name| is_users && sets(line, name))?;
            let place = format!("{}:{}", file.label, line.number);
            let mut branches = file.lines[..*at].iter().filter(|branch| branch.branch_end > *at);
            (!branches.any(|branch| tests_value(branch, name))).then(|| (name.to_string(), place))
        })
    }
}
