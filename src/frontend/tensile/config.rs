//! Reads and checks a whole config: its global parameters, its size groups and its LibraryLogic.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::fork::{Fork, SolutionCounts};
use super::globals::Globals;
use super::notes::Notes;
use super::problem_type::ProblemType;
use super::sizes::Sizes;
use super::yaml::{self, Map, Node, Result};

const MOST_GROUPS: usize = 5000;
/// A limit on the combinations of shape parameters in a file, since counting the solutions resolves
/// each combination.
const MOST_SHAPES: u64 = 2_000_000;

const KEYS: &str = "GlobalParameters BenchmarkProblems LibraryLogic LibraryClient TestParameters";
const STAGED: [&str; 4] = [
    "InitialSolutionParameters",
    "BenchmarkForkParameters",
    "JoinParameters",
    "BenchmarkJoinParameters",
];
const GROUP_KEYS: &str = "InitialSolutionParameters BenchmarkCommonParameters ForkParameters \
    BenchmarkForkParameters JoinParameters BenchmarkJoinParameters BenchmarkFinalParameters \
    CustomKernels";

pub struct Config {
    pub globals: Globals,
    pub groups: Vec<Group>,
    pub logic: Option<Logic>,
}

/// A size group is a set of solutions and a set of problems. Each solution is tried on each
/// problem.
pub struct Group {
    /// The problem type's name and the group's number, which is how Tensile names the group's CSV
    /// file.
    pub name: String,
    pub kind: ProblemType,
    pub fork: Fork,
    pub counts: SolutionCounts,
    pub sizes: Sizes,
}

/// The values at the head of a logic file, which is Tensile's table of winners.
pub struct Logic {
    pub schedule: String,
    pub architecture: Json,
    pub devices: Json,
}

impl Config {
    /// Reads a config. The values in `overrides` replace those of its global parameters.
    pub fn read(text: &str, overrides: &Map, notes: &mut Notes) -> Result<Self> {
        let document = yaml::parse(text)?;
        let not_ours =
            || document.error("this is no Tensile benchmark config: it has no BenchmarkProblems");
        let top = document.map("").map_err(|_| not_ours())?;
        let problems = top.raw("BenchmarkProblems").ok_or_else(not_ours)?;
        notes.check_keys(&top, "section", KEYS);
        let globals = top.get("GlobalParameters").map(|node| node.map("GlobalParameters"));
        let globals =
            Globals::read(&globals.transpose()?.unwrap_or_default().overlaid(overrides), notes)?;

        let (mut groups, mut shapes) = (Vec::new(), 0);
        let mut numbers: HashMap<String, usize> = HashMap::new();
        for problem in top.list("BenchmarkProblems")? {
            let form = "a list of a ProblemType and its size groups";
            let items = problem.list("").ok().and_then(<[Node]>::split_first);
            let (first, rest) =
                items.ok_or_else(|| problem.error(format!("this must be {form}")))?;
            let kind = ProblemType::read(first, notes)?;
            let mut bodies = Vec::new();
            for node in rest {
                bodies.push((node, node.map("a size group")?));
            }
            if bodies.is_empty() {
                bodies.push((first, Default::default()));
            }
            for (node, body) in bodies {
                if groups.len() == MOST_GROUPS {
                    return Err(
                        node.error(format!("a file may have {MOST_GROUPS} size groups; split it"))
                    );
                }
                let number = numbers.entry(kind.name.clone()).or_default();
                groups.push(Group::read(node, &body, &kind, *number, &mut shapes, notes)?);
                *number += 1;
            }
        }
        if groups.is_empty() {
            return Err(problems.error("BenchmarkProblems is empty, so there is nothing to run"));
        }
        if top.raw("LibraryClient").is_some() {
            notes.no_effect("entries", "LibraryClient");
        }
        let logic = top.raw("LibraryLogic").map(|node| Logic::read(node, notes)).transpose()?;
        Ok(Self { globals, groups, logic })
    }
}

impl Group {
    /// Reads a size group, and adds its combinations of shape parameters to the file's total in
    /// `shapes`.
    fn read(
        node: &Node,
        body: &Map,
        kind: &ProblemType,
        number: usize,
        shapes: &mut u64,
        notes: &mut Notes,
    ) -> Result<Self> {
        notes.check_keys(body, "list", GROUP_KEYS);
        if STAGED.iter().any(|stage| body.get(stage).is_some_and(Node::is_set)) {
            notes.remark(
                "the old staged form runs as one sweep over the values of all its stages, \
                 so JoinParameters drops no candidate",
            );
        }
        if body.get("CustomKernels").is_some_and(Node::is_set) {
            notes.remark("CustomKernels are AMD assembly, and are not run");
        }
        let sizes = match body.list("BenchmarkFinalParameters")?.split_first() {
            Some((first, later)) => {
                if later.iter().any(Node::is_set) {
                    notes.no_effect("entries", "BenchmarkFinalParameters after the first");
                }
                let first = first.map("an item of BenchmarkFinalParameters")?;
                notes.check_keys(&first, "final parameter", "ProblemSizes");
                Sizes::read(first.list("ProblemSizes")?, kind, notes)?
            }
            None => Sizes::standard(kind),
        };
        if sizes.count() >= 1 << 63 {
            return Err(
                node.error("this group has 2^63 problems or more; give its Ranges larger steps")
            );
        }
        let fork = Fork::read(node, body, notes)?;
        *shapes += fork.shapes();
        if *shapes > MOST_SHAPES {
            return Err(node.error(format!(
                "with this group, the file combines more than {MOST_SHAPES} tiles, depths and widths; split it"
            )));
        }
        let name = format!("{}_{number:02}", kind.name);
        let counts = fork.count_solutions(kind.types.inputs[0].size());
        for (reason, count) in &counts.rejected {
            let all = fork.len();
            notes
                .remark(format!("{name}: {count} of {all} permutations are no solution: {reason}"));
        }
        Ok(Self { name, kind: kind.clone(), fork, counts, sizes })
    }
}

impl Logic {
    fn read(node: &Node, notes: &mut Notes) -> Result<Self> {
        let map = node.map("LibraryLogic")?;
        for (name, ..) in map.iter() {
            if !["ScheduleName", "ArchitectureName", "DeviceNames"].contains(&name) {
                notes.no_effect("entries", name);
            }
        }
        let mut schedule = "Tensile".to_string();
        if let Some(node) = map.get("ScheduleName") {
            schedule = node.text("ScheduleName")?;
            if schedule.len() > 100
                || schedule.contains(|c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c))
            {
                return Err(node
                    .error("ScheduleName starts a file's name; use up to 100 letters and digits"));
            }
        }
        let given = |key, default: &str| map.get(key).map_or(default.into(), Node::to_json);
        let architecture = given("ArchitectureName", "gfx000");
        Ok(Self { schedule, architecture, devices: given("DeviceNames", "fallback") })
    }
}
