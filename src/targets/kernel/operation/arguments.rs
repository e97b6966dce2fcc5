//! Reads an operation's variables, and takes the sizes that are missing from its input arrays.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use graphrun_kernels::DataType;
use graphrun_kernels::library::MOST_EXTENT;
use graphrun_tune::Value;
use indexmap::IndexMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::input::{FileKind, Values};
use crate::sweep::Data;

/// The product of a problem's extents must stay below this limit, so that no size overflows.
const MOST_ELEMENTS: f64 = 1e15;

/// The user's arrays, by the name of the input.
pub type InputArrays = IndexMap<String, Arc<Data>>;

pub(super) struct OperationArguments<'a> {
    pub vars: &'a mut Values,
    pub inputs: &'a InputArrays,
    /// The inputs, each in the operation's type once its sizes have been taken.
    pub fitted: InputArrays,
    /// The values that were taken for the variables which the user has left out.
    pub defaults: RefCell<Values>,
}

impl<'a> OperationArguments<'a> {
    pub fn new(vars: &'a mut Values, inputs: &'a InputArrays) -> Self {
        Self { vars, inputs, fitted: inputs.clone(), defaults: RefCell::default() }
    }

    pub fn get<T: Serialize + DeserializeOwned>(&self, name: &str, default: T) -> Result<T> {
        let Some(value) = self.vars.get(name) else {
            let value = serde_json::from_value(serde_json::to_value(&default)?);
            self.defaults.borrow_mut().extend(value.map(|value| (name.into(), value)));
            return Ok(default);
        };
        serde_json::from_value(serde_json::to_value(value)?)
            .map_err(|error| anyhow!("`{name}` cannot be {}: {error}", value.repr()))
    }

    pub fn sizes<const N: usize>(&self, names: [&str; N]) -> Result<[usize; N]> {
        let mut sizes = [0; N];
        for (size, name) in sizes.iter_mut().zip(names) {
            *size = self.get(name, None)?.with_context(|| {
                format!(
                    "the size `{name}` is missing; give it in `vars`, or give arrays in `inputs`"
                )
            })?;
            ensure!(
                *size <= MOST_EXTENT,
                "`{name}` is {size}, and the largest extent is {MOST_EXTENT}"
            );
        }
        ensure!(
            sizes.iter().map(|&size| size as f64).product::<f64>() < MOST_ELEMENTS,
            "the sizes {names:?} = {sizes:?} are beyond any device"
        );
        Ok(sizes)
    }

    /// If the user has given this input, converts it to `kind`, and counts its elements. Their shape
    /// does not matter.
    pub fn count_elements(&mut self, input: &str, kind: DataType) -> Result<Option<usize>> {
        Ok(self.fit(input, kind, None)?.map(|(shape, _)| shape.iter().product()))
    }

    /// If the user has given this input, converts it to `kind`, and sets the variables named in
    /// `axes` from its shape.
    pub fn take_sizes_from(&mut self, input: &str, kind: DataType, axes: &[&str]) -> Result<()> {
        let Some((shape, has)) = self.fit(input, kind, Some(axes))? else { return Ok(()) };
        for (&name, &extent) in axes.iter().zip(&shape) {
            let known = self.vars.entry(name.into()).or_insert(Value::Int(extent as i64));
            if known.as_i64() != Some(extent as i64) {
                bail!(
                    "{has}, which makes its shape [{}] disagree with {name} = {known}",
                    axes.join(", ")
                );
            }
        }
        Ok(())
    }

    /// Converts an input that the user has given, and returns its shape and a description.
    fn fit(
        &mut self,
        input: &str,
        kind: DataType,
        axes: Option<&[&str]>,
    ) -> Result<Option<(Vec<usize>, String)>> {
        let given = self.inputs.get(input).and_then(|data| Some((data, data.summary()?)));
        let Some((data, summary)) = given else { return Ok(None) };
        let mut array = summary.kind.clone();
        if let FileKind::Text { rows, columns } = summary.file {
            array.shape = vec![rows, columns];
        }
        let has = format!("the input `{input}` holds {}", array.describe());
        let has_axes = |shape: &[usize]| axes.is_none_or(|axes| axes.len() == shape.len());
        let (stored, shape) = (array.grouped_like(&kind).filter(|(_, shape)| has_axes(shape)))
            .with_context(|| {
                format!("{has}, but must be {kind} [{}]", axes.unwrap_or(&["any"]).join(", "))
            })?;
        let element = kind.parts()[0].element;
        ensure!(
            summary.keeps_fractions_as(element),
            "{has} with fractions, but must be {element}; round it to whole numbers"
        );
        if stored.parts()[0].element != element {
            let name = format!("the input `{input}`");
            self.fitted.insert(input.into(), data.rounded(name, stored, kind));
        }
        Ok(Some((shape, has)))
    }
}
