//! A view of an array's numbers, as the checks read them.

use std::ops::Range;

use super::element::Element;

/// An array without gaps.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    /// The type of the elements.
    pub element: Element,
    /// The elements, as little-endian bytes.
    pub bytes: &'a [u8],
}

impl Values<'_> {
    pub(super) fn count(&self) -> usize {
        self.bytes.len() / self.element.size()
    }

    pub(super) fn part(&self, elements: &Range<usize>) -> &[u8] {
        &self.bytes[elements.start * self.element.size()..elements.end * self.element.size()]
    }

    pub(super) fn show(self, index: usize) -> String {
        match self.element {
            Element::F64 => format!("{:?}", self.element.get(self.bytes, index)),
            float if float.is_float() => format!("{:?}", float.get(self.bytes, index) as f32),
            _ => self.element.get_integer(self.bytes, index).to_string(),
        }
    }
}
