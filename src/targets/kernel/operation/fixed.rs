//! The parameters of an operation to which `--set` gives values.

use anyhow::Result;
use graphrun_kernels::library::{Params, Tuning};
use graphrun_tune::{Parameter, Value};
use indexmap::{IndexMap, IndexSet};

use crate::input::{Assignments, refusal};

#[derive(Default)]
pub struct FixedParams(IndexMap<String, Vec<i64>>);

impl FixedParams {
    /// Takes the assignments to these names.
    pub fn new(set: &Assignments, names: &[String]) -> Result<Self> {
        let mut fixed = IndexMap::new();
        for (name, value) in
            set.values().filter(|(name, _)| names.iter().any(|known| known == name))
        {
            let numbers: Option<IndexSet<_>> = match &value {
                Value::List(values) => values.iter().map(Value::as_i64).collect(),
                value => value.as_i64().map(|number| [number].into()),
            };
            let numbers = numbers.filter(|numbers| !numbers.is_empty()).ok_or_else(|| {
                refusal(format!(
                    "--set {name}: give a whole number, or a list as in '{name}=[4,8]'"
                ))
            })?;
            fixed.insert(name.into(), Vec::from_iter(numbers));
        }
        Ok(Self(fixed))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// These parameters with the fixed values, followed by the fixed ones that are not among them.
    pub(super) fn apply(&self, params: impl IntoIterator<Item = Parameter>) -> Vec<Parameter> {
        let mut all =
            IndexMap::<_, _>::from_iter(params.into_iter().map(|it| (it.name, it.values)));
        all.extend(self.0.iter().map(|(name, numbers)| {
            (name.clone(), numbers.iter().copied().map(Value::Int).collect())
        }));
        all.into_iter().map(|(name, values)| Parameter { name, values }).collect()
    }

    /// Keeps the listed and the starting points that have the fixed values. A value that none of them has
    /// is given to them all, so that the user can try what the operation would not.
    pub(super) fn narrow(&self, tuning: &mut Tuning) {
        for points in [&mut tuning.points, &mut tuning.starts] {
            for (name, numbers) in &self.0 {
                let with_number = |&number: &i64| {
                    let mut with = points.clone();
                    let has_it = |point: &Params| point.get(name) == Some(&number);
                    match with.iter().any(has_it) {
                        true => with.retain(has_it),
                        false => with.iter_mut().for_each(|it| _ = it.insert(name.clone(), number)),
                    }
                    with
                };
                let distinct = IndexSet::<_>::from_iter(numbers.iter().flat_map(with_number));
                *points = distinct.into_iter().collect();
            }
        }
    }
}
