//! The functions that an expression may call.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use super::operators::{Binary, finite, fitting, order};
use super::size::check_size;
use crate::error::{Error, Result, suggestion};
use crate::value::Value;

/// A function, as its index in [`FUNCTIONS`].
#[derive(Clone, Copy)]
pub(crate) struct Function(usize);

type Row = (&'static str, RangeInclusive<usize>, fn(&[Value]) -> Result<Value>);

/// Each function's name, its allowed numbers of arguments, and its implementation.
const FUNCTIONS: &[Row] = &[
    ("abs", 1..=1, |args| match args[0].integer() {
        Some(n) => fitting(n.checked_abs()),
        None => real(&args[0], f64::abs),
    }),
    ("all", 1..=1, |args| Ok(items(&args[0])?.iter().all(Value::is_true).into())),
    ("any", 1..=1, |args| Ok(items(&args[0])?.iter().any(Value::is_true).into())),
    ("bool", 1..=1, |args| Ok(args[0].is_true().into())),
    ("cdiv", 2..=2, |args| {
        let negated = Binary::Subtract.apply(&Value::Int(0), &args[0])?;
        Binary::Subtract.apply(&Value::Int(0), &Binary::FloorDivide.apply(&negated, &args[1])?)
    }),
    ("ceil", 1..=1, |args| whole(&args[0], f64::ceil)),
    ("cos", 1..=1, |args| real(&args[0], f64::cos)),
    ("exp", 1..=1, |args| real(&args[0], f64::exp)),
    ("float", 1..=1, |args| number(&parsed::<f64>(&args[0])?).map(Value::Float)),
    ("floor", 1..=1, |args| whole(&args[0], f64::floor)),
    ("gcd", 2..=2, gcd),
    ("int", 1..=1, |args| whole(&parsed::<i64>(&args[0])?, f64::trunc)),
    ("len", 1..=1, |args| match &args[0] {
        Value::Str(text) => Ok(Value::Int(text.chars().count() as i64)),
        other => Ok(Value::Int(items(other)?.len() as i64)),
    }),
    ("list", 1..=1, |args| items(&args[0]).map(|_| args[0].clone())),
    ("log", 1..=1, |args| real(&args[0], f64::ln)),
    ("log2", 1..=1, |args| real(&args[0], f64::log2)),
    ("max", 1..=usize::MAX, |args| extreme(args, Ordering::Greater)),
    ("min", 1..=usize::MAX, |args| extreme(args, Ordering::Less)),
    ("pow", 2..=2, |args| Binary::Power.apply(&args[0], &args[1])),
    ("prod", 1..=1, |args| fold(&args[0], 1, Binary::Multiply)),
    ("range", 1..=3, range),
    ("round", 1..=2, round),
    ("sin", 1..=1, |args| real(&args[0], f64::sin)),
    ("sqrt", 1..=1, |args| real(&args[0], f64::sqrt)),
    ("sum", 1..=1, |args| fold(&args[0], 0, Binary::Add)),
    // Unlike the built-in `pow`, this one always gives a float.
    ("math.pow", 2..=2, |args| Binary::Power.apply(&number(&args[0])?.into(), &args[1])),
];

impl Function {
    pub fn named(name: &str) -> Result<Self> {
        let find = |name| FUNCTIONS.iter().position(|row| row.0 == name);
        find(name).or_else(|| find(name.strip_prefix("math.")?)).map(Self).ok_or_else(|| {
            let hint = suggestion(name, FUNCTIONS.iter().map(|row| row.0));
            Error::new(format!("unknown function `{name}`{hint}"))
        })
    }

    pub fn name(self) -> &'static str {
        FUNCTIONS[self.0].0
    }

    pub fn check_arguments(self, count: usize) -> Result<()> {
        let (name, allowed, _) = &FUNCTIONS[self.0];
        let wanted = match (*allowed.start(), *allowed.end()) {
            _ if allowed.contains(&count) => return Ok(()),
            (1, 1) => "1 argument".to_owned(),
            (_, usize::MAX) => "at least 1 argument".to_owned(),
            (least, most) if least == most => format!("{least} arguments"),
            (least, most) => format!("{least} to {most} arguments"),
        };
        Err(Error::new(format!("`{name}` takes {wanted}, not {count}")))
    }

    pub fn call(self, arguments: &[Value]) -> Result<Value> {
        FUNCTIONS[self.0].2(arguments)
    }
}

fn expected(what: &str, found: &Value) -> Error {
    Error::new(format!("expected {what}, found {}", found.type_name()))
}

pub(super) fn items(value: &Value) -> Result<&[Value]> {
    if let Value::List(items) = value { Ok(items) } else { Err(expected("a list", value)) }
}

pub(super) fn integer(value: &Value) -> Result<i64> {
    value.integer().ok_or_else(|| match value {
        Value::Float(_) => expected("an integer (`//` divides to one)", value),
        _ => expected("an integer", value),
    })
}

fn number(value: &Value) -> Result<f64> {
    value.as_f64().ok_or_else(|| expected("a number", value))
}

/// Parses a string as a `T`, and returns any other value unchanged.
fn parsed<T: std::str::FromStr + Into<Value>>(value: &Value) -> Result<Value> {
    let Value::Str(text) = value else { return Ok(value.clone()) };
    let number = text.trim().parse::<T>().map(T::into);
    number.map_err(|_| Error::new(format!("cannot convert {}", value.repr())))
}

fn real(value: &Value, function: fn(f64) -> f64) -> Result<Value> {
    finite(function(number(value)?)).map(Value::Float)
}

fn whole(value: &Value, rounding: fn(f64) -> f64) -> Result<Value> {
    match value.integer() {
        Some(n) => Ok(Value::Int(n)),
        None => fitting(Value::Float(rounding(number(value)?)).as_i64()),
    }
}

fn round(args: &[Value]) -> Result<Value> {
    let Some(digits) = args.get(1) else { return whole(&args[0], f64::round_ties_even) };
    let digits = integer(digits)?.clamp(-308, 330);
    let x = number(&args[0])?;
    let rounded = match usize::try_from(digits) {
        Ok(_) if args[0].integer().is_some() => return whole(&args[0], f64::trunc),
        // Formatting rounds the exact binary value, as Python does; scaling would round twice.
        Ok(digits) => format!("{x:.digits$}").parse().unwrap_or(x),
        Err(_) => {
            let unit = 10f64.powi(-digits as i32);
            finite((x / unit).round_ties_even() * unit)?
        }
    };
    if args[0].integer().is_some() {
        whole(&rounded.into(), f64::trunc)
    } else {
        Ok(rounded.into())
    }
}

fn gcd(args: &[Value]) -> Result<Value> {
    let (mut a, mut b) = (integer(&args[0])?.unsigned_abs(), integer(&args[1])?.unsigned_abs());
    while b != 0 {
        (a, b) = (b, a % b);
    }
    fitting(a.try_into().ok())
}

fn extreme(args: &[Value], wanted: Ordering) -> Result<Value> {
    let candidates = if let [list] = args { items(list)? } else { args };
    let mut best = candidates.first().ok_or_else(|| Error::new("the list is empty"))?;
    for candidate in &candidates[1..] {
        if order(candidate, best)? == Some(wanted) {
            best = candidate;
        }
    }
    Ok(best.clone())
}

fn fold(list: &Value, start: i64, operator: Binary) -> Result<Value> {
    items(list)?.iter().try_fold(Value::Int(start), |total, item| {
        number(item)?;
        operator.apply(&total, item)
    })
}

fn range(args: &[Value]) -> Result<Value> {
    let argument = |position: usize| integer(&args[position]).map(i128::from);
    let (start, stop) =
        if args.len() == 1 { (0, argument(0)?) } else { (argument(0)?, argument(1)?) };
    let step = if args.len() == 3 { argument(2)? } else { 1 };
    if step == 0 {
        return Err(Error::new("the step of a range cannot be zero"));
    }
    let count = ((stop - start + step - step.signum()) / step).max(0);
    check_size(count.try_into().unwrap_or(usize::MAX))?;
    Ok(Value::List((0..count).map(|i| Value::Int((start + i * step) as i64)).collect()))
}
