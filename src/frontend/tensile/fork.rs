//! The cross product of a size group's parameter lists. It can be huge, so its permutations are
//! numbered and never listed.

use std::collections::{BTreeMap, HashSet};

use graphrun_tune::{Parameter, Space, Value};
use indexmap::IndexMap;

use super::notes::Notes;
use super::setting::{NAMES, Setting, ShapeSetting};
use super::shape::{Rejection, ShapeRequest};
use super::yaml::{Content, Map, Node, Result};
use crate::input::Values;

const MOST_PARAMETERS: usize = 230;
const MOST_GROUPS: usize = 16;

/// The keys under which a size group lists parameters. A later key overrides the values of an
/// earlier one.
const STAGES: [&str; 5] = [
    "InitialSolutionParameters",
    "BenchmarkCommonParameters",
    "ForkParameters",
    "BenchmarkForkParameters",
    "BenchmarkJoinParameters",
];

/// One parameter with one value.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub value: Value,
    pub setting: Setting,
}

/// One axis of the cross product. It is a parameter, or an item of `Groups`, whose choices each set
/// several parameters.
#[derive(Clone, Debug)]
struct Axis {
    name: String,
    /// The choices, keyed by the text of their value, which removes repeated values.
    choices: IndexMap<String, (Value, Vec<Entry>)>,
}

#[derive(Clone, Debug)]
pub struct Fork {
    /// The first axis varies fastest.
    axes: Vec<Axis>,
    varying: HashSet<String>,
    /// The size of the cross product as written, with repeated values counted.
    pub permutations: u64,
}

/// How many of the distinct permutations are solutions, and how many are rejected for each reason.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct SolutionCounts {
    pub valid: u64,
    pub rejected: BTreeMap<Rejection, u64>,
}

impl Fork {
    pub fn read(node: &Node, group: &Map, notes: &mut Notes) -> Result<Self> {
        let mut lists: IndexMap<String, (Node, Vec<Node>)> = IndexMap::new();
        for stage in STAGES {
            for item in group.list(stage)? {
                for (name, key, values) in item.map(&format!("an item of {stage}"))?.iter() {
                    if name == "ProblemSizes" {
                        notes.no_effect("entries", "ProblemSizes outside BenchmarkFinalParameters");
                        continue;
                    }
                    let mut values = match &values.content {
                        Content::List(values) => values.to_vec(),
                        Content::Null => return Err(key.error(format!("{name} has no values"))),
                        _ => vec![values.clone()],
                    };
                    if stage == STAGES[0] {
                        values.truncate(1);
                    }
                    lists.insert(name.into(), (key.clone(), values));
                }
            }
        }
        let groups = lists.shift_remove("Groups").map(|(_, groups)| groups).unwrap_or_default();
        lists.retain(|_, (_, values)| !values.is_empty());
        if lists.len() > MOST_PARAMETERS || groups.len() > MOST_GROUPS {
            return Err(node.error(format!(
                "a size group may have {MOST_PARAMETERS} parameters and {MOST_GROUPS} Groups"
            )));
        }
        let order = |name: &str| NAMES.split(' ').position(|known| known == name);
        lists.sort_by_cached_key(|name, _| order(name).unwrap_or(usize::MAX));

        let lengths = lists.values().map(|(_, values)| values.len());
        let mut lengths = Vec::from_iter(lengths);
        let mut axes = Vec::new();
        for (name, (key, values)) in lists {
            let entries = values.iter().map(|value| Entry::read(&name, value));
            let entries = entries.collect::<Result<Vec<_>>>()?;
            entries[0].note(&key, notes);
            let choices = entries.into_iter().map(|entry| (entry.value.clone(), vec![entry]));
            axes.push(Axis::new(name, choices));
        }
        for (number, group) in groups.iter().enumerate() {
            let items = group.list("each of the Groups")?;
            if items.is_empty() {
                return Err(group.error("this one of the Groups is empty"));
            }
            let choices = items.iter().map(|item| Ok((item.to_value(), read_choice(item, notes)?)));
            axes.push(Axis::new(format!("Groups[{number}]"), choices.collect::<Result<Vec<_>>>()?));
            lengths.push(items.len());
        }
        let permutations =
            lengths.iter().fold(1, |all: u64, &each| all.saturating_mul(each as u64));
        if permutations >= 1 << 63 {
            return Err(
                node.error("this group has 2^63 permutations or more; fork fewer parameters")
            );
        }
        let forked = axes.iter().filter(|axis| axis.choices.len() > 1);
        let entries =
            forked.flat_map(|axis| axis.choices.values()).flat_map(|(_, entries)| entries);
        let varying = entries.map(|entry| entry.name.clone()).collect();
        Ok(Self { axes, varying, permutations })
    }

    /// The number of distinct permutations.
    pub fn len(&self) -> u64 {
        product(&self.axes)
    }

    /// The number of combinations of shape parameters, which [`Self::count_solutions`] resolves one
    /// by one.
    pub fn shapes(&self) -> u64 {
        product(self.axes.iter().filter(|axis| axis.shapes()))
    }

    /// The distinct permutations, numbered in Tensile's order.
    pub fn space(&self) -> anyhow::Result<Space> {
        let params = self.axes.iter().rev().map(|Axis { name, choices }| Parameter {
            name: name.clone(),
            values: choices.values().map(|(value, _)| value.clone()).collect(),
        });
        Ok(Space::new(params.collect(), &[], &|_| None)?)
    }

    /// The parameters at a point of [`Self::space`]. A value from `Groups` overrides the
    /// parameter's own list.
    pub fn entries(&self, point: &Values) -> Vec<&Entry> {
        let chosen = self.axes.iter().flat_map(|axis| &axis.choices[&point[&axis.name].repr()].1);
        let by_name: IndexMap<_, _> = chosen.map(|entry| (&entry.name, entry)).collect();
        by_name.into_values().collect()
    }

    /// Whether permutations may differ in this parameter.
    pub fn varies(&self, name: &str) -> bool {
        self.varying.contains(name)
    }

    /// Counts the solutions. Only the axes with shape parameters are resolved, since the others
    /// cannot cause a rejection.
    pub fn count_solutions(&self, element_size: usize) -> SolutionCounts {
        fn visit(
            axes: &[Vec<Vec<ShapeSetting>>],
            request: ShapeRequest,
            count: &mut dyn FnMut(&ShapeRequest),
        ) {
            let Some((choices, rest)) = axes.split_first() else { return count(&request) };
            for choice in choices {
                let mut request = request;
                choice.iter().for_each(|&shaping| request.set(shaping));
                visit(rest, request, count);
            }
        }
        let (shaping, others): (Vec<_>, Vec<_>) = self.axes.iter().partition(|axis| axis.shapes());
        let shaping: Vec<_> = shaping.into_iter().map(|axis| axis.shapings().collect()).collect();
        let (each, mut counts) = (product(others), SolutionCounts::default());
        visit(
            &shaping,
            ShapeRequest::default(),
            &mut |request| match request.resolve(element_size) {
                Ok(_) => counts.valid += each,
                Err(rejection) => *counts.rejected.entry(rejection).or_default() += each,
            },
        );
        counts
    }
}

impl Axis {
    fn new(name: String, choices: impl IntoIterator<Item = (Value, Vec<Entry>)>) -> Self {
        Self {
            name,
            choices: choices.into_iter().map(|choice| (choice.0.repr(), choice)).collect(),
        }
    }

    /// The shape settings of each choice.
    fn shapings(&self) -> impl Iterator<Item = Vec<ShapeSetting>> {
        let shaping = |entry: &Entry| match entry.setting {
            Setting::Shape(shaping) => Some(shaping),
            _ => None,
        };
        self.choices.values().map(move |(_, entries)| entries.iter().filter_map(shaping).collect())
    }

    fn shapes(&self) -> bool {
        self.shapings().any(|choice| !choice.is_empty())
    }
}

impl Entry {
    fn read(name: &str, value: &Node) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            value: value.to_value(),
            setting: Setting::read(name, value)?,
        })
    }

    fn note(&self, key: &Node, notes: &mut Notes) {
        if notes.check_name(key, &self.name, "parameter", NAMES)
            && matches!(self.setting, Setting::NoEffect)
        {
            notes.no_effect("parameters", &self.name);
        }
    }
}

fn read_choice(item: &Node, notes: &mut Notes) -> Result<Vec<Entry>> {
    let read =
        |(name, key, value)| Entry::read(name, value).inspect(|entry| entry.note(key, notes));
    item.map("an item of a group")?.iter().map(read).collect()
}

/// The number of combinations of some axes. It cannot overflow, since [`Fork::read`] limits the
/// permutations.
fn product<'a>(axes: impl IntoIterator<Item = &'a Axis>) -> u64 {
    axes.into_iter().map(|axis| axis.choices.len() as u64).product()
}
