//! Finds the lines of a program that the compiler may see.
//!
//! A condition that the program's own macros decide is resolved. A condition that depends on the
//! driver stays, with all its branches, and the macros that those branches set are then in doubt.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::condition::{self, Questions};
use super::lex::{Line, Token};
use super::lexed::{self, File, Headers};
use super::macros::Macros;
use super::preprocess::{MOST_LINES, MOST_NESTED_INCLUDES, may_be_the_drivers};
use super::scan::IncludeName;
use crate::model::device::Device;
use crate::model::program::Program;

/// A line that the compiler may see.
pub(super) enum LiveLine {
    /// The line at this position of a file.
    Own(Rc<File>, usize),
    /// The last branch of a conditional whose earlier branches are in doubt.
    Else,
}

impl LiveLine {
    pub fn line(&self) -> Option<&Line> {
        match self {
            Self::Own(file, at) => Some(&file.lines[*at]),
            Self::Else => None,
        }
    }
}

#[derive(Default)]
pub(super) struct LiveCode {
    pub lines: Vec<LiveLine>,
    /// The names that a condition has taken to be undefined, although the driver might define them.
    pub assumed_undefined: BTreeSet<String>,
    /// The headers that the compiler has to find by itself.
    pub system_headers: Vec<String>,
}

impl LiveCode {
    /// Returns `None` if the program does something that this cannot follow with certainty. The
    /// driver may define the names in `driver_macros`, besides those that look like its own.
    pub fn of(
        program: &Program,
        device: &Device,
        driver_macros: &BTreeSet<String>,
    ) -> Option<Self> {
        let mut reader = Reader {
            headers: Headers::new(&program.source),
            driver_macros,
            macros: Macros::default(),
            undefined: HashSet::new(),
            doubted: HashSet::new(),
            included_once: HashMap::new(),
            open_doubts: 0,
            lines_read: 0,
            code: Self::default(),
        };
        for root in lexed::roots(program, device, &[]) {
            reader.read_file(&root, 0)?;
        }
        Some(reader.code)
    }
}

struct Reader<'a> {
    headers: Headers<'a>,
    driver_macros: &'a BTreeSet<String>,
    /// The macros whose definitions are certain.
    macros: Macros,
    /// The names that the program has certainly undefined.
    undefined: HashSet<Rc<str>>,
    /// The names that were last defined or undefined in a branch that is in doubt.
    doubted: HashSet<Rc<str>>,
    /// The staged name of each file that has said `#pragma once`, and whether it certainly has.
    included_once: HashMap<String, bool>,
    /// How many branches in doubt surround the current line.
    open_doubts: usize,
    lines_read: usize,
    code: LiveCode,
}

impl Reader<'_> {
    fn read_file(&mut self, file: &Rc<File>, depth: usize) -> Option<()> {
        self.lines_read += file.lines.len();
        if !file.is_plain || depth > MOST_NESTED_INCLUDES || self.lines_read > MOST_LINES {
            return None;
        }
        // For each open conditional, whether it is in doubt.
        let (mut open, mut at) = (Vec::new(), 0);
        while let Some(line) = file.lines.get(at) {
            if line.starts_first_branch() {
                open.push(false);
                at = self.enter_branch(file, at, open.last_mut()?)?;
            } else if line.starts_later_branch() {
                at = match open.last_mut()? {
                    in_doubt if *in_doubt => self.enter_branch(file, at, in_doubt)?,
                    _ => file.conditional_end(at),
                };
            } else {
                match line.directive() {
                    Some("endif") if !open.pop()? => {}
                    Some("endif") => {
                        self.open_doubts -= 1;
                        self.keep(file, at);
                    }
                    _ => self.obey(file, at, depth)?,
                }
                at += 1;
            }
        }
        Some(())
    }

    /// Passes over the branches that are ruled out, from the one at `at`. Returns the position of
    /// the next line to read.
    fn enter_branch(
        &mut self,
        file: &Rc<File>,
        mut at: usize,
        in_doubt: &mut bool,
    ) -> Option<usize> {
        while file.lines[at].directive() != Some("endif") {
            match self.truth(file, at)? {
                Some(false) => {
                    at = file.lines[at].branch_end;
                    continue;
                }
                Some(true) => self.code.lines.extend(in_doubt.then_some(LiveLine::Else)),
                None => {
                    self.open_doubts += usize::from(!std::mem::replace(in_doubt, true));
                    self.keep(file, at);
                }
            }
            return Some(at + 1);
        }
        Some(at)
    }

    fn keep(&mut self, file: &Rc<File>, at: usize) {
        self.code.lines.push(LiveLine::Own(Rc::clone(file), at));
    }

    fn obey(&mut self, file: &Rc<File>, at: usize, depth: usize) -> Option<()> {
        let line = &file.lines[at];
        match (line.directive(), line.tokens.first()) {
            (Some(directive @ ("define" | "undef")), Some(Token { text: name, .. })) => {
                self.doubt(name);
                if self.open_doubts == 0 {
                    self.doubted.remove(name);
                    match directive {
                        "define" => self.macros.define(&line.tokens),
                        _ => drop(self.undefined.insert(Rc::clone(name))),
                    }
                }
            }
            (Some("include"), _) => return self.include(file, at, depth),
            (Some("include_next" | "import"), _) => return None,
            (Some("pragma"), Some(first)) if first.is("once") => {
                self.included_once.insert(file.staged_name.clone(), self.open_doubts == 0);
                return Some(());
            }
            _ => {}
        }
        self.keep(file, at);
        Some(())
    }

    fn doubt(&mut self, name: &Rc<str>) {
        self.macros.undefine(name);
        self.undefined.remove(name);
        self.doubted.insert(Rc::clone(name));
    }

    fn include(&mut self, file: &Rc<File>, at: usize, depth: usize) -> Option<()> {
        let tokens = &file.lines[at].tokens;
        let name = IncludeName::of(tokens).or_else(|| {
            let expanded = self.macros.expand(tokens.clone()).ok()?;
            IncludeName::of(&expanded).filter(|_| self.expansion_is_certain())
        })?;
        let Some(header) = self.headers.find(file, &name) else {
            // Such a header may redefine the macros that have the driver's kind of name.
            let lines = self.code.lines.iter().filter_map(LiveLine::line);
            let defines = lines.filter(|line| matches!(line.directive(), Some("define" | "undef")));
            let names = defines.filter_map(|line| Some(Rc::clone(&line.tokens.first()?.text)));
            for own in Vec::from_iter(names.filter(|own| may_be_the_drivers(own))) {
                self.doubt(&own);
            }
            self.code.system_headers.push(name.name);
            self.keep(file, at);
            return Some(());
        };
        match self.included_once.get(&header.staged_name) {
            Some(is_certain) => is_certain.then_some(()),
            None => self.read_file(&header, depth + 1),
        }
    }

    /// Whether a name without a certain definition is defined, unless that is in doubt.
    fn is_defined(&mut self, name: &str, is_guard: bool) -> Option<bool> {
        if self.undefined.contains(name) {
            return Some(false);
        }
        let is_drivers =
            self.driver_macros.contains(name) || (may_be_the_drivers(name) && !is_guard);
        if self.doubted.contains(name) || is_drivers {
            return None;
        }
        self.code.assumed_undefined.insert(name.into());
        Some(false)
    }

    /// A driver's macro is taken to be one value, which can change an expansion only as an
    /// argument. A macro of the program's own may be any tokens.
    fn expansion_is_certain(&mut self) -> bool {
        std::mem::take(&mut self.macros.not_found).iter().all(|name| {
            !self.doubted.contains(name)
                && (&**name == "defined"
                    || !self.macros.has_called
                    || self.is_defined(name, false).is_some())
        })
    }

    /// The truth of a branch's condition. The inner `None` means that it is in doubt.
    fn truth(&mut self, file: &File, at: usize) -> Option<Option<bool>> {
        let line = &file.lines[at];
        let (tokens, is_certain) = match (line.directive()?, line.tokens.first()) {
            ("else", _) => return Some(Some(true)),
            ("if" | "elif", _) => {
                (self.macros.expand(line.tokens.clone()).ok()?, self.expansion_is_certain())
            }
            ("ifdef" | "ifndef", Some(name)) if name.is_identifier() => {
                (vec![name.replaced_by("defined"), name.clone()], true)
            }
            _ => return None,
        };
        let guard = file.defined_after(at);
        let mut questions = Asked { reader: self, file, guard, has_found_header: false };
        let answer = condition::evaluate(&tokens, &mut questions).filter(|_| is_certain);
        // The condition's own tokens would not show that the header exists.
        if answer.is_none() && questions.has_found_header {
            return None;
        }
        Some(answer.map(|answer| answer != (line.directive() == Some("ifndef"))))
    }
}

/// Answers the questions of one condition.
struct Asked<'r, 'a> {
    reader: &'r mut Reader<'a>,
    file: &'r File,
    guard: Option<&'r str>,
    has_found_header: bool,
}

impl Questions for Asked<'_, '_> {
    fn is_defined(&mut self, name: &str) -> Option<bool> {
        match self.reader.macros.is_defined(name) {
            true => Some(true),
            false => self.reader.is_defined(name, self.guard == Some(name)),
        }
    }

    fn has_include(&mut self, name: &[Token]) -> Option<bool> {
        self.reader.headers.find(self.file, &IncludeName::of(name)?)?;
        self.has_found_header = true;
        Some(true)
    }
}
