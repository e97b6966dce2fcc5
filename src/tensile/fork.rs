//! The parameter lists of a size group as a cross product, numbered but never listed.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::notes::Notes;
use super::setting::{NAMES, Setting};
use super::shape::{Rejection, Request};
use super::yaml::{Content, Map, Node, Result};

/// The most combinations of the parameters that decide whether a solution exists. Each is resolved.
const MOST_SHAPES: u64 = 4_000_000;
const MOST_AXES: usize = 200;

/// The lists of a group; a later one replaces what an earlier one gave.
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
    pub value: Json,
    pub setting: Setting,
}

/// A parameter, or one of the Groups, whose choices each set several parameters.
#[derive(Clone, Debug)]
pub struct Axis {
    pub name: String,
    /// Without repeats.
    pub choices: Vec<Vec<Entry>>,
}

#[derive(Clone, Debug)]
pub struct Fork {
    /// The first varies fastest.
    pub axes: Vec<Axis>,
    /// The raw cross product, in which repeated values count.
    pub permutations: u64,
}

/// What becomes of the distinct permutations.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Census {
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
                        Content::Null => return Err(key.flaw(format!("{name} has no values"))),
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
        if lists.len() + groups.len() > MOST_AXES {
            return Err(node.flaw(format!("this group has more than {MOST_AXES} parameters")));
        }
        let order = |name: &str| NAMES.split_whitespace().position(|known| known == name);
        lists.sort_by_cached_key(|name, _| order(name).unwrap_or(usize::MAX));

        let mut axes = Vec::new();
        for (name, (key, values)) in lists {
            let choices = values.iter().map(|value| Ok(vec![Entry::read(&name, value)?]));
            let choices = choices.collect::<Result<Vec<_>>>()?;
            choices[0][0].note(&key, notes);
            axes.push(Axis { name, choices });
        }
        for (number, group) in groups.iter().enumerate() {
            let choices = group.list("each of the Groups")?.iter().map(|item| read_choice(item, notes));
            let choices = choices.collect::<Result<Vec<_>>>()?;
            if choices.is_empty() {
                return Err(group.flaw("this one of the Groups is empty"));
            }
            axes.push(Axis { name: format!("Groups{number}"), choices });
        }

        let permutations = product(&axes).filter(|&count| count < 1 << 63).ok_or_else(|| {
            node.flaw("this group has more than 2^63 permutations; fork fewer parameters")
        })?;
        axes.iter_mut().for_each(Axis::drop_repeats);
        if product(axes.iter().filter(|axis| axis.shapes())) > Some(MOST_SHAPES) {
            return Err(node.flaw(format!(
                "this group combines more than {MOST_SHAPES} tiles, depths and widths; split it"
            )));
        }
        Ok(Self { axes, permutations })
    }

    /// The number of distinct permutations.
    pub fn len(&self) -> u64 {
        product(&self.axes).expect("it is at most the number of permutations")
    }

    /// The parameters of a permutation. Those of a group replace the others.
    pub fn entries(&self, mut index: u64) -> IndexMap<&str, &Entry> {
        let mut entries = IndexMap::new();
        for Axis { choices, .. } in &self.axes {
            let count = choices.len() as u64;
            let choice = &choices[(index % count) as usize];
            entries.extend(choice.iter().map(|entry| (entry.name.as_str(), entry)));
            index /= count;
        }
        entries
    }

    /// Counts the solutions, by resolving only the axes that have a say.
    pub fn census(&self, element_size: usize) -> Census {
        fn visit(axes: &[&Axis], request: Request, count: &mut dyn FnMut(&Request)) {
            let Some((axis, rest)) = axes.split_first() else { return count(&request) };
            for choice in &axis.choices {
                let mut request = request;
                for entry in choice {
                    if let Setting::Shape(shaping) = entry.setting {
                        request.set(shaping);
                    }
                }
                visit(rest, request, count);
            }
        }
        let (shaping, others): (Vec<_>, Vec<_>) = self.axes.iter().partition(|axis| axis.shapes());
        let each = product(others).expect("it is at most the number of permutations");
        let mut census = Census::default();
        visit(&shaping, Request::default(), &mut |request| match request.resolve(element_size) {
            Ok(_) => census.valid += each,
            Err(rejection) => *census.rejected.entry(rejection).or_default() += each,
        });
        census
    }
}

impl Axis {
    /// Whether its choices can differ in what runs.
    pub fn has_effect(&self) -> bool {
        self.choices.iter().flatten().any(|entry| !matches!(entry.setting, Setting::NoEffect))
    }

    fn shapes(&self) -> bool {
        self.choices.iter().flatten().any(|entry| matches!(entry.setting, Setting::Shape(_)))
    }

    fn drop_repeats(&mut self) {
        let mut seen = HashSet::new();
        self.choices.retain(|choice| {
            let key = choice.iter().map(|entry| (entry.name.clone(), entry.value.to_string()));
            seen.insert(key.collect::<Vec<_>>())
        });
    }
}

impl Entry {
    fn read(name: &str, value: &Node) -> Result<Self> {
        Ok(Self { name: name.into(), value: value.to_json(), setting: Setting::read(name, value)? })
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
    let read = |(name, key, value)| Entry::read(name, value).inspect(|entry| entry.note(key, notes));
    item.map("an item of a group")?.iter().map(read).collect()
}

fn product<'a>(axes: impl IntoIterator<Item = &'a Axis>) -> Option<u64> {
    axes.into_iter().try_fold(1, |all: u64, axis| all.checked_mul(axis.choices.len() as u64))
}
