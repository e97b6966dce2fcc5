//! The content of a T1 argument or reference.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::Element;
use graphrun_tune::Value;
use rand::RngExt;

use super::locate::{locate, not_found};
use super::schema::{Fill, FillType};
use crate::input::{Array, Formula, Place, Scope};
use crate::recipe::Files;
use crate::sweep::{Data, INDEX};

pub struct DataReader<'a> {
    pub files: &'a Files<'a>,
    /// The T1 file's folder.
    pub folder: &'a Path,
    /// The names that expressions may use: `ProblemSize`, and each parameter as the list of its
    /// values.
    pub scope: Scope,
}

impl DataReader<'_> {
    pub fn formula(&self, value: &Value, place: Place) -> Result<Formula> {
        Formula::of(value, place)?.knowing(&Vec::from_iter(self.scope.fixed.keys().cloned()))
    }

    fn value(&self, fill: &Fill, place: &Place) -> Result<Formula> {
        let value =
            fill.fill_value.as_ref().ok_or_else(|| place.error("this needs a `FillValue`"))?;
        self.formula(value, place.at("FillValue"))
    }

    /// The numbers of a scalar, or of a vector that is passed by value. No variant changes them.
    pub fn lanes(&self, fill: &Fill, place: &Place) -> Result<Vec<Formula>> {
        if fill.fill_type.is_some_and(|kind| kind != FillType::Constant) {
            let cause = "a Scalar is its `FillValue`; write Constant here";
            return Err(place.at("FillType").error(cause));
        }
        let lane = |formula: Formula| match formula.names().is_empty() {
            // A literal stays as it is written, since it may need all of 64 unsigned bits.
            true => Ok(formula),
            false => Formula::of(&formula.value(&self.scope)?, place.at("FillValue")),
        };
        let Some(Value::List(values)) = &fill.fill_value else {
            return Ok(vec![lane(self.value(fill, place)?)?]);
        };
        values.iter().map(|value| lane(self.formula(value, place.at("FillValue"))?)).collect()
    }

    /// The content of a buffer or a reference, or `None` if the file gives it none.
    pub fn data(
        &self,
        fill: &Fill,
        name: &str,
        element: Element,
        count: usize,
        place: &Place,
    ) -> Result<Option<Arc<Data>>> {
        let Some(kind) = fill.fill_type.or(fill.fill_value.as_ref().map(|_| FillType::Constant))
        else {
            return Ok(None);
        };
        let source =
            || fill.data_source.as_deref().ok_or_else(|| place.error("this needs a `DataSource`"));
        Ok(Some(match kind {
            FillType::Constant => {
                Data::repeated(self.value(fill, place)?.scalar(element, &self.scope)?, count)
            }
            FillType::Random => {
                let bound = |_| self.value(fill, place)?.number(&self.scope);
                let bound = fill.fill_value.as_ref().map(bound).transpose()?;
                let seed = fill
                    .random_seed
                    .map_or_else(|| format!("name {name}"), |seed| format!("seed {seed}"));
                // Kernel Tuner ignores the bound, so its files may have a zero there.
                let bound = bound.filter(|bound| *bound != 0.0).unwrap_or(1.0);
                Data::seeded(move |offset| {
                    let seed =
                        if offset == 0 { seed.clone() } else { format!("{seed} + {offset}") };
                    let recipe = format!("t1 uniform {bound:?} {seed}");
                    Data::drawn(&recipe, &seed, element, count, bound.abs(), move |random| {
                        bound * random.random::<f64>()
                    })
                })
            }
            FillType::Generator => {
                let known = Vec::from_iter(self.scope.fixed.keys().cloned().chain([INDEX.into()]));
                let formula = Formula::parse(source()?, place.at("DataSource"))?.knowing(&known)?;
                Data::of_formula(formula, &self.scope, element, count)
            }
            FillType::BinaryRaw => self.raw(source()?, element, count, &place.at("DataSource"))?,
            FillType::Script | FillType::BinaryHdf => {
                return Err(place.at("FillType").error("this kind of data is not supported; write the bytes to a file, and use BinaryRaw"));
            }
        }))
    }

    /// The size of the file, if the content is `BinaryRaw`.
    pub fn raw_bytes(&self, fill: &Fill, place: &Place) -> Result<Option<usize>> {
        let name =
            fill.data_source.as_ref().filter(|_| fill.fill_type == Some(FillType::BinaryRaw));
        name.map(|name| Ok(self.read(name, &place.at("DataSource"))?.1.len())).transpose()
    }

    fn read(&self, name: &str, place: &Place) -> Result<(PathBuf, Vec<u8>)> {
        let absent = || place.error(not_found(name));
        let path = locate(self.files, self.folder, name)?.ok_or_else(absent)?;
        let bytes = self.files.read(&path)?.ok_or_else(absent)?;
        Ok((path, bytes))
    }

    fn raw(&self, name: &str, element: Element, count: usize, place: &Place) -> Result<Arc<Data>> {
        let (path, bytes) = self.read(name, place)?;
        let wanted = count * element.size();
        if bytes.len() != wanted {
            return Err(place.error(format!(
                "{} has {} bytes, but {count} elements of {element} take {wanted}",
                path.display(),
                bytes.len()
            )));
        }
        Ok(Data::given(Array { element: element.into(), shape: vec![count], bytes }))
    }
}
