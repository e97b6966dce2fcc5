//! A program's files as lines of tokens, and the way from an include to its header.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use graphrun_cache::Digest;

use super::lex::{Lexed, Line, lex};
use super::mentions::IncludeName;
use crate::model::device::Device;
use crate::model::options::{self, Meaning};
use crate::model::program::Program;
use crate::model::source::{STAGED_PREFIX, Source, unmarked};

/// How many files a thread keeps as tokens. The variants of a sweep share most of theirs.
const MOST_KEPT: usize = 128;

pub(super) struct File {
    pub label: String,
    pub staged_name: String,
    pub lines: Vec<Line>,
    /// Whether every compiler finds the same comments, lines and conditionals in the file.
    pub is_certain: bool,
}

impl File {
    fn new(staged_name: &str, text: &[u8]) -> Self {
        let (label, text) = unmarked(text).unwrap_or((String::new(), text));
        let Lexed { lines, is_certain } = lex(text);
        Self { label, staged_name: staged_name.into(), lines, is_certain }
    }

    fn kept(staged_name: &str, text: &[u8]) -> Rc<Self> {
        thread_local!(static KEPT: RefCell<HashMap<(String, Digest), Rc<File>>> = RefCell::default());
        KEPT.with_borrow_mut(|kept| {
            if kept.len() == MOST_KEPT {
                kept.clear();
            }
            let entry = kept.entry((staged_name.into(), Digest::of(text)));
            Rc::clone(entry.or_insert_with(|| Rc::new(Self::new(staged_name, text))))
        })
    }

    /// Takes the position of any branch of a conditional, and returns that of its `#endif`.
    pub fn conditional_end(&self, mut at: usize) -> usize {
        while let Some(line) = self.lines.get(at).filter(|line| line.directive() != Some("endif")) {
            at = line.branch_end;
        }
        at
    }

    /// The macro that the line after this position defines, as an include guard does.
    pub fn defined_after(&self, at: usize) -> Option<&str> {
        let next = self.lines.get(at + 1).filter(|next| next.directive() == Some("define"))?;
        Some(&next.tokens.first()?.text)
    }
}

/// The three files that the compiler reads in turn: the directives that stand for the options, the
/// defines, and the main file. `macros` are the driver's own, which come first.
pub(super) fn roots(program: &Program, device: &Device, macros: &[String]) -> [Rc<File>; 3] {
    let mut options = String::from_iter(macros.iter().map(|name| format!("#define {name} 1\n")));
    options += &option_lines(&[&program.options[..], &device.extra_options()].concat());
    options.extend(program.source.forced.iter().map(|name| format!("#include <{name}>\n")));
    let defines = Rc::new(File::new("", program.define_lines().as_bytes()));
    [File::kept("", options.as_bytes()), defines, File::kept("", program.source.main.as_bytes())]
}

/// The `-D` and `-U` among some options, as directives.
fn option_lines(options: &[String]) -> String {
    let line = |word| match word {
        Meaning::Define(name, value) => format!("#define {name} {value}\n"),
        Meaning::Undefine(name) => format!("#undef {name}\n"),
        _ => String::new(),
    };
    options::meanings(options).into_iter().map(line).collect()
}

/// The headers of one source.
pub(super) struct Headers<'a> {
    source: &'a Source,
    opened: HashMap<String, Rc<File>>,
}

impl<'a> Headers<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self { source, opened: HashMap::new() }
    }

    /// The header that an include finds in the first place where the compiler looks.
    pub fn nearest(&mut self, includer: &File, include: &IncludeName) -> Option<Rc<File>> {
        let (IncludeName { name, quoted }, path) = (include, &includer.staged_name);
        let is_beside = *quoted && !name.starts_with('/') && !name.starts_with(STAGED_PREFIX);
        let folder = &path[..path.rfind('/').filter(|_| is_beside).map_or(0, |slash| slash + 1)];
        self.staged_as(&format!("{folder}{name}"))
    }

    pub fn staged_as(&mut self, name: &str) -> Option<Rc<File>> {
        let text = self.source.staged.get(name)?;
        Some(Rc::clone(self.opened.entry(name.into()).or_insert_with(|| File::kept(name, text))))
    }
}
