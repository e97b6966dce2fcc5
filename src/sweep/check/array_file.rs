//! A file that holds an input or a reference, and how its array is fitted to an argument.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::Content;
use graphrun_kernels::{DataType, Element};

use super::data::{ArraySummary, Data};
use super::rule::CheckRule;
use crate::input::{Array, Values};
use crate::recipe::{Context, SideRecord};
use crate::sweep::file_name::FileName;

/// A comparison as the user declares it.
pub struct CheckSpec {
    pub rule: CheckRule,
    /// Without a file, the target's reference gives the right answer.
    pub file: Option<ArrayFile>,
}

#[derive(Clone)]
pub struct ArrayFile {
    pub file: FileName,
    /// The argument's name, which is also the default `member`.
    pub argument: String,
    /// The array to take from a `.npz` archive.
    pub member: Option<String>,
    /// Whether the file holds just the buffer's bytes.
    pub is_raw: bool,
    pub conversion: Conversion,
}

/// What happens if a file has another type than its argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Conversion {
    Refuse,
    Convert,
    /// A reference keeps its own type, which may be more precise.
    Keep,
}

impl ArrayFile {
    /// A `.npy` file or an image, whose type is taken as it is.
    pub fn plain(file: FileName, argument: &str) -> Self {
        Self {
            file,
            argument: argument.into(),
            member: None,
            is_raw: false,
            conversion: Conversion::Keep,
        }
    }

    /// The store remembers what the file holds, so the file is read only if a node needs its elements.
    pub fn read(&self, cx: &Context, vars: &Values) -> Result<Arc<Data>> {
        let (path, file) = (self.file.resolve(vars), self.clone());
        let content = cx
            .files
            .content(&path)?
            .ok_or_else(|| self.file.place.error(cx.files.missing(&path)))?;
        let subject =
            Digest::of_value(&(content.digest, self.is_raw, &self.member, &self.argument));
        let record = SideRecord::new("array in a file 1", subject);
        let decode = move |cx: &Context| file.decode(cx, &path, content);
        let (summary, array) = match record.get(cx) {
            Some(summary) => (summary, None),
            None => {
                let array = decode(cx)?;
                let summary = cx.busy().map(|_busy| ArraySummary::of(&array))?;
                record.set(cx, &summary)?;
                (summary, Some(array))
            }
        };
        Ok(Data::of_file(summary, array, decode))
    }

    fn decode(&self, cx: &Context, path: &Path, content: Content) -> Result<Array> {
        let _busy = cx.busy()?;
        let bytes = cx.files.read_unchanged(path, content)?;
        let array = match self.is_raw {
            true => Ok(Array { element: Element::U8.into(), shape: vec![bytes.len()], bytes }),
            false => Array::decode_member(bytes, self.member.as_deref(), &self.argument),
        };
        array.map_err(|error| {
            self.file.place.error(format!("cannot read {}: {error:#}", path.display()))
        })
    }

    /// Takes what [`ArrayFile::read`] gave, and returns its shape and its data as values of `kind`.
    /// Returns `None` if the file's type does not fit. A raw file takes `shape` if it has that size.
    pub fn fit(
        &self,
        data: &Arc<Data>,
        kind: &DataType,
        shape: Option<&[usize]>,
    ) -> Option<(Vec<usize>, Arc<Data>)> {
        let array = data.as_given()?;
        let (stored, shape) = match self.is_raw {
            true => {
                let (size, item) = (array.bytes(), kind.size());
                let count = size.is_multiple_of(item).then_some(size / item)?;
                let shape = shape.filter(|shape| shape.iter().product::<usize>() == count);
                (kind.clone(), shape.map_or(vec![count], Vec::from))
            }
            false => array.grouped_like(kind)?,
        };
        // NumPy has no `bf16`, so such numbers always come as `f32`.
        let is_same = stored.paired_with(kind)?.iter().all(|(part, wanted)| {
            part.element == wanted.element
                || (part.element, wanted.element) == (Element::F32, Element::BF16)
        });
        let to = match self.conversion {
            Conversion::Refuse if !is_same => return None,
            Conversion::Keep => stored.clone(),
            _ => kind.clone(),
        };
        Some((shape, data.converted(self.file.path.clone(), stored, to)))
    }
}
