//! What a variant does on the device, as formulas over the problem's variables.
//! `docs/reference/shipping.md` describes the JSON.
#![allow(missing_docs)]

use std::collections::HashMap;

use graphrun_tune::{Term, Value};
use serde::{Deserialize, Serialize};

use super::argument::{Argument, Sampler};
use super::data_type::DataType;
use super::element::{Element, Scalar};
use super::job::Launch;
use super::tensor_map::TensorMap;

/// Gives the value of a variable.
pub type Lookup<'a> = dyn Fn(&str) -> Option<Value> + 'a;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Step {
    /// Unless this holds, the variant does not fit, and none of its steps may run.
    Require {
        condition: Term,
    },
    Scratch {
        buffer: String,
        bytes: Term,
    },
    /// Repeats a pattern of 1, 2 or 4 bytes.
    Fill {
        buffer: String,
        bytes: Term,
        pattern: Vec<u8>,
    },
    /// Copies what `from` stands for now into the memory that `to` stood for before any swap.
    /// Nothing is copied if those are the same.
    Copy {
        from: String,
        to: String,
        bytes: Term,
    },
    /// Gives a CUDA program's variable the content of a buffer, or a value.
    SetSymbol {
        program: usize,
        symbol: String,
        from: ArgumentTerms,
        bytes: Term,
    },
    /// Writes the addresses of the buffers `of` into a buffer.
    Pointers {
        buffer: String,
        of: Vec<String>,
    },
    Launch(LaunchTerms),
    Swap {
        buffers: [String; 2],
    },
    Repeat {
        counter: String,
        count: Term,
        steps: Vec<Step>,
    },
}

/// A [`Launch`] whose numbers are formulas.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaunchTerms {
    pub program: usize,
    pub entry: String,
    pub global: Vec<Term>,
    pub local: Option<Vec<Term>>,
    pub cluster: Option<Vec<Term>>,
    pub cooperative: bool,
    #[serde(default)]
    pub starts_early: bool,
    pub arguments: Vec<ArgumentTerms>,
}

/// An [`Argument`] whose numbers are formulas.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArgumentTerms {
    Buffer(String),
    Number(Element, Term),
    /// These bytes, with each of the numbers written at its offset.
    Value {
        bytes: Vec<u8>,
        numbers: Vec<(usize, Element, Term)>,
        /// The check of a kernel's signature needs the type, and an application does not.
        #[serde(skip)]
        kind: Option<DataType>,
    },
    Local(Term),
    Sampler(Sampler),
    TensorMap(Box<TensorMap<Term>>),
}

/// A step with its numbers worked out, and its buffers named as they were before any swap.
#[derive(Debug, PartialEq)]
pub enum Command {
    Scratch {
        buffer: String,
        bytes: usize,
    },
    Fill {
        buffer: String,
        bytes: usize,
        pattern: Vec<u8>,
    },
    Copy {
        from: String,
        to: String,
        bytes: usize,
    },
    /// A step that only CUDA has, which Rust does not launch.
    ForCuda,
    Launch(Launch),
}

impl Step {
    /// The commands for some values of the variables, or `None` if the steps do not fit those.
    pub fn unroll(steps: &[Self], values: &Lookup) -> Option<Vec<Command>> {
        let mut commands = Vec::new();
        Self::add_commands(steps, values, &mut HashMap::new(), &mut commands).map(|()| commands)
    }

    fn add_commands<'a>(
        steps: &'a [Self],
        values: &Lookup,
        holders: &mut HashMap<&'a str, String>,
        commands: &mut Vec<Command>,
    ) -> Option<()> {
        for step in steps {
            let held = |name: &String| holders.get(&**name).unwrap_or(name).clone();
            match step {
                Self::Require { condition } => holds(condition, values).then_some(())?,
                Self::Scratch { buffer, bytes } => commands
                    .push(Command::Scratch { buffer: buffer.clone(), bytes: size(bytes, values)? }),
                Self::Fill { buffer, bytes, pattern } => {
                    let (bytes, pattern) = (size(bytes, values)?, pattern.clone());
                    commands.push(Command::Fill { buffer: held(buffer), bytes, pattern });
                }
                Self::Copy { from, to, .. } if held(from) == *to => {}
                Self::Copy { from, to, bytes } => {
                    let bytes = size(bytes, values)?;
                    commands.push(Command::Copy { from: held(from), to: to.clone(), bytes });
                }
                Self::SetSymbol { .. } | Self::Pointers { .. } => commands.push(Command::ForCuda),
                Self::Launch(launch) => {
                    let mut launch = launch.eval(values)?;
                    for name in launch.arguments.iter_mut().flat_map(Argument::buffers_mut) {
                        *name = held(name);
                    }
                    commands.push(Command::Launch(launch));
                }
                Self::Swap { buffers: [first, second] } => {
                    let swapped = [(&**first, held(second)), (&**second, held(first))];
                    holders.extend(swapped);
                }
                Self::Repeat { counter, count, steps } => {
                    for pass in 0..size(count, values)? {
                        let inner = |name: &str| match name == counter {
                            true => Some(Value::Int(pass as i64)),
                            false => values(name),
                        };
                        Self::add_commands(steps, &inner, holders, commands)?;
                    }
                }
            }
        }
        Some(())
    }

    /// Calls `visit` on these steps, and on all that they repeat.
    pub fn walk(steps: &mut [Self], visit: &mut impl FnMut(&mut Self)) {
        for step in steps {
            visit(step);
            if let Self::Repeat { steps, .. } = step {
                Self::walk(steps, visit);
            }
        }
    }
}

impl LaunchTerms {
    /// A launch of a kernel in the first program.
    pub fn new(
        entry: &str,
        global: Vec<Term>,
        local: Option<Vec<Term>>,
        arguments: Vec<ArgumentTerms>,
    ) -> Self {
        let (entry, (program, cluster, cooperative, starts_early)) =
            (entry.into(), Default::default());
        Self { program, entry, global, local, cluster, cooperative, starts_early, arguments }
    }

    pub fn eval(&self, values: &Lookup) -> Option<Launch> {
        let sizes = |terms: &Vec<Term>| {
            terms.iter().map(|term| size(term, values)).collect::<Option<Vec<_>>>()
        };
        let if_given =
            |terms: &Option<_>| terms.as_ref().map_or(Some(None), |terms| sizes(terms).map(Some));
        let arguments = self.arguments.iter().map(|argument| argument.eval(values));
        Some(Launch {
            program: self.program,
            entry: self.entry.clone(),
            global: sizes(&self.global)?,
            local: if_given(&self.local)?,
            cluster: if_given(&self.cluster)?,
            is_cooperative: self.cooperative,
            starts_early: self.starts_early,
            is_timed: true,
            arguments: arguments.collect::<Option<_>>()?,
        })
    }
}

impl ArgumentTerms {
    /// A value of this type that depends on no variable.
    pub fn constant(kind: DataType, bytes: Vec<u8>) -> Self {
        Self::Value { bytes, numbers: Vec::new(), kind: Some(kind) }
    }

    pub fn null() -> Self {
        Self::Value { bytes: Argument::NULL_BYTES.into(), numbers: Vec::new(), kind: None }
    }

    /// A vector or an array of these numbers.
    pub fn list(kind: DataType, element: Element, terms: impl IntoIterator<Item = Term>) -> Self {
        let numbers = terms.into_iter().enumerate();
        let numbers = numbers.map(|(at, term)| (at * element.size(), element, term)).collect();
        Self::Value { bytes: vec![0; kind.size()], numbers, kind: Some(kind) }
    }

    /// Each number that the argument passes, with its type.
    pub fn numbers(&self) -> Vec<(Element, &Term)> {
        match self {
            Self::Number(element, term) => vec![(*element, term)],
            Self::Value { numbers, .. } => {
                numbers.iter().map(|(_, element, term)| (*element, term)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The argument as an application gets it: a number is a value like any other, each term has
    /// the kind of its type, and the constant ones are among the bytes.
    pub fn folded(self) -> Self {
        let (mut bytes, given) = match self {
            Self::Number(element, term) => (vec![0; element.size()], vec![(0, element, term)]),
            Self::Value { bytes, numbers, .. } => (bytes, numbers),
            other => return other,
        };
        let mut numbers = Vec::new();
        for (offset, element, term) in given {
            let term = if element.is_float() { term.real() } else { term.whole() };
            match scalar(element, &term, &|_| None) {
                Some(scalar) => bytes[offset..][..element.size()].copy_from_slice(scalar.bytes()),
                None => {
                    bytes[offset..][..element.size()].fill(0);
                    numbers.push((offset, element, term));
                }
            }
        }
        Self::Value { bytes, numbers, kind: None }
    }

    pub(crate) fn eval(&self, values: &Lookup) -> Option<Argument> {
        Some(match self {
            Self::Buffer(name) => Argument::Buffer(name.clone()),
            Self::Number(element, term) => Argument::Scalar(scalar(*element, term, values)?),
            Self::Value { bytes, numbers, kind } => {
                let mut bytes = bytes.clone();
                for (offset, element, term) in numbers {
                    let place = bytes.get_mut(*offset..)?.get_mut(..element.size())?;
                    place.copy_from_slice(scalar(*element, term, values)?.bytes());
                }
                let untyped = || DataType::Array(Box::new(Element::U8.into()), bytes.len());
                Argument::Value(kind.clone().unwrap_or_else(untyped), bytes)
            }
            Self::Local(bytes) => Argument::Local(size(bytes, values)?),
            Self::Sampler(sampler) => Argument::Sampler(*sampler),
            Self::TensorMap(map) => {
                Argument::TensorMap(map.try_map(|term| Some(size(term, values)? as u64))?)
            }
        })
    }
}

fn scalar(element: Element, term: &Term, values: &Lookup) -> Option<Scalar> {
    match (term.eval(values)?, element.is_float()) {
        (number, true) => Some(Scalar::new(element, number.as_f64()?)),
        (number, false) => Scalar::integer(element, number.as_i64()?.into()),
    }
}

/// Whether a condition is true. One that cannot be evaluated is not.
pub fn holds(condition: &Term, values: &Lookup) -> bool {
    condition.eval(values).is_some_and(|value| value.is_true())
}

/// A term's value, if it is a whole number that is not negative.
pub(crate) fn size(term: &Term, values: &Lookup) -> Option<usize> {
    term.eval(values)?.as_i64()?.try_into().ok()
}
