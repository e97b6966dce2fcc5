//! A digest of the code that the compiler sees in a program.
//!
//! The digest covers the program's tokens, unexpanded. It leaves out three things, and each only
//! where that is certain to be harmless: comments and layout, branches that are ruled out, and
//! macros that nothing uses.

use std::collections::BTreeSet;

use graphrun_cache::Digest;

use super::known::{is_known_header, is_known_option};
use super::lex::{Line, Token, lex, spell};
use super::usage::Usage;
use super::walk::{Policy, Seen, Walk};
use crate::model::device::Device;
use crate::model::options;
use crate::model::program::Program;

/// What makes two programs compile to the same code on one device.
pub struct CodeKey {
    /// Equal digests mean equal code, provided that the driver defines none of `assumed_undefined`.
    pub digest: Digest,
    pub(crate) assumed_undefined: BTreeSet<String>,
    pub(crate) system_headers: Vec<String>,
}

impl CodeKey {
    /// Returns `None` if only the program's exact text is sure to give the same code. The driver
    /// may define the names in `driver_macros`, besides those that look like its own.
    pub fn of(
        program: &Program,
        device: &Device,
        driver_macros: &BTreeSet<String>,
    ) -> Option<Self> {
        let Program { source, options, entries, variables, language, .. } = program;
        let all_options = options::meanings(&[&options[..], &device.extra_options()].concat());
        if device.is_simulator || !all_options.iter().all(is_known_option) {
            return None;
        }
        let walk = Walk::of(program, device, Policy::KeepBranches(driver_macros));
        // A system header would find a header that is staged under the name that the user wrote.
        let is_known = |name: &String| is_known_header(name) && !source.has_indirect_includes;
        if walk.is_unmodelled || !walk.system_headers.iter().all(is_known) {
            return None;
        }
        let exports = lex([&entries[..], variables].concat().join(" ").as_bytes());
        let usage = Some(Usage::of(&walk, &exports.lines)).filter(|usage| !usage.is_unmodelled)?;
        let code = Digest::of(code_text(&walk, &usage));
        let setting = (options, entries, variables, language, device.identity());
        Some(Self {
            digest: Digest::of_value(&("code 2", code, setting)),
            assumed_undefined: walk.assumed_undefined,
            system_headers: walk.system_headers,
        })
    }
}

/// Whether a program has one of the constructs that the first version of the key got wrong.
pub(crate) fn was_misread(program: &Program, device: &Device) -> bool {
    let walk = Walk::of(program, device, Policy::KeepBranches(&BTreeSet::new()));
    let opens_comment = |line: &Line| line.is_message() && spell(&line.tokens).contains("/*");
    walk.has_disputed_condition
        || walk.lines().any(opens_comment)
        || Usage::of(&walk, &[]).has_hidden_use
}

/// The text that is hashed. Control characters mark its structure, since no token has any.
fn code_text(walk: &Walk, usage: &Usage) -> String {
    let (mut text, mut has_text, mut has_left_file) = (String::new(), false, false);
    for seen in &walk.seen {
        match seen {
            Seen::FileBoundary => has_left_file = has_text,
            Seen::Conditional => text += "\0conditional\0",
            Seen::Else => text += "\0else\0",
            Seen::Line(file, at) => {
                let line = &file.lines[*at];
                if line.directive().is_none() {
                    // A macro's call cannot leave its file, and a directive before its parenthesis
                    // may keep it from being a call.
                    let follows_directive = *at > 0 && file.lines[at - 1].directive().is_some();
                    let is_cut_off = follows_directive && line.tokens[0].is("(");
                    text.extend(std::mem::take(&mut has_left_file).then_some('\u{1}'));
                    text.extend(is_cut_off.then_some('\u{2}'));
                    has_text = true;
                }
                if !usage.is_idle(line) {
                    write_line(&mut text, line, usage.stringizes);
                }
            }
        }
    }
    text
}

fn write_line(text: &mut String, line: &Line, spaces_count: bool) {
    text.extend(line.directive().into_iter().flat_map(|name| ["\0", name, "\0"]));
    for (at, token) in line.tokens.iter().enumerate() {
        // The space after a macro's name tells its parameters from its body.
        let follows_name = at == 1 && line.directive() == Some("define");
        let is_joined = at > 0 && !token.follows_space;
        if is_joined && (spaces_count || follows_name || !stay_apart(&line.tokens[at - 1], token)) {
            text.push('\r');
        }
        text.extend([&token.text, "\n"]);
    }
    text.extend(line.directive().map(|_| '\0'));
}

/// Whether every language reads these as two tokens, even with no space between them. That is not
/// so for `L"a"`, `::` or `<:`.
fn stay_apart(first: &Token, second: &Token) -> bool {
    let is_operand = |token: &Token| token.is_word() || token.text.starts_with(['"', '\'']);
    let is_separator =
        |token: &Token| token.text.starts_with(['(', ')', '[', ']', '{', '}', ',', ';']);
    is_operand(first) != is_operand(second)
        || is_separator(first)
        || is_separator(second)
        || matches!(&*second.text, "+" | "-" | "!" | "~")
        || (first.is("=") && matches!(&*second.text, "*" | "&"))
}

#[cfg(test)]
mod tests;
