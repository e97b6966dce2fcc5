//! The name of a source or an array, as the user wrote it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::input::array::Array;
use crate::input::document::Place;
use crate::input::values::Values;
use crate::recipe::context::Context;
use crate::targets::kernel::model::Data;

/// A path in which `{VAR}` stands for a variable's value.
#[derive(Clone)]
pub struct FileName {
    pub path: String,
    pub place: Place,
}

impl FileName {
    pub fn resolve(&self, vars: &Values) -> PathBuf {
        vars.iter()
            .fold(self.path.clone(), |path, (name, value)| {
                path.replace(&format!("{{{name}}}"), &value.to_string())
            })
            .into()
    }

    pub fn read(&self, cx: &Context, vars: &Values) -> Result<Arc<Data>> {
        let path = self.resolve(vars);
        let _busy = cx.busy()?;
        let bytes =
            cx.files.read(&path)?.ok_or_else(|| self.place.error(cx.files.missing(&path)))?;
        Array::decode(bytes)
            .map(Data::given)
            .map_err(|error| self.place.error(format!("cannot read {}: {error:#}", path.display())))
    }
}
