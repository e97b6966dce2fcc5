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

use crate::input::Values;
use crate::sweep::Data;

/// The product of a problem's extents must stay below this limit, so that no size overflows.
const MOST_ELEMENTS: f64 = 1e15;

/// The user's arrays, by the name of the input.
pub type InputArrays = IndexMap<String, Arc<Data>>;

pub(super) struct OperationArguments<'a> {
    pub vars: &'a mut Values,
    pub inputs: &'a InputArrays,
    /// The values that were taken for the variables which the user has left out.
    pub defaults: RefCell<Values>,
}

impl<'a> OperationArguments<'a> {
    pub fn new(vars: &'a mut Values, inputs: &'a InputArrays) -> Self {
        Self { vars, inputs, defaults: RefCell::default() }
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

    /// If the user has given this input, sets the variables named in `axes` from its shape.
    pub fn take_sizes_from(&mut self, input: &str, kind: DataType, axes: &[&str]) -> Result<()> {
        let Some(array) = self.inputs.get(input).and_then(|data| data.as_given()) else {
            return Ok(());
        };
        let has = format!("the input `{input}` holds {}", array.describe());
        let fits = |(stored, shape): &(DataType, Vec<usize>)| {
            stored.parts()[0].element == kind.parts()[0].element && shape.len() == axes.len()
        };
        let (_, shape) = (array.grouped_like(&kind).filter(fits))
            .with_context(|| format!("{has}, but must be {kind} [{}]", axes.join(", ")))?;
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
}
