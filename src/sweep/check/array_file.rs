//! A file that holds an input or a reference, and how its array is fitted to an argument.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::Content;
use graphrun_kernels::{DataType, Element};

use super::array_summary::ArraySummary;
use super::data::Data;
use super::rule::CheckRule;
use crate::input::{Array, ArrayType, FileKind, Member, Values};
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
    /// The array to take from a file that holds several.
    pub member: Option<String>,
    /// Whether the file holds just the buffer's bytes.
    pub is_raw: bool,
    pub conversion: Conversion,
    /// Which of `member` and `raw` the user may write here, so that an error advises no other.
    pub keys: &'static [&'static str],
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
    /// A file that is given by its name alone, and whose type is taken as it is.
    pub fn plain(file: FileName, argument: &str) -> Self {
        Self {
            file,
            argument: argument.into(),
            member: None,
            is_raw: false,
            conversion: Conversion::Keep,
            keys: &[],
        }
    }

    /// The same file, in a table that has no use for `raw`.
    pub fn never_raw(&self) -> Self {
        Self { keys: &["member"], ..self.clone() }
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
        let record = SideRecord::new("array in a file 2", subject);
        let decode =
            Arc::new(move |cx: &Context, channels| file.decode(cx, &path, content, channels));
        let (summary, array) = match record.get(cx) {
            Some(summary) => (summary, None),
            None => {
                let (array, kind) = decode(cx, None)?;
                let summary = cx.busy().map(|_busy| ArraySummary::of(&array, kind))?;
                record.set(cx, &summary)?;
                (summary, Some(array))
            }
        };
        let read_again = Arc::clone(&decode);
        let with_channels = move |count: usize| {
            let (id, decode) =
                (Digest::of_value(&("picture", content.digest, count)), Arc::clone(&decode));
            Data::made(id, f64::MAX, move |cx| Ok(decode(cx, Some(count))?.0))
        };
        let channels = (summary.file == FileKind::Picture).then(|| Box::new(with_channels) as _);
        Ok(Data::of_file(summary, array, move |cx| Ok(read_again(cx, None)?.0), channels))
    }

    fn decode(
        &self,
        cx: &Context,
        path: &Path,
        content: Content,
        channels: Option<usize>,
    ) -> Result<(Array, FileKind)> {
        let _busy = cx.busy()?;
        let bytes = cx.files.read_unchanged(path, content)?;
        let member =
            Member { given: self.member.as_deref(), default: &self.argument, keys: self.keys };
        let array = match channels {
            Some(count) => Array::of_picture(&bytes, count).map(|array| (array, FileKind::Picture)),
            None if self.is_raw => Ok(Array::of_raw_file(bytes)),
            None => Array::of_user_file(bytes, &member),
        };
        array.map_err(|error| {
            self.file.place.error(format!("cannot read {}: {error:#}", path.display()))
        })
    }

    /// Takes what [`ArrayFile::read`] gave, and returns its shape and its data as values of `kind`.
    /// Returns `None` if the file's type does not fit. A file that leaves its shape open takes
    /// `shape` if it can.
    pub fn fit(
        &self,
        data: &Arc<Data>,
        kind: &DataType,
        shape: Option<&[usize]>,
    ) -> Option<(Vec<usize>, Arc<Data>)> {
        let (summary, mut data) = (data.summary()?, Arc::clone(data));
        let mut array = summary.kind.clone();
        let wanted = shape.map(|shape| ArrayType::axes_in_file(kind, shape));
        match summary.file {
            FileKind::NotRaw if kind.parts()[0].element.size() > 1 => return None,
            FileKind::Text { rows, columns } => {
                let whole = (ArrayType::axes_in_file(kind, &[rows]) == [rows, columns])
                    .then(|| vec![rows, columns]);
                let fitting = wanted.filter(|axes| table_fits([rows, columns], axes));
                array.shape = fitting.or(whole).unwrap_or(array.shape);
            }
            FileKind::Picture => {
                let axes = wanted.unwrap_or_else(|| ArrayType::axes_in_file(kind, &array.shape));
                if let [_, _, count @ 1..=4] = axes[..] {
                    data = data.with_channels(count)?;
                    array.shape.push(count);
                }
            }
            _ => {}
        }
        let (stored, shape) = match self.is_raw {
            true => {
                let (size, item) = (array.bytes(), kind.size());
                let count = size.is_multiple_of(item).then_some(size / item)?;
                let shape = shape.filter(|shape| shape.iter().product::<usize>() == count);
                (kind.clone(), shape.map_or(vec![count], Vec::from))
            }
            false => array.grouped_like(kind)?,
        };
        let is_text = matches!(summary.file, FileKind::Text { .. });
        let is_same = stored.paired_with(kind)?.iter().all(|(part, wanted)| {
            part.element == wanted.element
                || (part.element == Element::F32 && wanted.element.is_exotic())
                || (is_text && summary.keeps_fractions_as(wanted.element))
        });
        let to = match self.conversion {
            Conversion::Refuse if !is_same => return None,
            Conversion::Keep => stored.clone(),
            _ => kind.clone(),
        };
        Some((shape, data.converted(self.file.path.clone(), stored, to)))
    }

    /// What else the user could do about a file that does not fit, as the end of a sentence.
    pub fn advice(
        &self,
        data: &Arc<Data>,
        kind: &DataType,
        shape: Option<&[usize]>,
    ) -> &'static str {
        let Some(summary) = data.summary() else { return "" };
        let converted =
            Self { conversion: Conversion::Convert, ..self.clone() }.fit(data, kind, shape);
        let has_shape =
            converted.is_some_and(|(stored, _)| shape.is_none_or(|shape| shape == stored));
        match summary.file {
            FileKind::NotRaw => ", or drop `raw`, since this is a .npy file or a table of numbers",
            FileKind::Picture if !has_shape => {
                ". A picture is [height, width], with a last axis for up to 4 channels"
            }
            _ if has_shape && !summary.may_overflow(kind) => ", or set `convert = true`",
            _ => "",
        }
    }
}

/// Whether a table can fill an array with these axes. Its rows must stay rows, so that a transposed
/// table is refused.
fn table_fits([rows, columns]: [usize; 2], axes: &[usize]) -> bool {
    let size = |axes: &[usize]| axes.iter().fold(1, |size: usize, &axis| size.saturating_mul(axis));
    let keeps_rows = (0..axes.len()).any(|split| size(&axes[split..]) == columns);
    size(axes) == rows * columns && (keeps_rows || rows == 1 || columns == 1 || axes.len() == 1)
}
