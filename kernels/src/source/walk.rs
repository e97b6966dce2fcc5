//! Walks through a program as the driver's preprocessor will: its options, its defines, its main
//! file and its staged headers.
//!
//! The driver has macros of its own, such as `__NV_CL_C_VERSION`, so some conditions are in doubt.
//! A [`Policy`] says what becomes of those.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use super::condition::{self, Questions};
use super::known::{known_pragma, may_be_the_drivers};
use super::lex::{Line, Token, spell};
use super::lexed::{self, File, Headers};
use super::macros::{Macros, TooLarge};
use super::mentions::IncludeName;
use crate::model::device::Device;
use crate::model::program::Program;

const MOST_NESTED_INCLUDES: usize = 190;
const MOST_NESTED_CONDITIONALS: usize = 1000;
/// How many lines one walk may read. Headers that include each other twice have no end in sight.
const MOST_LINES: usize = 5_000_000;
/// How many combinations of guesses are followed in search of headers.
pub(super) const MOST_GUESSED_WALKS: usize = 64;

/// What a walk does with a condition whose truth is in doubt.
#[derive(Clone, Copy)]
pub(super) enum Policy<'a> {
    /// Keeps the condition and all its branches, so the walk has every line that the compiler may
    /// see. The set has the ordinary names that the driver is known to define.
    KeepBranches(&'a BTreeSet<String>),
    /// Gives these answers to the conditions in doubt, in order, and then answers no.
    Guess(&'a [bool]),
    /// Reaches a line of the file with this label, whatever the conditions around the line say.
    Reach(&'a str, usize),
}

/// One thing that a walk has met.
pub(super) enum Seen {
    /// The line at this position of a file.
    Line(Rc<File>, usize),
    /// The start or the end of a file.
    FileBoundary,
    /// The start of a conditional whose branches are kept. Their conditions follow as lines.
    Conditional,
    /// The last branch of such a conditional.
    Else,
}

/// What one walk through a program has found.
#[derive(Default)]
pub(super) struct Walk {
    /// All that is not ruled out, in order. Decided conditions and staged includes are left out.
    pub seen: Vec<Seen>,
    /// Whether the program does something that graphrun does not model for certain.
    pub is_unmodelled: bool,
    /// Whether a condition needs a rule of C on which compilers differ. Its truth is then in doubt.
    pub has_disputed_condition: bool,
    /// Whether the walk has stopped at a limit.
    is_cut_short: bool,
    /// The names that conditions rely on the driver not to define.
    pub assumed_undefined: BTreeSet<String>,
    /// The headers that the compiler has to find by itself.
    pub system_headers: Vec<String>,
    /// The names that the program has included or asked about and that are not staged, each with
    /// the label of the file that did so.
    pub unstaged: BTreeSet<(String, IncludeName)>,
    /// The staged name of the header that each include has led to. An include is known by its
    /// root file's number, and then its position among the lines of each file on the way.
    pub included: BTreeMap<Vec<usize>, String>,
    /// The conditions whose answers were guessed, in the order in which the walk has met them.
    pub guessed: Vec<String>,
    /// The conditions that [`Policy::Reach`] has overruled.
    pub overruled: Vec<Overruled>,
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

impl Walk {
    pub fn of(program: &Program, device: &Device, policy: Policy) -> Self {
        // Drivers define a macro for each extension, which is likely enough for a guess.
        let extensions = match policy {
            Policy::KeepBranches(_) => &[][..],
            _ => &device.extensions,
        };
        let mut walker = Walker {
            policy,
            headers: Headers::new(&program.source),
            macros: Macros::default(),
            settled: HashSet::new(),
            doubted: HashSet::new(),
            included_once: HashMap::new(),
            open_conditionals: 0,
            open_doubts: 0,
            lines_read: 0,
            walk: Self::default(),
        };
        let [options, defines, main] = lexed::roots(program, device, extensions);
        let outcome = walker.read_file(&options, &[0]).and_then(|()| {
            // The driver reads its own header after the options.
            walker.settled.clear();
            walker.read_file(&defines, &[1])?;
            walker.read_file(&main, &[2])
        });
        let is_cut_short = outcome.is_err();
        Self {
            is_cut_short,
            is_unmodelled: walker.walk.is_unmodelled || is_cut_short,
            ..walker.walk
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.seen.iter().filter_map(|seen| match seen {
            Seen::Line(file, at) => Some(&file.lines[*at]),
            _ => None,
        })
    }
}

/// A program's walks for all combinations of guesses, those with the fewest true guesses first.
/// There may be very many, so take only as many as you can afford.
pub(super) struct GuessedWalks<'a> {
    program: &'a Program,
    device: &'a Device,
    /// The guesses for the walks to come.
    guesses: VecDeque<Vec<bool>>,
    are_certain: bool,
}

impl<'a> GuessedWalks<'a> {
    pub fn new(program: &'a Program, device: &'a Device) -> Self {
        Self { program, device, guesses: VecDeque::from([Vec::new()]), are_certain: true }
    }

    /// Whether the walks so far are sure to include the one that the compiler takes.
    pub fn are_complete(&self) -> bool {
        self.guesses.is_empty() && self.are_certain
    }
}

impl Iterator for GuessedWalks<'_> {
    type Item = Walk;

    fn next(&mut self) -> Option<Walk> {
        let mut guesses = self.guesses.pop_front()?;
        let walk = Walk::of(self.program, self.device, Policy::Guess(&guesses));
        while guesses.len() < walk.guessed.len() {
            self.guesses.push_back([&guesses[..], &[true]].concat());
            guesses.push(false);
        }
        if walk.is_cut_short {
            self.guesses.clear();
        }
        self.are_certain &= !walk.is_unmodelled && !walk.has_disputed_condition;
        Some(walk)
    }
}

/// The state of one walk.
struct Walker<'a> {
    policy: Policy<'a>,
    headers: Headers<'a>,
    macros: Macros,
    /// The names that the program has defined or undefined since the driver last read a header.
    settled: HashSet<Rc<str>>,
    /// The names that were last set in a branch that is in doubt, or have two definitions.
    doubted: HashSet<Rc<str>>,
    /// The staged name of each file that has said `#pragma once`, and whether it certainly has.
    included_once: HashMap<String, bool>,
    open_conditionals: usize,
    /// How many of the open conditionals are in doubt.
    open_doubts: usize,
    lines_read: usize,
    walk: Walk,
}

impl Walker<'_> {
    fn read_file(&mut self, file: &Rc<File>, way: &[usize]) -> Result<(), TooLarge> {
        self.lines_read += file.lines.len();
        if way.len() > MOST_NESTED_INCLUDES || self.lines_read > MOST_LINES {
            return Err(TooLarge);
        }
        self.walk.is_unmodelled |= !file.is_certain;
        self.walk.seen.push(Seen::FileBoundary);
        self.read_lines(file, 0..file.lines.len(), way)?;
        self.walk.seen.push(Seen::FileBoundary);
        Ok(())
    }

    fn read_lines(
        &mut self,
        file: &Rc<File>,
        Range { start: mut at, end }: Range<usize>,
        way: &[usize],
    ) -> Result<(), TooLarge> {
        while at < end {
            let line = &file.lines[at];
            self.walk.is_unmodelled |= line.has_odd_token;
            match (line.directive(), &line.tokens[..]) {
                _ if line.starts_first_branch() => at = self.read_conditional(file, at, way)?,
                _ if line.is_include() => self.include(file, at, way)?,
                (Some("pragma"), [word]) if word.is("once") => {
                    self.included_once.insert(file.staged_name.clone(), self.open_doubts == 0);
                }
                (directive, tokens) => {
                    match (directive, tokens) {
                        (None | Some("" | "error" | "warning"), _) => {}
                        (Some("define" | "undef"), [name, ..]) => self.set_macro(&name.text, line),
                        (Some("pragma"), _) if known_pragma(tokens).is_some() => {}
                        _ => self.walk.is_unmodelled = true,
                    }
                    self.keep(file, at);
                }
            }
            at += 1;
        }
        Ok(())
    }

    fn keep(&mut self, file: &Rc<File>, at: usize) {
        self.walk.seen.push(Seen::Line(Rc::clone(file), at));
    }

    fn set_macro(&mut self, name: &Rc<str>, line: &Line) {
        let clashes = self.macros.obey(line);
        if self.open_doubts > 0 || (clashes && matches!(self.policy, Policy::KeepBranches(_))) {
            self.doubted.insert(Rc::clone(name));
        } else if line.directive() == Some("undef") {
            self.doubted.remove(name);
        }
        // A compiler may refuse to change one of its reserved macros.
        if !name.starts_with('_') {
            self.settled.insert(Rc::clone(name));
        }
    }

    fn include(&mut self, file: &Rc<File>, at: usize, way: &[usize]) -> Result<(), TooLarge> {
        let line = &file.lines[at];
        let (tokens, is_certain) = match line.file_name {
            Some(_) => (line.tokens.clone(), true),
            None => self.expand(&line.tokens)?,
        };
        let name = IncludeName::of(&tokens);
        let is_plain = is_certain && tokens.len() == 1 && line.directive() == Some("include");
        self.walk.is_unmodelled |= !is_plain || name.is_none();
        let Some(name) = name else { return Ok(()) };
        let Some(header) = self.find(file, name.clone()) else {
            self.settled.clear();
            self.walk.system_headers.push(name.name);
            self.keep(file, at);
            return Ok(());
        };
        let way = [way, &[at]].concat();
        self.walk.included.insert(way.clone(), header.staged_name.clone());
        match self.included_once.get(&header.staged_name) {
            Some(is_certain) => self.walk.is_unmodelled |= !is_certain,
            None => self.read_file(&header, &way)?,
        }
        Ok(())
    }

    fn find(&mut self, includer: &File, include: IncludeName) -> Option<Rc<File>> {
        self.headers.nearest(includer, &include).or_else(|| {
            let header = self.headers.staged_as(&include.name);
            self.walk.unstaged.insert((includer.label.clone(), include));
            header
        })
    }

    /// Takes the position of an `#if`, and returns that of its `#endif`.
    fn read_conditional(
        &mut self,
        file: &Rc<File>,
        mut at: usize,
        way: &[usize],
    ) -> Result<usize, TooLarge> {
        self.open_conditionals += 1;
        if self.open_conditionals > MOST_NESTED_CONDITIONALS {
            return Err(TooLarge);
        }
        let (end, outer_doubts) = (file.conditional_end(at), self.open_doubts);
        while at < end {
            let (is_taken, is_in_doubt) =
                (self.choose(file, at, end)?, self.open_doubts > outer_doubts);
            match is_taken {
                Some(true) if is_in_doubt => self.walk.seen.push(Seen::Else),
                Some(_) => {}
                None => {
                    self.walk.seen.extend((!is_in_doubt).then_some(Seen::Conditional));
                    self.open_doubts = outer_doubts + 1;
                    self.keep(file, at);
                }
            }
            let branch_end = file.lines[at].branch_end;
            if is_taken != Some(false) {
                self.read_lines(file, at + 1..branch_end, way)?;
            }
            at = if is_taken == Some(true) { end } else { branch_end };
        }
        if self.open_doubts > outer_doubts && end < file.lines.len() {
            self.keep(file, end);
        }
        (self.open_doubts, self.open_conditionals) = (outer_doubts, self.open_conditionals - 1);
        Ok(end)
    }

    /// Whether the branch at `at` is taken, unless it is kept in doubt. Its conditional ends at `end`.
    fn choose(&mut self, file: &File, at: usize, end: usize) -> Result<Option<bool>, TooLarge> {
        let line = &file.lines[at];
        let Condition { question, is_negated, answer, is_certain, missing } =
            self.condition(file, at)?;
        let truth = answer.map(|answer| answer != is_negated);
        let number = |at: usize| file.lines.get(at).map_or(usize::MAX, |line| line.number);
        let guesses = match self.policy {
            Policy::KeepBranches(_) => return Ok(truth.filter(|_| is_certain)),
            Policy::Reach(label, goal)
                if label == file.label && (line.number..number(end)).contains(&goal) =>
            {
                let is_taken = goal < number(line.branch_end);
                let name = line.directive().unwrap_or_default();
                self.walk.overruled.extend((truth != Some(is_taken)).then(|| Overruled {
                    line: line.number,
                    directive: format!("#{name} {}", spell(&line.tokens)),
                    truth,
                    missing: if is_taken { missing } else { Vec::new() },
                }));
                return Ok(Some(is_taken));
            }
            Policy::Reach(..) => &[],
            Policy::Guess(guesses) => guesses,
        };
        Ok(truth.or_else(|| {
            // The same question gets the same guess throughout a walk.
            let guessed = &mut self.walk.guessed;
            let position = guessed.iter().position(|earlier| *earlier == question);
            let guess = guesses.get(position.unwrap_or(guessed.len())) == Some(&true);
            guessed.extend(position.is_none().then_some(question));
            Some(guess != is_negated)
        }))
    }

    fn condition(&mut self, file: &File, at: usize) -> Result<Condition, TooLarge> {
        let line = &file.lines[at];
        let directive = line.directive().unwrap_or_default();
        self.walk.is_unmodelled |= line.has_odd_token;
        let (tokens, is_certain) = match (directive, line.tokens.first()) {
            ("else", _) => {
                return Ok(Condition {
                    answer: Some(true),
                    is_certain: true,
                    ..Default::default()
                });
            }
            ("if" | "elif", _) | (_, None) => self.expand(&line.tokens)?,
            (_, Some(name)) => (vec![name.replaced_by("defined"), name.clone()], true),
        };
        let is_negated = directive.ends_with("ndef");
        let guard = file.defined_after(at);
        let mut questions = Asked { walker: self, file, guard, undefined: Vec::new() };
        let (answer, is_disputed) = condition::evaluate(&tokens, &mut questions);
        let mut missing = questions.undefined;
        self.walk.has_disputed_condition |= is_disputed;
        let question: String = tokens.iter().map(|token| format!("{} ", token.text)).collect();
        missing.retain(|name| {
            let forbids = |form: &str| question.contains(&format!("! defined {form}{name} "));
            !is_negated && !forbids("") && !forbids("( ")
        });
        let is_certain = is_certain && !is_disputed;
        Ok(Condition { question, is_negated, answer, is_certain, missing })
    }

    /// Expands the operands of a directive, and says whether the compiler is sure to get the same.
    /// A macro of the driver's may be any tokens, so a name that may be one leaves all in doubt.
    fn expand(&mut self, tokens: &[Token]) -> Result<(Vec<Token>, bool), TooLarge> {
        let expanded = self.macros.expand(tokens.to_vec())?;
        self.walk.has_disputed_condition |= self.macros.is_disputed;
        let names = std::mem::take(&mut self.macros.looked_up);
        let are_known = names.iter().all(|name| self.is_defined(name, false).is_some());
        Ok((expanded, are_known && !self.macros.is_disputed))
    }

    /// Whether a macro is defined, unless that is in doubt. An include guard often has a name that
    /// looks like one of the driver's.
    fn is_defined(&mut self, name: &str, is_guard: bool) -> Option<bool> {
        let is_defined = self.macros.is_defined(name);
        if self.doubted.contains(name) {
            return None;
        }
        if !self.settled.contains(name) {
            let is_drivers = matches!(self.policy, Policy::KeepBranches(set) if set.contains(name));
            if is_drivers || (may_be_the_drivers(name) && !is_guard && !is_defined) {
                return None;
            }
            self.walk.assumed_undefined.insert(name.into());
        }
        Some(is_defined)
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
    /// Whether every compiler gives that answer. Otherwise it is only the likeliest one.
    is_certain: bool,
    missing: Vec<String>,
}

/// Answers the questions of one condition.
struct Asked<'r, 'a> {
    walker: &'r mut Walker<'a>,
    file: &'r File,
    /// The macro that the line after the condition defines.
    guard: Option<&'r str>,
    undefined: Vec<String>,
}

impl Questions for Asked<'_, '_> {
    fn is_defined(&mut self, name: &str) -> Option<bool> {
        let answer = self.walker.is_defined(name, self.guard == Some(name));
        self.undefined.extend((answer == Some(false)).then(|| name.into()));
        answer
    }

    fn has_include(&mut self, name: &[Token]) -> Option<bool> {
        self.walker.walk.is_unmodelled = true;
        // A header that is not staged may be one of the driver's own.
        self.walker.find(self.file, IncludeName::of(name)?).map(|_| true)
    }
}

#[cfg(test)]
mod tests;
