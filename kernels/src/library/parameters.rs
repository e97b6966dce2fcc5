//! What the operations share: typed tuning parameters, and the parts of a launch.

use graphrun_tune::Term;

use super::extent::Extent;
use super::operation::{Params, Plan};
use crate::model::device::Device;
use crate::model::element::Element;
use crate::model::steps::{ArgumentTerms, LaunchTerms};

/// Declares a struct of tuning parameters, as `field: type = default, range;`.
/// A parameter's name, in `Params` and in the source, is its field's in capitals.
macro_rules! parameters {
    ($name:ident { $($field:ident: $type:ty = $default:expr, $range:expr $(, undefined at $off:literal)?;)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(super) struct $name { $(pub $field: $type,)* }

        impl $name {
            pub fn names() -> Vec<String> {
                [$(stringify!($field)),*].map(str::to_uppercase).into()
            }

            /// Fills in defaults, and refuses unknown names and values out of range.
            pub fn resolve(params: &$crate::library::operation::Params) -> Result<Self, String> {
                use $crate::library::parameters::{check_names, look_up};
                check_names(params, &Self::names())?;
                Ok(Self { $($field: look_up(params, stringify!($field), $default, $range)?,)* })
            }

            /// The parameters as macros. A parameter that is declared `undefined at` a value has no
            /// macro while it has that value.
            pub fn defines(&self) -> Vec<(String, String)> {
                use $crate::library::parameters::define;
                let all: &[(&str, i64, &[i64])] =
                    &[$((stringify!($field), self.$field as i64, &[$($off)?])),*];
                let defined = all.iter().filter(|(_, value, off)| !off.contains(value));
                defined.map(|(name, value, _)| define(&name.to_uppercase(), value)).collect()
            }

            /// The parameters as a point of a space.
            #[allow(dead_code, reason = "only the operations that list their points need this")]
            pub fn params(&self) -> $crate::library::operation::Params {
                [$((stringify!($field).to_uppercase(), self.$field as i64)),*].into()
            }
        }
    };
}
pub(super) use parameters;

/// Returns an error with the given reason, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($reason:tt)*) => {
        if !$condition {
            return Err(format!($($reason)*));
        }
    };
}
pub(super) use require;

/// A type that a tuning parameter can have.
pub(super) trait Value {
    /// Converts a number that lies in the parameter's range.
    fn from_number(number: i64) -> Self;
}

impl Value for i64 {
    fn from_number(number: i64) -> Self {
        number
    }
}

impl Value for usize {
    fn from_number(number: i64) -> Self {
        number as usize
    }
}

impl Value for bool {
    fn from_number(number: i64) -> Self {
        number != 0
    }
}

pub(super) fn check_names(params: &Params, known: &[String]) -> Result<(), String> {
    match params.keys().find(|name| !known.contains(name)) {
        Some(name) => Err(format!("there is no parameter {name}; there are {}", known.join(", "))),
        None => Ok(()),
    }
}

pub(super) fn look_up<T: Value>(
    params: &Params,
    field: &str,
    default: i64,
    range: std::ops::RangeInclusive<i64>,
) -> Result<T, String> {
    let name = field.to_uppercase();
    let value = params.get(&name).copied().unwrap_or(default);
    let (least, most) = (range.start(), range.end());
    require!(range.contains(&value), "{name} is {value}, and must be from {least} to {most}");
    Ok(T::from_number(value))
}

pub(super) fn define(name: &str, value: impl ToString) -> (String, String) {
    (name.into(), value.to_string())
}

/// Points of a space, written as a table with one column for each of its parameters.
pub(super) fn points<const N: usize>(
    params: &[(&str, Vec<i64>); N],
    rows: &[[i64; N]],
) -> Vec<Params> {
    let names = || params.iter().map(|(name, _)| name.to_string());
    rows.iter().map(|&row| names().zip(row).collect()).collect()
}

/// Refuses a work-group that the device cannot hold.
pub(super) fn check_group(device: &Device, items: usize, local_memory: u64) -> Result<(), String> {
    let most = largest_group(device);
    require!(items <= most, "a work-group of {items} is larger than the device's limit of {most}");
    require!(
        local_memory <= device.local_memory,
        "it needs {local_memory} bytes of local memory, and the device has {}",
        device.local_memory
    );
    Ok(())
}

/// The most work-items in a one-dimensional group.
pub(super) fn largest_group(device: &Device) -> usize {
    let along_first = device.max_work_item_sizes.first().copied().unwrap_or(usize::MAX);
    device.max_work_group_size.min(along_first)
}

/// The largest extent of an operation; the kernels count in 32 bits.
pub const MOST_EXTENT: usize = 2_000_000_000;

/// Refuses an extent that would overflow the kernels' 32-bit coordinates.
pub(super) fn check_extent(name: &str, extent: impl Extent) -> Result<(), String> {
    require!(!extent.exceeds(MOST_EXTENT), "{name} is {extent}, and the limit is {MOST_EXTENT}");
    Ok(())
}

/// Adds a scratch buffer, if the device can hold it.
pub(super) fn reserve(
    plan: &mut Plan,
    device: &Device,
    name: &'static str,
    of: Element,
    length: impl Extent,
) -> Result<(), String> {
    let (bytes, most) = (length.times(of.size()), device.max_allocation as usize);
    require!(!bytes.exceeds(most), "its workspace of {bytes} bytes is over the device's {most}");
    plan.scratch.push((name, of, length.max(1.into()).term()));
    Ok(())
}

/// A one-dimensional launch of whole groups.
pub(super) fn launch(
    entry: &str,
    groups: impl Extent,
    items: usize,
    arguments: Vec<ArgumentTerms>,
) -> Result<LaunchTerms, String> {
    check_extent("the number of work-groups", groups)?;
    let (global, local) = (vec![groups.times(items).term()], Some(vec![items.into()]));
    Ok(LaunchTerms::new(entry, global, local, arguments))
}

/// An `int` argument, for an extent that `check_extent` has passed.
pub(super) fn int(value: impl Into<Term>) -> ArgumentTerms {
    ArgumentTerms::Number(Element::I32, value.into())
}

pub(super) fn long(value: impl Into<Term>) -> ArgumentTerms {
    ArgumentTerms::Number(Element::I64, value.into())
}

pub(super) fn buffer(name: &str) -> ArgumentTerms {
    ArgumentTerms::Buffer(name.into())
}
