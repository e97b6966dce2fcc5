//! A TOML or JSON file that the user wrote, and errors that point into it.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anyhow::Result;
use serde::de::{DeserializeOwned, DeserializeSeed};
use serde_json::value::RawValue;
use toml::de::{DeTable, DeValue};

use crate::input::error::{mask_credentials, refusal, suggestion};
use crate::input::{parse_limit, paths, unquoted};

/// The longest line, and the longest message, that an error shows.
const MOST_SHOWN: usize = 1 << 16;

pub struct Document {
    pub path: PathBuf,
    pub text: String,
    /// Where each value of a TOML text is. It is found for the first error, since many may follow.
    spans: OnceLock<Option<Spans>>,
}

impl Document {
    pub fn new(path: &Path, text: String) -> Result<Arc<Self>> {
        parse_limit::check(&text)
            .map_err(|cause| refusal(format!("cannot read {}: {cause}", path.display())))?;
        Ok(Self::unchecked(path, text).into())
    }

    /// Takes a text of any size, as one that was checked before may be.
    pub fn unchecked(path: &Path, text: String) -> Self {
        Self { path: path.into(), text, spans: OnceLock::new() }
    }

    /// Whether the text is to be read as TOML, and not as JSON. No TOML starts with a brace. The
    /// file's name matters only for the error that a damaged text gets.
    pub fn is_toml(&self) -> bool {
        !self.text.trim_start().starts_with('{') && !self.has_extension("json")
    }

    pub fn has_extension(&self, wanted: &str) -> bool {
        self.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
    }

    pub fn parse_toml_or_json<T: DeserializeOwned>(&self) -> Result<T> {
        self.parse_with(PhantomData)
    }

    pub(super) fn parse_with<'a, S: DeserializeSeed<'a>>(&'a self, seed: S) -> Result<S::Value> {
        if !self.is_toml() {
            return self.parse_json_with(seed);
        }
        let parsed =
            toml::Deserializer::parse(&self.text).map_err(|error| self.syntax_error(&error))?;
        seed.deserialize(parsed).map_err(|error| self.toml_error(&error))
    }

    fn toml_error(&self, error: &toml::de::Error) -> anyhow::Error {
        self.error(error.span().unwrap_or(0..0), helpful(error.message()))
    }

    fn syntax_error(&self, error: &toml::de::Error) -> anyhow::Error {
        match error.span().and_then(|span| unquoted::value_at(&self.text, span.start)) {
            Some(span) => {
                let value = &self.text[span.clone()];
                self.error(span, format!("an expression or a text needs quotes; write \"{value}\""))
            }
            None => self.toml_error(error),
        }
    }

    pub fn parse_json<T: DeserializeOwned>(&self) -> Result<T> {
        self.parse_json_with(PhantomData)
    }

    fn parse_json_with<'a, S: DeserializeSeed<'a>>(&'a self, seed: S) -> Result<S::Value> {
        let mut parser = serde_json::Deserializer::from_str(&self.text);
        seed.deserialize(&mut parser)
            .and_then(|value| parser.end().map(|()| value))
            .map_err(|error| self.json_error(&error))
    }

    fn json_error(&self, error: &serde_json::Error) -> anyhow::Error {
        let before = self.text.split_inclusive('\n').take(error.line().saturating_sub(1));
        let at = before.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        self.error(at..at + 1, helpful(cause))
    }

    /// An error with exit status 2 that quotes its line and underlines `span`.
    pub fn error(&self, span: Range<usize>, message: impl Display) -> anyhow::Error {
        let start = self.text.floor_char_boundary(span.start);
        let end_of_line =
            self.text[start..].find('\n').map_or(self.text.len(), |length| start + length);
        let end = self.text.ceil_char_boundary(span.end.clamp(start, end_of_line));
        // The renderer gets only the one line, since its time and memory grow with its input.
        let line = self.text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let number = self.text[..line].matches('\n').count() + 1;
        let mut message = mask_credentials(&format!("{message:#}"));
        message.truncate(message.floor_char_boundary(MOST_SHOWN));
        if end_of_line - line > MOST_SHOWN {
            let column = self.text[line..start].chars().count() + 1;
            return refusal(format!("{message}\n --> {}:{number}:{column}", self.path.display()));
        }
        let (span, quoted) =
            (start - line..end - line, mask_credentials(&self.text[line..end_of_line]));
        let snippet = Snippet::source(quoted)
            .line_start(number)
            .path(self.path.to_string_lossy())
            .annotation(AnnotationKind::Primary.span(span));
        let report = [Level::ERROR.no_name().primary_title(message).element(snippet)];
        refusal(Renderer::plain().render(&report))
    }

    /// The whole document, from which [`Place::at`] leads to its parts.
    pub fn root(self: &Arc<Self>) -> Place {
        Place { document: Arc::clone(self), last: None, moved: None }
    }
}

/// Adds the nearest known word to serde's "unknown field `x`, expected one of `a`, `b`".
pub(super) fn helpful(message: &str) -> String {
    let Some((unknown, expected)) =
        message.split_once(", expected").filter(|_| message.starts_with("unknown "))
    else {
        return message.replace("expected a sequence", "expected a list, as in [\"a\", \"b\"]");
    };
    let word = unknown.split('`').nth(1).unwrap_or_default();
    let unknown =
        unknown.replace("unknown field", "unknown key").replace("unknown variant", "unknown value");
    match suggestion(word, expected.split('`').skip(1).step_by(2)) {
        hint if hint.is_empty() => format!("{unknown}, expected{expected}"),
        hint => unknown + &hint,
    }
}

/// A value in a document, identified by the keys that lead to it. Its line is looked up only when
/// an error needs it.
#[derive(Clone)]
pub struct Place {
    document: Arc<Document>,
    /// The last of the keys, or `None` for the whole document.
    last: Option<Arc<Key>>,
    /// The places of the value's parts that were written elsewhere, such as in a template.
    moved: Option<Arc<HashMap<String, Place>>>,
}

/// A key or an index, and those that lead to its table or list.
#[derive(PartialEq, Eq)]
struct Key {
    name: String,
    before: Option<Arc<Key>>,
}

impl Place {
    /// The place of a key's value in this table, or of the item at an index in this list.
    pub fn at(&self, key: impl Display) -> Self {
        let name = key.to_string();
        self.moved.as_ref().and_then(|moved| moved.get(&name)).cloned().unwrap_or_else(|| Self {
            document: Arc::clone(&self.document),
            last: Some(Arc::new(Key { name, before: self.last.clone() })),
            moved: None,
        })
    }

    /// The same place, for a value whose parts are at these places.
    pub(super) fn with_parts(&self, parts: impl Iterator<Item = (impl AsRef<str>, Self)>) -> Self {
        let moved = HashMap::from_iter(
            parts
                .filter(|(name, part)| part.moved.is_some() || !part.is_at(self, name.as_ref()))
                .map(|(name, part)| (name.as_ref().into(), part)),
        );
        Self { moved: (!moved.is_empty()).then(|| moved.into()), ..self.clone() }
    }

    /// Whether this is the place of a key's value in that table, or of an item in that list.
    pub(super) fn is_at(&self, parent: &Self, name: &str) -> bool {
        Arc::ptr_eq(&self.document, &parent.document)
            && self.last.as_ref().is_some_and(|key| key.name == name && key.before == parent.last)
    }

    /// The keys that lead here from the top of the document.
    pub(super) fn keys(&self) -> Vec<&str> {
        let keys = std::iter::successors(self.last.as_deref(), |key| key.before.as_deref());
        Vec::from_iter(keys.map(|key| key.name.as_str())).into_iter().rev().collect()
    }

    /// Whether a part of this value was written elsewhere.
    pub fn has_moved_parts(&self) -> bool {
        self.moved.is_some()
    }

    pub fn file(&self) -> &Path {
        &self.document.path
    }

    /// The folder in which the relative paths of this manifest start.
    pub fn folder(&self) -> &Path {
        self.file().parent().unwrap_or(Path::new(""))
    }

    /// Turns a path that a manifest has at this place into one that starts at the project.
    pub fn path(&self, written: &str) -> String {
        paths::from_folder(self.folder(), written.as_ref()).to_string_lossy().into_owned()
    }

    /// Each item of the list that is at this place, with its own place.
    pub fn items<T>(self, list: &[T]) -> impl Iterator<Item = (&T, Self)> + Clone {
        list.iter().enumerate().map(move |(index, item)| (item, self.at(index)))
    }

    /// An error with exit status 2 that points at this value. If the value is missing, the error
    /// points at the nearest table or list around it.
    pub fn error(&self, message: impl Display) -> anyhow::Error {
        self.document.error(self.span().unwrap_or(0..0), message)
    }

    /// The file and line for a message, such as "graphrun.toml:12".
    pub fn line(&self) -> String {
        let before = &self.document.text.as_bytes()[..self.span().map_or(0, |span| span.start)];
        format!("{}:{}", self.document.path.display(), before.split(|&byte| byte == b'\n').count())
    }

    fn span(&self) -> Option<Range<usize>> {
        let Document { text, spans, .. } = &*self.document;
        if !self.document.is_toml() {
            return json_span(text, self.keys().into_iter());
        }
        let parse =
            || Some(Spans::of(0..0, &DeValue::Table(DeTable::parse(text).ok()?.into_inner())));
        let mut spans = spans.get_or_init(parse).as_ref()?;
        for key in self.keys() {
            let Some(inner) = spans.parts.get(key) else { break };
            spans = inner;
        }
        Some(spans.own.clone())
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.line())
    }
}

/// The span of a TOML value, and those of its parts by their keys or indices.
struct Spans {
    own: Range<usize>,
    parts: HashMap<String, Self>,
}

impl Spans {
    fn of(own: Range<usize>, value: &DeValue) -> Self {
        let part = |name: String, part: &toml::Spanned<DeValue>| {
            (name, Self::of(part.span(), part.get_ref()))
        };
        let parts = match value {
            DeValue::Table(table) => {
                table.iter().map(|(key, value)| part(key.get_ref().to_string(), value)).collect()
            }
            DeValue::Array(items) => {
                items.iter().enumerate().map(|(at, item)| part(at.to_string(), item)).collect()
            }
            _ => HashMap::new(),
        };
        Self { own, parts }
    }
}

fn json_span<'a>(text: &str, keys: impl Iterator<Item = &'a str>) -> Option<Range<usize>> {
    let mut value = text.trim();
    for key in keys {
        let member = serde_json::from_str::<HashMap<String, &RawValue>>(value)
            .ok()
            .and_then(|object| object.get(key).copied());
        let item = || {
            let items = serde_json::from_str::<Vec<&RawValue>>(value).ok()?;
            items.get(key.parse::<usize>().ok()?).copied()
        };
        let Some(inner) = member.or_else(item) else { break };
        value = inner.get();
    }
    let start = value.as_ptr().addr() - text.as_ptr().addr();
    Some(start..start + value.len())
}
