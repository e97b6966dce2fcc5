//! Parses YAML into a tree in which each value knows its place. Like Tensile, it reads YAML 1.1 and
//! lets the last of repeated keys win.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle};
use graphrun_tune::Value;
use indexmap::IndexMap;
use regex::{Captures, Regex};
use serde_json::Value as Json;

/// A limit on the file's size. It bounds the parser's memory, which holds all tokens of a bracketed
/// list at once.
const MOST_BYTES: usize = 2 << 20;
/// A limit on the values in a file, counted with its aliases written out.
const MOST_NODES: usize = 1_000_000;
/// A long scalar counts as one more value for every this many bytes.
const NODE_BYTES: usize = 32;
const MOST_KEY_BYTES: usize = 200;
const MOST_DEPTH: usize = 32;

/// An error in a config, with the bytes of the file that it points at.
#[derive(Debug)]
pub struct ConfigError {
    pub span: Range<usize>,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, ConfigError>;

/// A value and its place. An alias shares its anchor's content.
#[derive(Clone, Debug)]
pub struct Node {
    pub span: Range<usize>,
    pub content: Content,
    /// How many values the node holds. `depth` is how deeply they nest.
    weight: usize,
    depth: usize,
}

#[derive(Clone, Debug)]
pub enum Content {
    Null,
    Bool(bool),
    Int(i64),
    Text(Rc<str>),
    List(Rc<[Node]>),
    Map(Rc<Map>),
}

/// A YAML map. For each key's text it holds the key's node and the value's node.
#[derive(Clone, Debug, Default)]
pub struct Map(IndexMap<String, (Node, Node)>);

impl Map {
    /// The value of a key, unless it is absent or null.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.raw(key).filter(|value| !value.is_null())
    }

    pub fn raw(&self, key: &str) -> Option<&Node> {
        self.0.get(key).map(|(_, value)| value)
    }

    /// Each key's text and node, and its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Node, &Node)> {
        self.0.iter().map(|(name, (key, value))| (name.as_str(), key, value))
    }

    /// Adds a scalar that has no place in the file.
    pub fn set(&mut self, key: &str, value: &str) {
        let node = |content| Node { span: 0..0, content, weight: 1, depth: 0 };
        self.0.insert(key.into(), (node(Content::Text(key.into())), node(scalar(value))));
    }

    /// This map with the entries of another in place of its own.
    pub fn overlaid(&self, other: &Self) -> Self {
        Self(self.0.clone().into_iter().chain(other.0.clone()).collect())
    }

    pub fn flag(&self, key: &str, default: bool) -> Result<bool> {
        self.get(key).map_or(Ok(default), |node| node.flag(key))
    }

    pub fn int(&self, key: &str, default: i64, range: RangeInclusive<i64>) -> Result<i64> {
        self.get(key).map_or(Ok(default), |node| node.int(key, range))
    }

    /// The word under a key, which must be one of `known`.
    pub fn word<'a>(&self, key: &str, default: &'a str, known: &[&'a str]) -> Result<&'a str> {
        self.get(key).map_or(Ok(default), |node| Ok(known[node.choice(key, known)?]))
    }

    /// The list under a key. It is empty if the key is absent or null.
    pub fn list(&self, key: &str) -> Result<&[Node]> {
        self.get(key).map_or(Ok(&[]), |node| node.list(key))
    }
}

impl Node {
    pub fn error(&self, message: impl Into<String>) -> ConfigError {
        ConfigError { span: self.span.clone(), message: message.into() }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Null)
    }

    /// Whether Python would treat the value as true.
    pub fn is_set(&self) -> bool {
        match &self.content {
            Content::Null | Content::Bool(false) | Content::Int(0) => false,
            Content::List(items) => !items.is_empty(),
            _ => true,
        }
    }

    /// Reads a whole number, with `True` and `False` as 1 and 0. `what` names the value in the
    /// error.
    pub fn int(&self, what: &str, range: RangeInclusive<i64>) -> Result<i64> {
        let number = match self.content {
            Content::Bool(flag) => Some(flag.into()),
            Content::Int(number) => Some(number),
            _ => None,
        };
        number.filter(|number| range.contains(number)).ok_or_else(|| {
            let (least, most) = range.into_inner();
            self.error(format!("{what} must be a whole number from {least} to {most}"))
        })
    }

    pub fn ints(&self, what: &str, range: RangeInclusive<i64>) -> Result<Vec<i64>> {
        let each = format!("each number of {what}");
        self.list(what)?.iter().map(|item| item.int(&each, range.clone())).collect()
    }

    pub fn flag(&self, what: &str) -> Result<bool> {
        let flag = self.int(what, 0..=1).map(|number| number == 1);
        flag.map_err(|_| self.error(format!("{what} must be True or False")))
    }

    /// A scalar as text.
    pub fn text(&self, what: &str) -> Result<String> {
        match &self.content {
            Content::Text(text) => Ok(text.to_string()),
            Content::Null | Content::Bool(_) | Content::Int(_) => Ok(self.to_json().to_string()),
            _ => Err(self.error(format!("{what} must be a word, not a list or a map"))),
        }
    }

    /// The position of this word among `known`.
    pub fn choice(&self, what: &str, known: &[&str]) -> Result<usize> {
        let text = self.text(what)?;
        let cause = || format!("{what} {text} is not supported; use one of {}", known.join(", "));
        known.iter().position(|word| *word == text).ok_or_else(|| self.error(cause()))
    }

    pub fn list(&self, what: &str) -> Result<&[Node]> {
        match &self.content {
            Content::List(items) => Ok(items),
            _ => Err(self.error(format!("{what} must be a list"))),
        }
    }

    /// Reads a map. Null counts as an empty map.
    pub fn map(&self, what: &str) -> Result<Rc<Map>> {
        match &self.content {
            Content::Map(map) => Ok(Rc::clone(map)),
            Content::Null => Ok(Rc::default()),
            _ => Err(self.error(format!("{what} must be a map of `Name: value`"))),
        }
    }

    /// The value as a trial records it. A map or a null becomes its JSON text.
    pub fn to_value(&self) -> Value {
        let json = self.to_json();
        serde::Deserialize::deserialize(&json).unwrap_or_else(|_| json.to_string().as_str().into())
    }

    pub fn to_json(&self) -> Json {
        match &self.content {
            Content::Null => Json::Null,
            Content::Bool(flag) => (*flag).into(),
            Content::Int(number) => (*number).into(),
            Content::Text(text) => match text.parse::<f64>() {
                Ok(real) if real.is_finite() && text.contains('.') => real.into(),
                _ => (**text).into(),
            },
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(map) => map.iter().map(|(key, _, value)| (key, value.to_json())).collect(),
        }
    }
}

/// A collection whose end has not been read yet.
struct Open {
    start: usize,
    anchor: usize,
    items: Vec<Node>,
}

/// Reads the one document of a file.
pub fn parse(text: &str) -> Result<Node> {
    if text.len() > MOST_BYTES {
        let message =
            format!("the file is too large: the limit is {} MiB; split it", MOST_BYTES >> 20);
        return Err(ConfigError { span: 0..0, message });
    }
    let mut open = vec![Open { start: 0, anchor: 0, items: Vec::new() }];
    let mut anchors: HashMap<usize, Node> = HashMap::new();
    let mut nodes = 0;
    for event in Parser::new_from_str(&without_tight_comments(text)) {
        let (event, span) = event.map_err(|error| {
            let at = error.marker().byte_offset().unwrap_or(0);
            ConfigError {
                span: at..at,
                message: format!("this is not valid YAML: {}", error.info()),
            }
        })?;
        let span = span.byte_range().unwrap_or(0..0);
        let error = |message: String| ConfigError { span: span.clone(), message };
        let too_deep = || error(format!("this nests too deeply: the limit is {MOST_DEPTH} levels"));
        let (node, anchor) = match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                let plain = matches!(style, ScalarStyle::Plain { .. });
                let weight = 1 + value.len() / NODE_BYTES;
                nodes += weight;
                let content = if plain { scalar(&value) } else { Content::Text(value.into()) };
                (Node { span: span.clone(), content, weight, depth: 0 }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let node = anchors.get(&anchor_id).cloned();
                let node = node.ok_or_else(|| error("this alias lies inside its anchor".into()))?;
                nodes += node.weight;
                (node, 0)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                if open.len() > MOST_DEPTH {
                    return Err(too_deep());
                }
                nodes += 1;
                open.push(Open { start: span.start, anchor: anchor_id, items: Vec::new() });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let done = open.pop().expect("the parser ends only what it started");
                let anchor = done.anchor;
                (close(done, matches!(event, Event::MappingEnd { .. }))?, anchor)
            }
            _ => continue,
        };
        if node.depth > MOST_DEPTH {
            return Err(too_deep());
        }
        if nodes > MOST_NODES {
            return Err(error(format!(
                "the file is too large: the limit is {MOST_NODES} values, with its aliases written out"
            )));
        }
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        open.last_mut().expect("the documents' list stays open").items.push(node);
    }
    let mut documents = open.swap_remove(0).items.into_iter().filter(|node| !node.is_null());
    match (documents.next(), documents.next()) {
        (_, Some(second)) => Err(second.error("a second YAML document; give it a file of its own")),
        (Some(document), None) => Ok(document),
        (None, None) => Err(ConfigError { span: 0..0, message: "the file is empty".into() }),
    }
}

/// Blanks a comment that follows a bracket, comma or quote without a space, as in `[1]#[1, 2]`.
/// Tensile's reader allows these and its configs have many, but the standard does not.
fn without_tight_comments(text: &str) -> Cow<'_, str> {
    let code = r#"(?:[^"'#\n]|"[^"\n]*"|'[^'\n]*')*"#;
    let pattern = format!(r#"(?m)^({code}(?:[\[\]{{}},]|"[^"\n]*"|'[^'\n]*'))(#.*)"#);
    let blanked = |line: &Captures| format!("{}{}", &line[1], " ".repeat(line[2].len()));
    match ["]#", "[#", "}#", "{#", ",#", "\"#", "'#"].iter().any(|pair| text.contains(pair)) {
        true => Regex::new(&pattern).expect("the pattern is valid").replace_all(text, blanked),
        false => text.into(),
    }
}

fn close(Open { start, items, .. }: Open, is_map: bool) -> Result<Node> {
    let weight = 1 + items.iter().map(|item| item.weight).sum::<usize>();
    let depth = 1 + items.iter().map(|item| item.depth).max().unwrap_or(0);
    // The span is only the collection's start, since a whole block may be too long to show in an
    // error.
    let span = start..start;
    if !is_map {
        return Ok(Node { span, content: Content::List(items.into()), weight, depth });
    }
    let mut map = Map::default();
    for [key, value] in items.as_chunks().0 {
        let name = key.text("a key")?;
        if name.len() > MOST_KEY_BYTES {
            return Err(
                key.error(format!("this key is too long: the limit is {MOST_KEY_BYTES} bytes"))
            );
        }
        if name != "<<" {
            map.0.insert(name, (key.clone(), value.clone()));
            continue;
        }
        for merged in value.list("").unwrap_or(std::slice::from_ref(value)) {
            for (name, entry) in &merged.map("what `<<` merges")?.0 {
                map.0.entry(name.clone()).or_insert_with(|| entry.clone());
            }
        }
    }
    Ok(Node { span, content: Content::Map(map.into()), weight, depth })
}

fn scalar(text: &str) -> Content {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Content::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => {
            Content::Bool(true)
        }
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => {
            Content::Bool(false)
        }
        _ => integer(text).map_or_else(|| Content::Text(text.into()), Content::Int),
    }
}

fn integer(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let digits = Some(unsigned.replace('_', ""))
        .filter(|_| unsigned.starts_with(|first: char| first.is_ascii_digit()))?;
    let size = match digits.as_bytes() {
        [b'0', b'x', ..] => u64::from_str_radix(&digits[2..], 16),
        [b'0', b'b', ..] => u64::from_str_radix(&digits[2..], 2),
        [b'0', ..] => u64::from_str_radix(&digits, 8),
        _ => digits.parse(),
    };
    let size = i64::try_from(size.ok()?).ok()?;
    Some(if text.starts_with('-') { -size } else { size })
}
