//! An array in memory, and what is known about it.

use graphrun_kernels::{DataType, Items};
use serde::{Deserialize, Serialize};

/// An array in memory. Its elements are little-endian and in row-major order, without gaps.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub element: DataType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

/// What a file leaves open about its array.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum FileKind {
    /// The file states its type and its shape.
    #[default]
    Typed,
    /// The array is the picture in grey, and the file can give other channels too.
    Picture,
    /// The numbers have no type of their own.
    Text { rows: usize, columns: usize },
    /// The user has called the file raw, though it is a `.npy` file or a table.
    NotRaw,
}

/// What an array is, without its elements.
#[derive(Clone, Serialize, Deserialize)]
pub struct ArrayType {
    pub element: DataType,
    pub shape: Vec<usize>,
}

impl ArrayType {
    /// The array's type and shape if it is read as values like `wanted`. A file has a vector's lanes
    /// as its last axis. Returns `None` if the array has other lanes or fields.
    pub fn grouped_like(&self, wanted: &DataType) -> Option<(DataType, Vec<usize>)> {
        let (shape, inner) =
            self.shape.split_at(self.shape.len().checked_sub(axes_of(wanted).1.len())?);
        let group = |item: DataType, length: &usize| DataType::Array(item.into(), *length);
        let grouped = (inner == axes_of(wanted).1)
            .then(|| inner.iter().rfold(self.element.clone(), group))?;
        grouped.paired_with(wanted).map(|_| (grouped, shape.into()))
    }

    /// The axes that a file has for values of this type in this shape.
    pub fn axes_in_file(kind: &DataType, shape: &[usize]) -> Vec<usize> {
        [shape, &axes_of(kind).1].concat()
    }

    /// The type and the shape for a message, such as "f32 [3, 4]".
    pub fn describe(&self) -> String {
        format!("{} {:?}", self.element, self.shape)
    }

    pub fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.element.size()
    }
}

impl Array {
    pub fn kind(&self) -> ArrayType {
        ArrayType { element: self.element.clone(), shape: self.shape.clone() }
    }

    pub fn items(&self) -> Items<'_> {
        Items { kind: &self.element, bytes: &self.bytes }
    }

    /// Every number in the array, one field after another.
    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        self.element.parts().into_iter().flat_map(|part| {
            let bytes = part.gather(&self.bytes);
            (0..bytes.len() / part.element.size()).map(move |index| part.element.get(&bytes, index))
        })
    }
}

/// Splits a vector or an array type into its innermost type and its extents.
pub(super) fn axes_of(kind: &DataType) -> (DataType, Vec<usize>) {
    match kind {
        DataType::Vector(element, lanes, _) => ((*element).into(), vec![*lanes]),
        DataType::Array(item, length) => {
            let (innermost, inner) = axes_of(item);
            (innermost, [vec![*length], inner].concat())
        }
        _ => (kind.clone(), Vec::new()),
    }
}
