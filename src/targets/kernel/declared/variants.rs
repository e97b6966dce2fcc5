//! Evaluates a declared kernel's formulas for one problem and one variant.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::{Argument, Buffer, Element, Launch, Layout, Measurements, Source};
use parking_lot::Mutex;

use super::{Arg, ArgKind, DeclaredKernel, FileName, Initial, SEED};
use crate::input::formula::{Formula, Misfit, Scope};
use crate::input::values::Values;
use crate::results::Metrics;
use crate::targets::kernel::model::{Check, Data, Variant, Variants, Work, WorkBuffer};

/// The most elements in a buffer. No device holds this many, and smaller sizes cannot overflow.
const MOST_ELEMENTS: usize = 1 << 48;

pub struct DeclaredVariants<'a> {
    pub declared: &'a DeclaredKernel,
    pub source: Arc<Source>,
    pub scope: Scope,
    /// The files that were read, by their paths as written.
    pub arrays: HashMap<&'a str, Arc<Data>>,
    /// Each argument's most recent generated content. Most variants need the same, so it is
    /// generated once.
    pub fills: Mutex<HashMap<&'a str, Arc<Data>>>,
}

impl Variants for DeclaredVariants<'_> {
    fn variant(&self, params: Values) -> Result<Variant> {
        let work = match self.work(&params) {
            Ok(work) => Ok(work),
            Err(error) => Err(error.downcast::<Misfit>()?.0),
        };
        Ok(Variant { params, work })
    }

    fn metrics(&self, params: &Values, measurements: &Measurements) -> Result<Metrics> {
        self.declared.common.metrics(&self.scope, params, measurements)
    }
}

impl<'a> DeclaredVariants<'a> {
    fn work(&self, params: &Values) -> Result<Work> {
        let DeclaredKernel { common, args, launches, checks, .. } = self.declared;
        let mut scope = self.scope.for_variant(params);
        let program = common.program(&self.source, &mut scope, params)?;
        let mut work = Work {
            program,
            buffers: Vec::new(),
            launches: Vec::new(),
            timeout: common.timeout,
            checks: Vec::new(),
        };
        let mut arguments = Vec::new();
        for arg in args {
            arguments.push(match &arg.kind {
                ArgKind::Scalar(value) => Argument::Scalar(value.scalar(arg.element, &scope)?),
                ArgKind::Local(shape) => Argument::Local(
                    positive_sizes(shape, &scope)?.iter().product::<usize>() * arg.element.size(),
                ),
                ArgKind::Buffer { shape, initial, access } => {
                    let (shape, data) = self.content(arg, shape.as_deref(), initial, &scope)?;
                    let buffer = Buffer {
                        name: arg.name.clone(),
                        element: arg.element,
                        layout: Layout::dense(&shape),
                        access: *access,
                        content: None,
                    };
                    work.buffers.push(WorkBuffer::new(buffer, data));
                    Argument::Buffer(arg.name.clone())
                }
            });
        }
        for launch in launches {
            let local =
                launch.local.as_ref().map(|local| positive_sizes(local, &scope)).transpose()?;
            let arguments =
                launch.args.iter().map(|&position| arguments[position].clone()).collect();
            work.launches.push(Launch {
                entry: launch.entry.clone(),
                global: sizes(&launch.global, &scope)?,
                local,
                arguments,
            });
        }
        // A variant that launches nothing takes no time, so it would win any sweep that has no
        // check.
        if work.launches.iter().all(|launch| launch.global.contains(&0))
            && work.buffers.iter().any(|slot| slot.buffer.is_output() && slot.buffer.size() > 0)
        {
            let mut sizes = launches[0].global.iter().zip(&work.launches[0].global);
            if let Some((zero, _)) = sizes.find(|(size, value)| **value == 0 && size.varies(&scope))
            {
                return Err(zero.error(&scope, "this global size is 0, so nothing is launched"));
            }
        }
        for (arg, slot) in
            args.iter().filter(|arg| matches!(arg.kind, ArgKind::Buffer { .. })).zip(&work.buffers)
        {
            for check in checks.iter().filter(|check| check.buffer == arg.name) {
                let reference =
                    self.array(&check.file, arg, None, &slot.buffer.layout.shape(), &scope)?;
                let whole = Check::whole(&arg.name, reference, check.tolerance);
                work.checks.push(if check.is_default {
                    whole.scaled_to_reference()
                } else {
                    whole
                });
            }
        }
        Ok(work)
    }

    /// A buffer's shape and initial content.
    fn content(
        &self,
        arg: &'a Arg,
        shape: Option<&[Formula]>,
        initial: &Initial,
        scope: &Scope,
    ) -> Result<(Vec<usize>, Option<Arc<Data>>)> {
        let shape = match (shape, initial) {
            (None, Initial::File(file)) => self.arrays[file.path.as_str()]
                .as_given()
                .map(|array| array.shape.clone())
                .unwrap_or_default(),
            _ => sizes(shape.unwrap_or_default(), scope)?,
        };
        let count = shape.iter().product();
        let fill = match initial {
            Initial::Poison => return Ok((shape, None)),
            Initial::File(file) => {
                return self
                    .array(file, arg, Some(arg.element), &shape, scope)
                    .map(|data| (shape, Some(data)));
            }
            Initial::Random => Data::random(
                arg.element,
                count,
                scope.get(SEED).and_then(|seed| seed.as_i64()).unwrap_or(0),
                &arg.name,
            ),
            Initial::Constant(value) => Data::repeated(value.scalar(arg.element, scope)?, count),
        };
        let mut fills = self.fills.lock();
        let latest = fills.entry(&arg.name).or_insert_with(|| Arc::clone(&fill));
        if latest.id() != fill.id() {
            *latest = fill;
        }
        Ok((shape, Some(Arc::clone(latest))))
    }

    /// Returns a file's array after checking its shape, and its type if `element` is given.
    fn array(
        &self,
        file: &FileName,
        arg: &Arg,
        element: Option<Element>,
        shape: &[usize],
        scope: &Scope,
    ) -> Result<Arc<Data>> {
        let data = &self.arrays[file.path.as_str()];
        let Some(array) = data.as_given().filter(|array| {
            array.shape != shape || element.is_some_and(|element| element != array.element)
        }) else {
            return Ok(Arc::clone(data));
        };
        let (path, name, wanted) = (file.resolve(&scope.fixed), &arg.name, arg.element);
        let cause = format!(
            "{} holds {}, but the type and shape of `{name}` are {wanted} {shape:?}; change one to fit the other",
            path.display(),
            array.describe()
        );
        let varies = matches!(&arg.kind, ArgKind::Buffer { shape: Some(shape), .. } if shape.iter().any(|extent| extent.varies(scope)));
        Err(if varies && array.shape != shape {
            Misfit(cause).into()
        } else {
            file.place.error(cause)
        })
    }
}

fn sizes(formulas: &[Formula], scope: &Scope) -> Result<Vec<usize>> {
    let mut product = 1_usize;
    let size = |formula: &Formula| {
        let size = formula.size(scope)?;
        product = product.saturating_mul(size.max(1));
        if product > MOST_ELEMENTS {
            Err(formula.error(scope, "this makes more than 2^48 elements, which no device holds"))
        } else {
            Ok(size)
        }
    };
    formulas.iter().map(size).collect()
}

fn positive_sizes(formulas: &[Formula], scope: &Scope) -> Result<Vec<usize>> {
    let sizes = sizes(formulas, scope)?;
    match sizes.iter().position(|&size| size == 0) {
        Some(zero) => Err(formulas[zero].error(scope, "this size must be at least 1, but is 0")),
        None => Ok(sizes),
    }
}
