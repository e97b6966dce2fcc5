//! A target's keys in a form that can be stored, so that the target can be read again without its manifest.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use graphrun_cache::Digest;
use serde::{Deserialize, Serialize};

use super::document::{Document, Place};
use super::file_names::name_to_text;
use super::node::{Form, Node, Scalar, Table};

pub struct Definition {
    /// A digest of the values, and of the folders in which their paths start. It does not depend on
    /// the lines or the templates in which they were written.
    pub meaning: Digest,
    pub bytes: Vec<u8>,
}

/// The bytes are a series of these. A list or a table is followed by its parts.
#[derive(Serialize, Deserialize)]
enum Token<'a> {
    Null,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Text(&'a str),
    List(usize),
    Table(usize),
    /// The file and the keys at which the next value was written, if not inside its list or table.
    At(&'a str, Vec<&'a str>),
}

#[derive(Default)]
struct Writer {
    meaning: Vec<u8>,
    bytes: Vec<u8>,
}

impl Definition {
    /// Takes values that have been read, each with the keys that lead to it.
    pub fn of(values: &[(&[&str], &Node)]) -> Result<Self> {
        let mut writer = Writer::default();
        for (keys, node) in values {
            writer.write(&Token::List(keys.len()))?;
            keys.iter().try_for_each(|key| writer.write(&Token::Text(key)))?;
            writer.node(node, false)?;
        }
        Ok(Self { meaning: Digest::of(writer.meaning), bytes: writer.bytes })
    }

    /// Joins the values of several definitions into one tree. `open` reads a file that they were written in.
    pub fn join(
        all: &[&[u8]],
        open: impl Fn(&Path) -> Result<Arc<Document>>,
    ) -> Result<Option<Node>> {
        let (mut reader, mut root) =
            (Reader { rest: &[], open: &open, documents: HashMap::new() }, None);
        for bytes in all {
            reader.rest = bytes;
            while let Ok(Token::List(count)) = reader.token() {
                let keys = (0..count).map(|_| reader.key()).collect::<Result<Vec<_>>>()?;
                let value = reader.node(None)?;
                let empty = || Node::table(Table::new(), value.place.clone());
                let mut node = root.get_or_insert_with(empty);
                for key in keys {
                    let Form::Table(table) = &mut node.form else { bail!(DAMAGED) };
                    node = table.entry(key.into()).or_insert_with(empty);
                }
                *node = value;
            }
        }
        Ok(root)
    }
}

const DAMAGED: &str = "a stored definition is damaged";

impl Writer {
    fn write(&mut self, token: &Token) -> Result<()> {
        let start = self.bytes.len();
        postcard::to_io(token, &mut self.bytes)?;
        self.meaning.extend_from_slice(&self.bytes[start..]);
        Ok(())
    }

    fn node(&mut self, Node { place, form }: &Node, is_in_place: bool) -> Result<()> {
        if !is_in_place {
            postcard::to_io(
                &Token::At(&name_to_text(place.file()), place.keys()),
                &mut self.bytes,
            )?;
        }
        postcard::to_io(place.folder().as_os_str().as_encoded_bytes(), &mut self.meaning)?;
        match form {
            Form::Substitute { scalar, is_text } if is_text.get() => {
                self.write(&Token::Text(&scalar.to_string()))
            }
            Form::Scalar(scalar) | Form::Substitute { scalar, .. } => self.write(&match scalar {
                Scalar::Null => Token::Null,
                Scalar::Bool(truth) => Token::Bool(*truth),
                Scalar::Signed(number) => Token::Signed(*number),
                Scalar::Unsigned(number) => Token::Unsigned(*number),
                Scalar::Float(number) => Token::Float(*number),
                Scalar::Text(text) => Token::Text(text),
            }),
            Form::List(items) => {
                self.write(&Token::List(items.len()))?;
                items.iter().enumerate().try_for_each(|(at, item)| {
                    self.node(item, item.place.is_at(place, &at.to_string()))
                })
            }
            Form::Table(table) => {
                self.write(&Token::Table(table.len()))?;
                table.iter().try_for_each(|(key, value)| {
                    self.write(&Token::Text(key))?;
                    self.node(value, value.place.is_at(place, key))
                })
            }
        }
    }
}

struct Reader<'a> {
    rest: &'a [u8],
    open: &'a dyn Fn(&Path) -> Result<Arc<Document>>,
    documents: HashMap<&'a str, Arc<Document>>,
}

impl<'a> Reader<'a> {
    fn token(&mut self) -> Result<Token<'a>> {
        let token;
        (token, self.rest) = postcard::take_from_bytes(self.rest)?;
        Ok(token)
    }

    fn key(&mut self) -> Result<&'a str> {
        if let Token::Text(key) = self.token()? { Ok(key) } else { bail!(DAMAGED) }
    }

    fn node(&mut self, usual_place: Option<Place>) -> Result<Node> {
        let token = self.token()?;
        if let Token::At(file, keys) = token {
            let document = self
                .documents
                .get(file)
                .cloned()
                .map_or_else(|| (self.open)(Path::new(file)), Ok)?;
            let place = keys.into_iter().fold(document.root(), |place, key| place.at(key));
            self.documents.insert(file, document);
            return self.node(Some(place));
        }
        let place = usual_place.context(DAMAGED)?;
        let form = match token {
            Token::Null | Token::At(..) => Form::Scalar(Scalar::Null),
            Token::Bool(truth) => Form::Scalar(Scalar::Bool(truth)),
            Token::Signed(number) => Form::Scalar(Scalar::Signed(number)),
            Token::Unsigned(number) => Form::Scalar(Scalar::Unsigned(number)),
            Token::Float(number) => Form::Scalar(Scalar::Float(number)),
            Token::Text(text) => Form::Scalar(Scalar::Text(text.into())),
            Token::List(count) => Form::List(
                (0..count).map(|at| self.node(Some(place.at(at)))).collect::<Result<_>>()?,
            ),
            Token::Table(count) => {
                let entry = |_| {
                    self.key().and_then(|key| Ok((key.into(), self.node(Some(place.at(key)))?)))
                };
                Form::Table((0..count).map(entry).collect::<Result<_>>()?)
            }
        };
        Ok(Node { place, form })
    }
}
