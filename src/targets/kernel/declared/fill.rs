//! Data that a manifest describes: constants, random numbers and expressions.

use std::f64::consts::TAU;
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::{DataType, Element, Part, Scalar};
use indexmap::IndexMap;
use rand::RngExt;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::input::{Formula, Place, Scope};
use crate::sweep::Data;

/// The variable that seeds random data.
pub const SEED: &str = "seed";

pub enum Fill {
    /// One number for all lanes, or one for each lane.
    Constant(Vec<Formula>, Place),
    /// Floats in [-1, 1), or integers from 0 to 127, which the audit takes for any data.
    Random,
    /// Numbers from the first bound up to, but not including, the second.
    Uniform([Formula; 2]),
    /// Numbers with this mean and standard deviation.
    Normal([Formula; 2]),
    /// A formula over each number's index.
    Indexed(Formula),
    /// A fill for each field of a struct.
    Fields(IndexMap<String, Fill>, Place),
}

impl Fill {
    /// Whether a value, which only constants describe, depends on the tuning parameters.
    pub fn varies(&self, scope: &Scope) -> bool {
        match self {
            Self::Constant(formulas, _) => formulas.iter().any(|formula| formula.varies(scope)),
            Self::Fields(fields, _) => fields.values().any(|field| field.varies(scope)),
            _ => false,
        }
    }

    /// One value of a type. Only constants may describe it.
    pub fn value(&self, kind: &DataType, scope: &Scope) -> Result<Vec<u8>> {
        let mut value = vec![0; kind.size()];
        for (offset, element, formula) in self.constants(kind)? {
            value[offset..][..element.size()]
                .copy_from_slice(formula.scalar(element, scope)?.bytes());
        }
        Ok(value)
    }

    /// The offset, the type and the formula of each number that this gives to a value of a type.
    pub fn constants(&self, kind: &DataType) -> Result<Vec<(usize, Element, &Formula)>> {
        let mut numbers = Vec::new();
        for part in kind.parts() {
            if let Self::Constant(formulas, place) = self.of_field(&part.path)? {
                let given = part.offsets.iter().zip(lanes(formulas, place, &part)?);
                numbers.extend(
                    given.filter_map(|(offset, formula)| Some((*offset, part.element, formula?))),
                );
            }
        }
        Ok(numbers)
    }

    /// `count` values of a type. The argument's `name` gives it random numbers of its own.
    pub fn data(
        &self,
        name: &str,
        kind: &DataType,
        count: usize,
        scope: &Scope,
    ) -> Result<Arc<Data>> {
        let of_part = |part: &Part| self.of_field(&part.path)?.numbers(name, part, count, scope);
        let numbers = kind.parts().iter().map(of_part).collect::<Result<_>>()?;
        Ok(Data::of_parts(kind.clone(), count, numbers))
    }

    /// The fill of the field at a path such as `.body.mass`.
    fn of_field(&self, path: &str) -> Result<&Self> {
        let Self::Fields(fields, place) = self else { return Ok(self) };
        let name = path.split('.').nth(1).ok_or_else(|| place.error("only a struct has fields"))?;
        let field = fields
            .get(name)
            .ok_or_else(|| place.error(format!("the field `{name}` is missing")))?;
        field.of_field(&path[1 + name.len()..])
    }

    fn numbers(&self, name: &str, part: &Part, items: usize, scope: &Scope) -> Result<Arc<Data>> {
        let (element, count) = (part.element, items * part.offsets.len());
        let seed = scope.get(SEED).and_then(|seed| seed.as_i64()).unwrap_or(0);
        let name = format!("{name}{}", part.path);
        let (least, most) =
            element.integer_range().map_or((f64::MIN, f64::MAX), |(a, b)| (a as f64, b as f64));
        Ok(match self {
            Self::Constant(formulas, _) if formulas.len() == 1 && !part.is_complex => {
                Data::repeated(formulas[0].scalar(element, scope)?, count)
            }
            Self::Constant(formulas, place) => {
                let kind = DataType::Array(Box::new(element.into()), part.offsets.len());
                let mut bytes = Vec::new();
                for formula in lanes(formulas, place, part)? {
                    let zero = Ok(Scalar::new(element, 0.0));
                    bytes.extend(
                        formula.map_or(zero, |formula| formula.scalar(element, scope))?.bytes(),
                    );
                }
                Data::copies(kind, bytes, items)
            }
            Self::Random | Self::Fields(..) => Data::random(element, count, seed, &name),
            Self::Indexed(formula) => Data::of_formula(formula.clone(), scope, element, count),
            Self::Uniform([first, second]) => {
                let (low, high) = (first.number(scope)?, second.number(scope)?);
                if !(least <= low && low < high && high <= most + 1.0) {
                    let cause = format!(
                        "the range from {low} up to {high} is empty, or exceeds the type {element}"
                    );
                    return Err(second.error(scope, cause));
                }
                Data::seeded(move |offset| {
                    Data::uniform(element, count, [low, high], seed.wrapping_add(offset), &name)
                })
            }
            Self::Normal([first, second]) => {
                let (mean, deviation) = (first.number(scope)?, second.number(scope)?);
                if !(deviation >= 0.0 && (mean + deviation).is_finite()) {
                    return Err(
                        second.error(scope, "the mean is finite, and the deviation 0 or more")
                    );
                }
                let draw = move |random: &mut Xoshiro256PlusPlus| {
                    // This is the Box-Muller transform. libm gives the same bits on every machine.
                    let [u, v]: [f64; 2] = [random.random(), random.random()];
                    let number =
                        mean + deviation * (-2.0 * libm::log(1.0 - u)).sqrt() * libm::cos(TAU * v);
                    if element.is_float() { number } else { number.round().clamp(least, most) }
                };
                Data::seeded(move |offset| {
                    let seed = seed.wrapping_add(offset);
                    let recipe = format!("normal {mean:?} {deviation:?} {seed} {name}");
                    Data::drawn(&recipe, &recipe, element, count, f64::MAX, draw)
                })
            }
        })
    }
}

/// The formula of each number in one value's part. A single formula fills every lane, but is only
/// the real part of a complex number.
fn lanes<'a>(
    formulas: &'a [Formula],
    place: &Place,
    part: &Part,
) -> Result<Vec<Option<&'a Formula>>> {
    match (formulas, part.offsets.len()) {
        (_, wanted) if formulas.len() == wanted => Ok(formulas.iter().map(Some).collect()),
        ([one], wanted) if part.is_complex => Ok([Some(one), None].repeat(wanted / 2)),
        ([one], wanted) => Ok(vec![Some(one); wanted]),
        (_, wanted) => Err(place.error(format!(
            "the type takes {wanted} numbers here, and this has {}",
            formulas.len()
        ))),
    }
}
