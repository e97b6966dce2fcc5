//! The values of TOML and JSON documents as a tree, which can be rearranged before it is read.
//!
//! Each node remembers where it was written, so an error points there wherever the node has moved.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use graphrun_tune::Value;
use indexmap::IndexMap;
use serde::de::value::SeqDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};
use serde::{Deserializer, Serialize, Serializer};

use super::document::{Document, Place, helpful};

#[derive(Clone)]
pub struct Node {
    pub place: Place,
    pub form: Form,
}

pub type Table = IndexMap<String, Node>;

#[derive(Clone)]
pub enum Form {
    Scalar(Scalar),
    /// A scalar that has replaced a string. It becomes text if it is read where text is expected.
    Substitute {
        scalar: Scalar,
        is_text: Cell<bool>,
    },
    List(Vec<Node>),
    Table(Table),
}

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Scalar {
    Null,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Text(String),
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(truth) => truth.fmt(f),
            Self::Signed(number) => number.fmt(f),
            Self::Unsigned(number) => number.fmt(f),
            Self::Float(number) => Value::Float(*number).fmt(f),
            Self::Text(text) => f.write_str(text),
        }
    }
}

impl Node {
    pub fn parse(document: &Arc<Document>) -> Result<Self> {
        document.parse_with(NodeAt(document.root()))
    }

    pub fn table(table: Table, place: Place) -> Self {
        Self { place, form: Form::Table(table) }
    }

    /// Reads the tree as a `T`.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(self).map_err(|Mistake { cause, place }| {
            place.as_ref().unwrap_or(&self.place).error(helpful(&cause))
        })
    }

    /// The value of a key, if this is a table that has it.
    pub fn get(&self, key: &str) -> Option<&Self> {
        if let Form::Table(table) = &self.form { table.get(key) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Form::Scalar(Scalar::Text(text)) = &self.form { Some(text) } else { None }
    }

    /// Takes the node apart as a table. `expected` is the error if it is something else.
    pub fn into_table(self, expected: &str) -> Result<Table> {
        match self.form {
            Form::Table(table) => Ok(table),
            _ => Err(self.place.error(format!("expected {expected}"))),
        }
    }

    /// The values of a table or a list, each with its key or its index.
    pub fn parts(&self) -> Vec<(String, &Self)> {
        match &self.form {
            Form::Table(table) => table.iter().map(|(key, node)| (key.clone(), node)).collect(),
            Form::List(items) => (0..).map(|index: usize| index.to_string()).zip(items).collect(),
            _ => Vec::new(),
        }
    }

    /// The node's place, from which [`Place::at`] leads to where each part was written.
    pub fn places(&self) -> Place {
        match &self.form {
            Form::Table(table) => {
                self.place.with_parts(table.iter().map(|(key, node)| (key, node.places())))
            }
            Form::List(items) => self.place.with_parts(
                items.iter().enumerate().map(|(at, node)| (at.to_string(), node.places())),
            ),
            _ => self.place.clone(),
        }
    }
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.form {
            Form::Scalar(Scalar::Null) => serializer.serialize_none(),
            Form::Substitute { scalar, is_text } if is_text.get() => serializer.collect_str(scalar),
            Form::Scalar(scalar) | Form::Substitute { scalar, .. } => scalar.serialize(serializer),
            Form::List(items) => items.serialize(serializer),
            Form::Table(table) => table.serialize(serializer),
        }
    }
}

/// Parses the node that is at a place.
struct NodeAt(Place);

impl NodeAt {
    fn scalar<E>(self, scalar: Scalar) -> Result<Node, E> {
        Ok(Node { place: self.0, form: Form::Scalar(scalar) })
    }
}

impl<'de> DeserializeSeed<'de> for NodeAt {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for NodeAt {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number of at most 64 bits")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        self.scalar(Scalar::Null)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Node, E> {
        self.scalar(Scalar::Bool(truth))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Node, E> {
        self.scalar(Scalar::Signed(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Node, E> {
        self.scalar(Scalar::Unsigned(number))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Node, E> {
        self.scalar(Scalar::Float(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        self.scalar(Scalar::Text(text.into()))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(Self(self.0.at(items.len())))? {
            items.push(item);
        }
        Ok(Node { place: self.0, form: Form::List(items) })
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let mut table = Table::new();
        while let Some(key) = entries.next_key::<String>()? {
            if table.contains_key(&key) {
                return Err(de::Error::custom(format!("duplicate key `{key}`")));
            }
            let value = entries.next_value_seed(Self(self.0.at(&key)))?;
            table.insert(key, value);
        }
        Ok(Node::table(table, self.0))
    }
}

/// Why a tree is not what its reader expects. The innermost node that sees it adds its place.
#[derive(Debug)]
pub struct Mistake {
    cause: String,
    place: Option<Place>,
}

impl Mistake {
    fn within(mut self, node: &Node) -> Self {
        self.place.get_or_insert_with(|| node.place.clone());
        self
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Mistake {}

impl de::Error for Mistake {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self { cause: cause.to_string(), place: None }
    }
}

impl<'de> IntoDeserializer<'de, Mistake> for &Node {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for &Node {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        let read = match &self.form {
            Form::Scalar(scalar) | Form::Substitute { scalar, .. } => match scalar {
                Scalar::Null => visitor.visit_unit(),
                Scalar::Bool(truth) => visitor.visit_bool(*truth),
                Scalar::Signed(number) => visitor.visit_i64(*number),
                Scalar::Unsigned(number) => visitor.visit_u64(*number),
                Scalar::Float(number) => visitor.visit_f64(*number),
                Scalar::Text(text) => visitor.visit_str(text),
            },
            Form::List(items) => SeqDeserializer::new(items.iter()).deserialize_any(visitor),
            Form::Table(table) => visitor.visit_map(Entries { rest: table.iter(), value: self }),
        };
        read.map_err(|mistake| mistake.within(self))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        let Form::Substitute { scalar, is_text } = &self.form else {
            return self.deserialize_any(visitor);
        };
        is_text.set(true);
        visitor.visit_string(scalar.to_string())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        match self.form {
            Form::Scalar(Scalar::Null) => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        words: &[&str],
        visitor: V,
    ) -> Result<V::Value, Mistake> {
        let expected = || de::Error::custom(format!("expected one of: {}", words.join(", ")));
        visitor.visit_enum(self.as_text().ok_or_else(expected)?.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

/// Hands out a table's entries, and places a mistake about a key or a value at that entry.
struct Entries<'a> {
    rest: indexmap::map::Iter<'a, String, Node>,
    value: &'a Node,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Mistake;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Mistake> {
        let Some((key, value)) = self.rest.next() else { return Ok(None) };
        self.value = value;
        let key = seed.deserialize(key.as_str().into_deserializer());
        key.map(Some).map_err(|mistake: Mistake| mistake.within(value))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Mistake> {
        seed.deserialize(self.value).map_err(|mistake| mistake.within(self.value))
    }
}
