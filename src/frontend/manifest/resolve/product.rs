//! A table of lists, which stands for every combination of their values: a `matrix` or `problems`.

use anyhow::Result;
use indexmap::IndexMap;

use crate::input::{Form, Node, Scalar, Table};

/// The most names, and the most combinations, in one product.
const MOST_NAMES: usize = 64;
const MOST_COMBINATIONS: usize = 100_000;
/// No target's name is this long. The bound keeps a longer one from being built.
const MOST_NAME_BYTES: usize = 1000;

#[derive(Default)]
pub struct Product<'a> {
    pub lists: IndexMap<&'a str, &'a [Node]>,
}

/// One value for each name of a product.
#[derive(Default)]
pub struct Combination<'a>(IndexMap<&'a str, &'a Node>);

impl<'a> Product<'a> {
    pub fn of(table: &'a Node) -> Result<Self> {
        let mut product = Self::default();
        product.extend(table).map(|()| product)
    }

    /// Adds a table's lists. Each replaces an earlier list of its name.
    pub fn extend(&mut self, Node { place, form }: &'a Node) -> Result<()> {
        let table = match form {
            Form::Table(table) if !table.is_empty() => table,
            _ => return Err(place.error("expected a table of lists, as in { n = [1, 2] }")),
        };
        for (name, Node { place, form }) in table {
            match form {
                Form::List(values) if !values.is_empty() => self.lists.insert(name, values),
                _ => return Err(place.error(format!("list the values of `{name}`, as in [1, 2]"))),
            };
        }
        if self.lists.len() > MOST_NAMES || self.len() > MOST_COMBINATIONS {
            return Err(place.error(format!(
                "the limit is {MOST_COMBINATIONS} combinations of {MOST_NAMES} lists; drop some values"
            )));
        }
        Ok(())
    }

    /// The size of all combinations together, given that of a name with a value.
    pub fn size(&self, size_of: impl Fn(&str, &Node) -> usize) -> usize {
        let of_list = |(name, values): (&&str, &&[Node])| {
            let once: usize = values.iter().map(|value| size_of(name, value)).sum();
            once * (self.len() / values.len())
        };
        self.len() + self.lists.iter().map(of_list).sum::<usize>()
    }

    pub fn len(&self) -> usize {
        self.lists.values().fold(1, |count, values| count.saturating_mul(values.len()))
    }

    /// The combination at a position. The last name's value changes fastest.
    pub fn combination(&self, position: usize) -> Combination<'a> {
        let mut stride = self.len();
        let pick = |(name, values): (&&'a str, &&'a [Node])| {
            stride /= values.len();
            (*name, &values[position / stride % values.len()])
        };
        Combination(self.lists.iter().map(pick).collect())
    }
}

impl Combination<'_> {
    fn value(&self, name: &str) -> Option<&Scalar> {
        if let Form::Scalar(scalar) = &self.0.get(name)?.form { Some(scalar) } else { None }
    }

    pub fn to_table(&self) -> Table {
        self.0.iter().map(|(&name, &value)| (name.into(), value.clone())).collect()
    }

    /// Splits a text at each `{`. A piece starts with a value if it was that value's placeholder.
    /// Other braces stay, since they may be a problem's or a shell's.
    fn pieces<'t>(&self, text: &'t str) -> impl Iterator<Item = (Option<&Scalar>, &'t str)> {
        let starts = text.match_indices('{').map(|(start, _)| start);
        let bounds = [0].into_iter().chain(starts.clone()).zip(starts.chain([text.len()]));
        bounds.map(|(start, end)| {
            let piece = &text[start..end];
            let placeholder = piece.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            let filled = placeholder.and_then(|(name, rest)| Some((Some(self.value(name)?), rest)));
            filled.unwrap_or((None, piece))
        })
    }

    fn fill_text(&self, text: &str) -> String {
        let filled = |(value, rest): (Option<&Scalar>, _)| {
            value.map(Scalar::to_string).unwrap_or_default() + rest
        };
        self.pieces(text).map(filled).collect()
    }

    /// About how long a text is once it is filled.
    pub fn filled_length(&self, text: &str) -> usize {
        let length = |(value, _): (Option<&Scalar>, _)| match value {
            Some(Scalar::Text(value)) => value.len(),
            _ => 0,
        };
        text.len() + self.pieces(text).map(length).sum::<usize>()
    }

    /// Fills the name of a target or a template. The error says why it cannot be one.
    pub fn fill_name(&self, name: &str) -> Result<String, String> {
        match self.filled_length(name) <= MOST_NAME_BYTES {
            true => Ok(self.fill_text(name)),
            false => Err("this gives a name that is too long; shorten it".into()),
        }
    }

    /// Fills every key and string of a table.
    pub fn fill(&self, table: Table) -> Table {
        if self.0.is_empty() {
            return table;
        }
        let fill = |(key, node): (String, _)| (self.fill_text(&key), self.fill_node(node));
        table.into_iter().map(fill).collect()
    }

    fn fill_node(&self, node: Node) -> Node {
        let form = match node.form {
            Form::Scalar(Scalar::Text(text)) => {
                let name = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
                match name.and_then(|name| self.value(name)) {
                    None | Some(Scalar::Text(_)) => {
                        Form::Scalar(Scalar::Text(self.fill_text(&text)))
                    }
                    Some(scalar) => {
                        Form::Substitute { scalar: scalar.clone(), is_text: false.into() }
                    }
                }
            }
            Form::List(items) => {
                Form::List(items.into_iter().map(|item| self.fill_node(item)).collect())
            }
            Form::Table(table) => Form::Table(self.fill(table)),
            other => other,
        };
        Node { form, ..node }
    }
}
