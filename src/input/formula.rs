//! An expression in a user's file, and the values that it may name.

use std::fmt::{self, Display};

use anyhow::Result;
use graphrun_kernels::{Device, Element, Language, Scalar};
use graphrun_tune::{Expr, Parameter, Space, Term, Value};
use indexmap::IndexMap;

use crate::input::document::Place;
use crate::input::error::suggestion;
use crate::input::values::Values;

/// The properties of a device that expressions can use, without the prefix `device.`.
pub fn device_values(device: &Device) -> Values {
    let number = |number: u64| Value::Int(number.try_into().unwrap_or(i64::MAX));
    let identity = [
        ("name", device.name.as_str().into()),
        ("type", device.kind.name().into()),
        ("vendor", device.vendor.as_str().into()),
        ("platform", device.platform.as_str().into()),
        ("driver", device.driver.as_str().into()),
    ];
    let properties =
        device.properties.iter().map(|(name, value)| (&**name, number((*value).into())));
    let is_cuda = device.language == Language::Cuda;
    let abilities = [
        ("fp16", (is_cuda || device.has_extension("cl_khr_fp16")).into()),
        ("fp64", (is_cuda || device.has_extension("cl_khr_fp64")).into()),
        (
            "extensions",
            Value::List(device.extensions.iter().map(|name| name.as_str().into()).collect()),
        ),
        ("compute_units", number(device.compute_units.into())),
        ("max_work_group_size", number(device.max_work_group_size as u64)),
        (
            "max_work_item_sizes",
            Value::List(
                device.max_work_item_sizes.iter().map(|&size| number(size as u64)).collect(),
            ),
        ),
        ("local_memory", number(device.local_memory)),
        ("global_memory", number(device.global_memory)),
        ("max_allocation", number(device.max_allocation)),
        ("cache_size", number(device.cache_size)),
        ("vector_width", number(device.vector_width.into())),
        ("compute_capability", number(device.compute_capability.into())),
    ];
    let values = identity.into_iter().chain(properties).chain(abilities);
    values.map(|(name, value)| (name.to_owned(), value)).collect()
}

/// The values of the names that a formula may use.
#[derive(Clone, Default)]
pub struct Scope {
    /// The values that are the same for all variants.
    pub fixed: Values,
    pub params: Values,
}

impl Scope {
    pub fn of_device(device: &Device) -> Self {
        let fixed = device_values(device)
            .into_iter()
            .map(|(name, value)| (format!("device.{name}"), value));
        Self { fixed: fixed.collect(), params: Values::new() }
    }

    /// Adds fixed values, which replace any of the same name.
    #[must_use]
    pub fn with(mut self, values: &Values) -> Self {
        self.fixed.extend(values.clone());
        self
    }

    pub fn for_variant(&self, params: &Values) -> Self {
        Self { fixed: self.fixed.clone(), params: params.clone() }
    }

    pub fn get(&self, name: &str) -> Option<Value> {
        self.params.get(name).or_else(|| self.fixed.get(name)).cloned()
    }

    /// Reads a parameter whose `values` must be a list.
    pub fn listed(name: &str, values: Value, place: &Place) -> Result<Parameter> {
        match values {
            Value::List(values) if !values.is_empty() => {
                Ok(Parameter { name: name.into(), values: values.to_vec() })
            }
            _ => Err(place.error(
                "a parameter has a list of at least one value, as in [32, 64] or \"range(1, 9)\"",
            )),
        }
    }

    /// The points of `params` that meet the constraints. `place` is where the parameters are given.
    pub fn space(
        &self,
        params: Vec<Parameter>,
        constraints: &[Formula],
        place: &Place,
    ) -> Result<Space> {
        let expressions: Vec<_> =
            constraints.iter().map(|constraint| constraint.expr.clone()).collect();
        Space::new(params, &expressions, &|name| self.get(name)).map_err(|error| {
            error.constraint().map_or(place, |index| &constraints[index].place).error(error)
        })
    }
}

/// Collects a space's parameters, and stops before their values fill the memory.
pub fn parameters(
    each: impl Iterator<Item = Result<Parameter>>,
    place: &Place,
) -> Result<Vec<Parameter>> {
    const MOST_VALUES: usize = 1_000_000;
    fn count(value: &Value) -> usize {
        match value {
            Value::List(items) => 1 + items.iter().map(count).sum::<usize>(),
            Value::Str(text) => 1 + text.len() / size_of::<Value>(),
            _ => 1,
        }
    }
    let (mut params, mut total) = (Vec::new(), 0);
    for param in each {
        let param = param?;
        total += param.values.iter().map(count).sum::<usize>();
        if total > MOST_VALUES {
            return Err(place.error(format!(
                "the parameters have more than {MOST_VALUES} values between them; use coarser steps"
            )));
        }
        params.push(param);
    }
    Ok(params)
}

/// Refuses constraints whose parsed form would fill the memory.
pub fn check_constraints<'a>(texts: impl Iterator<Item = &'a String>, place: &Place) -> Result<()> {
    const MOST_BYTES: usize = 1_000_000;
    match texts.map(String::len).sum::<usize>() {
        0..=MOST_BYTES => Ok(()),
        bytes => Err(place.error(format!(
            "the constraints have {bytes} bytes between them; the limit is {MOST_BYTES}"
        ))),
    }
}

/// Checks that the name of a define or a parameter is valid for a macro, since it becomes one.
pub fn check_macro_name(name: &str, place: &Place) -> Result<()> {
    let word = name.split_once('(').map_or(name, |(word, _)| word);
    if word.is_empty()
        || word.starts_with(|c: char| c.is_ascii_digit())
        || !word.chars().all(|c| c.is_alphanumeric() || c == '_')
        || name.contains(char::is_control)
    {
        return Err(
            place.error(format!("{name:?} cannot be a macro's name; use letters, digits and `_`"))
        );
    }
    Ok(())
}

/// The error of a formula that fails for one variant's parameters. That variant is skipped.
#[derive(Debug)]
pub struct Misfit(pub String);

impl Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Misfit {}

#[derive(Clone)]
pub struct Formula {
    expr: Expr,
    place: Place,
}

impl Formula {
    pub fn parse(text: &str, place: Place) -> Result<Self> {
        Ok(Self { expr: Expr::parse(text).map_err(|error| place.error(error))?, place })
    }

    /// Reads a string as an expression, and any other value as a constant.
    pub fn of(value: &Value, place: Place) -> Result<Self> {
        let text = match value {
            Value::Float(number) if !number.is_finite() => format!("float('{value}')"),
            _ => value.to_string(),
        };
        Self::parse(&text, place)
    }

    pub fn text(&self) -> &str {
        self.expr.text()
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    pub fn names(&self) -> Vec<&str> {
        self.expr.names()
    }

    /// Refuses a formula that uses a name outside `known`, so that the error comes before anything
    /// runs.
    pub fn knowing(self, known: &[String]) -> Result<Self> {
        match self.names().into_iter().find(|name| !known.iter().any(|known| known == name)) {
            None => Ok(self),
            Some(name) => {
                Err(self.place.error(match suggestion(name, known.iter().map(String::as_str)) {
                    hint if hint.is_empty() => {
                        format!("unknown name `{name}`; give it a value in `vars`")
                    }
                    hint => format!("unknown name `{name}`{hint}"),
                }))
            }
        }
    }

    /// Whether the formula names a tuning parameter.
    pub fn varies(&self, scope: &Scope) -> bool {
        self.names().iter().any(|name| scope.params.contains_key(*name))
    }

    /// The error for a failure of this formula: a [`Misfit`] if the formula depends on the variant,
    /// and otherwise an error that points into the user's file.
    pub fn error(&self, scope: &Scope, cause: impl Display) -> anyhow::Error {
        match self.varies(scope) {
            true => Misfit(format!("`{}`: {cause}", self.expr.text())).into(),
            false => self.place.error(cause),
        }
    }

    pub fn value(&self, scope: &Scope) -> Result<Value> {
        self.expr.eval(&|name| scope.get(name)).map_err(|error| self.error(scope, error))
    }

    pub fn reads_any(&self, names: &IndexMap<String, Term>) -> bool {
        self.names().iter().any(|name| names.contains_key(*name))
    }

    /// The formula as a term over the `open` names, if it does only arithmetic with those.
    pub fn specialise(&self, scope: &Scope, open: &IndexMap<String, Term>) -> Option<Term> {
        self.expr.specialise(&|name| open.get(name).cloned(), &|name| scope.get(name))
    }

    pub fn number(&self, scope: &Scope) -> Result<f64> {
        let value = self.value(scope)?;
        value.as_f64().ok_or_else(|| {
            self.error(scope, format!("expected a number, but this is {}", value.repr()))
        })
    }

    /// The value as a scalar of this type. A float may be rounded, but not to infinity. An integer
    /// type must hold the value exactly.
    pub fn scalar(&self, element: Element, scope: &Scope) -> Result<Scalar> {
        if element.is_float() {
            let number = self.number(scope)?;
            let scalar = Scalar::new(element, number);
            return match number.is_finite() && element.get(scalar.bytes(), 0).is_infinite() {
                true => Err(self.error(
                    scope,
                    format!("the type {element} cannot hold {number:?}; write inf for infinity"),
                )),
                false => Ok(scalar),
            };
        }
        let cannot_hold =
            |what| self.error(scope, format!("the type {element} cannot hold {what}"));
        let number = match self.expr.eval_wide(&|name| scope.get(name)) {
            Some(number) => number,
            None => {
                let value = self.value(scope)?;
                value.as_i64().ok_or_else(|| cannot_hold(value.repr()))?.into()
            }
        };
        Scalar::integer(element, number).ok_or_else(|| cannot_hold(number.to_string()))
    }

    /// The value as a size, which is a whole number that is not negative.
    pub fn size(&self, scope: &Scope) -> Result<usize> {
        let value = self.value(scope)?;
        let hint = match &value {
            Value::Str(_) => "; text in `vars` is no expression, so give the number there",
            _ if value.as_f64().is_some_and(|number| number > 0.0) => {
                "; `//` divides to a whole number"
            }
            _ => "",
        };
        let size = value.as_i64().and_then(|size| size.try_into().ok());
        size.ok_or_else(|| {
            self.error(
                scope,
                format!("a size is a whole number, 0 or more, but this is {}{hint}", value.repr()),
            )
        })
    }
}
