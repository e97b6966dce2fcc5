//! Tests a check itself, by offering it wrong answers that take no work.

use anyhow::Result;
use graphrun_graph::{Kind, Named, Node, Plain};
use graphrun_kernels::{DataType, Element, Expectation, Scaling, Tolerance};
use serde::{Deserialize, Serialize};

use super::data::Data;
use super::rule::Check;
use crate::input::Array;
use crate::recipe::Context;
use crate::sweep::probe::Probe;

/// The reason why a check proves little.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Weakness {
    pub output: String,
    pub reason: String,
    pub cause: Cause,
    /// A probe that is free of this weakness, so that a variant which passes it is validated after all.
    #[serde(skip)]
    pub cure: Option<Probe>,
}

impl Weakness {
    pub fn new(output: &str, reason: String, cause: Cause) -> Self {
        Self { output: output.into(), reason, cause, cure: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// The right answer is one that takes no work.
    Answer,
    /// The check lets a wrong answer pass.
    Tolerance,
    /// The check does so under a default, and [`Check::tightened`] does not.
    Default,
}

/// What an output's check is tested with.
pub struct Subject<'a> {
    pub name: &'a str,
    /// The right answer, in the output's own type.
    pub answer: &'a Array,
    /// What a lazy kernel could hand back, each with its name.
    pub inputs: &'a [Input<'a>],
    pub is_unordered: bool,
}

pub struct Input<'a> {
    pub name: &'a str,
    pub data: &'a Data,
}

impl Subject<'_> {
    /// Offers each impostor to `passes`, and describes the first that it accepts.
    pub fn weakness(
        &self,
        cx: &Context,
        mut passes: impl FnMut(&Array) -> Result<bool>,
    ) -> Result<Option<Weakness>> {
        let Self { name, answer, .. } = *self;
        let weak = |reason: String, cause| Ok(Some(Weakness::new(name, reason, cause)));
        if answer.bytes.is_empty() {
            return weak(format!("{name} has no elements"), Cause::Answer);
        } else if !answer.numbers().any(f64::is_finite) {
            let reason = format!("the right {name} has no finite number; use other inputs");
            return weak(reason, Cause::Answer);
        }
        let exact = Tolerance::Close { atol: 0.0, rtol: 0.0 };
        let exact = Expectation::new(name, exact, Scaling::Fixed);
        let exact = Expectation { equal_nan: true, unordered: self.is_unordered, ..exact };
        for impostor in self.impostors() {
            let Some(bytes) = impostor.bytes(cx, answer)? else { continue };
            let array =
                Array { element: answer.element.clone(), shape: answer.shape.clone(), bytes };
            let (what, is_right) =
                (impostor.describe(name), exact.accepts(array.items(), answer.items()));
            if is_right && impostor.may_be_the_task(name) {
                continue;
            } else if is_right {
                let reason = format!(
                    "{what} would pass for {name}, since that is the right answer; use inputs that give another"
                );
                return weak(reason, Cause::Answer);
            } else if passes(&array)? {
                let reason = format!("{what} would pass for {name}; make its check stricter");
                return weak(reason, Cause::Tolerance);
            }
        }
        Ok(None)
    }

    fn impostors(&self) -> Vec<Impostor<'_>> {
        let mut all = vec![Impostor::Zeros];
        all.extend(self.inputs.iter().map(Impostor::Unchanged));
        if self.answer.bytes.len() > self.answer.element.size() {
            all.extend([Impostor::Constant, Impostor::SmallElementsLost]);
            all.extend((!self.is_unordered).then_some(Impostor::Shifted));
        }
        all
    }
}

enum Impostor<'a> {
    Zeros,
    Unchanged(&'a Input<'a>),
    /// The answer's first element, everywhere.
    Constant,
    /// The answer, with zeros for the smaller half of the floats that are not zero.
    SmallElementsLost,
    Shifted,
}

impl Impostor<'_> {
    /// Returns `None` if there is no such impostor of this answer.
    fn bytes(&self, cx: &Context, answer: &Array) -> Result<Option<Vec<u8>>> {
        let (bytes, size) = (&answer.bytes, answer.element.size());
        let first = answer.element.parts()[0].element;
        Ok(match self {
            Self::Zeros => Some(vec![0; bytes.len()]),
            // Reading a large input takes seconds.
            Self::Unchanged(input)
                if input.data.as_given().is_some_and(|given| given.bytes() != bytes.len()) =>
            {
                None
            }
            Self::Unchanged(input) => {
                let input = input.data.load(cx)?;
                let fits =
                    input.element.parts()[0].element == first && input.bytes.len() == bytes.len();
                fits.then(|| input.bytes.clone())
            }
            Self::Constant => Some(bytes[..size].repeat(bytes.len() / size)),
            Self::SmallElementsLost => {
                let is_plain = answer.element.parts().len() == 1 && first.is_float();
                is_plain.then(|| without_small_elements(answer))
            }
            Self::Shifted => Some([&bytes[size..], &bytes[..size]].concat()),
        })
    }

    /// Whether it is no weakness if this is the right answer. A kernel's task may be to copy data that
    /// stands for any, but not to leave its buffer alone.
    fn may_be_the_task(&self, output: &str) -> bool {
        match self {
            Self::Unchanged(input) => input.name != output && !input.data.open_inputs().is_empty(),
            Self::SmallElementsLost => true,
            _ => false,
        }
    }

    fn describe(&self, output: &str) -> String {
        match self {
            Self::Zeros => "zeros".into(),
            Self::Unchanged(input) if input.name == output => "the unchanged buffer".into(),
            Self::Unchanged(input) => format!("a copy of {}", input.name),
            Self::Constant => "one constant".into(),
            Self::SmallElementsLost => "an answer without its small elements".into(),
            Self::Shifted => "an answer that is shifted by one element".into(),
        }
    }
}

fn without_small_elements(answer: &Array) -> Vec<u8> {
    let part = &answer.element.parts()[0];
    let numbers = part.gather(&answer.bytes);
    let sizes = part.element.decode(&numbers).map(f64::abs).filter(|size| *size > 0.0);
    // A few thousand numbers tell the median well enough.
    let mut sizes = Vec::from_iter(sizes.step_by((numbers.len() >> 14) | 1));
    sizes.sort_by(f64::total_cmp);
    // What is too small for the type to hold in full may rightly be flushed to zero.
    let smallest = part.element.precision().1;
    let median = sizes.get(sizes.len() / 2).filter(|median| **median > 4.0 * smallest);
    let largest = sizes.last().copied().unwrap_or(0.0);
    let is_lost = |size: f64| median.is_some_and(|median| size <= *median && size < largest);
    let kept = part
        .element
        .decode(&numbers)
        .map(|number| if is_lost(number.abs()) { 0.0 } else { number });
    let mut bytes = answer.bytes.clone();
    part.scatter(&part.element.encode(kept), &mut bytes);
    bytes
}

impl Check {
    /// Demands the node that tests this check of an output of the type `kind`. `label` names the problem.
    pub fn weakness(
        &self,
        cx: &Context,
        label: &str,
        kind: &DataType,
        inputs: &[Input],
    ) -> Result<Option<Weakness>> {
        let name = &self.rule.buffer;
        let key = self.key(Kind::Audit).text("tested with", "impostors 1").text("type", kind);
        let key = inputs
            .iter()
            .fold(key, |key, input| key.content(format!("input {}", input.name), input.data.id()));
        let node = Node::new(format!("{label} test of the check of {name}").trim(), key);
        let Named(Plain::<Option<Weakness>>(weakness)) = cx.demand(&node, || {
            let reference = self.reference.load(cx)?;
            let Some(bytes) = reference.element.convert(reference.bytes.clone(), kind) else {
                return Ok(Named(Plain(None)));
            };
            let answer = &Array { element: kind.clone(), shape: reference.shape.clone(), bytes };
            let subject = Subject { name, answer, inputs, is_unordered: self.rule.unordered };
            let test = |check: &Self| {
                let rule = Expectation { step: 1, ..check.rule.clone() };
                subject.weakness(cx, |impostor| {
                    let _busy = cx.busy()?;
                    Ok(rule.accepts(impostor.items(), reference.items()))
                })
            };
            let mut weakness = test(self)?;
            if let (Some(weakness), Some(tighter)) = (&mut weakness, self.tightened(kind))
                && test(&tighter)?.is_none()
            {
                weakness.cause = Cause::Default;
            }
            Ok(Named(Plain(weakness)))
        })?;
        let cure = |weakness: &Weakness| {
            (weakness.cause == Cause::Default).then(|| Probe::Tighter(name.clone()))
        };
        Ok(weakness.map(|weakness| Weakness { cure: cure(&weakness), ..weakness }))
    }

    /// The check with its default cut down to a few roundings, if it has a default with room for that.
    pub fn tightened(&self, kind: &DataType) -> Option<Self> {
        let factor = match kind.parts()[..] {
            [ref only] if only.element == Element::F32 => 1.0 / 32.0,
            [ref only] if only.element == Element::F64 => 1.0 / 1024.0,
            _ => return None,
        };
        let scaling = match self.rule.scaling {
            Scaling::Followed => Scaling::Followed,
            Scaling::Lowered(share) => Scaling::Lowered(share * factor),
            Scaling::Fixed | Scaling::Raised(_) => return None,
        };
        let tolerance = self.rule.tolerance.times(factor);
        Some(Self { rule: Expectation { tolerance, scaling, ..self.rule.clone() }, ..self.clone() })
    }
}
