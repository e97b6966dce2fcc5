//! The content of an input or a reference. Its digest is known at once, so keys can use it. Its
//! bytes are generated only when a worker needs them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use graphrun_cache::Digest;
use graphrun_kernels::{DataType, Element, Scalar};
use graphrun_tune::Value;
use parking_lot::Mutex;

use super::array_summary::ArraySummary;
use super::draw::{Draw, OpenInput};
use crate::input::{Array, ArrayType, FileKind, Formula, Scope, refusal};
use crate::recipe::Context;

/// The name by which an expression that generates data refers to an element's index.
pub const INDEX: &str = "i";

type Generator = Box<dyn Fn(&Context) -> Result<Array> + Send + Sync>;
type Drawer = Box<dyn Fn(&Draw) -> Arc<Data> + Send + Sync>;
type Channels = Box<dyn Fn(usize) -> Arc<Data> + Send + Sync>;

pub struct Data {
    id: Digest,
    make: Generator,
    made: Mutex<Option<Arc<Array>>>,
    magnitude: f64,
    /// What is known about the array, if it came from a file.
    given: Option<ArraySummary>,
    /// How to read the file with another number of channels, if it is a picture.
    channels: Option<Channels>,
    /// How to draw the data again, if it is random or follows from random data.
    redraw: Option<Redraw>,
    /// A file with just the bytes, which workers can map, and the array's type.
    shared: Option<(PathBuf, ArrayType)>,
}

struct Redraw {
    make: Drawer,
    open: Vec<OpenInput>,
}

impl Data {
    /// Wraps an array that was read from a file.
    pub fn given(array: Array) -> Arc<Self> {
        let summary = ArraySummary::of(&array, FileKind::Typed);
        Self::of_file(summary, Some(array), |_| unreachable!("the array is there"), None)
    }

    /// An array in a file. Unless it has been `read` already, `read_again` does so when it is needed.
    pub(super) fn of_file(
        summary: ArraySummary,
        read: Option<Array>,
        read_again: impl Fn(&Context) -> Result<Array> + Send + Sync + 'static,
        channels: Option<Channels>,
    ) -> Arc<Self> {
        Arc::new(Self {
            id: summary.id,
            make: Box::new(read_again),
            made: read.map(Arc::new).into(),
            magnitude: summary.range[1].max(summary.range[0].abs()),
            given: Some(summary),
            channels,
            redraw: None,
            shared: None,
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
            channels: None,
            redraw: None,
            shared: None,
        })
    }

    /// An array whose bytes are all of a file that never changes. The digest `id` must determine it.
    pub fn shared(id: Digest, path: PathBuf, kind: ArrayType) -> Arc<Self> {
        let shared = Some((path.clone(), kind.clone()));
        let mut data = Self::made(id, f64::MAX, move |cx| {
            let (_busy, ArrayType { element, shape }) = (cx.busy()?, kind.clone());
            Ok(Array { element, shape, bytes: std::fs::read(&path)? })
        });
        Arc::get_mut(&mut data).into_iter().for_each(|data| data.shared.clone_from(&shared));
        data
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
                let (numbers, element) = (part.gather(&source.bytes), other.element);
                if let Some(number) = part.element.first_overflow(&numbers, element) {
                    return Err(refusal(format!(
                        "{name} holds {number:?}, which is no {element}; bring its numbers into that type's range"
                    )));
                }
            }
            let bytes = from.convert(source.bytes.clone(), &to).context("the fields differ")?;
            Ok(Array { element: to.clone(), shape: vec![bytes.len() / to.size()], bytes })
        })
    }

    /// Unlike [`Self::converted`], this keeps the numbers' magnitude known.
    pub fn rounded(self: &Arc<Self>, name: String, from: DataType, to: DataType) -> Arc<Self> {
        let rounded = self.converted(name, from, to);
        Self::made(rounded.id, self.magnitude(), move |cx| Ok(Array::clone(&*rounded.load(cx)?)))
    }

    /// The picture that this data is the grey of, with so many channels.
    pub(super) fn with_channels(&self, count: usize) -> Option<Arc<Self>> {
        self.channels.as_ref().map(|read| read(count))
    }

    pub fn summary(&self) -> Option<&ArraySummary> {
        self.given.as_ref()
    }

    pub fn id(&self) -> Digest {
        self.id
    }

    /// The array's type, if it came from a file.
    pub fn as_given(&self) -> Option<&ArrayType> {
        let shared = self.shared.as_ref().map(|(_, kind)| kind);
        self.summary().map(|summary| &summary.kind).or(shared)
    }

    /// The file that workers can map, and the type of its elements.
    pub fn as_shared(&self) -> Option<(&Path, &DataType)> {
        self.shared.as_ref().map(|(path, kind)| (path.as_path(), &kind.element))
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
