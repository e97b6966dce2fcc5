//! Turns the targets and templates as they are written into targets that are complete.

use std::cell::LazyCell;

use anyhow::Result;
use indexmap::IndexMap;

use super::definitions::{Definition, Definitions, TEMPLATE, clash};
use super::product::{Combination, Product};
use crate::frontend::manifest::json_schema::target_keys;
use crate::input::paths::check_target_name;
use crate::input::{Form, Node, Place, Scalar, Table, suggestion};

const EXTENDS: &str = "extends";
const MATRIX: &str = "matrix";
const PROBLEMS: &str = "problems";

/// The longest chain of `extends`.
const MOST_DEPTH: usize = 32;
/// The most targets that all matrices may give together.
const MOST_TARGETS: usize = 100_000;
/// The most values that all targets may hold together.
const MOST_VALUES: usize = 2_500_000;
/// A key or a string counts as one more value for each so many bytes.
const BYTES_IN_A_VALUE: usize = 128;

/// A target as it is written. It stands for one target for each combination of its matrix.
struct WrittenTarget<'a> {
    definition: &'a Definition,
    matrix: Product<'a>,
}

struct Expansion<'a> {
    definitions: &'a Definitions,
    /// Each target by its name, with the position of its combination.
    targets: IndexMap<String, (&'a WrittenTarget<'a>, usize)>,
}

/// Returns a table of targets for each kind of target.
pub fn expand(definitions: &Definitions, root: &Place) -> Result<Table> {
    let written = written_targets(definitions)?;
    let expansion = Expansion::new(definitions, &written)?;
    expansion.check_templates()?;
    let (mut kinds, mut room) = (IndexMap::<_, Table>::new(), MOST_VALUES);
    for (name, &(target, position)) in &expansion.targets {
        // The rest of a matrix is about as large, so an excess shows at its first target.
        let share = room / (target.matrix.len() - position);
        let (mut table, size) = expansion.filled(target, position, share, &mut Vec::new())?;
        room -= size;
        if let Some(problems) = table.get_mut(PROBLEMS) {
            list_problems(problems)?;
        }
        let Definition { kind, place, .. } = target.definition;
        kinds.entry(*kind).or_default().insert(name.clone(), Node::table(table, place.clone()));
    }
    let of_kind = |(kind, targets): (&str, _)| (kind.into(), Node::table(targets, root.at(kind)));
    Ok(kinds.into_iter().map(of_kind).collect())
}

fn written_targets(definitions: &Definitions) -> Result<Vec<WrittenTarget<'_>>> {
    let (mut written, mut from_matrices) = (Vec::new(), 0);
    for definition in definitions.all.iter().filter(|it| it.kind != TEMPLATE) {
        let mut matrix = Product::default();
        for ancestor in lineage(definition, definitions).into_iter().rev() {
            ancestor.table.get(MATRIX).map(|node| matrix.extend(node)).transpose()?;
        }
        check_matrix(&matrix, &definition.name, &definition.place)?;
        from_matrices += if matrix.lists.is_empty() { 0 } else { matrix.len() };
        if from_matrices > MOST_TARGETS {
            return Err(definition.place.error(format!(
                "the project's matrices give more than {MOST_TARGETS} targets, which is the limit"
            )));
        }
        written.push(WrittenTarget { definition, matrix });
    }
    Ok(written)
}

/// A definition and its ancestors, as far as they can be told without the values of a matrix.
fn lineage<'a>(start: &'a Definition, definitions: &'a Definitions) -> Vec<&'a Definition> {
    let parent =
        |child: &&Definition| definitions.find(child.table.get(EXTENDS)?.as_text()?, &child.place);
    std::iter::successors(Some(start), parent).take(MOST_DEPTH + 1).collect()
}

fn check_matrix(matrix: &Product, target: &str, place: &Place) -> Result<()> {
    let is_plain =
        |value: &&Node| matches!(&value.form, Form::Scalar(it) if !matches!(it, Scalar::Null));
    for (name, values) in &matrix.lists {
        if let Some(value) = values.iter().find(|value| !is_plain(value)) {
            return Err(value.place.error("a matrix's value is a string, a number or a boolean"));
        }
        if values.len() > 1 && !target.contains(&format!("{{{name}}}")) {
            return Err(place.error(format!(
                "each value of `{name}` in the matrix gives a target, so put it in the name, as in \"{target}_{{{name}}}\""
            )));
        }
    }
    Ok(())
}

impl<'a> Expansion<'a> {
    /// Names every target.
    fn new(definitions: &'a Definitions, written: &'a [WrittenTarget]) -> Result<Self> {
        let mut targets = IndexMap::new();
        for target in written {
            let place = &target.definition.place;
            for position in 0..target.matrix.len() {
                let name = target.name_at(position).map_err(|cause| place.error(cause))?;
                if let Some(template) =
                    definitions.find(&name, place).filter(|it| it.kind == TEMPLATE)
                {
                    return Err(clash(&name, &template.place, place));
                }
                match targets.insert(name.clone(), (target, position)) {
                    None => {}
                    Some((first, _)) if std::ptr::eq(first, target) => {
                        return Err(place.error(format!(
                            "the matrix gives the name `{name}` twice; drop a repeated value, or put `_` between the placeholders"
                        )));
                    }
                    Some((first, _)) => return Err(clash(&name, &first.definition.place, place)),
                }
            }
        }
        Ok(Self { definitions, targets })
    }

    /// Finds the mistakes that would go unseen in a template that no target extends.
    fn check_templates(&self) -> Result<()> {
        let known = LazyCell::new(target_keys);
        for template in self.definitions.templates() {
            if let Some((key, node)) = template.table.iter().find(|(key, _)| !known.contains(*key))
            {
                let hint = suggestion(key, known.iter().map(String::as_str));
                return Err(node.place.error(format!("no target has the key `{key}`{hint}")));
            }
            let parents = lineage(template, self.definitions).into_iter();
            let mut parents = parents.filter_map(|it| it.table.get(EXTENDS)?.as_text());
            if !parents.any(|name| name.contains('{')) {
                self.inherited(template, TEMPLATE, &Combination::default(), &mut Vec::new())?;
            }
        }
        Ok(())
    }

    /// Returns a target's keys with the values of its matrix, and their size, which `room` limits.
    fn filled(
        &self,
        WrittenTarget { definition, matrix }: &WrittenTarget,
        position: usize,
        room: usize,
        chain: &mut Vec<String>,
    ) -> Result<(Table, usize)> {
        let values = matrix.combination(position);
        let mut table = self.inherited(definition, definition.kind, &values, chain)?;
        table.shift_remove(MATRIX);
        let entry_size = |key: &str, node: &Node| entry_size(key, node, &values);
        let written_out = |(key, node): (&String, &Node)| match node.form {
            Form::Table(_) if key == PROBLEMS => Ok(Product::of(node)?.size(entry_size)),
            _ => Ok(entry_size(key, node)),
        };
        let size = table.iter().map(written_out).sum::<Result<usize>>()?;
        if size > room {
            return Err(definition.place.error(format!(
                "written out, the project's targets would hold more than {MOST_VALUES} values, which is the limit; shorten a `matrix` or `problems`"
            )));
        }
        Ok((values.fill(table), size))
    }

    /// Returns a definition's keys over those of its ancestors. `kind` is that of the target that
    /// gets them, and `chain` has the names that were followed so far.
    fn inherited(
        &self,
        definition: &Definition,
        kind: &str,
        values: &Combination,
        chain: &mut Vec<String>,
    ) -> Result<Table> {
        let mut table = definition.table.clone();
        let Some(extends) = table.shift_remove(EXTENDS) else { return Ok(table) };
        let (written, place): (String, _) = (extends.read()?, &extends.place);
        let is_literal = self.definitions.find(&written, place).is_some();
        let name = if is_literal {
            written
        } else {
            values.fill_name(&written).map_err(|cause| place.error(cause))?
        };
        chain.push(name.clone());
        if chain.len() > MOST_DEPTH {
            return Err(place.error(endless(chain)));
        }
        let target = self.targets.get(&name).filter(|_| !is_literal);
        let parent =
            target.map(|(target, _)| target.definition).or(self.definitions.find(&name, place));
        let parent = parent.ok_or_else(|| {
            let known = self.definitions.templates().map(|it| &it.name).chain(self.targets.keys());
            let hint = suggestion(&name, known.map(String::as_str));
            place.error(format!("there is no template or target `{name}`{hint}"))
        })?;
        if ![kind, TEMPLATE].contains(&parent.kind) && kind != TEMPLATE {
            return Err(place.error(format!(
                "`{name}` is a {}, which a {kind} cannot extend; move the keys that they share to a template",
                parent.kind
            )));
        }
        let mut inherited = match target {
            Some(&(target, position)) => self.filled(target, position, MOST_VALUES, chain)?.0,
            None => self.inherited(parent, kind, values, chain)?,
        };
        if !is_literal && inherited.contains_key(MATRIX) {
            return Err(place.error(format!(
                "`{name}` has a matrix, so another matrix cannot choose it; move that matrix here"
            )));
        }
        merge(&mut inherited, table);
        Ok(inherited)
    }
}

impl WrittenTarget<'_> {
    fn name_at(&self, position: usize) -> Result<String, String> {
        let name = self.matrix.combination(position).fill_name(&self.definition.name)?;
        check_target_name(&name)?;
        match !self.matrix.lists.is_empty() && name.contains('{') {
            true => Err(format!("the matrix has no values for the braces in `{name}`")),
            false => Ok(name),
        }
    }
}

/// Says why a chain of `extends` has reached its limit.
fn endless(chain: &[String]) -> String {
    let last = chain.len() - 1;
    match chain[..last].iter().rposition(|name| *name == chain[last]) {
        Some(start) => {
            format!("these extend each other in a cycle: {}", chain[start..].join(" -> "))
        }
        None => format!("a chain of `extends` may have at most {MOST_DEPTH} links"),
    }
}

/// Lays a definition's own keys over those that it inherits. Tables merge, and other values replace.
fn merge(inherited: &mut Table, own: Table) {
    for (key, Node { place, form }) in own {
        match (inherited.get_mut(&key), form) {
            (Some(Node { place: at, form: Form::Table(table) }), Form::Table(own)) => {
                merge(table, own);
                *at = place;
            }
            (_, form) => _ = inherited.insert(key, Node { place, form }),
        }
    }
}

/// Replaces a table of lists by the list of its combinations.
fn list_problems(problems: &mut Node) -> Result<()> {
    if let Form::Table(_) = problems.form {
        let product = Product::of(problems)?;
        let problem = |at| Node::table(product.combination(at).to_table(), problems.place.clone());
        problems.form = Form::List((0..product.len()).map(problem).collect());
    }
    Ok(())
}

/// How many values a key and its value count as, once they are filled.
fn entry_size(key: &str, node: &Node, values: &Combination) -> usize {
    let text_size = |text| values.filled_length(text) / BYTES_IN_A_VALUE;
    let inside = match &node.form {
        Form::List(items) => items.iter().map(|item| entry_size("", item, values)).sum(),
        Form::Table(table) => table.iter().map(|(key, node)| entry_size(key, node, values)).sum(),
        _ => node.as_text().map_or(0, text_size),
    };
    1 + text_size(key) + inside
}
