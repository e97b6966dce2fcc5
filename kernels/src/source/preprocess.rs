//! A C preprocessor that reads a program as the driver will: its options, its defines, its main
//! file and its staged headers.
//!
//! The driver has macros of its own, such as `__NV_CL_C_VERSION`, so some conditions are in doubt.
//! The preprocessor guesses their truth, and [`Passes`] goes through the program once for each
//! combination of guesses. One of those passes is what the compiler sees.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::rc::Rc;

use super::condition::{self, Questions};
use super::lex::{Token, spell};
use super::lexed::{self, File, Headers};
use super::macros::{Macros, TooLarge};
use super::scan::IncludeName;
use crate::model::device::Device;
use crate::model::program::Program;

pub(super) const MOST_NESTED_INCLUDES: usize = 200;
/// How many lines one pass may read. Headers that include each other twice have no end in sight.
pub(super) const MOST_LINES: usize = 5_000_000;
/// How many combinations of guesses are followed in search of headers.
pub(super) const MOST_PASSES: usize = 64;
/// How the names of macros that a driver may define begin and end.
const DRIVER_PREFIXES: [&str; 13] = [
    "_", "cl_", "CL_", "CLK_", "FP_", "FLT_", "DBL_", "HALF_", "M_", "POCL_", "NV_", "CUDA",
    "LLVM_",
];
const DRIVER_SUFFIXES: [&str; 7] = ["_MAX", "_MIN", "CHAR_BIT", "NULL", "NAN", "INFINITY", "true"];

pub(super) fn may_be_the_drivers(name: &str) -> bool {
    DRIVER_PREFIXES.iter().any(|start| name.starts_with(start))
        || DRIVER_SUFFIXES.iter().any(|end| name.ends_with(end))
}

/// What one pass through a program has found.
#[derive(Default)]
pub(super) struct Pass {
    /// The program's text after preprocessing. Each `#pragma` is one token.
    pub tokens: Vec<Token>,
    /// The names that the program has included or asked about and that are not staged, each with
    /// the label of the file that did so.
    pub unstaged: BTreeSet<(String, IncludeName)>,
    /// The staged name of the header that each include has led to. An include is known by its
    /// root file's number, and then its position among the lines of each file on the way.
    pub included: BTreeMap<Vec<usize>, String>,
    /// The conditions that [`Preprocessor::pass_through`] has overruled.
    pub overruled: Vec<Overruled>,
    /// Whether the pass has stopped at a limit, or at a directive that it does not know how to obey.
    is_cut_short: bool,
    /// The conditions in doubt, in the order in which the pass has met them.
    pub doubts: Vec<String>,
}

/// A condition that keeps a line from the compiler.
pub(super) struct Overruled {
    pub line: usize,
    pub directive: String,
    /// The condition's real truth, unless only the driver knows.
    pub truth: Option<bool>,
    /// The macros that the condition needs and that are not defined.
    pub missing: Vec<String>,
}

/// How much of a program a pass reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reading {
    /// Only the directives, which is enough to find the headers.
    Directives,
    Everything,
}

pub(super) struct Preprocessor<'a> {
    reading: Reading,
    roots: [Rc<File>; 2],
    headers: Headers<'a>,
}

impl<'a> Preprocessor<'a> {
    pub fn new(program: &'a Program, device: &Device, reading: Reading) -> Self {
        let roots = lexed::roots(program, device, &device.extensions);
        Self { reading, roots, headers: Headers::new(&program.source) }
    }

    /// The passes for all combinations of guesses, those with the fewest true guesses first.
    pub fn passes(self) -> Passes<'a> {
        Passes { preprocessor: self, guesses: VecDeque::from([Vec::new()]), is_cut_short: false }
    }

    /// A pass that reaches a line of the file with this label, whatever the conditions around the
    /// line say.
    pub fn pass_through(&mut self, label: &str, line: usize) -> Pass {
        self.pass(&[], Some((label, line)))
    }

    fn pass(&mut self, guesses: &[bool], goal: Option<(&str, usize)>) -> Pass {
        let roots = self.roots.clone();
        let mut reader = Reader {
            preprocessor: self,
            guesses,
            goal,
            macros: Macros::default(),
            included_once: HashSet::new(),
            unexpanded: Vec::new(),
            lines_read: 0,
            pass: Pass::default(),
        };
        let read = (0..2).try_for_each(|root| reader.read(&roots[root], &[root]));
        reader.pass.is_cut_short |= read.and_then(|()| reader.expand_text(usize::MAX)).is_err();
        reader.pass
    }
}

/// An iterator over a program's passes. There may be very many, so take only as many as you can
/// afford.
pub(super) struct Passes<'a> {
    preprocessor: Preprocessor<'a>,
    /// The guesses for the passes to come. Any further doubt that a pass meets is guessed false.
    guesses: VecDeque<Vec<bool>>,
    is_cut_short: bool,
}

impl Passes<'_> {
    /// Whether the passes so far are sure to include the one that the compiler makes.
    pub fn are_complete(&self) -> bool {
        self.guesses.is_empty() && !self.is_cut_short
    }
}

impl Iterator for Passes<'_> {
    type Item = Pass;

    fn next(&mut self) -> Option<Pass> {
        let mut guesses = self.guesses.pop_front().filter(|_| !self.is_cut_short)?;
        let pass = self.preprocessor.pass(&guesses, None);
        while guesses.len() < pass.doubts.len() {
            self.guesses.push_back([&guesses[..], &[true]].concat());
            guesses.push(false);
        }
        self.is_cut_short |= pass.is_cut_short;
        Some(pass)
    }
}

/// The state of one pass.
struct Reader<'a, 'p> {
    preprocessor: &'a mut Preprocessor<'p>,
    guesses: &'a [bool],
    goal: Option<(&'a str, usize)>,
    macros: Macros,
    /// The labels of the files that have said `#pragma once`.
    included_once: HashSet<String>,
    /// The text since the macros last changed. A call may span lines, and even conditionals.
    unexpanded: Vec<Token>,
    lines_read: usize,
    pass: Pass,
}

impl Reader<'_, '_> {
    fn read(&mut self, file: &File, way: &[usize]) -> Result<(), TooLarge> {
        self.lines_read += file.lines.len();
        if way.len() > MOST_NESTED_INCLUDES || self.lines_read > MOST_LINES {
            return Err(TooLarge);
        }
        let mut at = 0;
        while let Some(line) = file.lines.get(at) {
            match line.directive() {
                _ if line.starts_first_branch() => at = self.choose_branch(file, at)?,
                _ if line.starts_later_branch() => at = file.conditional_end(at),
                None => self.add_text(&line.tokens),
                Some("define") => {
                    self.expand_finished_text()?;
                    self.macros.define(&line.tokens);
                }
                Some("undef") => {
                    self.expand_finished_text()?;
                    self.macros.undefine(&spell(&line.tokens));
                }
                Some("include" | "include_next" | "import") => {
                    let name = match IncludeName::of(&line.tokens) {
                        None => IncludeName::of(&self.macros.expand(line.tokens.clone())?),
                        literal => literal,
                    };
                    let header = name.and_then(|name| self.find(file, name));
                    if let Some(header) = header {
                        let way = [way, &[at]].concat();
                        self.pass.included.insert(way.clone(), header.staged_name.clone());
                        if !self.included_once.contains(&header.label) {
                            self.read(&header, &way)?;
                        }
                    }
                }
                Some("pragma") => self.pragma(file, &line.tokens),
                Some(_) => {}
            }
            at += 1;
        }
        Ok(())
    }

    fn pragma(&mut self, file: &File, tokens: &[Token]) {
        let Some(first) = tokens.first() else { return };
        match &*first.text {
            "once" => drop(self.included_once.insert(file.label.clone())),
            "pop_macro" => self.pass.is_cut_short = true,
            // The compiler expands macros in this pragma, so its operands stay tokens.
            "pack" => self.add_text(&[&[first.replaced_by("#pragma")], tokens].concat()),
            _ => self.add_text(&[first.replaced_by(&format!("#pragma {}", spell(tokens)))]),
        }
    }

    fn add_text(&mut self, tokens: &[Token]) {
        if self.preprocessor.reading == Reading::Everything {
            self.unexpanded.extend_from_slice(tokens);
        }
    }

    /// Expands the text so far, except for a call whose arguments go on after the current line.
    fn expand_finished_text(&mut self) -> Result<(), TooLarge> {
        let mut open = Vec::new();
        for (position, token) in self.unexpanded.iter().enumerate() {
            match &*token.text {
                "(" => open.push(position),
                ")" => drop(open.pop()),
                _ => {}
            }
        }
        self.lines_read += self.unexpanded.len() / 64;
        if self.lines_read > MOST_LINES {
            return Err(TooLarge);
        }
        self.expand_text(open.first().map_or(usize::MAX, |open| open.saturating_sub(1)))
    }

    fn expand_text(&mut self, count: usize) -> Result<(), TooLarge> {
        let text = self.unexpanded.drain(..count.min(self.unexpanded.len())).collect();
        self.pass.tokens.extend(self.macros.expand(text)?);
        Ok(())
    }

    fn find(&mut self, includer: &File, include: IncludeName) -> Option<Rc<File>> {
        let headers = &mut self.preprocessor.headers;
        headers.nearest(includer, &include).or_else(|| {
            let header = headers.find(includer, &include);
            self.pass.unstaged.insert((includer.label.clone(), include));
            header
        })
    }

    /// Takes the position of an `#if`, and returns that of the directive after which reading goes on.
    fn choose_branch(&mut self, file: &File, mut at: usize) -> Result<usize, TooLarge> {
        let number = |at: usize| file.lines.get(at).map_or(usize::MAX, |line| line.number);
        let span = number(at)..number(file.conditional_end(at));
        let goal = self.goal.filter(|(label, line)| *label == file.label && span.contains(line));
        while let Some(line) = file.lines.get(at).filter(|line| line.directive() != Some("endif")) {
            let Condition { question, is_negated, answer, missing } = self.condition(file, at)?;
            let truth = answer.map(|answer| answer != is_negated);
            let is_taken = match goal {
                Some((_, goal)) => goal < number(line.branch_end),
                None => truth.unwrap_or_else(|| self.guess(question) != is_negated),
            };
            if goal.is_some() && truth != Some(is_taken) {
                let name = line.directive().unwrap_or_default();
                let directive = format!("#{name} {}", spell(&line.tokens));
                let missing = if is_taken { missing } else { Vec::new() };
                self.pass.overruled.push(Overruled {
                    line: line.number,
                    directive,
                    truth,
                    missing,
                });
            }
            if is_taken {
                break;
            }
            at = line.branch_end;
        }
        Ok(at)
    }

    fn condition(&mut self, file: &File, at: usize) -> Result<Condition, TooLarge> {
        let line = &file.lines[at];
        let directive = line.directive().unwrap_or_default();
        let Some(first) = line.tokens.first().filter(|_| directive != "else") else {
            return Ok(Condition { answer: Some(true), ..Condition::default() });
        };
        let tokens = match directive.ends_with("def") {
            true => vec![first.replaced_by("defined"), first.clone()],
            false => self.macros.expand(line.tokens.clone())?,
        };
        let is_negated = directive.ends_with("ndef");
        // An include guard often has a name that looks like one of the driver's.
        let guard = file.defined_after(at);
        let mut questions = Asked { reader: self, file, guard, undefined: Vec::new() };
        let answer = condition::evaluate(&tokens, &mut questions);
        let mut missing = questions.undefined;
        let question: String = tokens.iter().map(|token| format!("{} ", token.text)).collect();
        missing.retain(|name| {
            let forbids = |form: &str| question.contains(&format!("! defined {form}{name} "));
            !is_negated && !forbids("") && !forbids("( ")
        });
        Ok(Condition { question, is_negated, answer, missing })
    }

    /// The same question gets the same guess throughout a pass.
    fn guess(&mut self, question: String) -> bool {
        let doubts = &mut self.pass.doubts;
        let position =
            doubts.iter().position(|earlier| *earlier == question).unwrap_or_else(|| {
                doubts.push(question);
                doubts.len() - 1
            });
        self.guesses.get(position) == Some(&true)
    }
}

/// The condition of one branch.
#[derive(Default)]
struct Condition {
    /// The expression, with its macros expanded.
    question: String,
    /// Whether the branch is taken if the answer is no, as after `#ifndef`.
    is_negated: bool,
    answer: Option<bool>,
    missing: Vec<String>,
}

/// Answers the questions of one condition.
struct Asked<'r, 'a, 'p> {
    reader: &'r mut Reader<'a, 'p>,
    file: &'r File,
    /// The macro that the line after the condition defines.
    guard: Option<&'r str>,
    undefined: Vec<String>,
}

impl Questions for Asked<'_, '_, '_> {
    fn is_defined(&mut self, name: &str) -> Option<bool> {
        if self.reader.macros.is_defined(name) {
            return Some(true);
        }
        if may_be_the_drivers(name) && self.guard != Some(name) {
            return None;
        }
        self.undefined.push(name.into());
        Some(false)
    }

    fn has_include(&mut self, name: &[Token]) -> Option<bool> {
        // A header that is not staged may be one of the driver's own.
        self.reader.find(self.file, IncludeName::of(name)?).map(|_| true)
    }
}

#[cfg(test)]
mod tests;
