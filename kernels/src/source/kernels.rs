//! Finds the kernels that a source defines, and says why a variant lacks one.

use std::collections::HashSet;

use super::lex::{Line, Token, lex};
use super::walk::{GuessedWalks, Overruled, Policy, Walk};
use crate::model::device::Device;
use crate::model::program::Program;

/// The start of a kernel's definition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KernelHead {
    /// The kernel's name, or the name of the macro that gives it.
    pub name: String,
    pub line: usize,
    /// Whether the real name is known only once the defines are.
    pub is_macro: bool,
}

/// The kernels in all branches of a file, except under `#if 0`. No macro is expanded.
pub(crate) fn heads(text: &[u8]) -> Vec<KernelHead> {
    let lines = lex(text).lines;
    let (mut scanner, mut macros, mut at) = (Scanner::default(), HashSet::new(), 0);
    while let Some(line) = lines.get(at) {
        at += 1;
        match (line.directive(), &line.tokens[..]) {
            (None, tokens) => tokens.iter().for_each(|token| scanner.read(token)),
            (Some("define"), [name, body @ ..]) => {
                macros.insert(&*name.text);
                if body.iter().any(is_keyword) && body.iter().any(|token| token.is("void")) {
                    scanner.found.push(head(name, true));
                }
            }
            (Some("if" | "elif"), [zero]) if zero.is("0") => at = line.branch_end,
            _ => {}
        }
        scanner.cross(line);
    }
    let mut found = scanner.found;
    found.iter_mut().for_each(|head| head.is_macro |= macros.contains(&*head.name));
    found
}

fn is_keyword(token: &Token) -> bool {
    token.is("kernel") || token.is("__kernel")
}

fn head(name: &Token, is_macro: bool) -> KernelHead {
    KernelHead { name: name.text.to_string(), line: name.line, is_macro }
}

/// Reads tokens, and collects the kernels among them. A kernel's name is the last word before a
/// parenthesis between its keyword and its body, attributes aside.
#[derive(Default)]
struct Scanner {
    found: Vec<KernelHead>,
    previous: Option<Token>,
    /// How many conditionals are open.
    nesting: usize,
    /// The head that is being read.
    open: Option<OpenHead>,
    /// The names that earlier branches of a conditional have given to the same body.
    other_names: Vec<KernelHead>,
}

#[derive(Default)]
struct OpenHead {
    /// The name so far, and how many conditionals were open at that place.
    name: Option<(KernelHead, usize)>,
    /// How many parentheses are open.
    depth: usize,
    /// Whether a conditional has begun among the parameters. Each of its branches may close the
    /// list, so later parentheses say nothing.
    is_name_final: bool,
}

impl Scanner {
    fn read(&mut self, token: &Token) {
        let previous = self.previous.replace(token.clone());
        if is_keyword(token) {
            self.open = Some(OpenHead::default());
        }
        let Some(open) = &mut self.open else { return };
        match &*token.text {
            "(" => {
                match (previous.filter(|_| open.depth == 0 && !open.is_name_final), &mut open.name)
                {
                    (Some(word), _) if word.text.starts_with("__attribute") => {}
                    (Some(word), name) if word.is_identifier() => {
                        *name = Some((head(&word, false), self.nesting));
                    }
                    (Some(close), Some((name, _))) if close.is(")") => name.is_macro = true,
                    _ => {}
                }
                open.depth += 1;
            }
            ")" => open.depth = open.depth.saturating_sub(1),
            ";" | "=" if open.depth == 0 => (self.open, self.other_names) = (None, Vec::new()),
            "{" => {
                self.found.append(&mut self.other_names);
                self.found.extend(open.name.take().map(|(name, _)| name));
                self.open = None;
            }
            _ => {}
        }
    }

    /// Takes note of a line that may be part of a conditional.
    fn cross(&mut self, line: &Line) {
        if line.starts_first_branch() {
            self.nesting += 1;
            self.open.iter_mut().for_each(|open| open.is_name_final |= open.depth > 0);
        } else if line.directive() == Some("endif") {
            self.nesting = self.nesting.saturating_sub(1);
        } else if line.starts_later_branch()
            && let Some(open) = &mut self.open
            && let Some((name, _)) = open.name.take_if(|(_, nesting)| *nesting >= self.nesting)
        {
            self.other_names.push(name);
            *open = OpenHead::default();
        }
    }
}

fn defines_kernel(preprocessed: &[Token], name: &str) -> bool {
    let mut scanner = Scanner::default();
    preprocessed.iter().for_each(|token| scanner.read(token));
    scanner.found.iter().any(|head| head.name == name)
}

impl Program {
    /// Whether the program has a kernel of this name under one of its first few guesses about the
    /// driver.
    pub(crate) fn has_kernel(&self, name: &str, device: &Device, guesses: usize) -> bool {
        let walks = GuessedWalks::new(self, device).take(guesses);
        walks.map_while(|walk| walk.expanded().ok()).any(|tokens| defines_kernel(&tokens, name))
    }

    /// If the source has a kernel of this name that a condition keeps from the compiler, says which
    /// condition that is, and which defines are missing.
    pub fn why_kernel_is_hidden(&self, name: &str, device: &Device) -> Option<String> {
        let mut ways = Vec::new();
        for (label, text) in self.source.texts() {
            for head in heads(text).into_iter().filter(|head| head.is_macro || head.name == name) {
                let walk = Walk::of(self, device, Policy::Reach(&label, head.line));
                if !walk.overruled.is_empty()
                    && walk.expanded().is_ok_and(|tokens| defines_kernel(&tokens, name))
                {
                    ways.push((label.clone(), head.line, walk.overruled));
                }
            }
        }
        let (file, line, mut overruled) = ways.into_iter().min_by_key(|(.., all)| all.len())?;
        // A condition on the driver's macros may well be true, if there is another to blame.
        if overruled.iter().any(|condition| condition.truth.is_some()) {
            overruled.retain(|condition| condition.truth.is_some());
        }
        let mut missing = Vec::new();
        for name in overruled.iter().flat_map(|condition| &condition.missing) {
            missing.extend((!missing.contains(&name.as_str())).then_some(name.as_str()));
        }
        let cause = match missing[..] {
            [] => "is left out with these defines".into(),
            [name] => format!("needs the missing define {name}"),
            _ => format!("needs the missing defines {}", missing.join(", ")),
        };
        let describe = |Overruled { line, directive, truth, .. }: &Overruled| {
            let verdict =
                truth.map_or("depends on the driver".into(), |truth| format!("is {truth}"));
            format!("`{directive}` on line {line} {verdict}")
        };
        let conditions = Vec::from_iter(overruled.iter().map(describe)).join(", and ");
        Some(format!("the kernel `{name}` at {file}:{line} {cause}: {conditions}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Vec<String> {
        let describe = |KernelHead { name, line, is_macro }| {
            format!("{}{name}:{line}", if is_macro { "macro " } else { "" })
        };
        heads(text.as_bytes()).into_iter().map(describe).collect()
    }

    #[test]
    fn kernels_are_found_however_they_are_declared() {
        let text = r#"__kernel void plain(int a) {}
kernel __attribute__((reqd_work_group_size(1, 1, 1))) void
before(IMAGE(src)) {}
__kernel void __attribute__((vec_type_hint(float))) between() { printf("__kernel void no() {"); }
__kernel GROUP(64) void by_macro() __attribute__((noinline)) {}
__kernel void declared(int a);
void helper() {} // __kernel void commented() {}
#define MAKE(name) __kernel void name() \
    {}
#if 0
#ifdef A
#endif
__kernel void dead() {}
#else
__kernel void live(int a
#ifdef B
    , int b)
#else
    )
#endif
{}
#endif"#;
        let expected =
            ["plain:1", "before:3", "between:4", "by_macro:5", "macro MAKE:8", "live:15"];
        assert_eq!(found(text), expected);
    }

    #[test]
    fn conditionals_may_cut_through_a_head() {
        let closed_twice =
            "kernel void k(IMAGE(a),\n#if A\nIMAGE(b))\n#else\nVECTOR(b))\n#endif\n{}";
        assert_eq!(found(closed_twice), ["k:1"]);
        assert_eq!(found(&closed_twice.replace("#else", "#endif\n#if !A")), ["k:1"]);
        let named_twice = "#if A\nkernel void a(\n#else\nkernel void b(\n#endif\nIMAGE(x)) {}";
        assert_eq!(found(named_twice), ["a:2", "b:4"]);
    }

    #[test]
    fn a_macro_is_not_taken_for_a_name() {
        let text = "kernel void NAME(OP)(int a) {}\n#define OWN JOIN(a, OP)\nkernel void OWN() {}";
        assert_eq!(found(text), ["macro NAME:1", "macro OWN:3"]);
    }
}
