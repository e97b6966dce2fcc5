//! Launches as a manifest describes them, before any formula is evaluated.

use std::sync::LazyLock;

use graphrun_kernels::{Program, Source};
use regex::{Captures, Regex};

use super::argument::Arg;
use super::spec::{BuildSpec, macro_text};
use crate::input::{Formula, Place, Scope};
use crate::sweep::FileName;

/// One entry of `launches`.
pub struct LaunchStep {
    /// The step is left out where this is false.
    pub condition: Option<Formula>,
    pub action: Action,
}

pub enum Action {
    Launch(Box<LaunchSpec>),
    Repeat(Repeat),
}

pub struct Repeat {
    pub count: Formula,
    /// The name that counts the passes from 0.
    pub counter: String,
    /// The pairs of arguments that exchange their buffers after each pass, by their positions.
    pub swaps: Vec<[usize; 2]>,
    pub steps: Vec<LaunchStep>,
    pub place: Place,
}

pub struct LaunchSpec {
    pub entry: String,
    /// The number of work-items along each axis, or with `counts_groups` of work-groups.
    pub size: Vec<Formula>,
    pub counts_groups: bool,
    pub local: Option<Vec<Formula>>,
    pub shared_bytes: Option<Formula>,
    pub cluster: Option<Vec<Formula>>,
    pub is_cooperative: bool,
    pub is_timed: bool,
    pub args: Vec<Passed>,
    /// Whether `args` are the target's, because the launch lists none of its own.
    pub passes_all: bool,
    /// The launch's own source files. With none, it uses the target's.
    pub source: Vec<FileName>,
    /// The options and defines that the launch adds to the target's.
    pub build: BuildSpec,
}

pub enum Passed {
    /// The target's argument at this position.
    Declared(usize),
    InPlace(Box<Arg>),
}

impl Passed {
    pub(super) fn arg<'a>(&'a self, declared: &'a [Arg]) -> &'a Arg {
        match self {
            Self::Declared(position) => &declared[*position],
            Self::InPlace(arg) => arg,
        }
    }
}

impl LaunchSpec {
    /// The arguments that the kernel gets. A buffer that another argument leads to is among them only
    /// if the kernel has a parameter for it.
    pub(super) fn passed(&self, declared: &[Arg], source: &Source) -> Vec<&Passed> {
        let is_reached = |passed: &Passed| matches!(passed, Passed::Declared(at) if declared.iter().any(|arg| arg.reaches().contains(at)));
        let direct =
            self.args.iter().filter(|passed| !self.passes_all || !is_reached(passed)).count();
        let names =
            if direct < self.args.len() { source.parameter_names(&self.entry) } else { Vec::new() };
        let is_taken = |passed: &&Passed| {
            [direct, names.len()].contains(&self.args.len())
                || !is_reached(passed)
                || (names.len() > direct && names.contains(&passed.arg(declared).name))
        };
        self.args.iter().filter(is_taken).collect()
    }
}

impl From<LaunchSpec> for LaunchStep {
    fn from(launch: LaunchSpec) -> Self {
        Self { condition: None, action: Action::Launch(launch.into()) }
    }
}

impl LaunchStep {
    /// Every launch that is written in these steps.
    pub fn launches(steps: &[Self]) -> Vec<&LaunchSpec> {
        let of_step = |step| match step {
            &Self { action: Action::Launch(ref launch), .. } => vec![&**launch],
            Self { action: Action::Repeat(repeat), .. } => Self::launches(&repeat.steps),
        };
        steps.iter().flat_map(of_step).collect()
    }

    /// Every pair of arguments that these steps swap.
    pub fn swaps(steps: &[Self]) -> Vec<[usize; 2]> {
        let of_step = |step: &Self| match &step.action {
            Action::Launch(_) => Vec::new(),
            Action::Repeat(repeat) => [repeat.swaps.clone(), Self::swaps(&repeat.steps)].concat(),
        };
        steps.iter().flat_map(of_step).collect()
    }
}

static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+").expect("the pattern is valid"));

/// The words among a template instance's arguments, as `BLOCK` in `reduce<float, BLOCK>`.
pub fn template_words(entry: &str) -> impl Iterator<Item = &str> {
    WORD.find_iter(entry.split_once('<').unwrap_or_default().1).map(|word| word.as_str())
}

/// Puts the values of the scope's names into a template instance, and makes the program export it.
/// A macro would spoil a template parameter of the same name, so the program loses such a define.
pub(super) fn instantiate(entry: &str, scope: &Scope, program: &mut Program) -> String {
    let (name, arguments) = entry.split_at(entry.find('<').unwrap_or(entry.len()));
    let value =
        |word: &Captures| scope.get(&word[0]).map_or(word[0].into(), |value| macro_text(&value));
    let instance = format!("{name}{}", WORD.replace_all(arguments, value));
    if program.language.features().names_entries {
        let parameters = program.source.template_parameters();
        program.defines.retain(|(name, _)| !parameters.contains(name));
    }
    program.require_entry(&instance);
    instance
}
