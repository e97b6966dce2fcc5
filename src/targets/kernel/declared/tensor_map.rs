//! Works out the tensor map that a manifest describes.

use anyhow::Result;
use graphrun_kernels::{Buffer, TensorMap};
use graphrun_tune::Term;

use super::argument::{TensorMapSpec, positive_sizes};
use crate::input::Scope;

impl TensorMapSpec {
    /// The map over the buffer of this name, which has the type of `like` and this shape.
    pub(super) fn over(
        &self,
        (name, like): (&str, &Buffer),
        shape: &[Term],
        scope: &Scope,
    ) -> Result<TensorMap<Term>> {
        let refuse = |key: &str, cause: String| self.place.at(key).error(cause);
        let element = like.element.as_number().ok_or_else(|| {
            refuse(
                "tensor_map",
                format!("a tensor map is over plain numbers, and not {}", like.element),
            )
        })?;
        if self.tile.len() != shape.len() || !(1..=5).contains(&shape.len()) {
            let cause = format!(
                "`{name}` has {} axes; a map takes 1 to 5, and `box` a size for each",
                shape.len()
            );
            return Err(refuse("box", cause));
        }
        let bytes = self.swizzle.as_ref().map_or(Ok(0), |bytes| bytes.size(scope))?;
        let swizzle = TensorMap::SWIZZLES.iter().position(|known| *known == bytes);
        let swizzle = swizzle.ok_or_else(|| {
            refuse("swizzle", format!("this is 0, 32, 64 or 128, and not {bytes}"))
        })?;
        let extents = Vec::from_iter(shape.iter().rev().cloned());
        let strides = extents.iter().scan(Term::from(element.size()), |stride, extent| {
            *stride = stride.clone() * extent.clone();
            Some(stride.clone())
        });
        let tile = positive_sizes(&self.tile, scope)?.into_iter().rev();
        Ok(TensorMap {
            buffer: name.into(),
            offset: Term::Integer(0),
            element_size: element.size(),
            data_type: TensorMap::data_type(element),
            strides: strides.take(shape.len() - 1).collect(),
            extents,
            tile: tile.map(|side| side.try_into().unwrap_or(u32::MAX)).collect(),
            swizzle: swizzle as u32,
        })
    }
}
