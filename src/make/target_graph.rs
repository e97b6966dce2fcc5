//! The names of a file's targets, and the order in which they need each other.

use anyhow::Result;
use graphrun_graph::Schedule;
use indexmap::IndexSet;

use crate::input::{pattern, refusal, suggestion};
use crate::recipe::Target;

pub type Names = IndexSet<Box<str>, foldhash::fast::RandomState>;

pub struct TargetGraph {
    /// A target's position here is its number in the schedule.
    pub names: Names,
    pub schedule: Schedule,
}

impl TargetGraph {
    pub fn link(targets: &[Target]) -> Result<Self> {
        let (names, mut edges) = (
            Names::from_iter(targets.iter().map(|target| target.name.as_str().into())),
            Vec::new(),
        );
        for (index, target) in targets.iter().enumerate() {
            for (name, place) in &target.needs {
                let unknown = || place.error(no_such_target(name, &names));
                edges.push((index, names.get_index_of(name.as_str()).ok_or_else(unknown)?));
            }
        }
        let schedule = Schedule::new(targets.len(), edges).map_err(|cycle| {
            let name = |&index: &usize| targets[index].name.as_str();
            let names = Vec::from_iter(cycle.iter().chain(&cycle[..1]).map(name));
            let message =
                format!("these targets need each other in a cycle: {}", names.join(" -> "));
            let closing = targets[cycle[0]].needs.iter().find(|(name, _)| name == names[1]);
            closing.map_or_else(|| refusal(&message), |(_, place)| place.error(&message))
        })?;
        Ok(Self { names, schedule })
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.names.get_index_of(name)
    }

    /// The targets that these names and patterns stand for, or all if there are none.
    pub fn named(&self, names: &[String]) -> Result<Vec<usize>> {
        if names.is_empty() {
            return Ok((0..self.names.len()).collect());
        }
        let mut named = Vec::new();
        for name in names {
            let matches = || pattern::matching(name, self.names.iter().map(AsRef::as_ref));
            let found = if self.position(name).is_some() { vec![name.as_str()] } else { matches() };
            if found.is_empty() {
                return Err(refusal(no_such_target(name, &self.names)));
            }
            named.extend(found.into_iter().filter_map(|name| self.position(name)));
        }
        Ok(named)
    }

    /// The named targets, or all, with those that they need, in ascending order.
    pub fn wanted(&self, names: &[String]) -> Result<Vec<usize>> {
        let named = self.named(names)?;
        Ok(if names.is_empty() { named } else { self.schedule.closure(named) })
    }
}

fn no_such_target(name: &str, names: &Names) -> String {
    if pattern::is_pattern(name) {
        return format!("no target matches `{name}`; `graphrun list` shows the targets");
    }
    match suggestion(name, names.iter().map(AsRef::as_ref)) {
        hint if hint.is_empty() => {
            format!("there is no target `{name}`; `graphrun list` shows the targets")
        }
        hint => format!("there is no target `{name}`{hint}"),
    }
}
