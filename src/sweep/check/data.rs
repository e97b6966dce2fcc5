//! The content of an input or a reference. Its digest is known at once, so keys can use it. Its
//! bytes are generated only when a worker needs them.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use graphrun_cache::Digest;
use graphrun_kernels::{DataType, Element, Part, Scalar};
use graphrun_tune::Value;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::draw::{Draw, OpenInput};
use crate::input::{Array, ArrayType, Formula, Scope};
use crate::recipe::Context;

/// The name by which an expression that generates data refers to an element's index.
pub const INDEX: &str = "i";

type Generator = Box<dyn Fn(&Context) -> Result<Array> + Send + Sync>;
type Drawer = Box<dyn Fn(&Draw) -> Arc<Data> + Send + Sync>;

pub struct Data {
    id: Digest,
    make: Generator,
    made: Mutex<Option<Arc<Array>>>,
    magnitude: f64,
    /// The array's type, if it came from a file.
    given: Option<ArrayType>,
    /// How to draw the data again, if it is random or follows from random data.
    redraw: Option<Redraw>,
}

struct Redraw {
    make: Drawer,
    open: Vec<OpenInput>,
}

/// All that keys and plans need to know about an array from a file.
#[derive(Clone, Serialize, Deserialize)]
pub struct ArraySummary {
    id: Digest,
    kind: ArrayType,
    magnitude: f64,
}

impl ArraySummary {
    /// The digest covers only the elements, so the file's format does not matter.
    pub fn of(array: &Array) -> Self {
        let of_part = |part: Part| {
            let whole = array.element.as_number().map(|_| Cow::from(&array.bytes));
            let bytes = whole.unwrap_or_else(|| part.gather(&array.bytes));
            part.element
                .decode(&bytes)
                .map(f64::abs)
                .fold(0.0, |most, size| if size > most && size.is_finite() { size } else { most })
        };
        let id = Digest::of_value(&(&array.element, Digest::of(&array.bytes)));
        let magnitude = array.element.parts().into_iter().map(of_part).fold(0.0, f64::max);
        Self { id, kind: array.kind(), magnitude }
    }
}

impl Data {
    /// Wraps an array that was read from a file.
    pub fn given(array: Array) -> Arc<Self> {
        Self::of_file(ArraySummary::of(&array), Some(array), |_| unreachable!("the array is there"))
    }

    /// An array in a file. Unless it has been `read` already, `read_again` does so when it is needed.
    pub fn of_file(
        ArraySummary { id, kind, magnitude }: ArraySummary,
        read: Option<Array>,
        read_again: impl Fn(&Context) -> Result<Array> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            id,
            make: Box::new(read_again),
            made: read.map(Arc::new).into(),
            magnitude,
            given: Some(kind),
            redraw: None,
        })
    }

    /// Data that `make` computes when it is first needed. The digest `id` must determine the array,
    /// and no element may exceed `magnitude`.
    pub fn made(
        id: Digest,
        magnitude: f64,
        make: impl Fn(&Context) -> Result<Array> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            id,
            make: Box::new(make),
            made: Mutex::default(),
            magnitude,
            given: None,
            redraw: None,
        })
    }

    /// The first `count` numbers that `values` yields. The text `recipe` must determine those
    /// numbers, because the digest is taken from it.
    pub fn generated<I: Iterator<Item = f64>>(
        recipe: &str,
        element: Element,
        count: usize,
        magnitude: f64,
        values: impl Fn() -> I + Send + Sync + 'static,
    ) -> Arc<Self> {
        Self::made(Digest::of_value(&(recipe, element, count)), magnitude, move |cx| {
            let _busy = cx.busy()?;
            let bytes = element.encode(values().take(count));
            Ok(Array { element: element.into(), shape: vec![count], bytes })
        })
    }

    /// What `make` derives from other data. When those are drawn again, so is this.
    pub fn derived(
        sources: Vec<Arc<Self>>,
        make: impl Fn(Vec<Arc<Self>>) -> Arc<Self> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let data = make(sources.clone());
        if !sources.iter().any(|source| source.is_random()) {
            return data;
        }
        let open = sources.iter().flat_map(|source| source.open_inputs()).collect();
        data.redrawn_by(open, move |draw| {
            make(sources.iter().map(|source| source.redrawn(draw)).collect())
        })
    }

    /// Says how new data is drawn again. Data that is already in use knows that itself.
    pub(super) fn redrawn_by(
        mut self: Arc<Self>,
        open: Vec<OpenInput>,
        make: impl Fn(&Draw) -> Arc<Self> + Send + Sync + 'static,
    ) -> Arc<Self> {
        if let Some(data) = Arc::get_mut(&mut self) {
            data.redraw = Some(Redraw { make: Box::new(make), open });
        }
        self
    }

    /// The data under another draw. What is not random stays as it is.
    pub fn redrawn(self: &Arc<Self>, draw: &Draw) -> Arc<Self> {
        let other = self.redraw.as_ref().map(|redraw| (redraw.make)(draw));
        other.filter(|other| other.id != self.id).unwrap_or_else(|| Arc::clone(self))
    }

    pub fn is_random(&self) -> bool {
        self.redraw.is_some()
    }

    pub fn open_inputs(&self) -> Vec<OpenInput> {
        self.redraw.iter().flat_map(|redraw| redraw.open.clone()).collect()
    }

    /// The first half of the elements, each twice. That is other data with no new value in it, so it
    /// suits a kernel whose inputs come from files.
    pub fn stretched(self: &Arc<Self>) -> Arc<Self> {
        let source = Arc::clone(self);
        Self::made(Digest::of_value(&("stretched", self.id)), f64::MAX, move |cx| {
            let Array { element, shape, bytes } = &*source.load(cx)?;
            let twice = bytes.chunks(element.size()).flat_map(|item| item.iter().chain(item));
            let bytes = twice.take(bytes.len()).copied().collect();
            Ok(Array { element: element.clone(), shape: shape.clone(), bytes })
        })
    }

    /// `count` copies of a scalar.
    pub fn repeated(value: Scalar, count: usize) -> Arc<Self> {
        Self::copies(value.element().into(), value.bytes().into(), count)
    }

    /// The values of a formula for each [`INDEX`] below `count`.
    pub fn of_formula(
        formula: Formula,
        scope: &Scope,
        element: Element,
        count: usize,
    ) -> Arc<Self> {
        let mut scope = Scope::default().with(&scope.fixed).with(&scope.params);
        scope.fixed.retain(|name, _| name != INDEX && formula.names().contains(&name.as_str()));
        let id = Digest::of_value(&("formula", formula.text(), &scope.fixed, element, count));
        Self::made(id, f64::MAX, move |cx| {
            let _busy = cx.busy()?;
            let mut scope = scope.clone();
            let (slot, _) = scope.fixed.insert_full(INDEX.into(), Value::Int(0));
            let mut bytes = Vec::with_capacity(count * element.size());
            for index in 0..count {
                scope.fixed[slot] = Value::Int(index as i64);
                let number = formula.scalar(element, &scope);
                bytes.extend(number.with_context(|| format!("with {INDEX} = {index}"))?.bytes());
            }
            Ok(Array { element: element.into(), shape: vec![count], bytes })
        })
    }

    /// `count` copies of one value of any type.
    pub fn copies(kind: DataType, value: Vec<u8>, count: usize) -> Arc<Self> {
        Self::made(Digest::of_value(&("copies", &kind, &value, count)), f64::MAX, move |cx| {
            let _busy = cx.busy()?;
            Ok(Array { element: kind.clone(), shape: vec![count], bytes: value.repeat(count) })
        })
    }

    /// `count` values of a type, from the numbers of each of its parts.
    pub fn of_parts(kind: DataType, count: usize, mut numbers: Vec<Arc<Self>>) -> Arc<Self> {
        if kind.as_number().is_some() {
            return numbers.remove(0);
        }
        Self::derived(numbers, move |numbers| {
            let (kind, ids) = (kind.clone(), Vec::from_iter(numbers.iter().map(|data| data.id)));
            Self::made(Digest::of_value(&("parts", &kind, ids)), f64::MAX, move |cx| {
                let mut bytes = vec![0; count * kind.size()];
                for (part, numbers) in kind.parts().iter().zip(&numbers) {
                    part.scatter(&numbers.load(cx)?.bytes, &mut bytes);
                }
                Ok(Array { element: kind.clone(), shape: vec![count], bytes })
            })
        })
    }

    /// Reads the data's bytes as values of the type `from`, and converts them to `to`, which must
    /// have the same fields. `name` is what an error calls the data.
    pub fn converted(self: &Arc<Self>, name: String, from: DataType, to: DataType) -> Arc<Self> {
        if from == to && self.as_given().is_some_and(|array| array.element == to) {
            return Arc::clone(self);
        }
        Self::derived(vec![Arc::clone(self)], move |mut source| {
            source.remove(0).conversion(name.clone(), from.clone(), to.clone())
        })
    }

    fn conversion(self: Arc<Self>, name: String, from: DataType, to: DataType) -> Arc<Self> {
        Self::made(Digest::of_value(&("converted", self.id, &from, &to)), f64::MAX, move |cx| {
            let source = self.load(cx)?;
            for (part, other) in from.paired_with(&to).into_iter().flatten() {
                let Some((least, most)) = other.element.integer_range() else { continue };
                let fits = |number: &f64| (least as f64..=most as f64).contains(&number.trunc());
                let numbers = part.gather(&source.bytes);
                if let Some(misfit) = part.element.decode(&numbers).find(|number| !fits(number)) {
                    bail!("{name} holds {misfit:?}, which is no {}", other.element);
                }
            }
            let bytes = from.convert(source.bytes.clone(), &to).context("the fields differ")?;
            Ok(Array { element: to.clone(), shape: vec![bytes.len() / to.size()], bytes })
        })
    }

    /// Takes `f32` numbers. Unlike [`Self::converted`], this keeps their magnitude known.
    pub fn rounded_to_bf16(self: &Arc<Self>, name: &str) -> Arc<Self> {
        let rounded = self.converted(name.into(), Element::F32.into(), Element::BF16.into());
        Self::made(rounded.id, self.magnitude(), move |cx| Ok(Array::clone(&*rounded.load(cx)?)))
    }

    pub fn id(&self) -> Digest {
        self.id
    }

    /// The array's type, if it came from a file.
    pub fn as_given(&self) -> Option<&ArrayType> {
        self.given.as_ref()
    }

    /// An upper bound on the absolute value of the finite elements.
    pub fn magnitude(&self) -> f64 {
        self.magnitude
    }

    /// Returns the array, and generates it on the first call. Generating takes [`Context::busy`],
    /// so the caller must not hold that lock.
    pub fn load(&self, cx: &Context) -> Result<Arc<Array>> {
        let mut made = self.made.lock();
        let array = made.take().map_or_else(|| (self.make)(cx).map(Arc::new), Ok)?;
        Ok(Arc::clone(made.insert(array)))
    }
}
