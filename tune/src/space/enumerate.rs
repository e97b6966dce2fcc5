//! Builds a space's diagrams by backtracking. A condition prunes as soon as its last parameter is
//! chosen. Choices that look the same to all later conditions share one state.

use foldhash::{HashMap, HashMapExt};

use super::Parameter;
use super::conditions::{Condition, conditions, settled_parts};
use super::diagram::{ACCEPT, Diagram, REJECT};
use super::integers::{Columns, at_point};
use crate::error::{Error, Result};
use crate::expr::{Evaluator, Expr, Node};
use crate::value::Value;

/// The most work for one space, in steps of an evaluation: about one second.
const MAX_STEPS: usize = 90_000_000;
/// The costs of other work, in steps. Stored data is charged by its bytes, so the limit on steps
/// also limits memory.
const LOOKUP_STEPS: usize = 8;
const EDGE_STEPS: usize = 3;
const STATE_STEPS: usize = 64;
const ERROR_STEPS: usize = 16;
const COLUMN_OPERATIONS_IN_A_STEP: usize = 4;
/// With fewer values than this, evaluating all of them at once costs more than it saves.
const MIN_COLUMN: usize = 6;

/// Returns the group of each parameter, and the diagram of each group.
pub(super) fn diagrams(
    params: &[Parameter],
    constraints: &[Expr],
    constants: &dyn Fn(&str) -> Option<Value>,
) -> Result<(Vec<usize>, Vec<Diagram>)> {
    let conditions = conditions(params, constraints, constants)?;
    let group_of = groups(params.len(), &conditions);
    let mut builder = Builder {
        params,
        constraints,
        chosen: vec![Value::Int(0); params.len()],
        diagram: Diagram::new(),
        steps: 0,
        error: None,
    };
    let mut diagrams = Vec::new();
    for group in 0..group_of.iter().max().map_or(0, |last| last + 1) {
        let members = (0..params.len()).filter(|&param| group_of[param] == group);
        let relevant: Vec<_> = conditions
            .iter()
            .filter(|condition| {
                condition.params.first().is_some_and(|&param| group_of[param] == group)
            })
            .collect();
        let mut levels =
            members.map(|param| builder.level(param, &relevant)).collect::<Result<Vec<_>>>()?;
        builder.diagram.root = builder.state(&mut levels)?;
        diagrams.push(std::mem::replace(&mut builder.diagram, Diagram::new()));
    }
    // The conditions that name no parameter form a last group, which has one point or none.
    let fixed: Vec<_> = conditions.iter().filter(|condition| condition.params.is_empty()).collect();
    match builder.check(&fixed)? {
        Validity::Valid => {}
        Validity::Invalid => builder.diagram.root = REJECT,
        Validity::Unknown(condition, error) => builder.fail(condition, error),
    }
    diagrams.push(builder.diagram);
    match builder.error {
        Some(error) if diagrams.iter().all(|diagram| diagram.root != REJECT) => Err(error),
        _ => Ok((group_of, diagrams)),
    }
}

/// The group number of each parameter. Parameters that share a condition are in one group.
fn groups(count: usize, conditions: &[Condition]) -> Vec<usize> {
    let mut labels: Vec<_> = (0..count).collect();
    for pair in conditions.iter().flat_map(|condition| condition.params.windows(2)) {
        let (kept, merged) = (labels[pair[0]], labels[pair[1]]);
        labels.iter_mut().filter(|label| **label == merged).for_each(|label| *label = kept);
    }
    let mut numbers = HashMap::new();
    let number = |label| {
        let next = numbers.len();
        *numbers.entry(label).or_insert(next)
    };
    labels.into_iter().map(number).collect()
}

struct Level<'a> {
    param: usize,
    /// The conditions that can be evaluated once this parameter is chosen.
    complete: Vec<&'a Condition>,
    /// The parameter's values, if they are integers and numerous enough for [`Columns`].
    integers: Option<Vec<i64>>,
    /// The parts of conditions through which this level and later ones depend on earlier choices.
    /// Their values are the key of `states`.
    settled: Vec<&'a Node>,
    states: HashMap<Box<[u8]>, u32>,
    key: Vec<u8>,
}

enum Validity<'a> {
    Valid,
    Invalid,
    /// No condition is false, but this one cannot be evaluated.
    Unknown(&'a Condition, Error),
}

struct Builder<'a> {
    params: &'a [Parameter],
    constraints: &'a [Expr],
    chosen: Vec<Value>,
    diagram: Diagram,
    steps: usize,
    /// The first failed evaluation at a point that no condition of its group excludes.
    error: Option<Error>,
}

impl<'a> Builder<'a> {
    fn level(&mut self, param: usize, conditions: &[&'a Condition]) -> Result<Level<'a>> {
        let (mut complete, mut settled) = (Vec::new(), Vec::new());
        for &condition in conditions {
            if condition.params.last() == Some(&param) {
                complete.push(condition);
            }
            if condition.params.last() >= Some(&param) && condition.params[0] < param {
                settled_parts(&condition.node, param, &mut settled);
                self.spend(condition.node.span.len() * condition.params.len())?;
            }
        }
        let values = &self.params[param].values;
        let integers = values
            .iter()
            .map(Value::integer)
            .collect::<Option<_>>()
            .filter(|_| values.len() >= MIN_COLUMN);
        Ok(Level { param, complete, integers, settled, states: HashMap::new(), key: Vec::new() })
    }

    /// The state that follows the choices made so far.
    fn state(&mut self, levels: &mut [Level<'a>]) -> Result<u32> {
        let Some((level, deeper)) = levels.split_first_mut() else { return Ok(ACCEPT) };
        level.key.clear();
        for part in &level.settled {
            match self.eval(part)? {
                Ok(value) => value.encode(&mut level.key),
                Err(_) => level.key.push(u8::MAX),
            }
        }
        self.spend(LOOKUP_STEPS + level.key.len() / 8)?;
        if let Some(&state) = level.states.get(&level.key[..]) {
            return Ok(state);
        }
        let mut branches = Vec::new();
        let (open, undecided) = self.filter(level)?;
        let values = self.params[level.param].values.iter().enumerate();
        for (choice, value) in values.filter(|(choice, _)| open[*choice]) {
            self.chosen[level.param] = value.clone();
            let validity = self.check(&undecided)?;
            if matches!(validity, Validity::Invalid) {
                continue;
            }
            let target = self.state(deeper)?;
            if target != REJECT {
                branches.push((choice as u32, target));
                if let Validity::Unknown(condition, error) = validity {
                    self.fail(condition, error);
                }
            }
        }
        self.spend(STATE_STEPS + level.key.len() + EDGE_STEPS * branches.len())?;
        let state = self.diagram.add(&branches);
        level.states.insert(level.key[..].into(), state);
        Ok(state)
    }

    /// Evaluates the level's integer conditions for all its values at once. Returns which values
    /// pass, and the conditions that must be evaluated one value at a time.
    fn filter(&mut self, level: &Level<'a>) -> Result<(Vec<bool>, Vec<&'a Condition>)> {
        let mut open = vec![true; self.params[level.param].values.len()];
        let Some(values) = &level.integers else { return Ok((open, level.complete.clone())) };
        let mut undecided = Vec::new();
        for &condition in &level.complete {
            let mut columns = Columns {
                chosen: &self.chosen,
                param: level.param,
                values,
                nodes: 0,
                operations: values.len(),
            };
            if columns.filter(&condition.node, &mut open).is_none() {
                undecided.push(condition);
            }
            self.spend(columns.nodes + columns.operations / COLUMN_OPERATIONS_IN_A_STEP)?;
        }
        Ok((open, undecided))
    }

    fn check(&mut self, conditions: &[&'a Condition]) -> Result<Validity<'a>> {
        let mut validity = Validity::Valid;
        for &condition in conditions {
            match self.eval(&condition.node)? {
                Ok(value) if !value.is_true() => return Ok(Validity::Invalid),
                Err(error) if matches!(validity, Validity::Valid) => {
                    validity = Validity::Unknown(condition, error);
                }
                _ => {}
            }
        }
        Ok(validity)
    }

    /// Evaluates a node. The outer error ends the enumeration, and the inner one is the node's own.
    #[inline]
    fn eval(&mut self, node: &Node) -> Result<Result<Value>> {
        if let Some(value) = at_point(node, &self.chosen, &mut self.steps) {
            return self.spend(1).map(|()| Ok(value));
        }
        let mut evaluator = Evaluator::new(|param: usize| Ok(self.chosen[param].clone()));
        let result = evaluator.eval(node);
        let steps = evaluator.steps + if result.is_err() { ERROR_STEPS } else { 0 };
        self.spend(steps).map(|()| result)
    }

    #[inline]
    fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps += steps;
        if self.steps <= MAX_STEPS {
            return Ok(());
        }
        Err(self.error.take().unwrap_or_else(|| {
            Error::new(format!(
                "the constraints link too many combinations to count in {MAX_STEPS} steps; use \
                 fewer values, or declare the parameters of the strictest constraints first"
            ))
        }))
    }

    fn fail(&mut self, condition: &Condition, error: Error) {
        if self.error.is_some() {
            return;
        }
        let setting =
            |&param: &usize| format!("{} = {}", self.params[param].name, self.chosen[param].repr());
        let settings: Vec<_> = condition.params.iter().map(setting).collect();
        let mut context = format!("constraint `{}`", self.constraints[condition.origin].text());
        if !settings.is_empty() {
            context += &format!(" with {}", settings.join(", "));
        }
        self.error = Some(error.in_constraint(condition.origin, &context));
    }
}
